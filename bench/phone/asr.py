"""A Deepgram that knows what the callers said, and gives each word once it has received its sound.

It tells calls apart by their audio, so a bot may connect when it likes, and resample.
"""

import re
from collections.abc import Iterator, Sequence
from math import inf
from typing import Protocol

import anyio
import msgspec
import numpy as np
from anyio.streams.memory import MemoryObjectReceiveStream

from bench.phone.line import Said
from bench.phone.voices import PER_MS, RATE, Samples, Word
from orchestrator.providers.network.messages import Json, to_json
from orchestrator.testing.deepgram import SimulatedDeepgram
from orchestrator.testing.servers.websocket import NORMAL_CLOSE, Close, Peer
from orchestrator.transports.twilio.stream import audioop

DELAY_S = 0.1
INTERIM_MS, SLOW_INTERIM_MS = 300, 1000
LEAST_ENDPOINTING_MS = 150

_PROBE = 200 * PER_MS
_SEARCHED = 3 * RATE
_ALIKE = 0.6
_FILLER = re.compile(r"(u+h+|u+m+|mhmm|mm-mm|uh-uh|uh-huh|nuh-uh)\W*", re.IGNORECASE)
_MODEL = {"name": "simulated", "version": "1", "arch": "simulated"}
_METADATA = {"request_id": "simulated", "model_info": _MODEL, "model_uuid": "simulated"}


class Source(Protocol):
    sent: bytearray
    said: list[Said]
    words: list[Word]
    recognized: set[int]


class ListeningDeepgram(SimulatedDeepgram):
    def __init__(self, lines: Sequence[Source]) -> None:
        super().__init__()
        self.lines = lines

    async def _converse(self, peer: Peer) -> Close:
        query = {name: values[-1].lower() for name, values in peer.handshake.query.items()}
        stream = Stream(self.lines, query)
        outbox, due = anyio.create_memory_object_stream[tuple[float, Json]](inf)
        peer.tasks.start_soon(_deliver, due, peer)
        with outbox:
            while True:
                if isinstance(frame := await peer.recv(), bytes):
                    answers = list(stream.hear(frame))
                elif (kind := msgspec.json.decode(frame)["type"]) == "CloseStream":
                    return NORMAL_CLOSE
                else:
                    answers = [stream.finalize()] if kind == "Finalize" else []
                for answer in answers:
                    outbox.send_nowait((anyio.current_time() + DELAY_S, answer))


async def _deliver(due: MemoryObjectReceiveStream[tuple[float, Json]], peer: Peer) -> None:
    with due:
        async for at, answer in due:
            await anyio.sleep_until(at)
            await peer.send(to_json(answer))


class Stream:
    """One connection. Its clock is the count of samples received, at the line's rate."""

    def __init__(self, lines: Sequence[Source], query: dict[str, str]) -> None:
        self._lines, self._query = lines, query
        asked = query.get("endpointing", "0")
        self._endpointing = inf if asked == "false" else max(LEAST_ENDPOINTING_MS, int(asked))
        self._resampling: tuple[int, tuple[tuple[int, int], ...]] | None = None
        self._received = bytearray()
        self._line: Source | None = None
        self._offset = 0
        """What to add to a place in this stream to get the same place on the line."""
        self._next = 0
        self._words: list[Word] = []
        self._now = self._searched_at = self._segment_at = self._reported_at = self._sound_at = 0
        self._speaking = self._end_is_due = False

    def hear(self, audio: bytes) -> Iterator[Json]:
        pcm = audioop.ulaw2lin(audio, 2) if self._query.get("encoding") == "mulaw" else audio
        rate = int(self._query["sample_rate"])
        pcm, self._resampling = audioop.ratecv(pcm, 2, 1, rate, RATE, self._resampling)
        self._received += pcm
        self._now = len(self._received) // 2
        if not self._line and self._now - self._searched_at >= _PROBE:
            self._find_place()
        if self._line:
            yield from self._take_words(self._line)
            yield from self._report(self._line)

    def finalize(self) -> Json:
        return self._result(final=True) | {"from_finalize": True}

    def _take_words(self, line: Source) -> Iterator[Json]:
        for index, word in enumerate(line.words[self._next :], self._next):
            start, end = word.start - self._offset, word.end - self._offset
            if start >= self._now:
                return
            self._sound_at = min(end, self._now)
            if not self._speaking:
                self._speaking, self._reported_at = True, start
                if self._is_on("vad_events"):
                    yield {"type": "SpeechStarted", "channel": [0, 1], "timestamp": start / RATE}
            if end > self._now:
                return
            self._next += 1
            received = _samples(self._received, start, end)
            if _match(received, _samples(line.sent, word.start - 8, word.end + 8)) is None:
                self._find_place()  # The bot has left some audio out.
                continue
            line.recognized.add(index)
            if self._is_on("filler_words") or not is_filler(word.text):
                self._words.append(Word(word.text, start, end))
                self._end_is_due = True

    def _report(self, line: Source) -> Iterator[Json]:
        silence_ms = (self._now - self._sound_at) / PER_MS
        slow = line.said and line.said[-1].turn.kind == "slow_barge_in"
        if self._speaking and silence_ms >= self._endpointing:
            self._speaking = False
            yield self._result(final=True) | {"speech_final": True}
        elif (
            self._speaking
            and self._is_on("interim_results")
            and self._now - self._reported_at >= (SLOW_INTERIM_MS if slow else INTERIM_MS) * PER_MS
        ):
            yield self._result(final=False)
        if self._end_is_due and silence_ms >= float(self._query.get("utterance_end_ms", inf)):
            self._end_is_due = False
            yield {
                "type": "UtteranceEnd",
                "channel": [0, 1],
                "last_word_end": self._sound_at / RATE,
            }

    def _find_place(self) -> None:
        self._searched_at = self._now
        probe = _samples(self._received, self._now - _PROBE, self._now)
        for line in [self._line] if self._line else reversed(self._lines):
            end = len(line.sent) // 2
            start = max(0, end - _SEARCHED)
            if (at := _match(probe, _samples(line.sent, start, end))) is not None:
                self._line, self._offset = line, start + at + len(probe) - self._now
                return

    def _result(self, *, final: bool) -> Json:
        text = " ".join(word.text for word in self._words)
        # The transcriber's mark at a pause would give away whether more is to come.
        if text and not (final and text.endswith("?")):
            text = text.rstrip(",.;:!?-") + "." * final
        words = [
            {"word": bare(it.text), "start": it.start / RATE, "end": it.end / RATE, "confidence": 1}
            for it in self._words
        ]
        result = {
            "type": "Results",
            "channel_index": [0, 1],
            "start": self._segment_at / RATE,
            "duration": (self._now - self._segment_at) / RATE,
            "is_final": final,
            "speech_final": False,
            "channel": {"alternatives": [{"transcript": text, "confidence": 1, "words": words}]},
            "metadata": _METADATA,
        }
        self._reported_at = self._now
        if final:
            self._segment_at, self._words = self._now, []
        return result

    def _is_on(self, feature: str) -> bool:
        return self._query.get(feature) == "true"


def is_filler(word: str) -> bool:
    """Deepgram leaves these out unless it is asked for `filler_words`."""
    return bool(_FILLER.fullmatch(word))


def bare(word: str) -> str:
    return re.sub(r"^\W+|\W+$", "", word).lower()


def _samples(pcm: bytearray, start: int, end: int) -> Samples:
    return np.frombuffer(pcm[2 * max(0, start) : 2 * max(0, end)], np.int16).astype(np.float32)


def _match(part: Samples, whole: Samples) -> int | None:
    """Where `part` is in `whole`, by normalised cross-correlation."""
    if len(part) > len(whole) or not part.any():
        return None
    size = 1 << (len(whole) - 1).bit_length()
    products = np.fft.irfft(np.fft.rfft(whole, size) * np.fft.rfft(part, size).conj())
    energy = np.concatenate([[0], np.cumsum(whole**2, dtype=float)])
    windows = energy[len(part) :] - energy[: -len(part)]
    likeness = products[: len(windows)] / np.sqrt(windows * float(np.sum(part**2)) + 1)
    return int(likeness.argmax()) if likeness.max() >= _ALIKE else None
