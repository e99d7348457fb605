"""Signals, sent to real processes."""

import subprocess
import sys
from signal import SIGINT, SIGTERM

import pytest

from turn_events import list_sessions

BOT = """
import asyncio
from orchestrator import Bot

class Llm:
    async def __call__(self, request):
        print("asked", flush=True)
        await asyncio.sleep(60)
        yield "Too late."

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await asyncio.sleep(0.01)
        print("closed")

bot = Bot(llm=Llm())
"""


def stopped(directory, signal, *arguments):
    """Send `signal` once the command has printed a line. Gives its code and all that follows."""
    (directory / "bot.py").write_text(BOT)
    (directory / "sheet.jsonl").write_text('{"cue": "Hello"}')
    command = [sys.executable, "-m", "orchestrator", *arguments]
    with subprocess.Popen(
        command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    ) as process:
        assert process.stdout.readline()
        process.send_signal(signal)
        out, err = process.communicate(timeout=30)
    return process.returncode, out.decode(), err.decode()


@pytest.mark.parametrize(("signal", "code"), [(SIGINT, 130), (SIGTERM, 143)])
def test_a_stopped_run_closes_its_services_and_completes_its_log(signal, code, tmp_path):
    assert stopped(tmp_path, signal, "run", "bot.py:bot", "sheet.jsonl") == (code, "closed\n", "")
    assert [call.ended for call in list_sessions(tmp_path / "calls.db")] == [True]


@pytest.mark.parametrize("signal", [SIGINT, SIGTERM])
def test_a_server_can_be_stopped_as_soon_as_it_says_that_it_is_ready(signal, tmp_path):
    code, out, err = stopped(tmp_path, signal, "talk", "bot.py:bot", "--port", "0", "--no-log")
    assert (code, out, err) == (0, "closed\n", "Nothing is recorded. Ctrl+C stops.\n")


HUNG_TOOL = """
import asyncio, time
from orchestrator import Bot, Policy, Session, tool
from orchestrator.runtime import tools
from orchestrator.cli import stopping
from turn_events import ToolCall

tools.EXIT_WAIT_S, stopping.LEFTOVERS_S = 2, 0.2

@tool(read_only={read_only})
{tool}

async def llm(request):
    yield ToolCall("c", "work", "{{}}") if len(request.messages) == 1 else "Sorry."

async def main():
    async with Session(Bot(llm=llm, tools=[work], policy=Policy(tool_ms=200))) as session:
        session.user_said("Go")
        await asyncio.sleep(0.1)
        session.confirm(1)
        await asyncio.sleep(0.1)
    print("left", flush=True)

{run}
"""


def ran(directory, program):
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=20)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("read_only", "seconds", "out"),
    [(True, 1000, "left\n"), (False, 1000, "left\n"), (False, 1, "left\ndone\n")],
)
def test_only_a_late_action_is_waited_for_at_exit_and_not_for_long(
    read_only, seconds, out, tmp_path
):
    tool = f"def work(): time.sleep({seconds}); print('done')"
    program = HUNG_TOOL.format(read_only=read_only, tool=tool, run="asyncio.run(main())")
    assert ran(tmp_path, program) == (0, out, "")


def test_a_command_ends_without_a_thread_that_asyncio_would_wait_for(tmp_path):
    tool = "async def work(): await asyncio.to_thread(time.sleep, 1000)"
    program = HUNG_TOOL.format(read_only=True, tool=tool, run="stopping.run_until_signal(main)")
    code, out, err = ran(tmp_path, program)
    assert (code, out) == (1, "left\n") and "does not stop" in err


def test_a_log_that_was_never_closed_does_not_hold_the_process(tmp_path):
    program = "import asyncio, turn_events; log = turn_events.open_log('calls.db')\n"
    assert (
        ran(tmp_path, program + "asyncio.new_event_loop().run_until_complete(log.__aenter__())")[0]
        == 0
    )
