"""Tool calls. Each starts at most once, never from a cut turn, and has one outcome.

The outcome reaches the model whatever happens to the speech.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from orchestrator.core.machine import MS, Deadline, Machine
from turn_events.decisions import AnswerTool, Ignore, Reason, RunTool
from turn_events.inputs import ToolCall, ToolResult, ToolWithdrawn

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

REMEMBERED_CALLS = 256
# A model that goes on calling after so many refusals will never answer.
REFUSED_ROUNDS = 3

_SPOKEN_OVER = ("barge_in", "superseded", "provider_cut")


class ToolUse(Struct):
    """One turn's tool calls."""

    used: bool = False
    open: int = 0
    rounds: int = 0
    output_at_result: int | None = None
    """How much the model had said when it last got a result to speak about."""
    tells_outcome: bool = False
    """Its request took along an outcome that no call waited for."""

    def count_round(self) -> None:
        self.rounds += 1


class OpenCall(Struct):
    """A tool call that has no outcome yet."""

    turn: Turn
    since: int
    orphaned: bool = False
    """The connection that made it is gone, and the next one does not know it."""
    quiet: bool = False
    """The application has stopped the bot since, so nobody waits for the result."""


class ToolCalls(Machine):
    open: dict[str, OpenCall] = {}
    """By the model's id, oldest first."""
    recent: list[tuple[int, str]] = []
    outcome_owed: bool = False
    """An outcome that no call waited for must go to the model with the next request."""

    @property
    def awaited_by_user(self) -> bool:
        if self.outcome_owed:
            return True
        return any(call.turn.for_user and not call.quiet for call in self.open.values())

    def on_call(self, call: ToolCall) -> None:
        state = self.state
        # Some servers number calls from 0 in every reply, so an id repeats only within a request.
        if call.call in self.open or (call.request, call.call) in self.recent:
            state.decide(Ignore(reason="repeated"))
            return
        self.recent.append((call.request, call.call))
        del self.recent[:-REMEMBERED_CALLS]
        owner = state.attribution.owner_of_tool_call(call.request)
        if (turn := owner.turn) is None:
            state.decide(AnswerTool(call.call, silent=True, reason="turn_cancelled"))
            return
        if turn.speculative:  # A guess at the user's words must not act. It is asked again later.
            state.turns.cut(turn, "superseded")
        self.open[call.call] = OpenCall(turn, state.now)
        turn.tools.open += 1
        turn.tools.used = True
        turn.reply.note_call(state.now)
        if owner.refusal is not None or turn.abandoned:
            self.answer(call.call, "turn_cancelled", silent=True)
        else:
            self._run_or_refuse(call, turn)

    def _run_or_refuse(self, call: ToolCall, turn: Turn) -> None:
        state = self.state
        tool = next((tool for tool in state.declarations if tool.name == call.name), None)
        if state.start.imported:  # The recorded client has already decided.
            state.decide(RunTool(call.call, turn=turn.id, reason="tool_call"))
        elif 0 <= turn.tools.rounds - state.policy.tool_rounds < REFUSED_ROUNDS:
            self.answer(call.call, "too_many_rounds")  # This tells the model to answer.
        elif turn.tools.rounds >= state.policy.tool_rounds:
            self.answer(call.call, "too_many_rounds", silent=True)
            state.replies.cancel(turn, "too_many_rounds")
            state.recovery.give_up(turn, "malformed", "too_many_rounds")
        elif state.actions.current and state.actions.current.binding == call.binding:
            state.actions.on_call(call, turn)  # It keeps its tool, though the bot may have changed.
        elif tool is None:
            self.answer(call.call, "unknown_tool")
        elif call.problem:
            self.answer(call.call, "bad_arguments")
        elif tool.read_only:
            state.decide(RunTool(call.call, turn=turn.id, reason="tool_call"))
        else:
            state.actions.on_call(call, turn, needs_yes=tool.confirm)

    def on_result(self, result: ToolResult) -> None:
        state = self.state
        if result.call in self.open and not state.actions.is_awaited_by(result.call):
            self.answer(result.call, "tool_result", silent=result.silent)
        elif not state.actions.take_result(result):
            if state.start.imported:  # The recorded client sent it all the same.
                state.attribution.expect_reply()
            state.decide(Ignore(reason="not_pending"))

    def on_withdrawn(self, withdrawal: ToolWithdrawn) -> None:
        proposal = self.state.actions.proposal
        if withdrawal.call in self.open:
            self.state.attribution.on_tool_withdrawn(self.open[withdrawal.call].turn)
            self.answer(withdrawal.call, "withdrawn", silent=True)
        elif proposal is not None and proposal.call == withdrawal.call:
            self.state.actions.withdraw("withdrawn")
        else:
            self.state.decide(Ignore(reason="not_pending"))

    def answer(self, name: str, reason: Reason, *, silent: bool = False, action: int = 0) -> None:
        """Give an open call its one outcome. `silent`: the model is not to speak about it."""
        state, call = self.state, self.open.pop(name)
        turn, orphaned = call.turn, call.orphaned
        if not orphaned:
            turn.tools.open -= 1
        late = turn.cut_by in _SPOKEN_OVER and not (silent or call.quiet)
        if silent and reason in ("tool_result", "action_outcome") and not turn.abandoned:
            state.debt.cancel()  # The tool itself is the reaction.
        silent = silent or turn.cut_by is not None or (turn.abandoned and not orphaned)
        state.decide(AnswerTool(name, silent, action, orphaned, late, turn=turn.id, reason=reason))
        if reason == "withdrawn":  # Nothing is sent.
            return
        state.debt.on_tool_result()
        turn.received.begin_round()
        self.outcome_owed |= late or (orphaned and not silent)
        if not orphaned:
            if not silent:
                turn.tools.output_at_result = turn.output
            state.attribution.on_tool_answered(turn, silent)

    def answer_all(self, reason: Reason) -> None:
        for name in list(self.open):
            self.answer(name, reason, silent=True)

    def keep_results_quiet(self) -> None:
        for open_call in self.open.values():
            open_call.quiet = True

    def orphan_all(self) -> None:
        for open_call in self.open.values():
            open_call.turn.tools.open = 0
            open_call.orphaned = True

    def hand_outcome_to(self, turn: Turn) -> None:
        """An owed outcome goes with this turn's request."""
        if self.outcome_owed:
            turn.tools.tells_outcome, turn.tools.output_at_result = True, turn.output
        self.outcome_owed = False

    def set_outcome_owed(self, owed: bool) -> None:
        self.outcome_owed = owed

    def advance(self) -> None:
        """See that there is a request for an owed outcome to go with."""
        state = self.state
        if not self.outcome_owed or state.turns.current or state.floor.taken:
            return
        # A yes after other speech would not count.
        if state.now < state.actions.answer_due or state.actions.is_being_answered:
            return
        if state.call.phase == "open":  # With no provider left it fails, and the user is told.
            state.turns.open("tool_outcome")

    def deadlines(self) -> Iterator[Deadline]:
        if self.outcome_owed and (due := self.state.actions.answer_due) > self.state.now:
            yield Deadline(due, "needs_confirmation")
        if self.open and not self.state.start.imported:  # A recorded client took its own time.
            name, oldest = next(iter(self.open.items()))
            due = self.state.keypad.start_of_wait(oldest.since) + self.state.policy.tool_ms * MS
            yield Deadline(due, "tool_timeout", partial(self.answer, name, "tool_timeout"))
