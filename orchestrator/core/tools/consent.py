"""Whether the user has agreed to a read-back.

Their answer is all that they say from their first words over or after it, until `confirm_ms` of
quiet. A yes counts only if they heard the read-back to its end, began after that and before the bot
said anything else, and none of their speech was lost. Any other yes is `doubtful`, and like an
unclear answer gets a short question.

    "Book a table for two?"      "Yes"      consent: yes                  confirmed
    |----------------------|     |---|           |<----- confirm_ms ----->|
                                                    "no, three" here, and it is judged again

    "Book a table for   "Yes"   two?"   "Shall I go ahead?"   "Yes"       confirmed
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from orchestrator.core.heard import was_heard_whole
from orchestrator.core.machine import MS, Table
from orchestrator.core.turns import Turn
from turn_events.base import Answer, Notice
from turn_events.decisions import CheckReadBack, JudgeAnswer

if TYPE_CHECKING:
    from orchestrator.core.state import State

# A voice detector may take this long to report a sound that the microphone has already had.
DETECTOR_LAG_MS = 350

QuestionPhase = Literal["reading", "checking", "heard"]
QUESTION = Table[QuestionPhase](
    "An action's read-back",
    {
        "reading": {"heard": "heard", "heard_from_model": "checking"},
        "checking": {"matched": "heard"},
        "heard": {},
    },
)
"""It is `reading` until it has been played to its end. If a model said it, it is `checking` until
the words have been compared with the action's. Only once it is `heard` can a yes count."""


class Question(Struct):
    """One reading back of an action, and the answer. One that is spoiled is thrown away whole."""

    state: State
    action: int
    read_back: Turn | None = None
    """None until the model proposes the action again, or the TTS is given the words."""
    short: Notice | None = None
    """The few words that it consists of, once the whole action has been heard."""
    phase: QuestionPhase = "reading"
    heard_at: int = 0
    closed_at: int | None = None
    """When the bot went on to say something else."""

    user_turn: int = 0
    """The first of the user's turns that can be an answer to it."""
    began_at: int | None = None
    judged_joins: int = 0
    judging: bool = False
    answer: Answer | None = None
    answered_at: int = 0
    doubtful: bool = False

    def __post_init__(self) -> None:
        self._skip_earlier_words()

    def _skip_earlier_words(self) -> None:
        self.user_turn, self.judged_joins = self.state.floor.last_turn + 1, self.state.floor.joins

    def read_by(self, turn: Turn) -> None:
        self.read_back = turn

    def take_as_heard(self) -> None:
        """The read-back has only just ended, so a yes need not wait for the short question."""
        self.phase = QUESTION.after(self.phase, "heard")
        self.heard_at = self.state.now

    def on_matched(self) -> None:
        self.phase = QUESTION.after(self.phase, "matched")

    def on_judged(self, answer: Answer) -> None:
        self.judging = False
        self.answer = answer
        self.answered_at = self.state.now

    @property
    def being_read(self) -> Turn | None:
        """The read-back, while it is being heard. Words over it are judged before it is cut."""
        turn = self.read_back
        begun = turn is not None and self.state.playback.last_spoken == turn.id
        return turn if turn and begun and turn.playable and self.phase == "reading" else None

    @property
    def is_spoken_over(self) -> bool:
        """Words have paused the read-back, and would have cut any other speech."""
        spoke = self.state.floor.utterance is not None or self.began_at is not None
        return spoke and self.being_read is not None and self.state.policy.barge_in

    def follow(self) -> bool:
        """Follow the read-back and the answer. False if the question is spoiled."""
        state, floor, read_back = self.state, self.state.floor, self.read_back
        over = read_back is not None and read_back.fate == "ended"
        if read_back is not None and over and self.phase == "reading":
            if not was_heard_whole(state, read_back):
                return False
            self._on_heard(read_back)
        # The transcript of what they asked for may trail the read-back that it led to.
        trails = read_back is not None and read_back.answers >= self.user_turn
        if trails or (self.phase == "reading" and not self.being_read):
            self._skip_earlier_words()
        if self.phase == "checking" or self.judging:
            return True
        moved_on = read_back is not None and over and state.playback.last_spoken > read_back.id
        if self.closed_at is None and moved_on:
            self.closed_at = state.now
        self.doubtful |= self.began_at is not None and floor.speech_lost_at >= self.began_at
        new_words = floor.joins != self.judged_joins and floor.last_turn >= self.user_turn
        return self._on_words() if new_words and not floor.open_turn else True

    def _on_heard(self, turn: Turn) -> None:
        state = self.state
        self.heard_at = state.playback.last_audible if turn.voiced else state.now
        self.phase = QUESTION.after(self.phase, "heard" if turn.fixed else "heard_from_model")
        if self.phase == "checking":
            state.decide(
                CheckReadBack(self.action, self.short, turn=turn.id, reason="read_it_back")
            )

    def _on_words(self) -> bool:
        floor = self.state.floor
        began = floor.turn_began_at
        if self.closed_at is not None and began >= self.closed_at and self.answer != "yes":
            return False  # They are answering something else.
        early = self.phase == "reading" or began < self.heard_at
        self.doubtful |= early or floor.speech_lost_at >= began
        self.began_at = began if self.began_at is None else self.began_at
        self.judged_joins, self.judging = floor.joins, True
        self.state.decide(JudgeAnswer(self.action, self.user_turn, reason="user_turn"))
        return True

    @property
    def may_be_yes(self) -> bool:
        """A yes has been said and may stand, or words that could be one are still to be read."""
        state = self.state
        sounded = self.phase != "reading" and state.microphone.loud_at > self.heard_at
        unread = sounded and state.now < state.attribution.transcript_due
        return self.judging or self.answer == "yes" or unread

    @property
    def whole_answer(self) -> Answer | None:
        """The answer, once no more of it is known to be on its way."""
        state = self.state
        more = state.floor.taken or state.attribution.owes_reply(self.user_turn)
        return None if self.judging or more else self.answer

    @property
    def is_ignored(self) -> bool:
        """The short question was the last thing that anyone said."""
        unanswered = self.phase == "heard" and self.answer is None and self.closed_at is None
        return self.short == "go_ahead" and unanswered and self.state.call.is_idle

    @property
    def is_unsure(self) -> bool:
        """The user may well have agreed, but not so that the action can run."""
        answer = self.whole_answer
        return answer in ("unclear", "yes_and_question") or (answer == "yes" and self.doubtful)

    @property
    def yes_stands_at(self) -> int | None:
        """When a yes becomes final, since a correction may still be on its way through the ASR."""
        if self.whole_answer != "yes" or self.doubtful:
            return None
        state, floor, policy = self.state, self.state.floor, self.state.policy
        quiet = max(self.answered_at, floor.ended_at) + policy.confirm_ms * MS
        latest = self.answered_at + policy.sound_ms * MS
        if state.microphone.sound_began > self.answered_at:
            quiet = max(quiet, min(state.microphone.sound_began, latest) + DETECTOR_LAG_MS * MS)
        if floor.joined_at < floor.last_sound_at:  # They spoke on after their last final.
            noise_from = max(latest, floor.ended_at)
            quiet = max(quiet, min(floor.last_sound_at, noise_from) + policy.final_wait_ms * MS)
        return max(quiet, state.attribution.transcript_due)
