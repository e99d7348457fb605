"""This project, with an ASR that reads the microphone by `async for`: a task hop for each frame."""

import asyncio
from functools import partial

from bench.peers import ours
from orchestrator.runtime.ports import Microphone


class IteratingPeer(ours.OurPeer):
    def listen(self, mic: Microphone) -> None:
        self._reader = asyncio.create_task(self._read(mic))

    async def _read(self, mic: Microphone) -> None:
        async for frame in mic:
            self.call.transcribe(frame)


host = partial(ours.host, kind=IteratingPeer)
