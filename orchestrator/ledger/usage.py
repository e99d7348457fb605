"""What a call has used of its services, for billing."""

from collections import deque

from msgspec import Struct, structs

from turn_events.inputs import Summarized, Usage

# A report may come this many requests late.
_AWAITED = 16


class CallUsage(Struct, kw_only=True):
    """The tokens are those that the provider reported, and nothing estimated is among them.

    They are not split by model, or into audio and text. Health probes are not counted. An LLM of
    your own reports by yielding `Usage(input_tokens, output_tokens, cached_tokens=...)`.
    """

    requests: int = 0
    """To a model: with retries, early requests, tool rounds, summaries and unasked replies."""
    input_tokens: int = 0
    cached_tokens: int = 0
    """The part of `input_tokens` that came from the provider's cache."""
    output_tokens: int = 0
    unreported_requests: int = 0
    """Those with no report of their tokens: mostly, they were cut or failed before it came.

    A request that is still running counts too, as does one that was cut before it was sent.
    """
    unreported_input_tokens: int = 0
    """An estimate: for each, the input of the last request that was reported before it."""
    tts_characters: int = 0
    """Asked of a TTS, whether or not they were heard. A retry counts again."""
    asr_seconds: float = 0
    """The microphone's audio that was passed on, silence included, and not while muted.

    An ASR that is sent only speech bills less. Audio sent again after a failure counts once.

    In a realtime call, it is the audio that the provider got.
    """


class Meter:
    def __init__(self) -> None:
        self.used = CallUsage()
        self._awaited: deque[tuple[int, int]] = deque(maxlen=_AWAITED)
        """The turn and the estimate of each recent request that has no report."""
        self._last_input = 0

    def read(self) -> CallUsage:
        return structs.replace(self.used, asr_seconds=round(self.used.asr_seconds, 3))

    def asked(self, turn: int) -> None:
        self.used.requests += 1
        self.used.unreported_requests += 1
        self.used.unreported_input_tokens += self._last_input
        self._awaited.appendleft((turn, self._last_input))

    def counted(self, usage: Usage) -> None:
        """Tokens are paid for even if they belong to no turn."""
        self._add(usage)
        self._last_input = usage.input_tokens or self._last_input

    def reported(self, turn: int) -> None:
        if request := next((it for it in self._awaited if it[0] == turn), None):
            self._awaited.remove(request)
            self.used.unreported_requests -= 1
            self.used.unreported_input_tokens -= request[1]

    def summarized(self, summary: Summarized) -> None:
        self.used.requests += 1
        self.used.unreported_requests += not (summary.input_tokens or summary.output_tokens)
        self._add(summary)

    def _add(self, tokens: Usage | Summarized) -> None:
        self.used.input_tokens += tokens.input_tokens
        self.used.cached_tokens += tokens.cached_tokens
        self.used.output_tokens += tokens.output_tokens
