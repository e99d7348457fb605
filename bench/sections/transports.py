"""The server's CPU with browsers and with Twilio, whose scripted callers are another process."""

import asyncio
import hmac
import sys
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator
from importlib.util import find_spec
from itertools import count

from bench.processes import ROOT, progress
from bench.sections.sockets import FRAME_S, REPLY_MS, SIZES, cpu_per_call_second, keep_asking
from bench.trial import Row, Trial
from orchestrator import Bot, Request, Session, open_log
from orchestrator.runtime.ports import Microphone
from orchestrator.testing.voice import voice
from turn_events import UserText

TOKEN = "a-token-for-the-tests"
PUBLIC_URL = "https://voice.example.test"
CHUNK_MS = 40

_CHUNK = voice(1, CHUNK_MS)


def measure(trial: Trial) -> Iterator[Row]:
    if not all(map(find_spec, ("uvicorn", "starlette", "soxr"))):
        progress("transports is skipped: it needs the `talk` extra")
        return
    for name in ("Browser", "Twilio"):
        costs = {f"{calls} calls": asyncio.run(_load(trial, name, calls)) for calls in SIZES}
        yield Row(f"{name}: ms per call-second", dict(costs))


async def _load(trial: Trial, name: str, calls: int) -> float:
    from orchestrator.transports.serving import listen
    from orchestrator.transports.talk.app import talk_app
    from orchestrator.transports.talk.serving import serve_calls
    from orchestrator.transports.twilio import twilio_app

    outcomes: list[str | None] = []
    everyone = asyncio.Barrier(calls + 1)

    async def on_call(session: Session, *_: object) -> None:
        await keep_asking(session, await everyone.wait() / calls, outcomes)

    bot = Bot(asr=_listen, llm=_answer, tts=_speak)
    async with open_log(trial.new_file()) as log:
        app = (
            talk_app(bot, token=TOKEN, log=log, on_call=on_call)
            if name == "Browser"
            else twilio_app(bot, auth_token=TOKEN, public_url=PUBLIC_URL, log=log, on_call=on_call)
        )
        async with serve_calls(app, listen("127.0.0.1", 0)) as url:
            command = sys.executable, "-m", __name__, name, url, str(calls)
            callers = await asyncio.create_subprocess_exec(*command, cwd=ROOT)
            try:
                await asyncio.wait_for(everyone.wait(), 60)
                return await cpu_per_call_second(trial, outcomes, calls)
            finally:
                callers.terminate()
                await callers.wait()


async def _listen(microphone: Microphone) -> AsyncIterator[UserText]:
    microphone.pipe(len)
    yield await asyncio.Future[UserText]()


async def _answer(request: Request) -> AsyncIterator[str]:
    yield "A long pass finds the winger."


async def _speak(text: str) -> AsyncIterator[bytes]:
    for _ in range(REPLY_MS // CHUNK_MS):
        await asyncio.sleep(0.01)
        yield _CHUNK


async def _browse(url: str) -> None:
    from tests.transports.talk.serving import on_page

    frame, clock = bytes(round(16_000 * FRAME_S) * 2), asyncio.get_running_loop().time
    async with on_page(url) as page:
        began = clock()
        for number in count():
            await asyncio.sleep(began + number * FRAME_S - clock())
            await page.socket.send(frame)


async def _phone(url: str) -> None:
    from orchestrator.testing.twilio import SimulatedTwilio

    async with SimulatedTwilio(url, PUBLIC_URL, _sign).dial() as call:
        await call.socket.wait_closed()


def _sign(url: str, fields: dict[str, str]) -> str:
    signed = url + "".join(name + value for name, value in sorted(fields.items()))
    return b64encode(hmac.digest(TOKEN.encode(), signed.encode(), "sha1")).decode()


async def _call(name: str, url: str, calls: str) -> None:
    caller = _browse if name == "Browser" else _phone
    await asyncio.gather(*(caller(url) for _ in range(int(calls))))


if __name__ == "__main__":
    asyncio.run(_call(*sys.argv[1:]))
