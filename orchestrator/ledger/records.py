"""What is known about each turn. Times are microseconds since the start."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from orchestrator.ledger.tools import ToolRecord
from orchestrator.structs import often_written
from orchestrator.text.heard import ends_mid_sentence
from turn_events.base import Notice, Outcome, Purpose
from turn_events.decisions import Reason


@often_written
class Timings(Struct, gc=False):
    opened: int
    sent: int | None = None
    first_text: int | None = None
    last_text: int | None = None
    first_chunk: int | None = None
    first_audio: int | None = None
    last_audio: int | None = None
    generation_complete: int | None = None
    turn_complete: int | None = None
    first_played: int | None = None
    last_played: int | None = None
    cut: int | None = None
    settled: int | None = None
    ended: int | None = None


@often_written
class TurnRecord(Struct, kw_only=True, eq=False, gc=False):
    """One turn of the bot. `outcome` is None until it has ended."""

    id: int
    origin: Reason
    sample_rate: int
    timings: Timings
    prompt: str = ""
    typed: bool = False
    """The prompt is text that the provider has not heard for itself."""
    purpose: Purpose = "chat"
    answers: int = 0
    continues: int = 0
    notice: Notice | None = None
    outcome: Outcome | None = None
    reason: Reason | None = None
    detail: str = ""

    pieces: list[str] = []
    chunks: list[str] = []
    seams: list[tuple[int, int]] = []
    """How many pieces and chunks there were at each request and tool result."""
    heard_text: str = ""
    heard_is_estimate: bool = False
    delivered_chunks: int = 0
    voiced: bool = True
    """False: it was handed on as text, and what was played is unknown."""

    received_bytes: int = 0
    played_bytes: int = 0
    dropped_bytes: int = 0
    guessed: bool = False
    reported: bool = False
    pauses: list[tuple[int, int]] = []

    tools: list[ToolRecord] = []
    retries: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def text(self) -> str:
        """What was generated, up to any cut."""
        seams = (len("".join(self.pieces[:count])) for count, _ in self.seams)
        return _spaced("".join(self.pieces or self.chunks), seams)

    @property
    def speech(self) -> str:
        """What it was to say: the text that `heard_chars` counts in."""
        return "".join(self.chunks or self.pieces)

    def readable(self, speech: str) -> str:
        """A prefix of `speech`, with a space between what came before and after a tool."""
        parts, side = (self.chunks, 1) if self.chunks else (self.pieces, 0)
        return _spaced(speech, (len("".join(parts[: seam[side]])) for seam in self.seams))

    @property
    def audio_received_ms(self) -> int:
        return self._ms(self.received_bytes)

    @property
    def audio_played_ms(self) -> int:
        return self._ms(self.played_bytes)

    @property
    def audio_dropped_ms(self) -> int:
        # By subtraction, so that rounding cannot upset the sum.
        return self._ms(self.played_bytes + self.dropped_bytes) - self.audio_played_ms

    @property
    def suspected_cut(self) -> bool:
        """The provider called it complete, but it stops in mid-sentence."""
        return self.outcome == "completed" and ends_mid_sentence("".join(self.pieces).strip())

    def _ms(self, audio_bytes: int) -> int:
        return round(audio_bytes * 500 / self.sample_rate)

    def report(self) -> dict[str, Any]:
        """The turn as `--json` shows it."""
        times = ((name, getattr(self.timings, name)) for name in Timings.__struct_fields__)
        return {name: getattr(self, name) for name in _REPORTED} | {
            "timings_ms": {name: at / 1000 for name, at in times if at is not None},
            "tools": [{"name": tool.call.name, "answer": tool.answer} for tool in self.tools],
        }


def _spaced(text: str, seams: Iterable[int]) -> str:
    for at in sorted(set(seams), reverse=True):
        if 0 < at < len(text) and text[at - 1] in ".!?:" and not text[at].isspace():
            text = f"{text[:at]} {text[at:]}"
    return text.strip()


_REPORTED = (
    "id",
    "origin",
    "prompt",
    "outcome",
    "reason",
    "detail",
    "text",
    "heard_text",
    "heard_is_estimate",
    "delivered_chunks",
    "voiced",
    "suspected_cut",
    "guessed",
    "reported",
    "audio_received_ms",
    "audio_played_ms",
    "audio_dropped_ms",
    "received_bytes",
    "played_bytes",
    "dropped_bytes",
    "input_tokens",
    "output_tokens",
)
