import pytest

from orchestrator import Bot, Session, open_log, tool
from orchestrator.testing.clock import run_virtual
from tests.fleet.calls import damage
from tests.runtime.harness import Llm, Tts
from turn_events import ToolCall, claims


@tool(read_back="Book?")
async def book():
    return "booked"


@pytest.fixture
def calls(cli):
    """The ids of two calls in calls.db, each of which proposed an action."""

    async def call(log):
        bot = Bot(llm=Llm([ToolCall("c", "book", "{}")]), tts=Tts(), tools=[book])
        async with Session(bot, log=log) as session:
            await session.cue("Book it").finished()
        return session.id

    async def record():
        async with open_log("calls.db") as log:
            return await call(log), await call(log)

    return run_virtual(record())


def test_a_damaged_call_hides_no_other_calls_actions(cli, calls):
    damage("calls.db", calls[0])
    result = cli("actions", "calls.db", "--json")
    assert result.code == 2 and calls[0] in result.err
    assert [it["key"] for it in result.json["actions"]] == [f"{calls[1]}-1"]
    assert [it["session"] for it in result.json["failed"]] == [calls[0]]


def test_a_damaged_call_does_not_keep_an_operator_from_stopping_another(cli, calls):
    damage("calls.db", calls[0])
    result = cli("actions", "calls.db", "--stop", f"{calls[1][:8]}-1", "--json")
    assert (result.code, result.json["actions"][0]["state"]) == (0, "cancelled")


def test_a_stop_does_not_pass_over_the_session_that_it_was_given(cli, calls):
    result = cli("actions", "calls.db", "--session", calls[0], "--stop", f"{calls[1]}-1")
    assert (result.code, claims("calls.db")) == (2, {})
