"""`show` and `view` tell a tool that failed from one that worked."""

import asyncio
import json

import pytest

from orchestrator import Bot, Policy, Session, ToolError, open_log, tool
from orchestrator.testing.clock import run_virtual
from tests.cli.commands.test_view import viewing
from tests.cli.timed import flat, run_command
from tests.runtime.harness import Llm, Tts
from turn_events import ToolCall


async def behave(how):
    await asyncio.sleep(60 if how == "hangs" else 0.3)
    if how == "raises":
        raise RuntimeError
    if how == "refuses":
        raise ToolError("no tables")
    return "fine"


@tool(read_only=True)
async def look(how: str) -> str:
    """Look for a table."""
    return await behave(how)


@tool(read_back="Book one that {how}?")
async def book(how: str) -> str:
    """Book a table."""
    return await behave(how)


async def record(path, name, how, answer="Yes."):
    llm = Llm([ToolCall("c", name, json.dumps({"how": how}).replace(" ", ""))], "Well.")
    bot = Bot(llm=llm, tts=Tts(), tools=[look, book], policy=Policy(tool_ms=1000))
    async with open_log(path) as log, Session(bot, log=log) as session:
        session.user_said("A table.")
        await asyncio.sleep(3)
        session.user_said(answer)
        await asyncio.sleep(10)
    return path


@pytest.mark.parametrize(
    ("name", "how", "outcome", "told"),
    [
        ("look", "works", "worked", 'answered, after 300 ms: "fine"'),
        ("look", "refuses", "failed", 'failed, after 300 ms: {"error":"no tables"}'),
        ("look", "raises", "failed", 'failed, after 300 ms: {"error":"RuntimeError"}'),
        ("look", "hangs", "failed", "timed out, after 1000 ms"),
        ("look", [], "failed", "failed: its arguments do not fit"),
        ("cook", "works", "failed", "failed: there is no such tool"),
        ("book", "works", "worked", 'executed, after 300 ms: "fine"'),
        ("book", "refuses", "failed", 'failed, after 300 ms: {"error":"no tables"}'),
        ("book", "raises", "failed", "failed, and may have taken effect, after 300 ms"),
        ("book", "hangs", "failed", "failed, and may have taken effect (tool_timeout)"),
    ],
)
def test_show_says_what_became_of_a_tool(capsys, tmp_path, name, how, outcome, told):
    db = run_virtual(record(tmp_path / "c.db", name, how))
    header, turns = flat(run_command(capsys, "show", db, "--no-events")).split(" Turns ")
    assert f'tool {name} {{"how":{json.dumps(how)}}} {told}' in turns
    assert header.count(f"turn 1: tool {name}") == (outcome == "failed")
    report = json.loads(run_command(capsys, "show", db, "--json"))
    assert report["turns"][0]["tools"][0]["outcome"] == outcome


def test_an_action_that_was_declined_is_no_failure(capsys, tmp_path):
    db = run_virtual(record(tmp_path / "c.db", "book", "works", answer="No."))
    shown = flat(run_command(capsys, "show", db))
    assert 'book {"how":"works"} declined' in shown and "failed" not in shown


async def test_view_shows_a_failed_tool_in_red(tmp_path):
    async with viewing(await record(tmp_path / "c.db", "look", "refuses"), (150, 60)) as screen:
        await screen.find("NO TABLES")
        assert 'look {"how":"refuses"} failed, after 300 ms' in screen.details
        events = screen.app.query_one("#events")
        line = screen.app._event_line(events.cursor)
        assert "tool_result" in line.plain and line.spans[-1].style == "red"
