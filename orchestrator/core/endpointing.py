"""When a pause is the end of the user's turn, and when a reply is begun in case it is.

There is one wait, counted from the user's last sound. It is short when they have probably finished
and long when they probably have not. Their words and their tone each give a probability.

    "Do you open on Sundays?"  |<-->|                                 commit
    "My number is five five"   |<----------------------------->|     commit
                                              |<-- LEAD_MS --->|     a reply is made, and held back
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from orchestrator.core.machine import LONG_AGO, MS, Deadline, Machine
from turn_events.inputs import TurnEstimate, UserText

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

# The wait when it is certain either way, as a share of `endpoint_ms`.
SHORTEST, LONGEST = 1 / 6, 25 / 12
# No one source may be so sure that the other cannot count.
MOST_ODDS = 99
REMEMBERED_PAUSES = 8
MOST_PATIENCE = 1.5
# A user who speaks this soon after their turn was committed had only paused.
WENT_ON_MS = 1000
# About how long a reply takes to make. To begin it sooner would only waste requests.
LEAD_MS = 1000
MOST_DRAFTS = 3


def fused(*estimates: float | None) -> float | None:
    """One probability from several, taken as independent. None if there is no evidence."""
    given = [it for it in estimates if it is not None]
    if len(given) < 2:
        return given[0] if given else None
    odds = 1.0
    for it in given:
        odds *= max(it, 1 / MOST_ODDS) / max(1 - it, 1 / MOST_ODDS)
    return odds / (1 + odds)


def wait_ms(endpoint_ms: int, finished: float | None, longest_pause_ms: int = 0) -> int:
    """The silence that ends a turn. A user whose pauses have come near it is given longer."""
    if finished is None or not endpoint_ms:
        return endpoint_ms
    extreme = SHORTEST if finished > 0.5 else LONGEST
    share = 1 + (extreme - 1) * abs(2 * finished - 1)
    patience = min(max(1, longest_pause_ms / endpoint_ms + 0.25), MOST_PATIENCE)
    return round(endpoint_ms * min(LONGEST, SHORTEST + (share - SHORTEST) * patience))


class Endpointing(Machine):
    by_words: float | None = None
    by_sound: float | None = None
    last_sound_at: int = LONG_AGO
    pause_ms: int = 0
    """The pause before the latest sound. It is one of the user's only if words come of that."""
    pauses_ms: list[int] = []
    drafts: int = 0
    """Replies that were begun ahead of the open user turn."""
    drafted_joins: int = 0
    patience_ms: int = 0
    """What the bot last said asks for this much, as for a number that is dictated."""

    def on_bot_speaks(self, turn: Turn) -> None:
        """A notice, such as an idle prompt, leaves the question standing."""
        if turn.notice is None:
            self.patience_ms = turn.rules.patience_ms

    def on_sound_began(self) -> None:
        floor, now = self.state.floor, self.state.now
        in_turn = floor.taken or now < floor.committed_at + WENT_ON_MS * MS
        measured = in_turn and not floor.speaking and self.last_sound_at != LONG_AGO
        self.pause_ms = (now - self.last_sound_at) // MS if measured else 0
        self.by_sound = None

    def on_sound_ended(self, ago_ms: int) -> None:
        self.last_sound_at = self.state.now - min(ago_ms, self.state.policy.final_wait_ms) * MS

    def on_words(self, text: UserText) -> None:
        self.by_words = text.finished
        if self.pause_ms:
            self.pauses_ms.append(self.pause_ms)
            del self.pauses_ms[:-REMEMBERED_PAUSES]
        self.pause_ms = 0

    def on_estimate(self, estimate: TurnEstimate) -> None:
        self.by_sound = estimate.finished

    def on_floor_released(self) -> None:
        self.by_words = self.by_sound = None
        self.drafts = 0

    def deadlines(self) -> Iterator[Deadline]:
        state, floor = self.state, self.state.floor
        if not floor.has_all_words:
            return
        quiet_since = self.last_sound_at if floor.spoke_since_commit else floor.text_at
        finished, longest = fused(self.by_words, self.by_sound), max(self.pauses_ms, default=0)
        # A provider that has the audio reports a pause only once it has waited for itself.
        endpoint_ms = 0 if state.traits.hears and floor.has_detector else state.policy.endpoint_ms
        due = quiet_since + max(self.patience_ms, wait_ms(endpoint_ms, finished, longest)) * MS
        yield Deadline(due, "endpoint", partial(floor.commit, "endpoint"))
        if due > state.now and self._may_draft():
            yield Deadline(due - LEAD_MS * MS, "speculation", self._draft)

    def _may_draft(self) -> bool:
        """Only speech can be held back, and only a cascade's history can do without the reply."""
        state = self.state
        can_hold = state.recovery.has_tts and not (state.traits.speaks or state.actions.current)
        new_words = state.floor.joins != self.drafted_joins and self.drafts < MOST_DRAFTS
        wanted = state.policy.speculate and not state.traits.acts_alone
        return bool(wanted and can_hold and new_words)

    def _draft(self) -> None:
        floor = self.state.floor
        self.drafts, self.drafted_joins = self.drafts + 1, floor.joins
        self.state.turns.open("speculation", answers=floor.open_turn)
