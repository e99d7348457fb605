"""One stream of a simulated Deepgram Flux. `SimulatedDeepgram` serves it for Flux's models."""

from collections.abc import Callable, Iterator
from itertools import count
from math import inf

from orchestrator.providers.network.messages import Json
from orchestrator.testing.script import tokens
from orchestrator.testing.servers.websocket import holds_speech

WORD_MS = 250
UPDATE_MS = 240
# A pause is judged once it has lasted this long, and a sure end is reported a little later.
EAGER_MS, END_MS = 160, 260
FINISHED, DOUBTFUL, UNFINISHED = 0.9, 0.5, 0.1

_QUERY = {
    *("model", "encoding", "sample_rate", "eager_eot_threshold", "eot_threshold", "eot_timeout_ms"),
    *("keyterm", "language_hint", "profanity_filter", "numerals", "redact", "mip_opt_out", "tag"),
}


class FluxStream:
    """Its clock is the audio's. It is sure of a turn that ends in . ? or !, doubts one that ends in
    a comma, and takes any other for unfinished."""

    controls = ("ForceEndTurn", "CloseStream")

    def __init__(self, query: dict[str, str], next_utterance: Callable[[], str]) -> None:
        self._query = query
        self._next_utterance = next_utterance
        self._numbers = count()
        self._bytes = self._now = self._loud_at = self._reported_at = self._word_at = 0
        self._turn = self._turn_at = 0
        self._speaking = self._eager = False
        self._unsaid: list[str] = []
        self._words: list[Json] = []

    def open(self) -> Iterator[Json]:
        if unknown := self._query.keys() - _QUERY:
            raise ValueError(min(unknown))
        yield self._message("Connected")

    def control(self, kind: str) -> Iterator[Json]:
        if kind == "ForceEndTurn" and self._words:
            yield from self._finish()
            yield self._end("manual")
        elif kind == "ForceEndTurn":
            code = "FORCE_END_TURN_NO_ACTIVE_TURN"
            yield self._message("Warning") | {"code": code, "description": "No turn is active."}

    def hear(self, pcm: bytes) -> Iterator[Json]:
        self._bytes += len(pcm)
        began, self._now = self._now, self._bytes * 500 // int(self._query["sample_rate"])
        if holds_speech(pcm):
            yield from self._speech(began)
        elif (self._speaking or self._words) and self._now - self._loud_at >= EAGER_MS:
            yield from self._pause(self._now - self._loud_at)
        if self._now - self._reported_at >= UPDATE_MS:
            yield self._info("Update")

    def _speech(self, began: int) -> Iterator[Json]:
        self._loud_at = self._now
        if not self._speaking:
            self._unsaid, self._word_at = tokens(self._next_utterance()), began
            self._speaking = True
        while len(self._unsaid) > 1 and self._word_at + WORD_MS < self._now:
            yield from self._write(self._word_at + WORD_MS)

    def _write(self, end: int) -> Iterator[Json]:
        word = {"word": self._unsaid.pop(0).strip(), "confidence": 1.0}
        self._words.append(word | {"start": self._word_at / 1000, "end": end / 1000})
        self._word_at = end
        if len(self._words) == 1 or self._eager:
            yield self._info("TurnResumed" if self._eager else "StartOfTurn")
        self._eager = False

    def _finish(self) -> Iterator[Json]:
        while self._unsaid:
            yield from self._write(self._loud_at)
        self._speaking = False

    def _pause(self, pause_ms: int) -> Iterator[Json]:
        yield from self._finish()
        if not self._words:
            return
        eager_at = float(self._query.get("eager_eot_threshold", inf))
        if pause_ms >= END_MS and self._confidence >= float(self._query.get("eot_threshold", 0.7)):
            yield self._end("model")
        elif pause_ms >= int(self._query.get("eot_timeout_ms", 5000)):
            yield self._end("timeout")
        elif self._confidence >= eager_at and not self._eager:
            self._eager = True
            yield self._info("EagerEndOfTurn")

    @property
    def _confidence(self) -> float:
        last = "" if self._speaking or not self._words else self._words[-1]["word"][-1]
        return {".": FINISHED, "?": FINISHED, "!": FINISHED, ",": DOUBTFUL}.get(last, UNFINISHED)

    def _end(self, trigger: str) -> Json:
        ended = self._info("EndOfTurn") | {"trigger": trigger}
        self._words, self._eager = [], False
        self._turn, self._turn_at = self._turn + 1, self._now
        return ended

    def _info(self, event: str) -> Json:
        self._reported_at = self._now
        return self._message("TurnInfo") | {
            "event": event,
            "turn_index": self._turn,
            "audio_window_start": self._turn_at / 1000,
            "audio_window_end": self._now / 1000,
            "transcript": " ".join(word["word"] for word in self._words),
            "words": list(self._words),
            "end_of_turn_confidence": self._confidence,
        }

    def _message(self, kind: str) -> Json:
        return {"type": kind, "request_id": "simulated", "sequence_id": next(self._numbers)}
