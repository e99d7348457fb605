"""This project, with an ASR that iterates and yields: a task hop for each frame and result."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from bench.peers import ours
from orchestrator.runtime.ports import Microphone


class IteratingPeer(ours.OurPeer):
    async def recognize(self, mic: Microphone) -> AsyncIterator[ours.Heard]:
        self._heard: asyncio.Queue[ours.Heard] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read(mic))
        while True:
            yield await self._heard.get()

    def report(self, heard: ours.Heard) -> None:
        self._heard.put_nowait(heard)

    async def _read(self, mic: Microphone) -> None:
        async for frame in mic:
            self.call.transcribe(frame)


host = partial(ours.host, kind=IteratingPeer)
