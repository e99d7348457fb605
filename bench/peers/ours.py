"""This project: a session for each call, all recording to one file."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from bench.harness.call import Answer, Call
from orchestrator import Bot, Policy, Request, Session, StreamSpeaker, open_log
from orchestrator.runtime.ports import Microphone
from turn_events import Log, SpeechEnded, SpeechStarted, UserText

Heard = SpeechStarted | SpeechEnded | UserText

# The peers' endpointing delays are zero too.
POLICY = Policy(endpoint_ms=0)


class OurPeer:
    def __init__(self, call: Call, log: Log) -> None:
        self.call = call
        self._mic: Microphone
        bot = Bot(
            instructions="Be brief.",
            asr=self.recognize,
            llm=self._reply,
            tts=call.workload.tts,
            policy=POLICY,
        )
        self.session = Session(bot, speaker=StreamSpeaker(call.play, call.clear), log=log)

    async def hear(self, pcm: bytes) -> None:
        self.session.hear(pcm)

    async def speech_started(self) -> None:
        self.report(SpeechStarted())

    async def partial(self, text: str) -> None:
        self.report(UserText(text, final=False))

    async def final(self, text: str) -> None:
        self.report(UserText(text))
        self.report(SpeechEnded())

    async def recognize(self, mic: Microphone) -> AsyncIterator[Heard]:
        """An ASR driven by callbacks, as a streaming service's socket drives one."""
        self._mic = mic
        mic.pipe(self.call.transcribe)
        yield await asyncio.Future[Heard]()

    def report(self, heard: Heard) -> None:
        self._mic.emit(heard)

    def _reply(self, request: Request) -> AsyncIterator[str]:
        return self.call.workload.llm(request.messages[-1].text)


@asynccontextmanager
async def host(db: Path, kind: type[OurPeer] = OurPeer) -> AsyncIterator[Answer]:
    async with open_log(db) as log, AsyncExitStack() as sessions:

        async def answer(call: Call) -> OurPeer:
            peer = kind(call, log)
            await sessions.enter_async_context(peer.session)
            return peer

        yield answer
