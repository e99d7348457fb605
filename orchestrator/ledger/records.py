"""What is known about each turn. Times are microseconds since the start.

Records are plain data, which only the ledger writes. Reading one never raises or waits.
"""

from typing import Any, Literal

from msgspec import Struct, structs

from orchestrator.ledger.tool_outcomes import outcome_of
from orchestrator.ledger.tools import ToolRecord
from orchestrator.ledger.users import UserTurn
from orchestrator.text.heard import ends_mid_sentence
from turn_events.base import Admission, Event, Notice, Outcome, Purpose
from turn_events.decisions import Decision, Reason
from turn_events.inputs import Changed, ContextAdded, ToolDeclaration


class Timings(Struct, gc=False):
    """When each thing happened to a turn, in microseconds since the call began, or None.

    A turn can be over in several senses, at different times. It is generated when the model says
    that it is done, settled when nothing more will arrive, and drained when the speaker has played
    all that did. It has ended when the listener will get no more, and only then can the next turn
    begin. It is finished when it has both settled and ended: a cut turn ends first, while its late
    output is still being dropped.
    """

    opened: int
    """It was asked for."""
    sent: int | None = None
    """Its first request went."""
    first_text: int | None = None
    """The model's first text arrived."""
    last_text: int | None = None
    """Its last text arrived."""
    first_chunk: int | None = None
    """Its first speech chunk was ready for the TTS."""
    first_audio: int | None = None
    """Its first audio arrived, even if that was dropped."""
    last_audio: int | None = None
    """Its last audio arrived, even if that was dropped."""
    generation_complete: int | None = None
    """The model said that it had generated all of it."""
    turn_complete: int | None = None
    """The provider said that the turn was complete. Audio may still have been on its way."""
    first_played: int | None = None
    """The speaker began to play it."""
    last_played: int | None = None
    """The speaker last played some of it."""
    cut: int | None = None
    """It was interrupted or flushed."""
    settled: int | None = None
    """Nothing more was expected for it. If output has ids, that is at once at its end mark."""
    ended: int | None = None
    """It got its outcome."""


class Arrival(Struct, gc=False):
    """An input of this `kind` from the provider, and the decision about it. Audio has `bytes`."""

    t: int
    kind: type[Event]
    fate: type[Decision]
    reason: Reason
    bytes: int

    @property
    def completes(self) -> bool:
        """It is a turnComplete, or one that the provider repeated."""
        return self.reason in ("turn_complete", "repeated")


class Round(Struct, eq=False, gc=False):
    """What came after a turn's request, or after the result of one of its tools.

    A straggler's turn shares the last round of the turn that it continues.
    """

    asked_at: int | None = None
    """When its request went or, if that waited behind an earlier turn, when that one settled."""
    answered_at: int | None = None
    resumed_at: int | None = None
    """When it took over from a round that the provider had called complete."""
    arrivals: list[Arrival] = []
    settled: Reason | None = None

    @property
    def completes(self) -> list[int]:
        return [arrival.t for arrival in self.arrivals if arrival.completes]


class Stage(Struct, frozen=True, gc=False):
    """What the model was told and could call, from the event numbered `seq` on."""

    seq: int
    instructions: str
    tools: tuple[ToolDeclaration, ...]

    def after(self, change: Changed) -> "Stage":
        if change.instructions is None and change.tools is None:
            return self
        instructions = self.instructions if change.instructions is None else change.instructions
        return Stage(change.seq, instructions, self.tools if change.tools is None else change.tools)

    def report(self) -> dict[str, Any]:
        tools = [tool.name for tool in self.tools]
        return {"seq": self.seq, "instructions": self.instructions, "tools": tools}


class TurnRecord(Struct, kw_only=True, eq=False, gc=False):
    """One turn of the bot. The record fills in as the turn goes on.

    What was generated (`text`), what was delivered (`audio_received_ms`) and what was heard
    (`heard_text`, `audio_played_ms`) are separate facts. At any moment, the audio received is the
    audio played, dropped and still queued.

    `outcome`, `reason` and `heard_text` are set when the listener will get no more of the turn.
    Output that comes after that still adds to the received and dropped audio. The outcome is one
    of:

    - `completed`: all that came was heard.
    - `interrupted`: the user, the application or the provider cut it.
    - `flushed`: a scene flush discarded it.
    - `silent`: the provider finished it with no audio.
    - `timed_out`: it had no output by its deadline, or stalled. What had come was still played.
    - `failed`: a service, the connection or the speaker failed.
    """

    id: int
    """Its number in the call, which `Session.report` takes."""
    seq: int
    """The number of the event that opened it."""
    origin: Reason
    """Why it began, such as `cue`, `user_turn` or `say`."""
    sample_rate: int
    timings: Timings
    """When each thing happened to it."""
    stages: list[Stage] = []
    """The instructions and tools that its model had, in order. A tool may change them mid-turn."""
    prompt: str = ""
    """The cue, or the user's words, that it answers."""
    typed: bool = False
    """The prompt is text that the provider has not heard for itself."""
    prompt_role: Literal["user", "system"] = "user"
    purpose: Purpose = "chat"
    """That of its cue, which chose its deadline."""
    answers: int = 0
    """The number of the user's turn that it answers, whose times are in `user`."""
    user: UserTurn | None = None
    speech_end: int | None = None
    """When the user had last stopped speaking as it opened, if it is a reply to them."""
    continues: int = 0
    """The `id` of an earlier turn that it carries on, as a straggler does, or 0."""
    notice: Notice | None = None
    """The fixed notice that it speaks."""
    told: list[Notice] = []
    """The notices about it that were due to the user before it ended."""
    admission: Admission | None = None
    """The readiness gate's verdict on the model that was asked."""
    outcome: Outcome | None = None
    """How it ended, or None until then."""
    reason: Reason | None = None
    """Why it had that outcome."""
    detail: str = ""
    """What went wrong, if a service said."""

    pieces: list[str] = []
    chunks: list[str] = []
    """The speech chunks that were made of its text for the TTS."""
    seams: list[tuple[int, int]] = []
    """How many pieces and chunks there were at each request and tool result."""
    heard_text: str = ""
    """The words that the listener heard. Only these stay in the history."""
    heard_is_estimate: bool = False
    """The voice gave no word timings, so the place of the cut was estimated from the audio."""
    delivered_chunks: int = 0
    """How many of its speech chunks were heard to their end."""
    voiced: bool = True
    """False: it was handed on as text, and what was played is unknown."""

    received_bytes: int = 0
    played_bytes: int = 0
    dropped_bytes: int = 0
    guessed: bool = False
    """Some of its output was put down to it by timing alone."""
    reported: bool = False
    """It was marked with `Session.report`."""
    pauses: list[tuple[int, int]] = []

    context: list[ContextAdded] = []
    """What `Bot.context` gave for each of its requests."""
    tools: list[ToolRecord] = []
    """Its tool calls, with their results."""
    request: int = 0
    """The number of its latest request to a model."""
    retries: int = 0
    """How often its request was made again."""
    input_tokens: int = 0
    """The tokens of its requests, as the provider reported them."""
    cached_tokens: int = 0
    """The part of those that came from the provider's cache."""
    output_tokens: int = 0
    """The tokens of its replies."""

    # Only a ledger that measures fills these in.
    arrivals: list[Arrival] = []
    rounds: list[Round] = []
    late_stages: set[str] = set()

    @property
    def fixed(self) -> bool:
        """Its words were given, so no model is asked."""
        return self.origin in ("say", "notice")

    @property
    def text(self) -> str:
        """What was generated, up to any cut."""
        return self._spaced("".join(self.pieces or self.chunks), self.pieces, 0)

    @property
    def speech(self) -> str:
        """What it was to say: the text that `heard_chars` counts in."""
        return "".join(self.chunks or self.pieces)

    @property
    def round_starts(self) -> list[int]:
        """Where in `speech` each of its rounds that a TTS speaks begins."""
        return [len("".join(self.chunks[:count])) for _, count in self.seams]

    @property
    def said_this_round(self) -> list[str]:
        """The speech chunks since its last tool result, which a retry must not say again."""
        return self.chunks[self.seams[-1][1] if self.seams else 0 :]

    def readable(self, speech: str) -> str:
        """A prefix of `speech`, with a space between what came before and after a tool."""
        parts, side = (self.chunks, 1) if self.chunks else (self.pieces, 0)
        return self._spaced(speech, parts, side)

    @property
    def audio_received_ms(self) -> int:
        """The audio that arrived for it."""
        return self._ms(self.received_bytes)

    @property
    def audio_played_ms(self) -> int:
        """The audio that the speaker played."""
        return self._ms(self.played_bytes)

    @property
    def audio_dropped_ms(self) -> int:
        """The audio that arrived but will never be played."""
        # By subtraction, so that rounding cannot upset the sum.
        return self._ms(self.played_bytes + self.dropped_bytes) - self.audio_played_ms

    @property
    def suspected_cut(self) -> bool:
        """It is `completed`, but stops in mid-sentence. The provider never sent the rest."""
        return self.outcome == "completed" and ends_mid_sentence("".join(self.pieces).strip())

    def _spaced(self, text: str, parts: list[str], side: int) -> str:
        for seam in reversed(self.seams):
            at = len("".join(parts[: seam[side]]))
            if 0 < at < len(text) and text[at - 1] in ".!?:" and not text[at].isspace():
                text = f"{text[:at]} {text[at:]}"
        return text.strip()

    def _ms(self, audio_bytes: int) -> int:
        return round(audio_bytes * 500 / self.sample_rate)

    def report(self) -> dict[str, Any]:
        """The turn as `--json` shows it."""
        times = structs.asdict(self.timings).items()
        return {name: getattr(self, name) for name in _REPORTED} | {
            "timings_ms": {name: at / 1000 for name, at in times if at is not None},
            "tools": [
                {"name": tool.call.name, "answer": tool.answer, "outcome": outcome_of(tool).verdict}
                for tool in self.tools
            ],
            "stages": [stage.seq for stage in self.stages],
            "context": [
                {"text": it.text, "took_ms": it.took_ms, "problem": it.problem}
                for it in self.context
            ],
        }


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
    "cached_tokens",
    "output_tokens",
)
