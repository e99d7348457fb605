"""No framework at all. It shows the harness's own cost, which is taken off the others'."""

import asyncio
from contextlib import nullcontext
from pathlib import Path

from bench.harness.call import Answer, Call
from bench.harness.workload import REPLY_CHUNKS, SENTENCES


class NullPeer:
    def __init__(self, call: Call) -> None:
        self.call = call
        self._stages: list[asyncio.Task[None]] = []

    async def hear(self, pcm: bytes) -> None:
        self.call.transcribe(pcm)

    async def speech_started(self) -> None:
        for stage in self._stages:
            stage.cancel()
        self.call.clear()

    async def partial(self, text: str) -> None:
        pass

    async def final(self, text: str) -> None:
        sentences: asyncio.Queue[str] = asyncio.Queue()
        audio: asyncio.Queue[bytes] = asyncio.Queue()
        stages = self._write(text, sentences), self._speak(sentences, audio), self._play(audio)
        self._stages = [asyncio.create_task(stage) for stage in stages]

    async def _write(self, asked: str, sentences: asyncio.Queue[str]) -> None:
        sentence = ""
        async for token in self.call.workload.llm(asked):
            sentence += token
            if token.endswith("."):
                sentences.put_nowait(sentence)
                sentence = ""

    async def _speak(self, sentences: asyncio.Queue[str], audio: asyncio.Queue[bytes]) -> None:
        for _ in range(SENTENCES):
            async for pcm in self.call.workload.tts(await sentences.get()):
                audio.put_nowait(pcm)

    async def _play(self, audio: asyncio.Queue[bytes]) -> None:
        for _ in range(REPLY_CHUNKS):
            await self.call.play(await audio.get())


async def _answer(call: Call) -> NullPeer:
    return NullPeer(call)


def host(db: Path) -> nullcontext[Answer]:
    return nullcontext(_answer)
