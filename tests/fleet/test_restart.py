import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.fleet.worker import LINES, digest
from tests.turn_events.calls import events_of, losses
from tests.turn_events.postgres import PASSWORD
from turn_events import list_sessions, open_sessions


def finish_calls(workers):
    """Wait until each worker, from now on, has begun and finished whole calls."""
    for worker in workers:
        os.set_blocking(worker.stdout.fileno(), False)
        earlier = worker.stdout.readall() or b""
        os.set_blocking(worker.stdout.fileno(), True)
        later = [worker.stdout.readline().strip() for _ in range(3 * LINES)]
        assert {*earlier.split(), *later} == {b"completed"}


@pytest.mark.full
@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_four_processes_talk_through_a_restart_and_lose_nothing(postgres, url, cli, mode):
    command = [sys.executable, "-m", "tests.fleet.worker", url]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with ExitStack() as stack:
        workers = []
        for _ in range(4):
            worker = subprocess.Popen(command, cwd=Path(__file__).parents[2], bufsize=0, **pipes)
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        finish_calls(workers)
        with postgres.down(mode):
            finish_calls(workers)
        finish_calls(workers)
        outputs = [worker.communicate(timeout=120) for worker in workers]
        assert [worker.returncode for worker in workers] == [0] * 4
    appended = {}
    for out, err in outputs:
        report = json.loads(out.splitlines()[-1])
        appended |= report["calls"]
        assert not losses(report["troubles"]) and PASSWORD.encode() not in out + err
    kept = {it.id: digest(events_of(it), list(it.samples())) for it in open_sessions(url)}
    assert kept == appended and len(kept) >= 4 * 9 * LINES
    assert all(info.ended and info.has_audio for info in list_sessions(url))
    replayed = cli("replay", url, "--all", "--json")
    assert (replayed.code, len(replayed.json["sessions"])) == (0, len(kept))
