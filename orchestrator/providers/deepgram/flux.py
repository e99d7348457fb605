"""Turns the events of Deepgram's Flux into speech, words and the odds that the turn is over.

Flux repeats its whole turn in each event, and may go on with a turn after an eager end. The session
takes finals as adding up, so only the words after the last final are passed on. If Flux revises
words of a final, they are passed on again from the first change, as a speaker corrects themselves.
"""

from itertools import accumulate

from msgspec import Struct, json

from orchestrator.errors import ServiceError
from orchestrator.providers.deepgram.codec import Output, to_ms
from orchestrator.providers.network.messages import decoded
from orchestrator.text.prefix import shared_prefix
from orchestrator.text.script import fold, join_finals
from turn_events.inputs import SpeechEnded, SpeechStarted, TurnEstimate, UserText

FORCE_END_TURN = '{"type":"ForceEndTurn"}'


class _Word(Struct):
    word: str
    start: float | None = None
    end: float | None = None


class _Message(Struct):
    type: str
    event: str = ""
    transcript: str = ""
    words: list[_Word] = []
    end_of_turn_confidence: float = 0.5
    description: str = "no cause was given"


_MESSAGES = json.Decoder(_Message)


class FluxCodec:
    """One stream's state. It does no I/O."""

    def __init__(self) -> None:
        self._in_turn = self._speaking = False
        self._final_words: list[_Word] = []
        self._partial = ""

    def decode(self, frame: str | bytes) -> list[Output]:
        """What a frame means, in order."""
        message = decoded(_MESSAGES, frame, "Deepgram frame")
        match message.type, message.event:
            case "Error", _:
                raise ServiceError("service", f"Deepgram failed: {message.description}")
            case "TurnInfo", "StartOfTurn" | "TurnResumed":
                self._in_turn = True
                return [*self._start(), *self._update(message)]
            case "TurnInfo", "Update" if self._speaking:
                return self._update(message)
            case "TurnInfo", "Update" if self._in_turn:
                return [_estimate(message)]
            case "TurnInfo", "EagerEndOfTurn" | "EndOfTurn":
                return self._pause(message)
        return []

    def close(self, at_s: float | None = None) -> list[SpeechEnded]:
        """End any speech, so that it does not hold the floor."""
        was_speaking, self._speaking = self._speaking, False
        return [SpeechEnded(None if at_s is None else to_ms(at_s))] if was_speaking else []

    def _start(self) -> list[Output]:
        was_speaking, self._speaking = self._speaking, True
        return [] if was_speaking else [SpeechStarted()]

    def _update(self, message: _Message) -> list[Output]:
        """One comes four times a second, with new words or not."""
        said = self._new_words(message, final=False)
        changed, self._partial = said.text != self._partial, said.text
        return [said] if changed and said.text else []

    def _pause(self, message: _Message) -> list[Output]:
        said = self._new_words(message, final=True)
        out = self._start() if said.text else []
        ended = self.close(message.words[-1].end if message.words else None)
        self._in_turn, self._partial = message.event != "EndOfTurn", ""
        self._final_words = message.words if self._in_turn else []
        return [*out, *ended, _estimate(message), *[said] * len(ended)]

    def _new_words(self, message: _Message, *, final: bool) -> UserText:
        kept = _unchanged(self._final_words, message.words)
        words, text = message.words[kept:], message.transcript.strip()
        if kept:
            text = ""
            for word in words:
                text = join_finals(text, word.word) if text else word.word
        start = words[0].start if words else None
        return UserText(text, final, audio_ms=None if start is None else to_ms(start))


def _unchanged(old: list[_Word], new: list[_Word]) -> int:
    """How many of the new words repeat the old. Case, marks and spaces are no change."""
    before, after = (["".join(filter(str.isalnum, fold(it.word))) for it in w] for w in (old, new))
    shared = len(shared_prefix("".join(before), "".join(after)))
    ends = {end for end in accumulate(map(len, before)) if end <= shared}
    return max(
        (n for n, end in enumerate(accumulate(map(len, after)), 1) if end in ends), default=0
    )


def _estimate(message: _Message) -> TurnEstimate:
    return TurnEstimate(min(max(message.end_of_turn_confidence, 0), 1))
