"""A phone's keys. The core counts presses, and never learns which keys they were.

An entry is a run of presses. The application may be waiting for one, as for a PIN. Otherwise the
runtime makes it a turn of the user's.

    KeysWanted  "Key in your PIN"   1   2   3   4   KeysEntered     at `count`, or at "#"
                                    1   2 |<- key_gap_ms ->| KeysEntered     with none wanted
"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from orchestrator.core.machine import LONG_AGO, MS, NEVER, Deadline, Machine
from turn_events.decisions import Ignore, KeysEntered, Reason
from turn_events.inputs import KeyPressed, KeysWanted

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

MOST_KEYS = 64


class Keypad(Machine):
    wanted: KeysWanted | None = None
    pressed: int = 0
    pressed_at: int = LONG_AGO
    answered_at: int = LONG_AGO
    """When the application last got the entry that it wanted."""

    @property
    def is_open(self) -> bool:
        """It is the user's move, so the bot owes them nothing."""
        return self.wanted is not None or self.pressed > 0

    def start_of_wait(self, since: int) -> int:
        """The time that the user takes over an entry does not count against a tool."""
        return NEVER if self.wanted else max(since, self.answered_at)

    def on_wanted(self, wanted: KeysWanted) -> None:
        """Keys that were pressed ahead of it are part of the entry."""
        self.wanted = wanted
        if self.state.call.phase != "open":
            self.end("closing")
        elif not wanted.timeout_ms:
            self.end("withdrawn")
        elif 0 < wanted.count <= self.pressed:
            self.end("end_of_turn")

    def on_key(self, key: KeyPressed) -> None:
        state = self.state
        last_at, self.pressed_at = max(self.pressed_at, self.answered_at), state.now
        follows = state.now < last_at + state.policy.key_gap_ms * MS
        if state.call.phase != "open":
            state.decide(Ignore(reason="closing"))
        elif not self.is_open and follows and self.answered_at != LONG_AGO:
            state.decide(Ignore(reason="repeated"))  # A "#" out of habit, or a digit too many.
        else:
            self._take(key)

    def _take(self, key: KeyPressed) -> None:
        state = self.state
        self.pressed += 1
        state.call.note_activity()
        state.call.note_user_turn()
        if state.policy.barge_in:
            state.turns.cut_all("barge_in", keep=[*filter(self._may_want, state.turns.current)])
        if key.last or self.pressed >= ((self.wanted and self.wanted.count) or MOST_KEYS):
            self.end("end_of_turn")

    def _may_want(self, turn: "Turn") -> bool:
        """A reply that waits for the entry, or that has yet to begin and may ask for it."""
        unheard = turn.for_user and self.state.playback.last_spoken != turn.id
        return not turn.fixed and (self.wanted is not None or unheard)

    def on_user_turn(self) -> None:
        """They would rather speak."""
        if self.wanted:
            self.end("barge_in")

    def end(self, reason: Reason) -> None:
        if not self.is_open:
            return
        state = self.state
        state.decide(KeysEntered(self.pressed, self.wanted is not None, reason=reason))
        if self.wanted:
            self.answered_at = state.now
        state.call.note_activity()
        state.debt.note_users_move()
        self.wanted, self.pressed = None, 0

    def deadlines(self) -> Iterator[Deadline]:
        state = self.state
        if self.wanted is None:
            if self.pressed:
                due = self.pressed_at + state.policy.key_gap_ms * MS
                yield Deadline(due, "endpoint", partial(self.end, "endpoint"))
        elif not any(it.playable and it.unplayed for it in state.turns.current):
            since = max(self.wanted.t, self.pressed_at, state.playback.last_audible)
            due = since + self.wanted.timeout_ms * MS
            yield Deadline(due, "deadline", partial(self.end, "deadline"))
