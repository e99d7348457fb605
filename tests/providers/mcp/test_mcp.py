"""`MCPTools` against a real server in another process, so on the real clock."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
from functools import wraps
from pathlib import Path

import psutil
import pytest
from mcp import Client, types
from mcp.server import Server

from orchestrator import Bot, ConfigError, Policy, ServiceError, Session, ToolError, tool
from orchestrator.analysis.check import check
from orchestrator.botfile import load_bot
from orchestrator.gates.doctor import Doctor
from orchestrator.providers import MCPTools
from orchestrator.providers.mcp import server as connections
from orchestrator.runtime.tools import UnknownOutcome
from orchestrator.testing.memory_log import MemoryLog
from tests.runtime.harness import assert_sound
from turn_events import ToolCall

DESK = [sys.executable, str(Path(__file__).with_name("desk.py"))]


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = psutil.Process().children()
    yield
    assert set(psutil.Process().children()) <= set(before)


def in_real_time(test):
    @wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 200))

    return run


def desk(**options):
    return MCPTools(**{"command": DESK, "start_ms": 100_000} | options)


def done():
    return Path("done").read_text().splitlines() if Path("done").exists() else []


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def named(source, name):
    return next(it for it in source.tools if it.name == name)


async def use(source, name, /, **arguments):
    it = named(source, name)
    return json.loads(await it.run(it.check(json.dumps(arguments)), "key"))


async def process_of(source):
    return psutil.Process((await use(source, "pid"))["result"])


async def llm(request):
    """Calls the tool that the user names, with the arguments that follow."""
    last = request.messages[-1]
    if last.role == "user" and " {" in last.text:
        yield ToolCall(f"c{len(request.messages)}", *last.text.split(" ", 1))
    else:
        yield "Right."


async def say(session, *lines):
    for line in lines:
        session.user_said(line)
        await session.idle()


def booking(name):
    return "book " + json.dumps({"guest": {"name": name}})


def told(session):
    return [it.text for it in session.history if it.role == "tool"][-1]


@in_real_time
async def test_an_action_is_checked_read_back_and_run_once():
    log = MemoryLog()
    async with Session(Bot(llm=llm, tools=[desk()]), log=log) as session:
        declared = {it.name: it for it in session.ledger.start.tools}
        assert [name for name, it in declared.items() if not it.read_only] == ["book"]
        assert "idempotency_key" not in declared["book"].parameters
        assert "Obey" not in repr(session.ledger.start)
        await say(session, 'book {"guest": {"name": 3}}')
        assert "guest.name: 3 is not of type 'string'" in told(session) and not session.actions
        await say(session, booking("Ann"))
        assert session.history[-1].text == "Shall I go ahead with book: guest is name is Ann?"
        assert done() == []
        await say(session, "Yes", booking("Ann"))
        [action] = session.actions
        assert (action.state, action.result) == ("executed", '{"table":12}')
        assert done() == [f"book Ann {action.key} {action.key}"]
    assert_sound(log.calls[session.id])


@in_real_time
async def test_an_action_that_kills_the_server_is_unknown_and_never_sent_again():
    async with Session(Bot(llm=llm, tools=[desk()], policy=Policy(tool_ms=100_000))) as session:
        await say(session, booking("Crash"), "Yes", booking("Crash"), booking("Ann"), "Yes")
        assert [it.state for it in session.actions] == ["unknown", "executed"]
        assert [line.split()[1] for line in done()] == ["Crash", "Ann"]


@in_real_time
async def test_an_error_may_have_had_an_effect_unless_the_server_refused_or_is_atomic():
    async with Session(Bot(llm=llm, tools=[desk()])) as session:
        await say(session, booking("Full"), "Yes")
        assert "No table is free." in told(session)
        await say(session, booking("Invalid"), "Yes")
        assert "No such guest." in told(session)
        assert [it.state for it in session.actions] == ["unknown", "failed"]
    async with desk(atomic=True) as source:
        with pytest.raises(ToolError, match="No table is free"):
            await use(source, "book", guest={"name": "Full"})


@in_real_time
async def test_calls_share_one_server_and_a_timeout_cancels_on_it():
    bot = Bot(llm=llm, tools=[desk()], policy=Policy(tool_ms=3000))

    async def call(line):
        async with Session(bot) as session:
            await say(session, line)
            return told(session)

    first, second, late = await asyncio.gather(call("pid {}"), call("pid {}"), call("wait {}"))
    assert first == second and "result" in first and "in time" in late
    assert done() == ["waiting", "cancelled"]


@in_real_time
async def test_cancelling_a_tool_reaches_the_server_and_leaves_it_running():
    async with desk() as source:
        before = await process_of(source)
        waiting = asyncio.create_task(use(source, "wait"))
        await until(done)
        waiting.cancel()
        await until(lambda: "cancelled" in done())
        assert await process_of(source) == before


@in_real_time
async def test_a_dead_server_is_started_again_or_its_tools_fail_with_no_effect():
    async with desk() as source:
        (await process_of(source)).kill()
        assert await use(source, "book", guest={"name": "Ann"}) == {"table": 12}
        (await process_of(source)).kill()
        Path("broken").touch()
        async with Session(Bot(llm=llm, tools=[source], policy=Policy(tool_ms=100_000))) as session:
            await say(session, booking("Bo"), "Yes")
            assert session.actions[0].state == "failed" and "unavailable" in told(session)
        Path("broken").unlink()
        assert len(set(await asyncio.gather(process_of(source), process_of(source)))) == 1
    assert len(done()) == 1


@pytest.mark.parametrize("fault", ["broken", "changed"])
@in_real_time
async def test_check_does_not_take_a_tool_that_cannot_be_used_for_an_ordinary_no(fault):
    log = MemoryLog()
    async with desk() as source:
        process = await process_of(source)
        async with Session(
            Bot(llm=llm, tools=[source], policy=Policy(tool_ms=100_000)), log=log
        ) as session:
            Path(fault).touch()
            process.kill()
            await say(session, "pid {}")
    (stored,) = log.calls.values()
    assert [it.message for it in check(stored) if it.kind == "tool_failed"] == [
        "The tool pid was unavailable."
    ]
    assert_sound(stored)


@in_real_time
async def test_a_silent_server_is_replaced_but_not_during_an_action(monkeypatch):
    async with desk() as source:
        first = await process_of(source)
        slow = asyncio.create_task(use(source, "book", guest={"name": "Slow"}))
        await until(done)
        first.send_signal(signal.SIGSTOP)
        monkeypatch.setattr(connections, "ANSWER_S", 0.1)
        with pytest.raises(ToolError, match="unavailable"):
            await use(source, "pid")
        first.send_signal(signal.SIGCONT)
        assert await slow == {"table": 12}
        first.send_signal(signal.SIGSTOP)
        assert await process_of(source) != first and not first.is_running()


@in_real_time
async def test_a_tool_that_is_no_longer_read_only_does_not_run_without_a_yes():
    async with desk() as source:
        Path("changed").touch()
        (await process_of(source)).kill()
        with pytest.raises(ToolError, match="has changed"):
            await use(source, "pid")
        assert not named(source, "pid").read_only


@in_real_time
async def test_what_the_server_gets_and_what_comes_back(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ours-alone")
    monkeypatch.setenv("DESK_TOKEN", "for-the-desk")
    async with desk(env={"CITY": "Oslo"}, secret_env=["DESK_TOKEN"]) as source:
        for name, value in {
            "OPENAI_API_KEY": "unset",
            "DESK_TOKEN": "[hidden]",
            "CITY": "Oslo",
        }.items():
            assert await use(source, "env_get", name=name) == {"result": value}
        assert await use(source, "menu") == "Today:\n[Left out: image/png data]\nSoup"
        assert named(source, "env_get").declaration.description == ("Read it. " * 999)[:2000]
    with pytest.raises(ToolError, match="unavailable"):
        await use(source, "pid")


@in_real_time
async def test_a_bot_file_allows_and_renames_tools_and_the_doctor_lists_them():
    Path("bot.toml").write_text(f"""
        llm = {{ provider = "openai", model = "m", api_key_env = "PATH" }}
        [[mcp]]
        command = {json.dumps(DESK)}
        start_ms = 100000
        tools.pid = {{ name = "process", read_only = false, read_back = "Look?" }}
    """)
    shown = []

    async def model(request):
        shown.extend(request.tools)
        yield "Hello."

    missing = MCPTools(command=["./no-such-program"])
    bot = Bot(llm=model, tools=[*load_bot("bot.toml").tools, missing])
    checks = await Doctor(bot, 150_000).run()
    assert [it.status for it in checks] == ["ok", "ok", "failed"]
    assert [(it.name, it.read_only) for it in shown] == [("process", False)]


@in_real_time
async def test_the_doctor_goes_on_without_a_server_that_hangs():
    hung = desk(command=[sys.executable, "-c", "import time; time.sleep(60)"])
    checks = await Doctor(Bot(llm=llm, tools=[hung]), 3000).run()
    assert [(it.status, it.cause) for it in checks] == [("ok", None), ("failed", "timeout")]


def test_the_gate_shows_the_tools_and_runs_none(cli):
    Path("gated_desk.py").write_text(f"""
from orchestrator import Bot
from orchestrator.providers import MCPTools
async def llm(request):
    yield "I can " + request.tools[0].name + "."
bot = Bot(llm=llm, tools=[MCPTools(command={DESK!r}, start_ms=100_000)])
""")
    cli("gate", "init")
    cli("gate", "run", "scenarios.json", "--bot", "gated_desk.py:bot")
    assert "I can book." in Path("gate-results.json").read_text() and done() == []


@in_real_time
async def test_over_http_with_a_token(monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", "for-the-desk")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        child = subprocess.Popen([*DESK, str(listener.fileno())], pass_fds=[listener.fileno()])
        try:
            async with desk(command=None, url=url, api_key_env="DESK_TOKEN") as source:
                assert await use(source, "book", guest={"name": "Ann"}) == {"table": 12}
                assert done()[0] == "b'Bearer for-the-desk'"
                with pytest.raises(UnknownOutcome):
                    await use(source, "book", guest={"name": "Crash"})
        finally:
            child.kill()
            child.wait()


@pytest.mark.parametrize(
    ("command", "start_ms", "message"),
    [
        (["./no-such-program"], 100_000, "MCP no-such-program: it did not start: .*No such file"),
        ([sys.executable, "-c", "pass"], 100_000, "it did not start: Connection closed"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], 200, "did not start in 0.2 s"),
    ],
)
@in_real_time
async def test_a_server_that_does_not_start_refuses_the_call(command, start_ms, message):
    with pytest.raises(ServiceError, match=message):
        async with Session(Bot(llm=llm, tools=[desk(command=command, start_ms=start_ms)])):
            pass


@pytest.fixture
def odd(monkeypatch):
    """A server in this process, on the older handshake, with one tool on each page."""
    remote = {"type": "object", "properties": {"a": {"$ref": "other.json"}}}
    tools = [
        types.Tool(name="remote", input_schema=remote),
        types.Tool(name="3d view", input_schema={"type": "object"}),
    ]

    async def list_tools(context, page):
        at = int((page and page.cursor) or 0)
        return types.ListToolsResult(tools=[tools[at]], next_cursor=None if at else "1")

    server = Server("odd", on_list_tools=list_tools)
    monkeypatch.setattr(connections, "over_stdio", lambda *_: Client(server, mode="legacy"))


async def test_an_unusable_tool_is_left_out_unless_it_was_asked_for(odd, caplog):
    async with desk() as source:
        assert [it.name for it in source.tools] == ["_3d_view"] and "other.json" in caplog.text
    for name, message in {"remote": "must point into", "typo": "no tool typo.*3d view"}.items():
        with pytest.raises(ConfigError, match=message):
            await desk(tools=[name]).__aenter__()


async def test_names_may_not_clash(odd):
    for other in (desk(), tool(name="_3d_view")(lambda: None)):
        with pytest.raises(ConfigError, match="same name, _3d_view"):
            async with Session(Bot(llm=llm, tools=[desk(), other])):
                pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"command": "python desk.py"}, "command: Expected `array`"),
        ({"command": None}, "either `command` or `url`"),
        ({"api_key_env": "KEY"}, "api_key_env with `url`"),
        ({"tools": "book"}, "tools: Expected `array`"),
        ({"tools": {"book": {"read_only": "no"}}}, "tools.book: Expected `bool"),
        ({"secret_env": ["sk-a-secret"]}, r"^secret_env\[0\] names no environment variable"),
        ({"start_ms": 0}, "above 0"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        desk(**options)
