"""A phone's keys. The core counts presses, and never learns which keys they were.

An entry is a run of presses. The application may be waiting for one, as for a PIN. Otherwise the
runtime makes it a turn of the user's.

    KeysWanted  "Key in your PIN"   1   2   3   4   KeysEntered     at `count`, or at "#"
                                    1   2 |<- key_gap_ms ->| KeysEntered     with none wanted

Keys that follow a wanted entry are typed *ahead*. They wait for the next read, and never become a
turn, as they may be its secret. A "#" straight after a full entry is the end of that entry.

    KeysWanted(2)   1   2   KeysEntered   #   3   4   ...   KeysWanted(2)   KeysEntered

Those that follow a secret may be a second try at it, so only another secret read gets them.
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
# Keys that were typed ahead are kept for this long, or while the tool that read the last ones runs.
AHEAD_MS = 10_000


class Keypad(Machine):
    wanted: KeysWanted | None = None
    keys: str = ""
    """The presses that are in no entry yet: "#" for that key, and "." for any other."""
    ahead: bool = False
    """A read has ended, and the user's keys since then are for the next one or for nobody."""
    was_secret: bool = False
    """The latest read was."""
    drops_the_rest: bool = False
    """The user may be in the middle of a second try, whose first keys have been dropped."""
    may_add_hash: bool = False
    """The last press filled an entry, which needed no "#"."""
    pace: int = 0
    """The time between the last two presses of an entry."""
    pressed_at: int = LONG_AGO
    answered_at: int = LONG_AGO
    """When the application last got the entry that it wanted."""

    @property
    def is_open(self) -> bool:
        """It is the user's move, so the bot owes them nothing."""
        return self.wanted is not None or (bool(self.keys) and not self.ahead)

    @property
    def _pause(self) -> int:
        """A longer time between two presses parts them. It is up to twice as long for the slow."""
        gap = self.state.policy.key_gap_ms * MS
        return gap + min(self.pace, gap)

    @property
    def _reader_runs(self) -> bool:
        """A tool that was running when the last read ended still is, so it may read again."""
        state, action = self.state, self.state.actions.current
        began = [it.since for it in state.tool_calls.open.values()]
        began += [action.since] if action and action.phase == "running" else []
        return any(it <= self.answered_at for it in began)

    def start_of_wait(self, since: int) -> int:
        """The time that the user takes over an entry does not count against a tool."""
        return NEVER if self.wanted else max(since, self.answered_at)

    def on_wanted(self, wanted: KeysWanted) -> None:
        """Keys that were pressed ahead of it are part of the entry."""
        state = self.state
        if self.ahead and state.now > self.pressed_at + AHEAD_MS * MS and not self._reader_runs:
            self.keys = ""
        if wanted.timeout_ms:
            if self.ahead and self.keys and self.was_secret and not wanted.secret:
                self.keys, self.drops_the_rest = "", not self.keys.endswith("#")
            self.was_secret = wanted.secret
        self.wanted = wanted
        if state.call.phase != "open":
            self.end("closing")
        elif not wanted.timeout_ms:
            self.end("withdrawn")
        elif self._whole_entry:
            self._take()  # They have no need of its prompt.

    def on_key(self, key: KeyPressed) -> None:
        state = self.state
        gap, self.pressed_at = state.now - self.pressed_at, state.now
        follows = gap < self._pause
        is_spare = follows and (self.drops_the_rest or (key.last and self.may_add_hash))
        self.drops_the_rest, self.may_add_hash = is_spare and not key.last, False
        if state.call.phase != "open":
            state.decide(Ignore(reason="closing"))
            return
        if is_spare:
            state.decide(Ignore(reason="repeated"))
            return
        if self.ahead:
            if not follows:
                self.keys = ""  # They were too many, and the user starts anew.
            just_missed = state.now < self.answered_at + self._pause
            self.ahead = self.wanted is None and (follows or just_missed or self._reader_runs)
        self.pace = gap if self.keys else self.pace
        self.keys = (self.keys + ("#" if key.last else "."))[-MOST_KEYS:]
        if not self.ahead:
            self._take()

    @property
    def _whole_entry(self) -> int:
        """How many of the keys, from the first, make an entry. With too few, 0."""
        most = (self.wanted and self.wanted.count) or MOST_KEYS
        return self.keys.find("#", 0, most) + 1 or (most if len(self.keys) >= most else 0)

    def _take(self) -> None:
        state = self.state
        state.call.note_activity()
        state.call.note_user_turn()
        if state.policy.barge_in:
            state.turns.cut_all("barge_in", keep=[*filter(self._may_want, state.turns.current)])
        if self._whole_entry:
            self.end("end_of_turn")

    def _may_want(self, turn: "Turn") -> bool:
        """A reply that waits for the entry, or that has yet to begin and may ask for it."""
        unheard = turn.for_user and self.state.playback.last_spoken != turn.id
        return not turn.fixed and (self.wanted is not None or unheard)

    def on_user_turn(self) -> None:
        """They would rather speak."""
        if self.wanted:
            self.end("barge_in")
        if self.ahead:
            self.keys = ""

    def end(self, reason: Reason) -> None:
        if not self.is_open:
            return
        state, wanted = self.state, self.wanted is not None
        count = self._whole_entry or len(self.keys)
        entry, rest = self.keys[:count], self.keys[count:]
        state.decide(KeysEntered(count, wanted, len(rest), reason=reason))
        if wanted:
            self.answered_at = state.now
        state.call.note_activity()
        state.debt.note_users_move()
        is_full = reason == "end_of_turn" and not entry.endswith("#")
        self.keys = rest.removeprefix("#") if is_full else rest
        self.wanted, self.ahead, self.may_add_hash = None, wanted, is_full and not rest

    def deadlines(self) -> Iterator[Deadline]:
        state = self.state
        if self.wanted is None:
            if self.is_open:
                due = self.pressed_at + state.policy.key_gap_ms * MS
                yield Deadline(due, "endpoint", partial(self.end, "endpoint"))
        elif not any(it.playable and it.unplayed for it in state.turns.current):
            since = max(self.wanted.t, self.pressed_at, state.playback.last_audible)
            due = since + self.wanted.timeout_ms * MS
            yield Deadline(due, "deadline", partial(self.end, "deadline"))
