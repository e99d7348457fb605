"""A call that changes, takes keys and looks things up, as each command shows it."""

import json

import anyio
import pytest

from orchestrator import Bot, Session, open_log, open_session, tool
from orchestrator.analysis.browse.why import explain
from orchestrator.analysis.replay import replay
from orchestrator.analysis.shrink.rerun import EventList, run_steps, steps_of
from orchestrator.analysis.summary import events_of
from orchestrator.testing import SimulatedGemini, run_virtual
from tests.cli.timed import flat, run_command
from tests.runtime.harness import Llm, calling, cascade
from turn_events import (
    HangUp,
    OwnVoice,
    Reconnect,
    SpeechStarted,
    Timer,
    UserText,
    masked,
    type_name,
)


@tool(read_only=True)
async def balance() -> str:
    """The balance."""
    return "5"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    async def record():
        bot = cascade(
            Llm("Yes."),
            policy={"max_turn_ms": 3000},
            instructions="Greet.",
            context=lambda *_: "Fees",
        )
        async with open_log(path) as log, Session(bot, log=log) as session:
            await session.cue("Welcome", patience_ms=900).finished()
            session.change(instructions="Help with money.", tools=[balance])
            session.log_event("verified", {"by": "pin"})
            await session.read_keys(timeout_ms=500)
            await anyio.sleep(5)
            session.press("1")
            await anyio.sleep(5)
            session.append(OwnVoice("Yes."))
            session.append(SpeechStarted())
            for words in ("I", "I want"):
                session.append(UserText(words, final=False))
                await anyio.sleep(1)
            await anyio.sleep(10)
            session.append(HangUp("+15550100"))

    path = tmp_path_factory.mktemp("calls") / "calls.db"
    run_virtual(record())
    return path


def test_show_tells_what_each_turn_had(db, capsys):
    shown = flat(run_command(capsys, "show", db))
    for words in (
        "as the call began told Greet. tools none",
        'had "Help with money.", tools: balance',
        "context Fees",
        'changed instructions="Help with money." tools=["balance"]',
        'cue "Welcome" patience_ms=900',
        'app_event name=verified data={"by":"pin"}',
        'hang_up to="+15550100"',
    ):
        assert words in shown
    report = json.loads(run_command(capsys, "show", db, "--json"))
    tools = {stage["seq"]: stage["tools"] for stage in report["stages"]}
    assert [tools[turn["stages"][0]] for turn in report["turns"][:2]] == [[], ["balance"]]


def test_the_transcript_in_text_and_json(db, capsys):
    shown = flat(run_command(capsys, "show", db, "--transcript"))
    assert "Cue Welcome 0:00.200 0:00.500 Bot Yes." in shown and "3 requests reported no" in shown
    report = json.loads(run_command(capsys, "show", db, "--transcript", "--json"))
    assert [it["role"] for it in report["transcript"]][:3] == ["system", "assistant", "user"]
    assert report["usage"]["tts_characters"] == 12
    assert "no filter" in run_command(capsys, "show", db, "--transcript", "--turn", 1, code=2)


def test_why_finds_what_began_each_wait(db):
    stored = open_session(db)
    timers = (it for it in events_of(stored) if isinstance(it, Timer))
    began = {it.waited_for: explain(stored, it.seq).chain[1].event for it in timers}
    assert [type_name(began[it]) for it in ("deadline", "endpoint", "too_long")] == [
        "keys_wanted",
        "key_pressed",
        "speech_started",
    ]


def test_shrinking_can_run_it_again(db):
    events, again = [*map(masked, events_of(open_session(db)))], EventList()
    run_steps(events[0], list(steps_of(events)), again)
    assert {*map(type_name, again.events)} == {*map(type_name, events)}
    assert replay(again).identical


def test_a_scenario_has_the_tools_of_its_turn_and_its_cues(db, capsys, tmp_path):
    run_command(capsys, "export", db, "--scenario", "--turn", 2, "-o", file := tmp_path / "s.jsonl")
    assert '"balance"' in file.read_text() and '"system"' in file.read_text()


def test_the_page_tells_what_a_turn_had(db, capsys, tmp_path):
    run_command(capsys, "show", db, "--html", page := tmp_path / "call.html")
    assert "tools: balance" in page.read_text()


async def test_why_traces_a_new_connection_to_the_change():
    async with calling(Bot(realtime=SimulatedGemini().provider())) as call:
        await call.cue("Welcome").finished()
        call.change(instructions="Help with money.")
        await anyio.sleep(30)
    for event in (
        *call.all(Reconnect),
        *(it for it in call.all(Timer) if it.waited_for == "changed"),
    ):
        assert "changed" in [type_name(it.event) for it in explain(call.stored, event.seq).chain]
    assert call.reasons(Reconnect) == ["changed"]
