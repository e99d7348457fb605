"""`python -m bench.phone.run CALLERS.json AT_ONCE FOLDER COMMAND...` prints an `Outcome` as JSON.

The command starts the bot, which finds its port and its services in the environment.
"""

import gc
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from statistics import quantiles
from typing import cast

import anyio
import msgspec
import psutil
from twilio.request_validator import RequestValidator

from bench.phone.asr import ListeningDeepgram
from bench.phone.callers import Caller
from bench.phone.line import Line, Script
from bench.phone.outcome import Heard, Outcome
from bench.phone.replies import StreamingCartesia, reply
from bench.phone.voices import cached_clips
from bench.processes import KEY
from orchestrator.runtime.groups import task_group
from orchestrator.testing.openai import SimulatedOpenAI
from orchestrator.testing.twilio import SimulatedTwilio

PUBLIC_URL = "https://voice.example.test"
START_S = 120
STOP_S = 10
SETTLE_S = 2.5
STAGGER_S = 0.37
LAG_PROBE_S = 0.01


class Switchboard:
    """Places calls in waves. Nobody speaks while a bot sets a call up, which may block its loop."""

    def __init__(self, twilio: SimulatedTwilio, bot: psutil.Process, lines: list[Line]) -> None:
        self.turns: list[Heard] = []
        self.lags: list[float] = []
        self.words_lost = 0
        self.cpu_s = self.call_s = 0.0
        self._twilio, self._bot, self._lines = twilio, bot, lines

    async def wave(self, scripts: Sequence[Script]) -> None:
        async with AsyncExitStack() as calls:
            for script in scripts:
                dialling = self._twilio.dial(partial(Line, script=script))
                self._lines.append(cast(Line, await calls.enter_async_context(dialling)))
            await anyio.sleep(SETTLE_S)
            began, cpu_before = anyio.current_time(), self._cpu_s()
            first_done = anyio.Event()
            async with task_group() as group:
                for number, line in enumerate(self._lines):
                    group.start_soon(self._converse, line, number * STAGGER_S, first_done)
                while not first_done.is_set():
                    due = anyio.current_time() + LAG_PROBE_S
                    await anyio.sleep_until(due)
                    self.lags.append(anyio.current_time() - due)
                self.cpu_s += self._cpu_s() - cpu_before
                self.call_s += (anyio.current_time() - began) * len(scripts)
        self.words_lost += sum(len(it.words) - len(it.recognized) for it in self._lines)
        self._lines.clear()

    async def _converse(self, line: Line, after_s: float, done: anyio.Event) -> None:
        await anyio.sleep(after_s)
        self.turns.extend(await line.converse())
        done.set()

    def _cpu_s(self) -> float:
        times = self._bot.cpu_times()
        return float(times.user + times.system)


async def run(
    warm_up: Script, scripts: Sequence[Script], at_once: int, folder: str, command: Sequence[str]
) -> Outcome:
    lines: list[Line] = []
    llm = SimulatedOpenAI(partial(reply, lines))
    async with AsyncExitStack() as stack:
        servers = {
            "DEEPGRAM_URL": ListeningDeepgram(lines).serve(),
            "OPENAI_BASE_URL": llm.serve(),
            "CARTESIA_URL": StreamingCartesia().serve(),
        }
        urls = {name: await stack.enter_async_context(it) for name, it in servers.items()}
        bot, url = await stack.enter_async_context(_started(command, FOLDER=folder, **urls))
        twilio = SimulatedTwilio(url, PUBLIC_URL, RequestValidator(KEY).compute_signature)
        await Switchboard(twilio, bot, lines).wave([warm_up])
        llm.chats.clear()
        board = Switchboard(twilio, bot, lines)
        for first in range(0, len(scripts), at_once):
            await board.wave(scripts[first : first + at_once])
    return Outcome(
        board.turns,
        board.cpu_s * 1000 / board.call_s,
        quantiles(board.lags, n=100)[-1] * 1000,
        len(llm.chats),
        board.words_lost,
    )


@asynccontextmanager
async def _started(
    command: Sequence[str], **settings: str
) -> AsyncIterator[tuple[psutil.Process, str]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    keys = ("TWILIO_AUTH_TOKEN", "DEEPGRAM_API_KEY", "OPENAI_API_KEY", "CARTESIA_API_KEY")
    settings |= dict.fromkeys(keys, KEY) | {
        "HOST": "127.0.0.1",
        "PORT": str(port),
        "PUBLIC_URL": PUBLIC_URL,
    }
    env = os.environ | settings | {"CARTESIA_VOICE": "simulated", "NO_PROXY": "*", "no_proxy": "*"}
    bot = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    try:
        with anyio.fail_after(START_S):
            while not await _is_listening(port):
                if bot.poll() is not None:
                    raise SystemExit(f"the bot ended with {bot.returncode} before it listened")
                await anyio.sleep(0.1)
        yield psutil.Process(bot.pid), f"http://127.0.0.1:{port}"
    finally:
        bot.terminate()
        with anyio.move_on_after(STOP_S, shield=True):
            while bot.poll() is None:
                await anyio.sleep(0.05)
        bot.kill()


async def _is_listening(port: int) -> bool:
    try:
        async with await anyio.connect_tcp("127.0.0.1", port):
            return True
    except OSError:
        return False


def main(file: str, at_once: str, folder: str, *command: str) -> None:
    callers = msgspec.json.decode(Path(file).read_bytes(), type=list[Caller])
    scripts = [Script(caller, cached_clips(caller)) for caller in callers]
    first = msgspec.structs.replace(callers[0], seed=0, turns=callers[0].turns[:1])
    warm_up = Script(first, cached_clips(first))
    gc.freeze()
    outcome = anyio.run(run, warm_up, scripts, int(at_once), folder, command)
    print(msgspec.json.encode(outcome).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
