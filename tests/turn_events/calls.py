"""Small made-up calls, and ways to write and read them."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from orchestrator.testing.clock import run_virtual
from tests.turn_events.postgres import sql
from turn_events import (
    FORMAT,
    AudioChunk,
    PlayAudio,
    SessionStarted,
    Traits,
    export,
    open_log,
    open_session,
)


class Call:
    """Numbers events as a dispatcher does, and remembers what it appended."""

    def __init__(self, log, session="call", started_at="2026-01-01T00:00:00Z", **start):
        self.events = []
        self.failures = []
        self.recording = log.record(session, self.failures.append)
        self.add(SessionStarted(FORMAT, session, started_at, "0", {}, Traits(), 24000, **start))

    def add(self, event, *decisions, samples=b""):
        for each in (event, *decisions):
            each.seq = len(self.events)
            each.t = event.seq * 1000
            self.events.append(each)
        for decision in decisions:
            decision.cause = event.seq
        self.recording.append(event, decisions, samples)

    def speak(self, chunks=1, samples=b""):
        for _ in range(chunks):
            self.add(AudioChunk(4, 24000), PlayAudio(4, reason="owns_wire"), samples=samples)
        return self


def record(path, *sessions, chunks=3, samples=b""):
    """Write whole calls and return the events of the last."""

    async def write():
        async with open_log(path, audio=bool(samples)) as log:
            calls = [Call(log, session).speak(chunks, samples) for session in sessions or ["call"]]
        return calls[-1].events

    return run_virtual(write())


def losses(failures):
    """Those that are more than word of a delay."""
    return [failure for failure in failures if "still trying" not in failure]


def events_of(session, after=-1):
    return [event for block in session.blocks(after) for event in block]


def stored(path, prefix=None):
    return events_of(open_session(path, prefix))


def on_disk(path):
    """All bytes of the log's files. Another process reads them: a close here would drop locks."""
    files = path.parent.glob(f"{path.name}*")
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout


def kept_bytes(place):
    """What forgetting promises to clear: a file's bytes, or a server's rows."""
    if isinstance(place, Path):
        return on_disk(place)
    rows = [sql(place, f"TABLE turn_events.{table}") for table in ("sessions", "blocks", "audio")]
    return repr(rows).encode()


def exported(path, *, raw=False):
    target = path.with_suffix(".jsonl")
    with target.open("wb") as out:
        export(open_session(path), out, raw=raw)
    return target


@contextmanager
def writer(path, session="call", chunks=100_000):
    """A real process that records a call, printing its number of events every 2 ms."""
    command = [sys.executable, "-m", "tests.turn_events.writer", str(path), session, str(chunks)]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=root) as process:
        try:
            yield process
        finally:
            process.kill()
