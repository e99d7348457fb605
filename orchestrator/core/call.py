"""The call as a whole: flushes, the user's controls, a late event loop, idleness and its end."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from orchestrator.core.machine import LONG_AGO, MS, NEVER, Deadline, Machine, Table
from turn_events import inputs
from turn_events.base import Outcome
from turn_events.decisions import CloseCall, Notify
from turn_events.reasons import CutReason

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

# After a goodbye that may be called off, the user has this long to say "Wait!".
LAST_WORD_MS = 800
# A loop that is always late must still reach its deadlines.
MAX_STALLS_IN_A_ROW = 3

CallPhase = Literal["open", "closing", "closed"]
CALL = Table[CallPhase](
    "The call",
    {
        "open": {"hang_up": "closing", "session_ended": "closed"},
        "closing": {"close": "closed", "session_ended": "closed"},
        "closed": {"session_ended": "closed"},
    },
)
"""A call is `open` until it is hung up. While `closing` it opens no turn and takes no speech, but
finishes what it was asked for. Once it is `closed` the line may be dropped."""


class Call(Machine):
    phase: CallPhase = "open"
    closing_since: int = 0
    parting: "Turn | None" = None
    """The goodbye after which it hangs up, unless that is cut or the user takes a turn."""
    active_at: int = 0
    idle_prompts: int = 0
    """How many there have been since the user's last turn."""
    stalls: int = 0
    grace_until: int = LONG_AGO
    """After a stall, nobody counts as silent before this: their output may be waiting unread."""

    @property
    def is_idle(self) -> bool:
        """Every turn is over, no tool is running and the user is neither speaking nor waiting."""
        owes = self.state.debt.unanswered and self.phase == "open"
        return not (self._bot_is_busy or self.state.floor.taken or owes or self.parting)

    @property
    def _bot_is_busy(self) -> bool:
        state = self.state
        waits = state.tool_calls.open or state.actions.holds_replies or state.keypad.is_open
        return bool(state.turns.current or waits)

    @property
    def idle_due(self) -> int:
        """When the next idle prompt or the goodbye is due. Sound with no words does not move it."""
        state, policy = self.state, self.state.policy
        remains = self.idle_prompts < policy.idle_prompts + policy.idle_hang_up
        could_talk = self.phase == "open" and state.connection.is_up and not state.microphone.muted
        owes = self._bot_is_busy or state.debt.unanswered
        if owes or not (policy.idle_ms and remains and could_talk):
            return NEVER
        due, microphone = self.active_at + policy.idle_ms * MS, state.microphone
        if state.traits.hears:  # A model that is asked for the prompt would pass over late words.
            due = max(due, state.floor.given_up_at + policy.final_wait_ms * MS)
        if state.traits.starts_replies:
            # With no detector and no partials, one unbroken sound may be a long answer.
            latest = microphone.sound_began, microphone.loud_at
            began, ended = latest if microphone.sound_began <= due else microphone.earlier_sound
            if began <= due:
                longest = began + policy.max_speech_ms * MS
                due = max(due, min(ended + policy.final_wait_ms * MS, longest))
        return max(due, state.attribution.transcript_due)

    def note_activity(self) -> None:
        self.active_at = self.state.now

    def note_user_turn(self) -> None:
        self.idle_prompts = 0
        self._stay()

    def part_after(self, goodbye: "Turn", *, by_tool: bool) -> None:
        self.parting = goodbye
        self.state.actions.on_steered(by_tool=by_tool)

    def _stay(self) -> None:
        if self.parting:
            self.parting = None
            self.state.actions.on_steered(by_tool=False)

    def on_flush(self, _: inputs.Flush) -> None:
        self._stop_bot("flush", "flushed")
        self.state.connection.on_flush()

    def on_interrupt(self, _: inputs.Interrupt) -> None:
        self._stop_bot("interrupt")

    def _stop_bot(self, reason: CutReason, outcome: Outcome = "interrupted") -> None:
        self.state.turns.cut_all(reason, outcome)
        self.state.actions.withdraw(reason)
        self.state.tool_calls.keep_results_quiet()
        self.state.debt.cancel()
        self._stay()

    def on_user_control(self, control: inputs.UserControl) -> None:
        state = self.state
        self.note_activity()
        self.note_user_turn()  # They are there.
        if control.control in ("report", "withdraw_consent"):
            return
        self._stop_bot("user_control")
        state.floor.release()
        if control.control == "person":
            state.decide(Notify("person", route="person", reason="user_control"))
            return
        # The history is deleted, so the model must learn nothing more of what went before.
        state.tool_calls.answer_all("withdrawn")
        state.actions.keep_from_model()
        state.tool_calls.set_outcome_owed(False)
        if state.traits.can_reconnect and state.connection.phase != "lost":
            state.connection.replace("user_control")

    def on_timer(self, _: inputs.Timer) -> None:
        self.stalls = 0

    def on_stall(self, stall: inputs.Stall) -> None:
        self.stalls += 1
        if self.stalls <= MAX_STALLS_IN_A_ROW:
            grace = self.state.policy.late_loop_grace_ms * MS
            self.grace_until = self.state.now + stall.late_us + grace

    def on_hang_up(self, _: inputs.HangUp | None = None) -> None:
        state, self.parting = self.state, None
        if self.phase == "open":
            self.phase = CALL.after(self.phase, "hang_up")
            self.closing_since = state.now
            if state.floor.utterance and state.floor.utterance.stopped_bot:
                state.actions.cut_read_back()  # Their words will never be judged.
            state.floor.release()
            state.keypad.end("closing")
            state.actions.withdraw("closing")
            state.turns.cut_speculation("closing")

    def on_ended(self, _: inputs.SessionEnded) -> None:
        """Nothing comes after this, so nothing is waited for."""
        state = self.state
        self.phase = CALL.after(self.phase, "session_ended")
        state.floor.release()
        state.keypad.end("session_ended")
        self.parting = None
        state.turns.cut_all("session_ended")
        state.actions.on_session_ended()
        state.tool_calls.answer_all("session_ended")
        state.connection.on_session_ended()
        state.attribution.release_all("session_ended")
        state.playback.assume_cleared()

    def advance(self) -> None:
        """Close a call that is hanging up, once nothing is left to hear or to learn."""
        state = self.state
        if self.parting and self.parting.cut_by in ("barge_in", "provider_cut"):
            self._stay()
        if self.phase != "closing" or state.actions.holds_replies:
            return
        if all(turn.fate == "ended" for turn in state.turns.current):
            self.phase = CALL.after(self.phase, "close")
            state.decide(CloseCall(reason="drained"))

    def deadlines(self) -> Iterator[Deadline]:
        state, policy = self.state, self.state.policy
        if self.phase == "closing":
            yield Deadline(self.closing_since + policy.hang_up_ms * MS, "closing", self._drop_line)
        elif self.parting and self.parting.fate == "ended" and not state.floor.taken:
            due = max(state.playback.last_audible, self.active_at) + LAST_WORD_MS * MS
            yield Deadline(max(due, state.attribution.transcript_due), "closing", self.on_hang_up)
        elif policy.idle_ms and not state.floor.taken and (due := self.idle_due) < NEVER:
            yield Deadline(due, "idle", self._prompt)

    def _prompt(self) -> None:
        self.idle_prompts += 1
        self.note_activity()
        last = self.idle_prompts > self.state.policy.idle_prompts
        self.state.decide(Notify("goodbye" if last else "idle", reason="idle"))

    def _drop_line(self) -> None:
        self.phase = CALL.after(self.phase, "close")
        self.state.turns.cut_all("deadline")
        self.state.decide(CloseCall(reason="deadline"))
