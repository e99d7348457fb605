"""Records a long call with the simulated Gemini server, on the virtual clock."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from bench.harness.workload import MIC_FRAME, MIC_FRAME_S, MIC_RATE
from orchestrator import Bot, Session, open_log
from orchestrator.runtime.ports import Realtime, Socket
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.voice import voice
from turn_events import Log, list_sessions

SCENE_S = 30
CALLS_AT_ONCE = 100
REPLY = Reply(
    "A long pass finds the winger on the left, who cuts inside and shoots just wide of the post.",
    audio_ms=5000,
)
SPEECH = voice(1, round(MIC_FRAME_S * 1000), MIC_RATE)


class Tap:
    """A provider whose frames are also written to a frame log, which `import` reads."""

    def __init__(self, provider: Realtime, file: BinaryIO) -> None:
        self.traits = provider.traits
        self.codec = provider.codec
        self._provider = provider
        self._file = file

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Socket]:
        async with self._provider.connect() as self._socket:
            yield self

    async def send(self, frame: str | bytes, /) -> None:
        self._write("sent", frame)
        await self._socket.send(frame)

    async def recv(self) -> str | bytes:
        frame = await self._socket.recv()
        self._write("received", frame)
        return frame

    def _write(self, direction: str, frame: str | bytes) -> None:
        at = asyncio.get_running_loop().time()
        line = {"direction": direction, "at": at, "data": msgspec.Raw(frame)}
        self._file.write(msgspec.json.encode(line) + b"\n")


def record(db: str, frame_log: str, minutes: str) -> int:
    """The number of events that the call left in `db`."""
    with Path(frame_log).open("wb") as file:
        run_virtual(_call(db, Tap(SimulatedGemini([REPLY]).provider(), file), int(minutes)))
    return list_sessions(db)[0].events


def record_many(db: str, calls: str) -> int:
    """Short calls, for listing. Gives how many `db` holds."""

    async def write() -> None:
        bot = Bot(realtime=SimulatedGemini().provider())
        async with open_log(db) as log:
            for first in range(0, int(calls), CALLS_AT_ONCE):
                together = min(CALLS_AT_ONCE, int(calls) - first)
                await asyncio.gather(*(_short_call(bot, log) for _ in range(together)))

    run_virtual(write())
    return len(list_sessions(db))


async def _short_call(bot: Bot, log: Log) -> None:
    async with Session(bot, log=log) as session:
        session.hear(MIC_FRAME)


async def _call(db: str, provider: Realtime, minutes: int) -> None:
    async with open_log(db) as log, Session(Bot(realtime=provider), log=log) as session:
        for _ in range(minutes * 60 // SCENE_S):
            await _scene(session)


async def _scene(session: Session) -> None:
    """Four turns: one heard whole, one flushed, the cue after it, and a spoken question."""
    session.cue("Describe the attack")
    await _hear(session, MIC_FRAME, 8)
    session.cue("Describe the corner")
    await _hear(session, MIC_FRAME, 2)
    session.flush_scene("replay")
    session.cue("Describe the replay")
    await _hear(session, MIC_FRAME, 9)
    await _hear(session, SPEECH, 2)
    await _hear(session, MIC_FRAME, 9)


async def _hear(session: Session, frame: bytes, seconds: int) -> None:
    for _ in range(round(seconds / MIC_FRAME_S)):
        session.hear(frame)
        await asyncio.sleep(MIC_FRAME_S)
