"""What the user is owed: an answer, a tool's result, or a reaction to their yes.

While they are owed anything, the line is never silent for longer than `waiting_ms`. This machine
does not need to know why a reply is late or lost, so no fault elsewhere can leave them in silence.

    user's turn |<- waiting_ms ->| "One moment" |<- waiting_ms ->| "One moment"  the answer
    user's turn |<- waiting_ms ->| "Sorry, ..."       when nothing is under way that could answer
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from orchestrator.core.machine import MS, Deadline, Machine
from turn_events.base import Notice
from turn_events.decisions import Notify, Reason

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

# When a tool's result overtakes a waiting message, the answer is given this long to follow.
AFTER_RESULT_MS = 500
# A "Hello?" from a user who is already waiting puts the waiting message off by no more than this.
AFTER_WORDS_MS = 1000
# A request and a tool have deadlines of their own. A turn that cannot even start has this one.
LONGEST_QUEUE_MS = 60_000


class Debt(Machine):
    unanswered: bool = False
    """Nothing has been said in reaction to the user's last turn, or to its tool's result."""
    older_turns: int = 0
    """The last of the bot's turns that opened before that, and so is no reaction to it."""
    owed_since: int = 0
    silent_since: int = 0
    told_to_wait: bool = False
    untold: Notice | None = None
    """What to say of an action that has run, or may have, if the model fails to tell of it."""
    untold_since: int = 0

    def incur(self) -> None:
        now, early_ms = self.state.now, max(0, self.state.policy.waiting_ms - AFTER_WORDS_MS)
        self.silent_since = max(self.silent_since, now - early_ms * MS * self.awaits_speech)
        self.unanswered, self.told_to_wait = True, False
        self.older_turns = self.state.turns.last_id
        self.owed_since = now

    def cancel(self) -> None:
        """A notice has explained it, or the application wants nothing said."""
        self.unanswered = self.told_to_wait = False
        self.untold = None

    def note_users_move(self) -> None:
        """The silence until now was theirs."""
        self.silent_since = self.owed_since = self.state.now

    def on_action_ran(self, *, is_certain: bool) -> None:
        self.untold, self.untold_since = "done" if is_certain else "in_doubt", self.state.now

    def on_turn_ended(self, turn: Turn) -> None:
        self._note_reaction(turn)
        knew = turn.tools.used or (turn.started_at or 0) >= self.untold_since
        if knew and turn.has_spoken and not (turn.fixed or turn.owes_result):
            self.untold = None
        if turn.for_user and turn.owes_result and not turn.abandoned:
            self.unanswered, self.older_turns = True, turn.id

    def _note_reaction(self, turn: Turn) -> None:
        reacts = turn.id > self.older_turns or turn.answers == self.state.floor.last_turn != 0
        spoke = turn.has_spoken and not self.state.attribution.may_be_leftover(turn)
        if reacts and spoke and not turn.aside:
            self.unanswered = False

    def on_tool_result(self) -> None:
        if self._drop_waiting_message():
            early = self.state.policy.waiting_ms - AFTER_RESULT_MS
            self.silent_since = self.state.now - max(0, early) * MS

    def _drop_waiting_message(self) -> bool:
        """One that has begun is let finish."""
        state = self.state
        for turn in state.turns.current:
            if turn.notice == "waiting" and turn.playable and state.playback.turn is not turn:
                state.turns.cut(turn, "superseded")
                return True
        return False

    def advance(self) -> None:
        for turn in self.state.turns.current:
            if self.unanswered:
                self._note_reaction(turn)
            if turn.notice != "waiting" and turn.playable and turn.unplayed:
                self._drop_waiting_message()

    @property
    def awaits_speech(self) -> bool:
        state = self.state
        if self.unanswered or state.actions.acting or state.tool_calls.awaited_by_user:
            return True
        return any(map(self._has_more_to_say, state.turns.current))

    def _has_more_to_say(self, turn: Turn) -> bool:
        if not turn.for_user or turn.abandoned or turn.delivery == "settled":
            return False
        # Without ids, a turn that has said everything is still a while in settling.
        return turn.owes_result or (turn.voiced and not self.state.attribution.holds(turn))

    def deadlines(self) -> Iterator[Deadline]:
        state = self.state
        users_move = state.floor.taken or state.keypad.is_open
        if state.call.phase != "open" or users_move or not self.awaits_speech:
            return
        under_way = [turn for turn in state.turns.current if turn.playable]
        if any(turn.unplayed or (turn.notice and turn.fixed) for turn in under_way):
            return
        silent_since = max(self.silent_since, state.playback.last_audible)
        due = max(
            silent_since + state.policy.waiting_ms * MS, state.attribution.holds_notices_until
        )
        about_to_tell = state.tool_calls.outcome_owed and not under_way
        working = state.tool_calls.open or state.actions.holds_replies or about_to_tell
        stuck = due > self.owed_since + LONGEST_QUEUE_MS * MS
        if not working and all(stuck and turn.delivery == "queued" for turn in under_way):
            yield Deadline(due, "unanswered", self._apologise)
        elif not self.told_to_wait or state.recovery.can_speak:  # Text stays on the screen.
            yield Deadline(due, "late_reply", self.ask_to_wait)

    def ask_to_wait(self, reason: Reason = "late_reply") -> None:
        state = self.state
        self.silent_since, self.told_to_wait = state.now, True
        late = (turn.id for turn in state.turns.current if turn.for_user and turn.playable)
        state.decide(Notify("waiting", turn=next(late, 0), reason=reason))

    def _apologise(self) -> None:
        state = self.state
        stuck = [turn for turn in state.turns.current if turn.for_user and turn.playable]
        for turn in stuck:
            state.turns.cut(turn, "deadline", "timed_out")
        self.silent_since = state.now
        state.tool_calls.set_outcome_owed(False)
        state.recovery.notify(0, "timeout" if stuck else "malformed", "unanswered")
