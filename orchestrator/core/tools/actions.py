"""Tools with side effects: the model proposes, the user confirms, and it runs at most once.

One action is open at a time, so that a yes can mean only one thing.
"""

from collections.abc import Iterator
from functools import partial

from msgspec import Struct

from orchestrator.core.machine import LONG_AGO, MS, Deadline, Machine, Table
from orchestrator.core.screening import SHORT_WORDS_MS
from orchestrator.core.tools.consent import Question
from orchestrator.core.turns import Turn
from turn_events import inputs
from turn_events.base import ActionState, Notice
from turn_events.decisions import ActionChanged, Ignore, Note, ReadBack, Reason, RunTool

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
"""The model has `proposed` it. It is `confirmed` while the intent is being stored, then `running`,
and then `executed` or `failed`. One that is `unknown` may have taken effect, so it never runs
again, but a late result still counts. One that is `declined`, `expired` or `cancelled` never
ran."""

REMINDER_MS = 8000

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
    go_aheads: int = 0
    """How many short questions have been asked."""
    silent: bool = False
    needs_yes: bool = True


class Actions(Machine):
    current: Action | None = None
    """The one that is proposed, confirmed or running."""
    done: dict[int, Action] = {}
    """By binding: those that took effect, or may have."""
    steering: Action | None = None
    """The one that last changed the bot or said goodbye, if it needed no yes."""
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

    @property
    def being_read(self) -> Turn | None:
        return self.proposal.question.being_read if self.proposal else None

    @property
    def is_being_answered(self) -> bool:
        question = self.proposal.question if self.proposal else None
        return question is not None and (question.may_be_yes or question.is_unsure)

    @property
    def answer_due(self) -> int:
        """Until when a read-back that was the bot's last speech is left to be answered."""
        question = self.proposal.question if self.proposal else None
        if question is None or question.phase == "reading" or question.closed_at is not None:
            return LONG_AGO
        return (
            LONG_AGO if question.answer else question.heard_at + self.state.policy.waiting_ms * MS
        )

    def is_judging(self, read_back: Turn) -> bool:
        question = self.proposal.question if self.proposal else None
        return question is not None and question.judging and question.being_read is read_back

    def is_awaited_by(self, call: str) -> bool:
        return self.current is not None and call in self.current.waiting_calls

    # Proposing

    def on_call(self, call: inputs.ToolCall, turn: Turn, *, needs_yes: bool = True) -> None:
        state, action, done = self.state, self.current, self.done.get(call.binding)
        if action is not None and action.binding == call.binding:
            if self.holds_replies or action.question.is_unsure:
                action.waiting_calls.append(call.call)
                state.decide(Note(turn=turn.id, reason="action_pending"))
            else:
                self._ask(action, turn, [call.call])
        elif action is not None and (self.acting or action.proposer is turn):
            state.tool_calls.answer(call.call, "one_at_a_time")
        elif done is not None and done.reminded_in in (0, turn.id):
            self._remind(done, call, turn)
        elif needs_yes or done:  # Only the user can say that something is to be done again.
            action = self._open(call, "proposed", "repeated" if done else "tool_call", turn.id)
            self._ask(action, turn, [call.call])
        else:
            action = self._open(call, "proposed", "tool_call", turn.id)
            action.needs_yes = False
            self._move(action, "confirm", "needs_no_yes")
            self.on_call(call, turn)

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
        by_model = self._model_reads_back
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

    def on_read_back(self, action: int, turn: Turn) -> None:
        if self.current is not None and self.current.id == action:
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
        if (action := self._proposal_named(verdict.action)) and action.question.judging:
            action.question.on_judged(verdict.answer)

    def on_control(self, control: inputs.ActionControl) -> None:
        if (action := self._proposal_named(control.action)) is None:
            return
        if control.control == "confirm" and not self.state.debt.awaits_speech:
            self.state.debt.incur()
        if control.control == "stop":
            self._move(action, "cancel", "operator")
        else:
            self._move(action, control.control, "app")

    def withdraw(self, reason: Reason) -> None:
        if self.proposal is not None:
            self._move(self.proposal, "cancel", reason)

    def cut_read_back(self) -> None:
        if (read_back := self.being_read) is not None:
            self.state.turns.cut(read_back, "barge_in")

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
        refused = action.question.whole_answer == "no"
        self._yield_to_objection(action.question)
        asked_enough = action.question.is_unsure and action.go_aheads >= state.policy.go_aheads
        if asked_enough or not action.question.follow():
            action.question = Question(state, action.id)
        if refused:
            self._move(action, "decline", "user_said_no")
        elif action.question.is_unsure:
            self._ask_to_go_ahead(action)
        elif not action.question.may_be_yes and (waiting := self._take_waiting_calls(action)):
            # The yes that they waited for has not come.
            self._ask(action, state.tool_calls.open[waiting[0]].turn, waiting)

    def _yield_to_objection(self, question: Question) -> None:
        """Words over the read-back have only paused it. It goes on if they may be a yes."""
        state, answer = self.state, question.answer
        if question.judging or state.floor.taken:
            return
        nearly_over = state.playback.time_left <= SHORT_WORDS_MS * MS
        goes_on = answer in (None, "yes") or (answer == "unclear" and nearly_over)
        if question.being_read and not goes_on and state.policy.barge_in:
            self.cut_read_back()
            state.turns.end_finished()

    def _ask_to_go_ahead(self, action: Action) -> None:
        """The short question stands in for the model's reply, unless the user asked something."""
        state, question = self.state, action.question
        asked_something = question.answer == "yes_and_question"
        for call in self._take_waiting_calls(action):
            reason: Reason = "answer_first" if asked_something else "needs_confirmation"
            state.tool_calls.answer(call, reason, silent=not asked_something, action=action.id)
        for turn in state.turns.current:
            held = turn.for_user and turn.delivery == "queued"  # It would wait for the answer.
            if (held or turn.answers >= question.user_turn) and not asked_something:
                state.turns.cut(turn, "superseded")
        others = (it for it in state.turns.current if it.for_user and it.playable)
        if question.phase == "heard" and not any(others):
            action.go_aheads += 1
            words: Notice = "go_ahead" if action.go_aheads == 1 else "yes_or_no"
            self._ask_shortly(action, words, follows_read_back=not asked_something)

    def _ask_shortly(self, action: Action, words: Notice, follows_read_back: bool = True) -> None:
        action.question = Question(self.state, action.id, short=words)
        if follows_read_back and not self._model_reads_back:
            action.question.take_as_heard()
        self.state.decide(ReadBack(action.id, words, reason="unsure_yes"))

    @property
    def _model_reads_back(self) -> bool:
        return self.state.traits.speaks and not self.state.start.voices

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

    def on_steered(self, *, by_tool: bool) -> None:
        """The call takes another course. That undoes what set the last, so it may run again."""
        earlier, running = self.steering, self.current
        if earlier and earlier.phase == "executed" and self.done.get(earlier.binding) is earlier:
            del self.done[earlier.binding]
        self.steering = running if by_tool and running and not running.needs_yes else None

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
        if read_back is not None and (read_back.fixed or action.question.is_spoken_over):
            state.turns.cut(read_back, "superseded")
        if phase in ("proposed", "confirmed", "running"):
            return
        if reason == "tool_result":
            state.debt.on_tool_result()
        if action.silent:
            state.debt.cancel()
        if self.current is action:
            self.current = None
        if phase in ("executed", "unknown"):
            self.done[action.binding] = action
            if reason != "restored" and not action.silent:
                state.debt.on_action_ran(is_certain=phase == "executed")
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
            elif action.question.is_ignored:  # They did say yes, and may think that it is done.
                remind = partial(self._ask_shortly, action, "yes_or_no")
                yield Deadline(state.call.active_at + REMINDER_MS * MS, "unsure_yes", remind)
        elif action.phase == "confirmed":
            fail = partial(self._move, action, "fail", "not_recorded")
            yield Deadline(action.since + policy.intent_ms * MS, "intent_stored", fail)
        else:
            doubt = partial(self._move, action, "doubt", "tool_timeout")
            due = state.keypad.start_of_wait(action.since) + policy.tool_ms * MS
            yield Deadline(due, "tool_timeout", doubt)
