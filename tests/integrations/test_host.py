"""The writer that both recorders share, told of a host's doings by hand."""

import asyncio
import json
import logging

import pytest

import turn_events as e
from orchestrator import Bot, Session
from orchestrator.analysis.check import check
from orchestrator.analysis.stats_turns import measure_call
from orchestrator.analysis.summary import summarize
from orchestrator.integrations.host import call as host_call
from orchestrator.integrations.host import log as host_log
from orchestrator.integrations.host.call import HostCall
from orchestrator.integrations.host.turn import audio_bytes
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.memory_log import MemoryCall, MemoryLog
from tests.cli.commands.test_view import viewing
from tests.runtime.harness import Llm

SECOND = audio_bytes(1)
TEXT = "Your order will arrive on Tuesday."


class Host(HostCall):
    def __init__(self, log=None):
        self.destination = log or MemoryLog()
        super().__init__("pipecat", self.destination)

    async def user_says(self, text="Where is it?"):
        self.speaking(True)
        await asyncio.sleep(0.5)
        self.speaking(False)
        self.transcript(text, final=True)

    async def answer(self, seconds=3, turn=None):
        turn = turn or self.reply()
        turn.requested()
        await asyncio.sleep(0.2)
        turn.text(TEXT)
        turn.generated()
        await asyncio.sleep(0.1)
        turn.audio(seconds * SECOND)
        turn.settle()
        return turn

    async def play(self, turn, seconds):
        self.start(turn)
        await asyncio.sleep(seconds)
        turn.played(turn.position + audio_bytes(seconds))

    async def finish(self):
        self.end("closed")
        await self.log.stored()
        return (
            self.destination.calls[self.log.session]
            if isinstance(self.destination, MemoryLog)
            else None
        )


def kinds(stored):
    return [(found.kind, found.turn) for found in check(stored)]


def turns(stored):
    return list(summarize(stored).turns.values())


async def conversation(host):
    await host.user_says()
    await host.play(await host.answer(), 3)
    await host.user_says()
    turn = await host.answer()
    await host.play(turn, 1.5)
    host.speaking(True)
    turn.cut("barge_in")
    await asyncio.sleep(0.01)
    turn.text("late")
    turn.audio(SECOND)
    turn.cleared()
    return await host.finish()


async def test_a_healthy_call_has_its_turns_and_no_finding():
    stored = await conversation(Host())
    whole, cut = turns(stored)
    assert (whole.outcome, whole.prompt, whole.heard_text) == ("completed", "Where is it?", TEXT)
    assert (cut.outcome, cut.text, cut.heard_text) == ("interrupted", TEXT, "Your order will")
    assert (cut.audio_received_ms, cut.audio_played_ms, cut.audio_dropped_ms) == (4000, 1500, 2500)
    assert kinds(stored) == []
    first, second = measure_call(stored)
    assert first.latencies["speech_to_first_audio"] == 300_000
    assert second.latencies["interrupt_to_last_stale_event"] == 10_000


@pytest.mark.parametrize("cleared", [False, True])
async def test_audio_that_is_played_after_a_cut_is_stale(cleared):
    host = Host()
    turn = await host.answer(seconds=2)
    await host.play(turn, 1)
    turn.cut("interrupt")
    if cleared:
        turn.cleared()
    turn.audio(SECOND)
    await host.play(turn, 1 if cleared else 2)
    stored = await host.finish()
    assert [it.bytes for it in stored.events if isinstance(it, e.PlayAudio)] == [SECOND]
    assert ("stale_output", 1) in kinds(stored)


async def test_a_speaker_that_plays_on_after_a_cut_is_found():
    host = Host()
    turn = await host.answer()
    await host.play(turn, 1)
    turn.cut("interrupt")
    await host.play(turn, 2)
    assert kinds(await host.finish()) == [("speaker_not_cleared", 1)]


async def test_a_reply_that_never_comes_is_dead_air():
    host = Host()
    await host.user_says()
    host.reply()
    await asyncio.sleep(5)
    assert kinds(await host.finish()) == [("dead_air", 1), ("ended_unanswered", 1)]


async def test_a_filler_in_the_middle_of_a_reply_is_not_an_overlap():
    host = Host()
    reply, filler = await host.answer(), host.say()
    filler.speech("One moment")
    filler.audio(SECOND)
    filler.settle()
    for turn, seconds in (reply, 1), (filler, 1), (reply, 2):
        await host.play(turn, seconds)
    stored = await host.finish()
    assert [turn.heard_text for turn in turns(stored)] == [TEXT, "One moment"]
    assert kinds(stored) == []


async def test_outcomes_without_audio():
    host = Host()
    silent, as_text, failed = host.reply(), host.reply(), host.reply()
    as_text.voiced, failed.failed = False, True
    for turn in silent, as_text, failed:
        turn.text(TEXT)
        turn.settle()
    assert [it.outcome for it in turns(await host.finish())] == ["silent", "completed", "failed"]


async def test_tools_have_one_outcome_whatever_they_hold():
    host, loop = Host(), []
    loop.append(loop)
    turn = host.reply()
    for name, result in ("plain", {"day": 2}), ("object", [object()]), ("loop", loop):
        host.tool_called(turn, name, name, "\ud800")
        host.tool_answered(name, result, failed=False)
        host.tool_answered(name, result, failed=False)
    host.tool_called(turn, "open", "open", {})
    stored = await host.finish()
    assert [(tool.answer, json.loads(tool.result)) for tool in turns(stored)[0].tools] == [
        ("tool_result", {"day": 2}),
        ("tool_result", ["<object>"]),
        ("tool_result", "<not JSON>"),
        ("session_ended", {"error": "The call ended before the tool answered."}),
    ]
    assert kinds(stored) == []


async def test_an_errors_text_is_not_kept():
    host = Host()
    host.fault("provider", host, OSError("wss://host?key=secret"))
    assert [it.detail for it in summarize(await host.finish()).faults] == ["Host reported OSError"]


async def test_turns_and_tools_that_the_host_never_ends_are_bounded():
    host = Host()
    for number in range(3 * host_call.MAX_OPEN):
        host.tool_called(host.reply(), str(number), "tool", "{}")
    assert len(host.turns) == host_call.MAX_OPEN
    stored = await host.finish()
    given_up = [type(it) for it in stored.events if getattr(it, "reason", "") == "overflow"]
    assert given_up.count(e.TurnEnded) == given_up.count(e.AnswerTool) == 2 * host_call.MAX_OPEN


async def test_a_failure_ends_the_recording_and_reaches_no_host(caplog):
    host = Host()
    host.log.contained(host.transcript)(None, final=True)
    await host.user_says()
    stored = await host.finish()
    assert stored.events[1:] == [
        e.Fault("recording", "the recorder raised AttributeError", seq=1, t=0)
    ]
    assert "recording stopped" in caplog.text


async def test_a_log_that_falls_behind_stops_the_recording(monkeypatch, caplog):
    monkeypatch.setattr(host_log, "MAX_WAITING", 10)
    host = Host()
    for _ in range(100):
        host.transcript("Where", final=False)
    assert len((await host.finish()).events) == 10
    assert "the log is too slow" in caplog.text


def test_a_file_that_cannot_be_written_is_only_logged(tmp_path, caplog):
    async def call():
        host = Host(tmp_path / "absent" / "calls.db")
        await host.log.stored()
        host.reply().text(TEXT)
        await host.finish()

    asyncio.run(call())
    (record,) = caplog.records
    assert record.levelno == logging.ERROR and "cannot be written" in record.getMessage()


async def test_a_log_that_hangs_does_not_hold_the_host():
    class Hanging(MemoryLog):
        def record(self, session, on_failure):
            call = super().record(session, on_failure)
            call.close = lambda: asyncio.sleep(3600)
            return call

    began = asyncio.get_running_loop().time()
    await Host(Hanging()).finish()
    assert asyncio.get_running_loop().time() - began == pytest.approx(host_log.CLOSE_WITHIN_S)


def test_a_loop_that_stops_in_mid_call_keeps_what_happened(tmp_path):
    async def begin():
        host = Host(tmp_path / "calls.db")
        while not (tmp_path / "calls.db-wal").exists() or not e.list_sessions(host.destination):
            await asyncio.sleep(0.01)
        host.reply()

    asyncio.run(begin())
    ledger = summarize(e.open_session(tmp_path / "calls.db"))
    assert (len(ledger.turns), ledger.ended) == (1, None)


def record_to(db):
    async def record():
        async with e.open_log(db) as log:
            await conversation(Host(log))

    run_virtual(record())
    return db


def test_the_commands_read_a_recorders_log(cli, tmp_path):
    db = record_to(tmp_path / "calls.db")
    assert [it["outcome"] for it in cli("show", db, "--json").json["turns"]] == [
        "completed",
        "interrupted",
    ]
    assert cli("stats", db, "--json").json["turns"] == 2
    assert cli("check", db).code == cli("export", db, "-o", "call.jsonl").code == 0
    assert cli("check", "call.jsonl").code == 0
    for seq in range(len(list(next(e.open_session(db).blocks())))):
        why = cli("show", db, "--why", seq)
        assert why.code == 0 and "cannot be re-run" in " ".join(why.out.split())


def test_view_steps_through_a_recorders_log(tmp_path):
    async def last_event(db):
        async with viewing(db) as screen:
            await screen.press("end")
            return screen.event

    assert isinstance(run_virtual(last_event(record_to(tmp_path / "calls.db"))), e.SessionEnded)


@pytest.mark.parametrize("options", [(), ("--all",), ("--set", "quiet_ms=800"), ("--json",)])
def test_replay_says_that_it_cannot(cli, tmp_path, options):
    result = cli("replay", record_to(tmp_path / "calls.db"), *options)
    assert (result.code, result.out) == (2, "")
    assert "cannot be re-run" in result.err


def test_replaying_all_skips_a_recorders_calls(cli, tmp_path):
    db = record_to(tmp_path / "calls.db")
    hosted = e.open_session(db).start.session

    async def ours():
        async with e.open_log(db) as log, Session(Bot(llm=Llm("Hello.")), log=log) as session:
            return session.id

    own = run_virtual(ours())
    result = cli("replay", db, "--all", "--json")
    assert result.code == 0 and "cannot be re-run" in result.err
    assert [it["session"] for it in result.json["sessions"]] == [own]
    assert result.json["skipped"] == [hosted]


async def test_only_a_recorded_call_that_has_ended_can_be_resumed():
    stored, bot = await conversation(Host()), Bot(llm=Llm("Hello."))
    async with Session(bot, resume=stored) as session:
        assert [it.text for it in session.history[:2]] == ["Where is it?", TEXT]
    with pytest.raises(e.LogError, match="pipecat's logic cannot be re-run"):
        Session(bot, resume=MemoryCall(stored.events[:-1]))


async def test_a_recorded_call_is_forgotten_by_its_user(tmp_path):
    call = HostCall("pipecat", tmp_path / "calls.db", "u-1042")
    call.end("closed")
    while host_log._keepers:
        await call.log.stored()
    assert e.forget(tmp_path / "calls.db", user="u-1042") == [call.log.session]
