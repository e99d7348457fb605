"""A silent TTS that takes as long as the recorded one did."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from statistics import median

import anyio

from orchestrator.ledger.ledger import Ledger
from orchestrator.text.echo import duration_ms
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event


@dataclass
class _Spoken:
    text: str
    asked: int
    wait: int | None = None
    length: int = 0
    timings: list[i.WordTiming] = field(default_factory=list)


class RecordedVoice:
    """Words that the recording lacks are spoken at its usual pace. Times are microseconds."""

    def __init__(self, events: Iterable[Event], ledger: Ledger, rate: int) -> None:
        self._rate = rate
        self._spoken: dict[str, list[_Spoken]] = {}
        whole = [it for it in _syntheses(events, ledger) if it.length]
        for spoken in whole:
            self._spoken.setdefault(spoken.text, []).append(spoken)
        self._wait = round(median([it.wait or 0 for it in whole] or [0]))
        usual_ms = sum(duration_ms(it.text) for it in whole)
        self._pace = sum(it.length for it in whole) / usual_ms if usual_ms else 1000

    def silence_for(self, text: str) -> bytes:
        return self.silence(round(duration_ms(text) * self._pace))

    def silence(self, length: int) -> bytes:
        return bytes(max(1, length * self._rate // 1_000_000) * 2)

    async def __call__(self, text: str) -> AsyncIterator[bytes | i.WordTiming]:
        if not (same := self._spoken.get(text)):
            await anyio.sleep(self._wait / 1e6)
            yield self.silence_for(text)
            return
        spoken = same.pop(0) if len(same) > 1 else same[0]
        await anyio.sleep((spoken.wait or 0) / 1e6)
        for timing in spoken.timings:
            yield timing
        yield self.silence(spoken.length)


def _syntheses(events: Iterable[Event], ledger: Ledger) -> Iterable[_Spoken]:
    """Those that ran to their end."""
    under_way: dict[int, _Spoken] = {}
    for event in events:
        if type(event) is i.AudioChunk and (spoken := under_way.get(event.request)):
            spoken.wait = event.t - spoken.asked if spoken.wait is None else spoken.wait
            spoken.length += event.bytes * 500_000 // event.rate
        elif type(event) is d.Synthesize and (turn := ledger.turns.get(event.turn)):
            for chunk in turn.chunks[event.chunk : event.chunk + 1]:
                under_way[event.request] = _Spoken(chunk[event.from_char :].strip(), event.t)
        elif type(event) is i.WordTiming and (spoken := under_way.get(event.request)):
            spoken.timings.append(event)
        elif type(event) is i.TurnComplete and (spoken := under_way.pop(event.request, None)):
            yield spoken
