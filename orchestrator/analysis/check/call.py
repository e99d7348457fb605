"""What the log has told so far, and the table of rules that judge each event against it."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.analysis.check.findings import Finding, finding_of
from turn_events import decisions as d
from turn_events.base import Event, Input, Notice
from turn_events.inputs import Say, SessionStarted

MS = 1000
MAX_SEQS = 8

S = TypeVar("S")


class Turn(Struct, eq=False):
    opened: d.TurnOpened
    answers: int
    sent: d.SendRequest | None = None
    cut: Event | None = None
    """Its `turn_cut`, or the flush or interrupt that should have led to one."""
    failed: bool = False
    settled: d.TurnSettled | None = None
    ended: d.TurnEnded | None = None

    complete: d.Note | None = None
    last_audio: int | None = None
    """This and `complete` count from its last tool result."""
    no_tokens: bool = False
    owes_result: bool = False
    """It has had no output since its last tool result."""
    ends_call_round: bool = False
    """Its `complete` came at such a time, so it may be that of the round that called the tool."""
    why: str = ""
    """The provider's own code for how it ended."""

    text_chars: int = 0
    text_tail: str = ""
    chunk_chars: list[int] = []
    chunk_starts: dict[int, int] = {}
    timed_words: bool = False
    say: Say | None = None
    """What kind of fixed speech it is, without the words."""
    notice: Notice | None = None
    reads_back: bool = False
    """These two hold whether a TTS or the model itself is to say it."""
    chunks: list[str] = []
    text: str = ""
    """Its speech chunks and the end of its text, while the user could be answering them."""

    clipped: d.DropAudio | None = None
    """The first audio dropped as an older turn's tail while this one waited for its own."""
    clipped_bytes: int = 0
    clipped_after_text: bool = False

    accepted: int = 0
    reported: int | None = None
    truncated: int | None = None
    protected: bool = False
    insists: bool = False
    """It was meant to go on over the user's speech, or even to begin over it."""
    started: bool = False
    flowing: bool = False
    plays_until: int = 0
    """When a speaker that keeps time would run out of its audio."""

    @property
    def id(self) -> int:
        return self.opened.turn

    @property
    def fixed(self) -> bool:
        return self.opened.reason in ("say", "notice")

    def audible(self, now: int) -> bool:
        return self.flowing and now < self.plays_until and (self.reported or 0) < self.accepted & ~1


class Call:
    def __init__(self, start: SessionStarted) -> None:
        self.start = start
        self.cause: Input = start
        self.findings: dict[tuple[str, int], Finding] = {}

        self.turns: dict[int, Turn] = {}
        self.open: dict[int, Turn] = {}
        self.sounded: dict[int, Turn] = {}
        """Those of `open` that have had the speaker. A thousand others may be waiting."""
        self.pending = 0
        self.requests: dict[int, Turn] = {}
        self.cancelled: dict[int, int] = {}
        self.lost: Event | None = None
        self.active_at = 0
        self.recorded_until: int | None = None
        """Where an import's frames end. What follows only plays out the audio that had come."""

        self.speech: Event | None = None
        self.awaits_keys = False
        self.user_heard_at = 0
        self.sound_at = 0
        self.unanswered: d.UserCommitted | None = None
        self.answers: dict[int, Turn] = {}

        self.open_calls: dict[str, int] = {}
        self.runs: dict[object, int] = {}
        self.confirmed: set[int] = set()
        self.agreed: set[int] = set()

        self._states: dict[type, Any] = {}

    def state(self, kind: type[S]) -> S:
        """This call's one instance of what a group of rules remembers."""
        found: S | None = self._states.get(kind)
        if found is None:
            found = self._states[kind] = kind()
        return found

    def threshold(self, name: str) -> int | None:
        """A time of the log's own policy. A host that has no such setting is not held to it."""
        ms = self.start.policy.get(name)
        return ms * MS if isinstance(ms, int) else None

    def duration(self, audio_bytes: int) -> int:
        return audio_bytes * 500_000 // self.start.sample_rate

    def report(self, kind: str, turn: int, message: str, *events: Event | int | None) -> None:
        """A kind is reported once for a turn. Its repeats add their events, up to a few."""
        seqs = {it if isinstance(it, int) else it.seq for it in events if it is not None}
        known = self.findings.get((kind, turn))
        if known is None:
            self.findings[kind, turn] = finding_of(kind, turn, message, seqs)
        elif len(known.seqs) < MAX_SEQS:
            self.findings[kind, turn] = replace(known, seqs=tuple(sorted({*known.seqs, *seqs})))


def seconds(microseconds: int) -> str:
    return f"{microseconds / 1_000_000:.2f} s"


Rule = Callable[[Call, Any], None]
TurnRule = Callable[[Call, Any, Turn], None]
R = TypeVar("R", bound=Rule)
T = TypeVar("T", bound=TurnRule)


class Rules:
    """Functions to call with each event, by its type."""

    def __init__(self, *parts: "Rules") -> None:
        self.of_call: dict[type[Event], list[Rule]] = {}
        self.of_turn: dict[type[Event], list[TurnRule]] = {}
        for part in parts:
            for kind, rules in part.of_call.items():
                self.of_call.setdefault(kind, []).extend(rules)
            for kind, turn_rules in part.of_turn.items():
                self.of_turn.setdefault(kind, []).extend(turn_rules)

    def on(self, *kinds: type[Event]) -> Callable[[R], R]:
        def register(rule: R) -> R:
            for kind in kinds:
                self.of_call.setdefault(kind, []).append(rule)
            return rule

        return register

    def on_turn(self, *kinds: type[d.Decision]) -> Callable[[T], T]:
        """For decisions about a turn that has opened, which the rule is given too."""

        def register(rule: T) -> T:
            for kind in kinds:
                self.of_turn.setdefault(kind, []).append(rule)
            return rule

        return register
