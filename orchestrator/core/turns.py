"""A turn's life: it opens, may be given up or cut, settles once and ends once."""

from bisect import insort
from collections import deque
from collections.abc import Container
from typing import Literal

from msgspec import Struct, field

from orchestrator.core.attribution.by_timing import Timing
from orchestrator.core.heard import clipped_chars, heard
from orchestrator.core.machine import Machine, Table
from orchestrator.core.output import Received
from orchestrator.core.playback import Position
from orchestrator.core.replies import Reply
from orchestrator.core.synthesis import Script
from orchestrator.core.tools.calls import ToolUse
from turn_events.base import Notice, Outcome, Purpose
from turn_events.decisions import TurnCut, TurnEnded, TurnOpened, TurnSettled, TurnWaits
from turn_events.inputs import Rules
from turn_events.reasons import CutReason, Origin, SettleReason, WaitReason

_USUAL = Rules()

Delivery = Literal["queued", "in_flight", "settled"]
DELIVERY = Table[Delivery](
    "A turn's delivery",
    {
        "queued": {"start": "in_flight", "settle": "settled"},
        "in_flight": {"settle": "settled"},
        "settled": {},
    },
)
"""What the services still owe a turn. It is `queued` until its request goes, and then `in_flight`.
Once it has `settled`, nothing more is expected and it is no longer pending."""

Fate = Literal["wanted", "given_up", "cut", "ended"]
FATE = Table[Fate](
    "A turn's fate",
    {
        "wanted": {"give_up": "given_up", "cut": "cut", "end": "ended"},
        "given_up": {"cut": "cut", "end": "ended"},
        "cut": {"end": "ended"},
        "ended": {},
    },
)
"""What the listener gets of a turn. A `wanted` one is played. One that is `given_up`, after a
failure, takes no more output but plays what it has. Nothing more is heard of one that is `cut`.
When it has `ended`, it has its outcome."""


class Turn(Struct, eq=False):
    """One reply of the bot. Being generated, delivered and heard are separate facts."""

    id: int
    origin: Origin
    answers: int
    """The user's turn that it answers, or 0."""
    notice: Notice | None
    speculative: bool
    """It was begun on a guess that the user had finished, and they have not yet."""
    aside: bool
    """A few words that may be heard in the middle of a turn which has nothing to play."""
    reply: Reply
    rules: Rules
    insists: bool
    """It is heard even while the user speaks, since they have passed `max_turn_ms`."""
    voice: Literal["model", "tts", "none"] = "model"

    delivery: Delivery = "queued"
    waits_for: WaitReason | None = None
    opened_at: int = 0
    started_at: int | None = None
    settled_by: SettleReason | CutReason | None = None
    whole: bool = False
    """It settled with all its output here."""

    fate: Fate = "wanted"
    cut_by: CutReason | None = None
    outcome: Outcome | None = None

    # Like `reply`, each of these belongs to the machine in whose module it is declared.
    received: Received = field(default_factory=Received)
    script: Script = field(default_factory=Script)
    position: Position = field(default_factory=Position)
    tools: ToolUse = field(default_factory=ToolUse)
    timing: Timing = field(default_factory=Timing)

    @property
    def fixed(self) -> bool:
        """Its words were given, so no model is asked."""
        return self.origin in ("say", "notice")

    @property
    def voiced(self) -> bool:
        """Otherwise it is handed on as text."""
        return self.voice != "none"

    @property
    def for_user(self) -> bool:
        """The user is waiting for it."""
        has_news = self.origin == "tool_outcome" or self.tools.tells_outcome
        return (self.answers != 0 and not self.speculative) or has_news

    @property
    def urgent(self) -> bool:
        """It goes before the cues."""
        return self.aside or self.answers != 0

    @property
    def has_spoken(self) -> bool:
        shown = self.started_at is not None and self.received.chars
        return bool(self.position.played if self.voiced else shown)

    @property
    def output(self) -> int:
        """How much its model has said, in bytes of audio or else in characters."""
        return self.received.bytes if self.voice == "model" else self.received.chars

    @property
    def owes_result(self) -> bool:
        """Its model has been given a tool's result, and has said nothing since."""
        return self.tools.output_at_result == self.output

    @property
    def playable(self) -> bool:
        """The listener may yet get more of it."""
        return self.fate in ("wanted", "given_up")

    @property
    def abandoned(self) -> bool:
        """It was given up or cut, so whatever still comes for it is dropped."""
        return self.outcome not in (None, "completed", "silent")

    @property
    def unplayed(self) -> int:
        """Bytes of whole samples that are still to be heard."""
        return (self.received.bytes & ~1) - self.position.played


class Turns(Machine):
    """The turns that are not over. Every change of a turn's delivery or fate is made here."""

    current: list[Turn] = []
    """Oldest first. A turn leaves once it has both settled and ended."""
    backlog: deque[Turn] = field(default_factory=deque)
    """Turns that wait behind a waiting one of `current`. Kept apart, so no input visits them."""
    last_id: int = 0

    @property
    def pending(self) -> int:
        """How many turns have not settled."""
        return len(self.backlog) + sum(turn.delivery != "settled" for turn in self.current)

    def all(self) -> list[Turn]:
        """`current` and `backlog` together, oldest first."""
        return sorted((*self.current, *self.backlog), key=lambda turn: turn.id)

    def open(
        self,
        origin: Origin,
        *,
        answers: int = 0,
        continues: int = 0,
        purpose: Purpose = "chat",
        notice: Notice | None = None,
        aside: bool = False,
        rules: Rules | None = None,
        insists: bool = False,
    ) -> Turn:
        """A new, queued turn. It is cut at once if the call is closing or has too many."""
        state = self.state
        self.last_id += 1
        speculative, reply, rules = origin == "speculation", Reply(purpose), rules or _USUAL
        turn = Turn(
            self.last_id, origin, answers, notice, speculative, aside, reply, rules, insists
        )
        if turn.fixed or not state.traits.speaks:
            turn.voice = "tts" if state.recovery.has_tts else "none"
        turn.opened_at = state.now
        self.current.append(turn)
        state.decide(TurnOpened(self.pending, answers, continues, turn=turn.id, reason=origin))
        if state.call.phase != "open":
            self.cut(turn, "closing")
        elif len(self.current) + len(self.backlog) > state.policy.max_turns:
            self.cut(turn, "overflow", "failed")
        elif rules.parting:
            state.call.part_after(turn, by_tool=rules.by_tool)
        return turn

    def open_unasked(self, origin: Origin, *, answers: int = 0, continues: int = 0) -> Turn:
        """A turn that the provider began, or will begin, by itself."""
        turn = self.open(origin, answers=answers, continues=continues)
        self.start(turn)
        return turn

    def take_as_answer(self, turn: Turn, user_turn: int) -> None:
        """A turn that was begun ahead of the user's turn proves to be its answer."""
        turn.answers = user_turn
        turn.speculative = False

    def keep_to_text(self, turn: Turn) -> None:
        turn.voice = "none"

    # Delivery

    def hold(self, turn: Turn, reason: WaitReason) -> None:
        if turn.waits_for != reason:
            turn.waits_for = reason
            self.state.decide(TurnWaits(turn=turn.id, reason=reason))

    def hold_the_rest(self) -> None:
        """All queued turns wait for the next one. Of the cues, only the first stays in sight."""
        for turn in self.current:
            if turn.delivery == "queued" and turn.waits_for is None:
                self.hold(turn, "earlier_turn")
        behind = [turn for turn in self.current if _waits_in_line(turn)][1:]
        if behind:
            self.backlog.extend(behind)
            moved = set(behind)
            self.current = [turn for turn in self.current if turn not in moved]

    def move_up(self) -> None:
        """The first cue in line is going, so the one behind it takes its place."""
        if self.backlog:
            insort(self.current, self.backlog.popleft(), key=lambda turn: turn.id)

    def _recall_backlog(self) -> None:
        if self.backlog:
            self.current = self.all()
            self.backlog.clear()

    def start(self, turn: Turn) -> None:
        turn.started_at = self.state.now
        turn.waits_for = None
        if turn.playable:  # A provider may begin a turn that was cut as it opened.
            turn.delivery = DELIVERY.after(turn.delivery, "start")

    def settle(self, turn: Turn, reason: SettleReason | CutReason) -> None:
        """Nothing more is expected for it. Only the first reason counts."""
        if turn.delivery != "settled":
            turn.delivery = DELIVERY.after(turn.delivery, "settle")
            turn.settled_by = reason
            turn.whole = not turn.abandoned
            self.state.decide(TurnSettled(self.pending, turn=turn.id, reason=reason))

    # Fate

    def give_up(self, turn: Turn, outcome: Literal["timed_out", "failed"]) -> None:
        if not turn.abandoned:
            turn.fate = FATE.after(turn.fate, "give_up")
            turn.outcome = outcome

    def cut(self, turn: Turn, reason: CutReason, outcome: Outcome = "interrupted") -> None:
        """Stop the sound first and cancel upstream second. Cutting twice does nothing."""
        state = self.state
        if not turn.playable:
            return
        if _waits_in_line(turn):
            self._recall_backlog()  # It is one of them, or the one that they wait behind.
        state.playback.stop(turn, reason)
        turn.fate = FATE.after(turn.fate, "cut")
        turn.cut_by = reason
        turn.outcome = outcome
        state.decide(TurnCut(turn=turn.id, reason=reason))
        state.replies.cancel(turn, reason)
        state.synthesis.cancel(turn, reason)
        if not state.attribution.holds(turn):
            self.settle(turn, reason)

    def cut_all(
        self, reason: CutReason, outcome: Outcome = "interrupted", keep: Container[object] = ()
    ) -> None:
        self._recall_backlog()
        for turn in self.current:
            spared = reason == "barge_in" and self.state.playback.protects(turn)
            if not (spared or turn in keep):
                self.cut(turn, reason, outcome)

    def cut_speculation(self, reason: CutReason) -> None:
        for turn in self.current:
            if turn.speculative:
                self.cut(turn, reason)

    def end_finished(self) -> None:
        """End each turn that is cut and silent, or settled and drained."""
        playback, finished = self.state.playback, set()
        for turn in self.current:
            if turn.fate != "ended" and not (
                playback.turn is turn and playback.phase == "clearing"
            ):
                if turn.cut_by is not None:
                    self._end(turn, turn.cut_by)
                elif turn.settled_by is not None and not turn.unplayed:
                    self._end(turn, turn.settled_by)
            if turn.fate == "ended" and turn.delivery == "settled":
                finished.add(turn)
        if finished:
            self.current = [turn for turn in self.current if turn not in finished]
            self.state.requests.forget_old()

    def _end(self, turn: Turn, reason: SettleReason | CutReason) -> None:
        state, played = self.state, turn.position.played
        turn.fate = FATE.after(turn.fate, "end")
        if turn.outcome is None:
            only_called = turn.tools.used and not turn.received.chars
            turn.outcome = "completed" if turn.has_spoken or only_called else "silent"
        state.call.note_activity()
        state.playback.on_turn_ended(turn)
        state.debt.on_turn_ended(turn)
        if turn.abandoned:
            state.replies.truncate(turn, reason)
        chars, estimated, chunks = heard(state, turn)
        state.decide(
            TurnEnded(
                outcome=turn.outcome,
                played_bytes=played,
                unplayed_bytes=turn.received.bytes - played,
                heard_chars=chars,
                estimated=estimated,
                delivered_chunks=chunks,
                voiced=turn.voiced,
                clipped_chars=clipped_chars(state, turn) if chars else 0,
                turn=turn.id,
                reason=reason,
            )
        )


def _waits_in_line(turn: Turn) -> bool:
    return turn.waits_for is not None and turn.playable and not turn.urgent
