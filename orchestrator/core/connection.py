"""The connection to a realtime provider: losing it, and changing it at a quiet moment or a flush.

A cascade has none to lose. It is connected as the call begins, and stays so.

Without ids, timing cannot always tell an old scene's output from a new one's, but a connection can:

    old connection   a a a [flush] a a a ...     unread, and closed once the new one is there
    new connection               connected [cue] b b b
"""

from collections.abc import Iterator
from functools import partial
from typing import Literal

from orchestrator.core.machine import MS, Deadline, Machine, Table
from orchestrator.core.microphone import BREATH_MS
from turn_events import inputs
from turn_events.base import Failure
from turn_events.decisions import Note, Notify, Reason, Reconnect

# Time left for the change when the provider's own deadline forces it.
MARGIN_MS = 2000
# Without a voice detector, this much quiet on the microphone says that the user is not speaking.
QUIET_MIC_MS = 1000
# A warning on every new connection must not make a storm of them.
SHORTEST_LIFE_MS = 10_000
LONGEST_SWITCH_MS = 3000

ConnectionPhase = Literal["connecting", "connected", "leaving", "lost"]
CONNECTION = Table[ConnectionPhase](
    "The connection",
    {
        "connecting": {"ready": "connected", "retry": "connecting", "fail": "lost"},
        "connected": {
            "ready": "connected",
            "go_away": "leaving",
            "retry": "connecting",
            "fail": "lost",
        },
        "leaving": {
            "ready": "leaving",
            "go_away": "leaving",
            "retry": "connecting",
            "fail": "lost",
            "session_ended": "connected",
        },
        "lost": {"ready": "connected", "retry": "connecting", "fail": "lost"},
    },
)
"""Turns wait while it is `connecting`, and go once it is `connected`. It is `leaving` when the
provider has warned that it will close: it still works, and is changed at a quiet moment, unless
the session ends first. When it is `lost`, no more attempts are made and turns fail at once."""


class Connection(Machine):
    phase: ConnectionPhase = "connecting"
    connected_at: int = 0
    leave_by: int = 0
    """While leaving: when it is changed, quiet or not."""
    failure: Failure = "connection"
    """Once lost: why."""
    switch_by: int | None = None
    """A flush has asked for another connection. This one goes on if that is refused, or late."""

    outdated: bool = False
    """The bot has changed, and only a new connection can be told so."""

    @property
    def is_up(self) -> bool:
        return self.phase in ("connected", "leaving")

    @property
    def takes_requests(self) -> bool:
        return self.is_up and self.switch_by is None

    def on_flush(self) -> None:
        state = self.state
        can_switch = state.traits.can_switch and state.traits.can_reconnect and self.takes_requests
        if can_switch and state.call.phase == "open" and state.attribution.is_in_doubt:
            self.switch_by = state.now + LONGEST_SWITCH_MS * MS
            state.decide(Reconnect(state.attribution.untranscribed // MS, reason="flush"))

    def on_changed(self, change: inputs.Changed) -> None:
        traits = self.state.traits
        of_model = change.instructions is not None or change.tools is not None
        in_place = traits.can_update and self.takes_requests
        if traits.can_reconnect and (change.voice or (of_model and not in_place)):
            self.outdated = True
        else:
            self.state.decide(Note(reason="changed"))

    def _may_renew(self) -> bool:
        """Nothing would be lost: the user is quiet, and any reply has come or waits for a tool."""
        state = self.state
        if not (self.outdated and self.takes_requests and state.call.phase == "open"):
            return False
        if state.floor.taken or state.now < state.attribution.transcript_due:
            return False
        replies = (it for it in state.turns.current if it.delivery != "settled" and not it.fixed)
        return all(
            it.tools.open or it.abandoned or (it.delivery == "queued" and not it.answers)
            for it in replies
        )

    def _renew(self) -> None:
        """A tool's result goes to the new connection, with a request of its own."""
        self.outdated = False
        for turn in self.state.turns.current:
            if turn.tools.open:
                turn.reply.attempt.close()
                self.state.turns.settle(turn, "next_turn")
        self.replace("changed")

    def on_switch_failed(self, _: inputs.SwitchFailed | None = None) -> None:
        self.switch_by = None

    def on_connected(self, _: inputs.Connected) -> None:
        if self.switch_by is not None:
            self._lose("retry", "connection")
        self.phase = CONNECTION.after(self.phase, "ready")
        self.connected_at = self.state.now
        self.state.call.note_activity()
        self.state.attribution.on_connected()

    def on_disconnected(self, lost: inputs.Disconnected) -> None:
        self._lose_and_tell("retry" if lost.retrying else "fail", lost.failure)

    def _lose_and_tell(self, trigger: Literal["retry", "fail"], failure: Failure) -> None:
        state = self.state
        spoke = state.floor.speech != "quiet" or state.attribution.may_have_speech
        loud = state.traits.starts_replies and state.now < state.microphone.loud_at + BREATH_MS * MS
        swallowed = self.is_up and state.traits.hears and (spoke or loud)
        self._lose(trigger, failure)
        told = any(isinstance(decision, Notify) for decision in state.decisions)
        if (self.phase == "lost" or swallowed) and not told:
            state.recovery.notify(0, failure, "disconnected")

    def on_go_away(self, warning: inputs.GoAway) -> None:
        if self.state.traits.can_reconnect and self.is_up:
            self.phase = CONNECTION.after(self.phase, "go_away")
            forced = self.state.now + max(0, warning.left_ms - MARGIN_MS) * MS
            self.leave_by = max(forced, self.connected_at + SHORTEST_LIFE_MS * MS)

    def on_session_ended(self) -> None:
        if self.phase == "leaving":
            self.phase = CONNECTION.after(self.phase, "session_ended")

    def replace(self, reason: Reason) -> None:
        lose = self._lose_and_tell if reason == "deadline" else self._lose
        lose("retry", "connection")
        self.state.decide(Reconnect(reason=reason))

    def _lose(self, trigger: Literal["retry", "fail"], failure: Failure) -> None:
        """A request in flight is reported lost, never sent twice. Audio that came still plays."""
        state = self.state
        if state.traits.hears and self.is_up:
            state.floor.on_connection_lost()
        self.phase = CONNECTION.after(self.phase, trigger)
        self.failure, self.switch_by = failure, None
        for turn in state.turns.current:
            asked = turn.delivery == "in_flight" and not turn.fixed
            if asked and (turn.tools.open or not state.attribution.is_delivered(turn)):
                turn.reply.attempt.close()
                state.recovery.give_up(turn, failure, "disconnected")
                state.turns.settle(turn, "disconnected")
        state.tool_calls.orphan_all()
        state.attribution.release_all("disconnected")

    def _quiet_from(self) -> int | None:
        """When a change would interrupt nobody, unless somebody is busy now."""
        state = self.state
        busy = any(turn.started_at is not None for turn in state.turns.current)
        if busy or self.switch_by is not None or state.tool_calls.open or state.floor.taken:
            return None
        quiet_mic = state.microphone.loud_at + QUIET_MIC_MS * MS
        old_enough = self.connected_at + SHORTEST_LIFE_MS * MS
        return max(quiet_mic, state.attribution.transcript_due, old_enough)

    def advance(self) -> None:
        """Leave before the next turn starts, or a busy call would never have a quiet moment."""
        if self._may_renew():
            self._renew()
        quiet_from = self._quiet_from() if self.phase == "leaving" else None
        if quiet_from is not None and quiet_from <= self.state.now:
            self.replace("go_away")

    def deadlines(self) -> Iterator[Deadline]:
        if self.outdated and (due := self.state.attribution.transcript_due) > self.state.now:
            yield Deadline(due, "changed")
        if self.switch_by is not None:
            yield Deadline(self.switch_by, "flush", self.on_switch_failed)
        if self.phase == "leaving":
            yield Deadline(self.leave_by, "go_away", partial(self.replace, "deadline"))
            if (quiet_from := self._quiet_from()) is not None:
                yield Deadline(quiet_from, "go_away")
