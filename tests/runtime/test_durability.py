"""Side effects across a killed process, an operator's stop and a failing disk."""

import asyncio
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from orchestrator import Bot, Policy, Session, open_log, open_session
from orchestrator.analysis.actions import list_actions, stop
from orchestrator.analysis.replay import replay
from orchestrator.analysis.summary import summarize
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.speaker import TapeSpeaker
from tests.runtime.harness import Llm, calling, cascade
from tests.runtime.test_actions import DONE, Desk, book, propose
from turn_events import ActionChanged, Fault, open_sessions

DYING_BOT = Path(__file__).with_name("dying_bot.py")


@pytest.mark.parametrize(
    ("point", "booked", "may_read_as"),
    [
        ("proposed", 0, {None, "proposed"}),
        ("book, stored", 0, {"proposed"}),
        ("confirmed", 0, {"proposed", "unknown"}),
        ("running", 0, {"unknown"}),
        ("before the effect", 0, {"unknown"}),
        ("after the effect", 1, {"unknown"}),
        ("executed", 1, {"unknown", "executed"}),
        ("yes, stored", 1, {"executed"}),
    ],
)
def test_a_killed_process_books_at_most_once_and_the_log_tells_the_truth(
    tmp_path, point, booked, may_read_as
):
    def run(point):
        code = subprocess.run([sys.executable, DYING_BOT, point, tmp_path]).returncode
        actions = list_actions(tmp_path / "calls.db")
        bookings = (tmp_path / "bookings").read_text().count("booked")
        return code, bookings, actions[-1]["state"] if actions else None

    (tmp_path / "bookings").touch()
    code, bookings, state = run(point)
    assert (code, bookings) == (-signal.SIGKILL, booked)
    assert state in may_read_as
    began = state in ("unknown", "executed")
    assert run("resume") == ((0, booked, state) if began else (0, 1, "executed"))
    assert all(replay(session).identical for session in open_sessions(tmp_path / "calls.db"))


def text_bot(desk, **policy):
    return Bot(llm=Llm(book(3)[1:], [DONE]), tools=desk.tools, policy=Policy(**policy))


@pytest.mark.parametrize("then", ["waits", "confirms at once"])
def test_an_operator_stops_a_pending_action_in_a_running_call(tmp_path, then):
    async def main():
        async with open_log(db) as log, Session(text_bot(desk), log=log) as session:
            await propose(session)
            await session._call.recording.sync()
            assert stop(db, f"{session.id[:8]}-1")[1]
            changes = session.events(ActionChanged)
            if then == "confirms at once":
                session.confirm(1)
            async for change in changes:
                if change.state != "confirmed":
                    return change.state, change.reason
        return None

    desk, db = Desk(ms=0), tmp_path / "calls.db"
    assert (asyncio.run(main()), desk.booked) == (("cancelled", "operator"), [])
    assert [action["state"] for action in list_actions(db)] == ["cancelled"]


def test_a_stop_that_comes_too_late_says_so(tmp_path):
    async def main():
        async with open_log(db) as log, Session(text_bot(Desk(ms=0)), log=log) as session:
            await propose(session)
            session.confirm(1)
            await session.idle()

    db = tmp_path / "calls.db"
    asyncio.run(main())
    command = [sys.executable, "-m", "orchestrator", "actions", db]
    listed = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()[1]
    assert listed.split()[1:] == ["executed", "tool_result", "book", '{"people":3}']
    late = subprocess.run([*command, "--stop", listed.split()[0]], capture_output=True, text=True)
    assert (late.returncode, "it is executed" in late.stderr) == (1, True)


async def test_with_a_locked_database_speech_goes_on_and_side_effects_are_refused(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("turn_events.log.sqlite.sink.BUSY_TIMEOUT_S", 0.01)
    desk, speaker, db = Desk(), TapeSpeaker(), tmp_path / "calls.db"
    bot = cascade(Llm(book(3), DONE), tools=desk.tools)
    async with open_log(db) as log, Session(bot, log=log, speaker=speaker) as session:
        with closing(sqlite3.connect(db, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            await propose(session)
            session.user_said("yes")
            await session.idle()
    assert [(action.state, action.reason) for action in session.actions] == [
        ("failed", "not_recorded")
    ]
    assert (desk.booked, speaker.voices) == ([], [(3, 1800), (7, 1200)])
    assert replay(open_session(db)).identical


@pytest.mark.parametrize("disk", ["full", "slow"])
async def test_with_a_full_or_slow_disk_side_effects_are_refused(disk):
    class Failing(MemoryLog):
        def record(self, session, on_failure):
            async def claim(key):
                if disk == "full":
                    on_failure("recording stopped: the disk is full")
                    return "failed"
                await asyncio.sleep(20)
                return "ours"

            call = super().record(session, on_failure)
            call.claim = claim
            return call

    desk = Desk()
    async with calling(cascade(Llm(book(3), DONE), tools=desk.tools), log=Failing()) as call:
        await propose(call)
        call.user_said("yes")
        await call.at(60_000)
    assert (desk.booked, call.actions[0].reason, call.voices[-1]) == ([], "not_recorded", (7, 1200))
    assert len(call.all(Fault)) == (disk == "full")


TALKING_BOT = """
import asyncio, sys, time
from orchestrator import Bot, Session, open_log
from orchestrator.testing.gemini import Reply, SimulatedGemini

async def main():
    bot = Bot(realtime=SimulatedGemini([Reply(first_audio_ms=20, speed=1, chunk_ms=10)]).provider())
    async with open_log(sys.argv[1]) as log, Session(bot, log=log) as session:
        session.subscribe(lambda events: print(events[-1].seq, events[-1].t, flush=True))
        while True:
            session.cue("go")
            await asyncio.sleep(0.3)
            session.flush_scene()

asyncio.run(main())
"""


@pytest.mark.parametrize("seed", range(4))
def test_a_call_killed_at_any_moment_opens_and_replays(tmp_path, seed):
    kill_at_us = Random(seed).randint(700_000, 1_200_000)
    command = [sys.executable, "-c", TALKING_BOT, tmp_path / "calls.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if int(line.split()[1]) > kill_at_us)
        process.kill()
    stored = open_session(tmp_path / "calls.db")
    result, ledger = replay(stored), summarize(stored)
    assert (result.identical, result.events, ledger.ended) == (True, ledger.events, None)
    assert ledger.turns
