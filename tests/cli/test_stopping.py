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
