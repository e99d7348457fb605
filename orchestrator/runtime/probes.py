"""Short harmless requests that show whether a service works. Each raises if it does not."""

import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import anyio

from orchestrator.core.policy import Policy
from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message
from orchestrator.runtime.health import Health, Probe
from orchestrator.runtime.loggable import as_bytes
from orchestrator.runtime.ports import Llm, Request, Tagged, Tts
from orchestrator.runtime.tasks import close_stream
from orchestrator.text.boundaries import is_speakable
from turn_events.inputs import WordTiming

T = TypeVar("T")

PROMPT = "This is a connection test. Use no tools and take no action. Say only: ready."
PHRASES = {"en": "Good morning, can you hear me?", "ja": "おはようございます、聞こえますか。"}
SESSION = "probe"


def health_of(
    llms: Sequence[Llm], voices: Sequence[Tts], policy: Policy, language: str
) -> dict[str, list[Health]]:
    """New records of a bot's services. An LLM is probed only if it says that it just answers."""
    asks = [
        partial(probe_llm, llm, policy.chat_ms)
        if getattr(llm, "acts_alone", None) is False
        else None
        for llm in llms
    ]
    speaks = [partial(probe_tts, tts, PHRASES[language], policy.tts_ms) for tts in voices]
    return {"LLM": _records("LLM", asks), "TTS": _records("TTS", speaks)}


def _records(kind: str, probes: Sequence[Probe | None]) -> list[Health]:
    """The last of a kind is never skipped, so it needs no probe."""
    return [
        Health(f"fallback {kind}" if number else kind, probe if number + 1 < len(probes) else None)
        for number, probe in enumerate(probes)
    ]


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
