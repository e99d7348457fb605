"""Tools with side effects: the model proposes, the user confirms, and it runs at most once.

One action is open at a time, so that a yes can mean only one thing.
"""

from collections.abc import Iterator
from functools import partial

from msgspec import Struct

from orchestrator.core.machine import MS, Deadline, Machine, Table
from orchestrator.core.tools.consent import Question
from orchestrator.core.turns import Turn
from turn_events import inputs
from turn_events.base import ActionState
from turn_events.decisions import ActionChanged, Ignore, Note, Notify, ReadBack, Reason, RunTool

# `confirmed` lasts while the intent is being stored. `unknown` may have taken effect, so it never
# runs again, but a result that comes late still counts.
ACTION = Table[ActionState](
    "An action",
    {
        "proposed": {
            "confirm": "confirmed",
            "decline": "declined",
            "expire": "expired",
            "cancel": "cancelled",
        },
        "confirmed": {
            "run": "running",
            "cancel": "cancelled",
            "fail": "failed",
            "doubt": "unknown",
        },
        "running": {"succeed": "executed", "fail": "failed", "doubt": "unknown"},
        "unknown": {"succeed": "executed", "fail": "failed", "doubt": "unknown"},
        "executed": {},
        "failed": {},
        "declined": {},
        "expired": {},
        "cancelled": {},
    },
)

_REFUSED_CLAIMS: dict[str, tuple[str, Reason]] = {
    "stopped": ("cancel", "operator"),
    "taken": ("doubt", "claimed_before"),
    "failed": ("fail", "not_recorded"),
}


class Action(Struct, eq=False):
    id: int
    call: str
    binding: int
    """Two calls share it only if they would do the same thing."""
    phase: ActionState
    question: Question
    since: int = 0
    proposer: Turn | None = None
    """The turn that last proposed it, until that has ended."""
    waiting_calls: list[str] = []
    """The model's repeats of the call, which get the action's outcome."""
    reminded_in: int = 0
    """The turn in which the model was told that it is done."""
    told_to_wait: bool = False
    silent: bool = False


class Actions(Machine):
    current: Action | None = None
    """The one that is proposed, confirmed or running."""
    done: dict[int, Action] = {}
    """By binding: those that took effect, or may have."""
    last_id: int = 0

    @property
    def proposal(self) -> Action | None:
        return self.current if self.current and self.current.phase == "proposed" else None

    @property
    def acting(self) -> bool:
        """An action is confirmed or running, and nothing can take it back."""
        return self.current is not None and self.current.phase != "proposed"

    @property
    def has_yes(self) -> bool:
        return self.proposal is not None and self.proposal.question.answer == "yes"

    @property
    def holds_replies(self) -> bool:
        """A reply waits until it can tell the truth about the action."""
        return self.current is not None and (self.acting or self.current.question.may_be_yes)

    def is_awaited_by(self, call: str) -> bool:
        return self.current is not None and call in self.current.waiting_calls

    # Proposing

    def on_call(self, call: inputs.ToolCall, turn: Turn) -> None:
        state, action, done = self.state, self.current, self.done.get(call.binding)
        if action is not None and action.binding == call.binding:
            if self.holds_replies:
                action.waiting_calls.append(call.call)
                state.decide(Note(turn=turn.id, reason="action_pending"))
            else:
                self._ask(action, turn, [call.call])
        elif action is not None and (self.acting or action.proposer is turn):
            state.tool_calls.answer(call.call, "one_at_a_time")
        elif done is not None and done.reminded_in in (0, turn.id):
            self._remind(done, call, turn)
        else:
            action = self._open(call, "proposed", "repeated" if done else "tool_call", turn.id)
            self._ask(action, turn, [call.call])

    def _remind(self, done: Action, call: inputs.ToolCall, turn: Turn) -> None:
        """Tell the model that the action has run. No other turn need then report it."""
        state = self.state
        done.reminded_in = turn.id
        state.tool_calls.answer(call.call, "already_done", action=done.id)
        state.tool_calls.set_outcome_owed(False)
        for report in state.turns.current:
            if report.origin == "tool_outcome" and report.delivery == "queued":
                state.turns.cut(report, "superseded")

    def on_restored(self, restored: inputs.ActionRestored) -> None:
        """An action of the session that this one resumes. One that had begun never runs again."""
        began = restored.state in ("confirmed", "running")
        self._open(restored.call, "unknown" if began else restored.state, "restored")

    def _open(
        self, call: inputs.ToolCall, phase: ActionState, reason: Reason, turn: int = 0
    ) -> Action:
        self.withdraw("superseded")
        self.last_id += 1
        question = Question(self.state, self.last_id)
        action = self.current = Action(self.last_id, call.call, call.binding, phase, question)
        self._on_new_phase(action, reason, turn)
        return action

    def _ask(self, action: Action, turn: Turn, calls: list[str]) -> None:
        """Have the action read back: by the TTS, or failing that by a model that speaks."""
        state = self.state
        by_model = state.traits.speaks and not state.start.voices
        asked_already = action.proposer is turn and not by_model
        action.proposer = turn
        action.since = state.now
        for call in calls:
            reason: Reason = "read_it_back" if by_model else "needs_confirmation"
            state.tool_calls.answer(call, reason, silent=not by_model, action=action.id)
        if not asked_already:
            action.question = Question(state, action.id, turn if by_model else None)
            if not by_model:
                state.decide(ReadBack(action.id, turn=turn.id, reason="needs_confirmation"))

    def on_say(self, say: inputs.Say, turn: Turn) -> None:
        if self.current is not None and self.current.id == say.action:
            self.current.question.read_by(turn)

    # Deciding

    def _proposal_named(self, number: int) -> Action | None:
        if self.proposal is not None and self.proposal.id == number:
            return self.proposal
        self.state.decide(Ignore(reason="not_pending"))
        return None

    def on_checked(self, check: inputs.ReadBackChecked) -> None:
        if (action := self._proposal_named(check.action)) and action.question.phase == "checking":
            if check.spoken:
                action.question.on_matched()
            else:
                action.question = Question(self.state, action.id)

    def on_consent(self, verdict: inputs.Consent) -> None:
        if (action := self._proposal_named(verdict.action)) and action.question.phase == "judging":
            action.question.on_judged(verdict.answer)

    def on_control(self, control: inputs.ActionControl) -> None:
        if (action := self._proposal_named(control.action)) is None:
            return
        if control.control == "stop":
            self._move(action, "cancel", "operator")
        else:
            self._move(action, control.control, "app")

    def withdraw(self, reason: Reason) -> None:
        if self.proposal is not None:
            self._move(self.proposal, "cancel", reason)

    def advance(self) -> None:
        if self.proposal is not None:
            self._follow(self.proposal)
            self.state.turns.end_finished()  # Its read-back may have been cut.

    def _follow(self, action: Action) -> None:
        state, proposer = self.state, action.proposer
        if proposer is not None and proposer.fate == "ended":
            action.proposer = None
            if proposer.abandoned and proposer is not action.question.read_back:
                self._move(action, "cancel", "turn_cancelled")
                return
        if not action.question.follow():
            action.question = Question(state, action.id)
        if action.question.whole_answer == "no":
            self._move(action, "decline", "user_said_no")
        elif not action.question.may_be_yes and (waiting := self._take_waiting_calls(action)):
            # The yes that they waited for has not come.
            self._ask(action, state.tool_calls.open[waiting[0]].turn, waiting)

    def _take_waiting_calls(self, action: Action) -> list[str]:
        calls, action.waiting_calls = action.waiting_calls, []
        return [call for call in calls if call in self.state.tool_calls.open]

    # Running

    def on_claimed(self, claimed: inputs.Claimed) -> None:
        action = self.current
        if action is None or action.id != claimed.action or action.phase != "confirmed":
            self.state.decide(Ignore(reason="not_pending"))
        elif claimed.claim == "ours":
            self._move(action, "run", "intent_stored")
            self.state.decide(RunTool(action.call, action.id, reason="intent_stored"))
        else:
            self._move(action, *_REFUSED_CLAIMS[claimed.claim])

    def take_result(self, result: inputs.ToolResult) -> bool:
        """False if the result is not that of an action."""
        for action in (self.current, *reversed(self.done.values())):
            if action and action.call == result.call and action.phase in ("running", "unknown"):
                action.silent |= result.silent
                trigger = "doubt" if result.uncertain else "fail" if result.failed else "succeed"
                self._move(action, trigger, "tool_result")
                return True
        return False

    def keep_from_model(self) -> None:
        """Whatever becomes of the open action, the model is not to speak about it."""
        if self.current is not None:
            self.current.silent = True

    def on_session_ended(self) -> None:
        """A proposal stays one, for a session that resumes this."""
        if self.current is not None and self.acting:
            trigger = "doubt" if self.current.phase == "running" else "cancel"
            self._move(self.current, trigger, "session_ended")
        self.current = None

    def _move(self, action: Action, trigger: str, reason: Reason) -> None:
        action.phase = ACTION.after(action.phase, trigger)
        self._on_new_phase(action, reason)

    def _on_new_phase(self, action: Action, reason: Reason, turn: int = 0) -> None:
        state, phase, read_back = self.state, action.phase, action.question.read_back
        action.since = state.now
        state.decide(ActionChanged(action.id, phase, turn=turn, reason=reason))
        if read_back is not None and read_back.fixed:
            state.turns.cut(read_back, "superseded")
        if phase in ("proposed", "confirmed", "running"):
            return
        if self.current is action:
            self.current = None
        if phase in ("executed", "unknown"):
            self.done[action.binding] = action
        elif self.done.get(action.binding) is action:
            del self.done[action.binding]
        self._tell_model(
            action, phase in ("executed", "failed", "unknown") and reason != "restored"
        )

    def _tell_model(self, action: Action, is_news: bool) -> None:
        tool_calls = self.state.tool_calls
        waiting = self._take_waiting_calls(action)
        for call in waiting:
            action.reminded_in = tool_calls.open[call].turn.id
            tool_calls.answer(call, "action_outcome", silent=action.silent, action=action.id)
        if is_news and not waiting and not action.silent:
            tool_calls.set_outcome_owed(True)

    def deadlines(self) -> Iterator[Deadline]:
        state, policy, action = self.state, self.state.policy, self.current
        if action is None:
            return
        if action.phase == "proposed":
            due = action.since + policy.action_expiry_ms * MS
            yield Deadline(due, "deadline", partial(self._move, action, "expire", "deadline"))
            if (due_yes := action.question.yes_stands_at) is not None:
                confirm = partial(self._move, action, "confirm", "user_said_yes")
                yield Deadline(due_yes, "user_said_yes", confirm)
            elif state.now < state.attribution.transcript_due:
                yield Deadline(state.attribution.transcript_due, "no_words")
        elif action.phase == "confirmed":
            fail = partial(self._move, action, "fail", "not_recorded")
            yield Deadline(action.since + policy.intent_ms * MS, "intent_stored", fail)
        else:
            doubt = partial(self._move, action, "doubt", "tool_timeout")
            yield Deadline(action.since + policy.tool_ms * MS, "tool_timeout", doubt)
            if not action.told_to_wait:
                due = action.since + policy.waiting_ms * MS
                yield Deadline(due, "late_reply", partial(self._ask_to_wait, action))

    def _ask_to_wait(self, action: Action) -> None:
        action.told_to_wait = True
        self.state.decide(Notify("waiting", reason="late_reply"))
