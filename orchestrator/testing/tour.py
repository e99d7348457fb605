"""The calls of `orchestrator demo`, against simulated providers on loopback."""

from collections.abc import AsyncIterator
from random import Random

import anyio
from msgspec import Struct

from orchestrator.providers.gemini import Gemini
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.ports import Ask, Request, Samples, Setup
from orchestrator.runtime.session import Session
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.speaker import TapeSpeaker
from orchestrator.testing.voice import voice, voices_in
from turn_events.inputs import SpeechEnded, SpeechStarted, TurnComplete, UserText
from turn_events.log.store import Log

CUES = 8
EARLY_MS = (700, 1300)
REPLY_MS = 1200
MS_PER_WORD = 300

_MATCH = [
    Reply("And we are under way!", complete="early", first_audio_ms=1300),
    Reply("A patient build-up from the back, pass after pass.", audio_ms=3200),
    Reply("後半が始まりました。", complete="early", first_audio_ms=1100, early_ms=800),
    Reply("What a goal, curled in from thirty metres out!", audio_ms=3000),
]
_ANSWERS = [
    "Kyoto is sunny today. Tomorrow brings rain. The weekend will be cold and windy.",
    "In Yokohama it is cloudy and mild.",
]


class Comparison(Struct):
    """How many of `cues` replies each client heard whole."""

    cues: int
    naive: int
    ours: int


async def commentary(log: Log) -> str:
    """An early turnComplete, a scene flush and an interruption. Gives the session's id."""
    async with (
        SimulatedGemini(_MATCH).serve() as url,
        Session(Bot(realtime=Gemini("simulated", url=url)), log=log) as session,
    ):
        await session.cue("Describe the kick-off").finished()
        session.cue("Describe the play")
        await anyio.sleep(0.9)
        session.flush_scene("second half")
        await session.cue("後半の開始を伝えて").finished()
        session.cue("Describe the goal")
        await anyio.sleep(1.8)
        session.interrupt()
        await session.idle()
    return session.id


async def barge_in(log: Log) -> str:
    """A cascade that talks on through a backchannel, and stops for a question."""
    answers = iter(_ANSWERS)

    async def llm(request: Request) -> AsyncIterator[str]:
        await anyio.sleep(0.3)
        for word in next(answers).split():
            yield f"{word} "
            await anyio.sleep(0.05)

    async def tts(text: str) -> AsyncIterator[bytes]:
        await anyio.sleep(0.15)
        for _ in text.split():
            yield voice(1, MS_PER_WORD)
            await anyio.sleep(0.06)

    async with Session(Bot(llm=llm, tts=tts), log=log) as session:
        for pause, words in ((0, "How is Kyoto?"), (1.2, "uh-huh"), (1.2, "What about Yokohama?")):
            await anyio.sleep(pause)
            session.append(SpeechStarted())
            await anyio.sleep(0.4)
            session.append(SpeechEnded())
            session.append(UserText(words, end_of_turn=True))
        await session.idle()
    return session.id


async def compare_clients() -> Comparison:
    """Give the same early turnCompletes to a client that stops at them, and to a session."""
    random = Random(0)
    replies = [
        Reply(audio_ms=REPLY_MS, complete="early", first_audio_ms=1500, early_ms=early_ms)
        for early_ms in (random.randint(*EARLY_MS) for _ in range(CUES))
    ]
    async with SimulatedGemini(replies).serve() as url:
        provider = Gemini("simulated", url=url)
        return Comparison(CUES, await _stop_at_turn_complete(provider), await _listen(provider))


def _is_whole(pcm: bytes, number: int) -> bool:
    return voices_in(pcm) == [(number, REPLY_MS)]


async def _stop_at_turn_complete(provider: Gemini) -> int:
    """The usual loop: send a cue, and collect its audio until turnComplete."""
    codec = provider.codec()
    whole = 0
    async with provider.connect() as socket:
        await socket.send(codec.encode(Setup())[0])
        await socket.recv()
        for number in range(1, CUES + 1):
            await socket.send(codec.encode(Ask(number, "Go on"))[0])
            received: list[object] = []
            while not any(isinstance(item, TurnComplete) for item in received):
                received += codec.decode(await socket.recv())
            pcm = b"".join(item.pcm for item in received if isinstance(item, Samples))
            whole += _is_whole(pcm, number)
    return whole


async def _listen(provider: Gemini) -> int:
    speaker = TapeSpeaker()
    whole = 0
    async with Session(Bot(realtime=provider), speaker=speaker) as session:
        for number in range(1, CUES + 1):
            before = len(speaker.heard)
            await session.cue("Go on").finished()
            whole += _is_whole(speaker.heard[before:], number)
    return whole
