"""A simulated Deepgram streaming server, on a loopback WebSocket or in memory."""

from collections.abc import Iterator, Sequence
from typing import Literal

import anyio
import msgspec

from orchestrator.providers.deepgram import Deepgram
from orchestrator.providers.deepgram.codec import CLOSE_STREAM
from orchestrator.providers.network.messages import UNREADABLE, Json, to_json
from orchestrator.providers.network.settings import Query
from orchestrator.testing.flux import WORD_MS, FluxStream
from orchestrator.testing.script import HEARD, tokens, transcript
from orchestrator.testing.servers.websocket import (
    NORMAL_CLOSE,
    Close,
    Peer,
    SimulatedServer,
    holds_speech,
)

__all__ = ["SimulatedDeepgram"]

INTERIM_MS = 500
SEGMENT_MS = 2000
IDLE_S = 10

Ending = Literal["speech_final", "utterance_end", "never"]

_MODEL = {"name": "simulated", "version": "1", "arch": "simulated"}
_METADATA = {"request_id": "simulated", "model_info": _MODEL, "model_uuid": "simulated"}


class SimulatedDeepgram(SimulatedServer[Deepgram]):
    """Takes loud audio for speech. Utterance n is heard as `heard[n - 1]`, or as the last entry.

    `ending` is how it ends one: with `speech_final`; with a plain final and `UtteranceEnd`, as in
    noise; or only on `Finalize`. A Flux model has its own protocol, and goes by punctuation.
    What arrived is kept in `queries`, `controls` and `mic_bytes`.

    As Flux, it is sure of a turn whose text ends in `.`, `?` or `!`, and in doubt at a comma.
    """

    provider_type = Deepgram

    def __init__(
        self,
        heard: str | Sequence[str] = HEARD,
        *,
        ending: Ending = "speech_final",
        api_key: str | None = None,
    ) -> None:
        super().__init__(api_key)
        self.heard = heard
        self.ending = ending
        self.queries: list[Query] = []
        self.controls: list[Json] = []
        self.mic_bytes = 0
        self.utterances = 0

    async def _converse(self, peer: Peer) -> Close:
        self.queries.append(peer.handshake.query)
        query = {name: values[-1] for name, values in self.queries[-1].items()}
        is_flux = query.get("model", "").startswith("flux")
        stream = FluxStream(query, self._next_utterance) if is_flux else _Stream(self, query)
        answers, kind = stream.open(), ""
        try:
            while True:
                for answer in list(answers):
                    await peer.send(to_json(answer))
                if kind == "CloseStream":
                    return NORMAL_CLOSE
                with anyio.fail_after(None if is_flux else IDLE_S):
                    frame = await peer.recv()
                if isinstance(frame, bytes) and frame:
                    self.mic_bytes += len(frame)
                    answers = stream.hear(frame)
                    continue
                self.controls.append(msgspec.json.decode(frame or CLOSE_STREAM, type=Json))
                if (kind := self.controls[-1].get("type", "")) not in stream.controls:
                    raise ValueError(kind)
                answers = stream.control(kind)
        except TimeoutError:
            return 1011, "NET-0001"
        except UNREADABLE:
            return 1008, "DATA-0000"

    def _next_utterance(self) -> str:
        self.utterances += 1
        return transcript(self.heard, self.utterances) or ""


class _Stream:
    """Its clock is the audio's, in milliseconds."""

    controls = ("KeepAlive", "Finalize", "CloseStream")

    def __init__(self, server: SimulatedDeepgram, query: dict[str, str]) -> None:
        self._server = server
        self._query = query
        self._bytes = self._now = self._segment_at = self._reported_at = self._loud_at = 0
        self._speaking = False
        self._unsaid: list[str] = []
        self._words: list[tuple[str, int, int]] = []
        self._word_at = 0
        self._gap_from: int | None = None

    def open(self) -> Iterator[Json]:
        yield from ()

    def control(self, kind: str) -> Iterator[Json]:
        if kind != "KeepAlive" and (self._speaking or self._words):
            self._finish()
            yield self._result(final=True) | {"from_finalize": kind == "Finalize"}
        if kind == "CloseStream":
            names = dict.fromkeys(("transaction_key", "request_id", "sha256", "created"), "none")
            yield {"type": "Metadata", **names, "duration": self._now / 1000, "channels": 1}

    def hear(self, pcm: bytes) -> Iterator[Json]:
        self._bytes += len(pcm)
        began, self._now = self._now, self._bytes * 500 // int(self._query["sample_rate"])
        if holds_speech(pcm):
            yield from self._speech(began)
        elif self._speaking and self._now - self._loud_at >= int(
            self._query.get("endpointing", 10)
        ):
            yield from self._pause()
        if self._now - self._segment_at >= SEGMENT_MS and (self._speaking or not self._words):
            yield self._result(final=True)
        elif self._now - self._reported_at >= INTERIM_MS and self._is_on("interim_results"):
            yield self._result(final=False)
        gap_ms = int(self._query.get("utterance_end_ms", 0))
        if gap_ms and self._gap_from is not None and self._now - self._gap_from >= gap_ms:
            yield {
                "type": "UtteranceEnd",
                "channel": [0, 1],
                "last_word_end": self._gap_from / 1000,
            }
            self._gap_from = None

    def _speech(self, began: int) -> Iterator[Json]:
        if not self._speaking:
            self._unsaid = tokens(self._server._next_utterance())
            self._speaking, self._word_at, self._gap_from = True, began, None
            if self._is_on("vad_events"):
                yield {"type": "SpeechStarted", "channel": [0, 1], "timestamp": began / 1000}
        self._loud_at = self._now
        while len(self._unsaid) > 1 and self._word_at + WORD_MS < self._now:
            self._words.append((self._unsaid.pop(0), self._word_at, self._word_at + WORD_MS))
            self._word_at += WORD_MS

    def _pause(self) -> Iterator[Json]:
        self._finish()
        if self._words and self._server.ending != "never":
            self._gap_from = self._loud_at
            yield self._result(final=True) | {"speech_final": self._server.ending == "speech_final"}

    def _finish(self) -> None:
        self._words += [(word, self._word_at, self._loud_at) for word in self._unsaid]
        self._speaking, self._unsaid = False, []

    def _result(self, *, final: bool) -> Json:
        words = [
            {"word": word.strip(), "start": start / 1000, "end": end / 1000, "confidence": 1.0}
            for word, start, end in self._words
        ]
        text = "".join(word for word, _, _ in self._words).strip()
        result = {
            "type": "Results",
            "channel_index": [0, 1],
            "start": self._segment_at / 1000,
            "duration": (self._now - self._segment_at) / 1000,
            "is_final": final,
            "speech_final": False,
            "channel": {"alternatives": [{"transcript": text, "confidence": 1.0, "words": words}]},
            "metadata": _METADATA,
        }
        self._reported_at = self._now
        if final:
            self._segment_at, self._words = self._now, []
        return result

    def _is_on(self, feature: str) -> bool:
        return self._query.get(feature) == "true"
