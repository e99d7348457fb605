"""Turns Deepgram's results into speech that begins, has words and ends, each of them once.

Its `speech_final` is only a silence timer, so it ends the speech and not the user's turn.
"""

from msgspec import Struct, json

from orchestrator.errors import ServiceError
from orchestrator.providers.network.messages import decoded
from orchestrator.runtime.ports import Heard
from orchestrator.text.script import join_finals
from turn_events.inputs import SpeechEnded, SpeechStarted, UserText

KEEP_ALIVE = '{"type":"KeepAlive"}'
FINALIZE = '{"type":"Finalize"}'
CLOSE_STREAM = '{"type":"CloseStream"}'

# In noise Deepgram may never end an utterance. One with no new word for this long is over.
STALE_MS = 2000
# A final this short waits, as a partial, for the words that follow it.
HELD_CHARS = 40
_LONGEST_S = 10**8

Output = Heard | str


class _Word(Struct):
    start: float
    end: float


class _Alternative(Struct):
    transcript: str
    words: list[_Word] = []


class _Channel(Struct):
    alternatives: list[_Alternative]


class _Message(Struct):
    """`channel` is a list in the messages that have no words."""

    type: str
    channel: _Channel | list[int] | None = None
    start: float = 0
    duration: float = 0
    is_final: bool | None = None
    speech_final: bool | None = None
    from_finalize: bool | None = None
    timestamp: float = 0
    last_word_end: float = -1
    description: str = "no cause was given"


_MESSAGES = json.Decoder(_Message)


class DeepgramCodec:
    """One stream's state. It does no I/O."""

    def __init__(self) -> None:
        self._speaking = False
        self._latest_ms = 0
        self._has_partial = False
        self._finalizing = False
        self._held: UserText | None = None

    def decode(self, frame: str | bytes) -> list[Output]:
        """What a frame means, in order. A `str` is a frame to send in answer."""
        message = decoded(_MESSAGES, frame, "Deepgram frame")
        match message.type, message.channel:
            case "Results", _Channel([best, *_]):
                return self._result(message, best)
            case "SpeechStarted", _:
                return self._start(to_ms(message.timestamp))
            # One may trail the first words of the next utterance.
            case "UtteranceEnd", _ if message.last_word_end >= (self._latest_ms - 1) / 1000:
                return self._end()
            case "Error", _:
                raise ServiceError("service", f"Deepgram failed: {message.description}")
        return []

    def close(self) -> list[SpeechEnded]:
        """End the speech of a stream that has failed, so that it does not hold the floor."""
        was_speaking, self._speaking = self._speaking, False
        return [SpeechEnded(self._latest_ms)] if was_speaking else []

    def _result(self, result: _Message, best: _Alternative) -> list[Output]:
        text, final = best.transcript.strip(), bool(result.is_final)
        end = result.start + result.duration
        ends = final and bool(result.speech_final or result.from_finalize or self._finalizing)
        out: list[Output] = []
        self._has_partial = not final and (self._has_partial or bool(text))
        if text:
            words = best.words or [_Word(result.start, end)]
            out += self._start(to_ms(words[-1].end))
            heard = self._after_held(UserText(text, final, audio_ms=to_ms(words[0].start)), ends)
            out += [*self.close(), heard] if ends else [heard]
        elif ends and (self._finalizing or result.from_finalize):
            out += [*self.close(), self._last_final()]
        if ends or to_ms(end) - self._latest_ms >= STALE_MS:
            out += self._end()
        self._finalizing &= not final
        return out

    def _after_held(self, heard: UserText, ends: bool) -> UserText:
        """Deepgram may cut a final anywhere, and the "Yes" of "Yes, but" is no backchannel."""
        if self._held:
            heard.text = join_finals(self._held.text, heard.text) if heard.text else self._held.text
            heard.audio_ms = self._held.audio_ms
        if heard.final:
            self._held = None
            if not ends and len(heard.text) <= HELD_CHARS:
                self._held, heard.final = heard, False
        return heard

    def _last_final(self) -> UserText:
        """Even an empty one says that no more words are due."""
        return self._after_held(UserText(""), ends=True)

    def _start(self, at_ms: int) -> list[Output]:
        self._latest_ms = max(self._latest_ms, at_ms)
        if self._speaking or self._finalizing:
            return []
        self._speaking = True
        return [SpeechStarted()]

    def _end(self) -> list[Output]:
        """End speech whose last final did not."""
        if not self._speaking:
            return []
        self._finalizing = self._has_partial
        return [*self.close(), FINALIZE if self._has_partial else self._last_final()]


def to_ms(seconds: float) -> int:
    return round(min(max(seconds, 0), _LONGEST_S) * 1000)
