"""Short harmless requests that show whether a service works. Each raises if it does not."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import anyio

from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message
from orchestrator.runtime.asr.overdue import FINAL_S
from orchestrator.runtime.asr.stream import AsrStream
from orchestrator.runtime.health import Health, Probe
from orchestrator.runtime.loggable import as_bytes
from orchestrator.runtime.ports import Asr, Heard, Llm, Request, Tagged, Tts
from orchestrator.runtime.resampling import roughly_resampled
from orchestrator.runtime.tasks import Supervisor, close_stream
from orchestrator.text.boundaries import is_speakable
from orchestrator.text.messages import ByCode
from turn_events.inputs import UserText, WordTiming
from turn_events.shield import shielded

if TYPE_CHECKING:
    from orchestrator.runtime.bot import Bot

T = TypeVar("T")

PROMPT = "This is a connection test. Use no tools and take no action. Say only: ready."
PHRASES = ByCode(lambda language: language.probe)
SESSION = "probe"
FRAME_MS = 20
PAUSE_MS = 1000


def health_of(bot: "Bot") -> dict[str, list[Health]]:
    """New records of a bot's services. An LLM is probed only if it says that it just answers."""
    policy, phrase = bot.policy, bot.spoken_language.probe
    asks = [
        partial(probe_llm, llm, policy.chat_ms)
        if getattr(llm, "acts_alone", None) is False
        else None
        for llm in bot.llms
    ]
    speaks = [
        partial(probe_tts, bot.voice(n), phrase, policy.tts_ms) for n in range(len(bot.voices))
    ]
    voices, speech = _records("TTS", speaks), bytearray()
    spoken_rate, mic_rate = bot.sample_rate, bot.mic_rate

    async def listens(asr: Asr) -> None:
        if not speech:
            speak = next(
                (it for it, voice in zip(speaks, voices, strict=True) if voice.available), speaks[0]
            )
            speech[:] = roughly_resampled(await speak(), spoken_rate, mic_rate)
        await probe_asr(bot.in_language(asr), bytes(speech), mic_rate)

    hears = [partial(listens, asr) if speaks else None for asr in bot.asrs]
    return {"ASR": _records("ASR", hears), "LLM": _records("LLM", asks), "TTS": voices}


def _records(kind: str, probes: Sequence[Probe | None]) -> list[Health]:
    return [
        Health(f"fallback {kind}" if number else kind, probe, has_fallback=number + 1 < len(probes))
        for number, probe in enumerate(probes)
    ]


async def probe_asr(asr: Asr, speech: bytes, rate: int) -> None:
    """It must give a final with words. It is given all of the speech at once."""
    over = asyncio.Event()

    def report(heard: Heard) -> None:
        if isinstance(heard, UserText) and heard.final and is_speakable(heard.text):
            stream.close()
            over.set()

    stream = AsrStream(rate, 0, report, over)
    audio, size = speech + bytes(2 * rate * PAUSE_MS // 1000), 2 * (rate * FRAME_MS // 1000)
    for at in range(0, len(audio) + size, size):  # The last frame is empty.
        stream.feed(audio[at : at + size])
    supervisor = Supervisor()
    supervisor.spawn(stream.run(asr))
    try:
        with _within(len(speech) * 500 // rate + round(FINAL_S * 1000)):
            await over.wait()
    finally:
        stream.close()
        await shielded(supervisor.stop())
    if stream.error:
        raise stream.error


async def probe_llm(llm: Llm, deadline_ms: int) -> None:
    request = Request(
        id=f"{SESSION}-{uuid.uuid4().hex}",
        session=SESSION,
        instructions="",
        messages=[Message("user", PROMPT)],
    )
    pieces = await _whole(llm(request), deadline_ms)
    texts = (it.text if isinstance(it, Tagged) else it for it in pieces)
    if not any(isinstance(text, str) and is_speakable(text) for text in texts):
        raise ServiceError("malformed", "it answered a probe with no text")


async def probe_tts(tts: Tts, phrase: str, deadline_ms: int) -> bytes:
    """Its speech."""
    pieces = await _whole(tts(phrase), deadline_ms)
    if not (pcm := b"".join(as_bytes(it) for it in pieces if not isinstance(it, WordTiming))):
        raise ServiceError("no_audio", "it answered a probe with no audio")
    return pcm


async def _whole(stream: AsyncIterator[T], deadline_ms: int) -> list[T]:
    """To its end, since a service may begin well and then trickle or die."""
    try:
        with _within(deadline_ms):
            return [piece async for piece in stream]
    finally:
        await close_stream(stream)


@contextmanager
def _within(deadline_ms: int) -> Iterator[None]:
    with anyio.move_on_after(deadline_ms / 1000) as scope:
        yield
    if scope.cancel_called:
        raise ServiceError("timeout", f"it did not answer a probe within {deadline_ms} ms")
