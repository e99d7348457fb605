"""Whether the user has agreed to a read-back.

Their answer is all that they say from their first sound after it, until `confirm_ms` of quiet. It
counts only if they heard the read-back to its end, began before the bot said anything else, and
none of their speech was lost.

    "Book a table for two?"      "Yes"      consent: yes                  confirmed
    |----------------------|     |---|           |<----- confirm_ms ----->|
                                                    "no, three" here, and it is judged again
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from orchestrator.core.heard import was_heard_whole
from orchestrator.core.machine import MS, Table
from orchestrator.core.turns import Turn
from turn_events.base import Answer
from turn_events.decisions import CheckReadBack, JudgeAnswer

if TYPE_CHECKING:
    from orchestrator.core.state import State

# The core reads no words, so `checking` and `judging` wait for a verdict from outside it.
QuestionPhase = Literal["reading", "checking", "listening", "judging"]
QUESTION = Table[QuestionPhase](
    "An action's read-back",
    {
        "reading": {"heard": "listening", "heard_from_model": "checking"},
        "checking": {"matched": "listening"},
        "listening": {"words": "judging"},
        "judging": {"judged": "listening"},
    },
)


class Question(Struct):
    """One reading back of an action, and the answer. One that is spoiled is thrown away whole."""

    state: State
    action: int
    read_back: Turn | None = None
    """None until the model proposes the action again, or the TTS is given the words."""
    phase: QuestionPhase = "reading"
    heard_at: int = 0
    closed_at: int | None = None
    """When the bot went on to say something else."""
    began_at: int | None = None
    """When the answer began, in `user_turn`."""
    user_turn: int = 0
    judged_joins: int = 0
    answer: Answer | None = None
    answered_at: int = 0

    def read_by(self, turn: Turn) -> None:
        self.read_back = turn

    def on_matched(self) -> None:
        self.phase = QUESTION.after(self.phase, "matched")

    def on_judged(self, answer: Answer) -> None:
        self.phase = QUESTION.after(self.phase, "judged")
        self.answer = answer
        self.answered_at = self.state.now

    def follow(self) -> bool:
        """Follow the read-back and the answer. False if the question is spoiled."""
        state, floor, read_back = self.state, self.state.floor, self.read_back
        if read_back is None or read_back.fate != "ended":
            return True
        if self.phase == "reading":
            if not was_heard_whole(state, read_back):
                return False
            self._on_heard(read_back)
        if self.phase != "listening":
            return True
        if self.closed_at is None and state.playback.last_spoken != read_back.id:
            self.closed_at = state.now
        if self.began_at is not None and floor.speech_lost_at >= self.began_at:
            return False
        new_words = floor.joined_at >= self.heard_at and floor.joins != self.judged_joins
        return self._on_words() if new_words and not floor.open_turn else True

    def _on_heard(self, turn: Turn) -> None:
        state = self.state
        self.heard_at = state.playback.last_audible if turn.voiced else state.now
        self.phase = QUESTION.after(self.phase, "heard" if turn.fixed else "heard_from_model")
        if self.phase == "checking":
            state.decide(CheckReadBack(self.action, turn=turn.id, reason="read_it_back"))

    def _on_words(self) -> bool:
        floor = self.state.floor
        began = floor.turn_began_at
        if began < self.heard_at or floor.speech_lost_at >= began:
            return False
        if self.closed_at is not None and began >= self.closed_at and self.answer != "yes":
            return False  # They are answering something else.
        if self.began_at is None:
            self.began_at, self.user_turn = began, floor.last_turn
        self.judged_joins = floor.joins
        self.phase = QUESTION.after(self.phase, "words")
        self.state.decide(JudgeAnswer(self.action, self.user_turn, reason="user_turn"))
        return True

    @property
    def may_be_yes(self) -> bool:
        """A yes has been said and may stand, or words that could be one are still to be read."""
        state = self.state
        sounded = self.phase != "reading" and state.microphone.loud_at > self.heard_at
        unread = sounded and state.now < state.attribution.transcript_due
        return self.phase == "judging" or self.answer == "yes" or unread

    @property
    def whole_answer(self) -> Answer | None:
        """The answer, once no more of it is known to be on its way."""
        state = self.state
        more = state.floor.taken or state.attribution.owes_reply(self.user_turn)
        return None if self.phase == "judging" or more else self.answer

    @property
    def yes_stands_at(self) -> int | None:
        """When a yes becomes final, since a correction may still be on its way through the ASR."""
        if self.whole_answer != "yes":
            return None
        floor, policy = self.state.floor, self.state.policy
        quiet = max(self.answered_at, floor.ended_at) + policy.confirm_ms * MS
        if floor.joined_at < floor.ended_at:  # They spoke on after their last final.
            quiet = max(quiet, floor.ended_at + policy.final_wait_ms * MS)
        return max(quiet, self.state.attribution.transcript_due)
