"""Short harmless requests that show whether a service works. Each raises if it does not."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from math import inf
from typing import TYPE_CHECKING, TypeVar

import anyio

from orchestrator.core.replies import CHAR_MS
from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message
from orchestrator.runtime.asr.overdue import FINAL_S
from orchestrator.runtime.asr.stream import AsrStream
from orchestrator.runtime.health import LAG_S, Health, Probe
from orchestrator.runtime.loggable import as_bytes
from orchestrator.runtime.ports import Asr, Heard, Llm, LlmOutput, Request, Tagged, Tts
from orchestrator.runtime.resampling import roughly_resampled
from orchestrator.runtime.tasks import Supervisor, close_stream
from orchestrator.text.boundaries import is_speakable
from turn_events.inputs import UserText, WordTiming
from turn_events.shield import shielded

if TYPE_CHECKING:
    from orchestrator.runtime.bot import Bot

T = TypeVar("T")

# One word would not show its pace.
PROMPT = (
    "Repeat this and say nothing else: The sun came up over the hill, and we all went down to the "
    "sea to look at the boats in the bay."
)
SESSION = "probe"
FRAME_MS = 20
PAUSE_MS = 1000
# How long a probe's answer may go on, once it has begun.
LONGEST_ANSWER_S = 15
REMEMBERED_SERVICES = 256

_KNOWN: dict[asyncio.AbstractEventLoop, dict[object, tuple[list[Health], object]]] = {}


def health_of(bot: "Bot") -> dict[str, list[Health]]:
    """Bots with the same services share their records, so one may be made for each call."""
    for loop in list(_KNOWN):  # A weak key would not do, since a service may hold its loop.
        if loop.is_closed():
            _KNOWN.pop(loop, None)
    known = _KNOWN.setdefault(asyncio.get_running_loop(), {})
    services: dict[str, Sequence[object]] = {"ASR": bot.asrs, "LLM": bot.llms, "TTS": bot.voices}
    health = {}
    for kind, records in _new_records(bot).items():
        key = kind, *map(id, services[kind])
        # The services are held, so that their ids cannot come to mean others.
        known[key] = known.pop(key, (records, services[kind]))
        health[kind] = known[key][0]
    while len(known) > REMEMBERED_SERVICES:
        del known[next(iter(known))]
    return health


def _new_records(bot: "Bot") -> dict[str, list[Health]]:
    """An LLM is probed only if it says that it just answers."""
    policy, phrase = bot.policy, bot.spoken_language.probe
    asks = [
        partial(probe_llm, llm, policy.chat_ms)
        if getattr(llm, "acts_alone", None) is False
        else None
        for llm in bot.llms
    ]
    speaks = [
        partial(probe_tts, bot.voice(n), phrase, bot.sample_rate, policy.tts_ms)
        for n in range(len(bot.voices))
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
        with anyio.move_on_after(len(speech) / 2 / rate + FINAL_S) as scope:
            await over.wait()
    finally:
        stream.close()
        await shielded(supervisor.stop())
    if scope.cancel_called:
        raise ServiceError("timeout", "it did not answer a probe in time")
    if stream.error:
        raise stream.error


async def probe_llm(llm: Llm, deadline_ms: int) -> None:
    request = Request(
        id=f"{SESSION}-{uuid.uuid4().hex}",
        session=SESSION,
        instructions="",
        messages=[Message("user", PROMPT)],
    )
    pieces = await _whole(llm(request), deadline_ms, lambda it: len(_text(it)) * CHAR_MS / 1000)
    if not any(is_speakable(_text(it)) for it in pieces):
        raise ServiceError("malformed", "it answered a probe with no text")


def _text(piece: LlmOutput) -> str:
    text = piece.text if isinstance(piece, Tagged) else piece
    return text if isinstance(text, str) and not text.isspace() else ""


async def probe_tts(tts: Tts, phrase: str, rate: int, deadline_ms: int) -> bytes:
    """Its speech."""
    pieces = await _whole(tts(phrase), deadline_ms, lambda it: len(_audio(it)) / 2 / rate)
    if not (pcm := b"".join(map(_audio, pieces))):
        raise ServiceError("no_audio", "it answered a probe with no audio")
    return pcm


def _audio(piece: bytes | WordTiming) -> bytes:
    return b"" if isinstance(piece, WordTiming) else as_bytes(piece)


async def _whole(
    stream: AsyncIterator[T], first_ms: int, length_s: Callable[[T], float]
) -> list[T]:
    """It must begin in time, and keep up with speech to its end, since it may trickle or die."""
    pieces, spoken_s, began = [], 0.0, inf
    try:
        with anyio.move_on_after(first_ms / 1000) as scope:
            async for piece in stream:
                pieces.append(piece)
                if spoken_s := spoken_s + length_s(piece):
                    began = min(began, anyio.current_time())
                    scope.deadline = began + min(LAG_S + spoken_s, LONGEST_ANSWER_S)
    finally:
        await close_stream(stream)
    if scope.cancel_called:
        late = "more slowly than speech" if spoken_s else f"with nothing in {first_ms} ms"
        raise ServiceError("timeout", f"it answered a probe {late}")
    return pieces
