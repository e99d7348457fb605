"""Forgetting on a file system that really is full."""

import asyncio
import os
import subprocess
from contextlib import suppress

import pytest

from tests.turn_events.calls import Call, on_disk, record, stored
from turn_events import Cue, LogError, forget, list_sessions, open_log

pytestmark = pytest.mark.full


@pytest.fixture
def path(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small tmpfs")
    yield tmp_path / "calls.db"
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(path):
    with suppress(OSError), path.with_name("other").open("ab", buffering=0) as file:
        while file.write(bytes(4096)):
            pass
    assert not os.statvfs(path).f_bavail


def test_with_no_writer(path):
    kept = record(path, "kept")
    record(path, "gone", chunks=500, samples=b"SECRET" * 1000)
    fill(path)
    assert forget(path, session="gone") == ["gone"]
    assert b"SECRET" not in on_disk(path) and stored(path) == kept


@pytest.mark.parametrize("how", ["beside the writer", "withdrawal", "after the writer"])
def test_when_recording_has_filled_it(path, how):
    async def serve():
        async with open_log(path) as log:
            calls = [Call(log, f"gone{number}") for number in range(2)]
            for call in calls:
                call.add(Cue("SECRET"))
            busy = Call(log, "kept")
            while await busy.speak(1000).recording.sync():
                pass
            for call in calls if how != "after the writer" else ():
                fill(path)
                if how == "withdrawal":
                    assert await call.recording.erase()
                else:
                    forget(path, session=call.recording.session)

    with suppress(LogError):
        asyncio.run(serve())
    for number in range(2) if how == "after the writer" else ():
        fill(path)
        forget(path, session=f"gone{number}")
    assert [info.id for info in list_sessions(path)] == ["kept"]
    assert b"SECRET" not in on_disk(path) and len(stored(path)) > 10_000
