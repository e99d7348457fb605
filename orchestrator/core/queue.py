"""Which queued turn goes next, and when."""

from collections.abc import Iterable

from orchestrator.core.attribution.interface import Readiness
from orchestrator.core.machine import Deadline, Machine
from orchestrator.core.turns import Turn
from turn_events.decisions import Ignore
from turn_events.inputs import Cue, Say
from turn_events.reasons import Origin, SendReason


class Queue(Machine):
    def on_cue(self, cue: Cue) -> None:
        turn = self.state.turns.open("cue", purpose=cue.purpose, notice=cue.notice, rules=cue.rules)
        self.state.actions.on_read_back(cue.action, turn)
        if cue.sent and turn.playable:
            self._start(turn, "already_sent")

    def on_say(self, say: Say) -> None:
        state, turns = self.state, self.state.turns
        # One failure may end several turns, and the user needs to hear of it once.
        if say.notice and any(it.notice == say.notice and it.playable for it in turns.current):
            state.decide(Ignore(reason="repeated"))
            return
        origin: Origin = "notice" if say.notice else "say"
        aside = say.aside or say.notice in ("waiting", "unheard")
        turn = turns.open(
            origin, continues=say.resumes, notice=say.notice, aside=aside, rules=say.rules
        )
        for text in say.chunks:
            turn.received.add_text(text)
            turn.script.add_chunk(text)
        state.actions.on_read_back(say.action, turn)
        if say.notice and turn.playable:
            self._start(turn, "ready")  # It speaks for a turn that is late or lost, so cannot wait.

    def answer(self, user_turn: int, *, insists: bool) -> None:
        """Queue the reply to a turn of the user's, unless one was begun ahead and still stands."""
        turns = self.state.turns
        self.state.debt.incur()
        for draft in turns.current:
            if draft.speculative and not (draft.abandoned or insists):
                turns.take_as_answer(draft, user_turn)
                return
        for turn in turns.current:
            if turn.speculative or turn.notice == "idle":
                turns.cut(turn, "superseded")
        turns.open("user_turn", answers=user_turn, insists=insists)

    def start_next(self) -> bool:
        """Start the next turn, if nothing is in its way. Asides go first, and cues last."""
        turns = self.state.turns
        queued = [turn for turn in turns.current if turn.delivery == "queued"]
        if not queued:
            return False
        turn = max(queued, key=lambda turn: (turn.aside, turn.urgent))
        reason = self._readiness(turn)
        if reason == "ready" or reason == "old_turn_has_audio":
            if not turn.urgent:
                turns.move_up()
            self._start(turn, reason)
            return True
        turns.hold(turn, reason)
        turns.hold_the_rest()
        return False

    def _readiness(self, turn: Turn) -> Readiness:
        state = self.state
        under_way = (it for it in state.turns.current if it.started_at is not None)
        if any(it.fate != "ended" and not (turn.aside and self.rests(it)) for it in under_way):
            return "earlier_turn"
        if state.floor.holds_bot_back and not turn.speculative:
            return "user_has_floor"
        if turn.fixed or state.connection.phase == "lost":  # It needs no model, or fails at once.
            return "ready"
        if state.actions.holds_replies:
            return "action_pending"
        if not state.connection.takes_requests:
            return "not_connected"
        return state.attribution.may_send()

    def rests(self, turn: Turn) -> bool:
        """All that it has to say for now has come, as when it waits for a tool."""
        return turn.script.is_done and not (self.state.attribution.is_speaking(turn) or turn.aside)

    def _start(self, turn: Turn, reason: SendReason) -> None:
        self.state.turns.start(turn)
        if not turn.fixed:
            self.state.replies.ask(turn, reason)

    def deadlines(self) -> Iterable[Deadline]:
        waits = {turn.waits_for for turn in self.state.turns.current if turn.waits_for}
        return self.state.attribution.ends_of(waits) if waits else ()
