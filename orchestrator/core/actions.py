"""Tools with side effects: the model proposes, the user confirms, and it runs at most once.

    proposed -> confirmed -> running -> executed | failed | unknown
    proposed -> declined | expired | cancelled

One action is open at a time, so that a yes can mean only one thing.
"""

from collections.abc import Iterator
from functools import partial

from orchestrator.core import consent, tool_answers, turns
from orchestrator.core.state import MS, Action, Asking, Deadline, State, Turn
from turn_events import inputs
from turn_events.base import ActionState
from turn_events.decisions import (
    ActionChanged,
    Ignore,
    Note,
    Notify,
    ReadBack,
    Reason,
    RunTool,
)

_REFUSED_CLAIMS: dict[str, tuple[ActionState, Reason]] = {
    "stopped": ("cancelled", "operator"),
    "taken": ("unknown", "claimed_before"),
    "failed": ("failed", "not_recorded"),
}


def on_call(state: State, call: inputs.ToolCall, turn: Turn) -> None:
    """The model calls a tool with side effects. Equal arguments have an equal `binding`."""
    action, done = state.action, state.done_actions.get(call.binding)
    if action is not None and action.binding == call.binding:
        if holds_replies(state):
            action.waiting_calls.append(call.call)  # It gets the action's outcome.
            state.decisions.append(Note(turn=turn.id, reason="action_pending"))
        else:
            _ask(state, action, turn, [call.call])
    elif action is not None and (action.state != "proposed" or action.proposer is turn):
        tool_answers.answer(state, call.call, "one_at_a_time")
    elif done is not None and done.reminded_in in (0, turn.id):
        done.reminded_in = turn.id
        tool_answers.answer(state, call.call, "already_done", action=done.id)
        state.outcome_untold = False
        turns.cut_unsent(state, "tool_outcome")
    else:
        withdraw(state, "superseded")
        action = _open(state, call)
        _change(state, action, "proposed", "repeated" if done else "tool_call", turn)
        _ask(state, action, turn, [call.call])


def _open(state: State, call: inputs.ToolCall) -> Action:
    state.last_action += 1
    state.action = Action(state.last_action, call.call, call.binding, state.now)
    return state.action


def on_restored(state: State, restored: inputs.ActionRestored) -> None:
    """An action of the session that this one resumes. One that had begun never runs again."""
    withdraw(state, "superseded")
    action = _open(state, restored.call)
    began = restored.state in ("confirmed", "running")
    _change(state, action, "unknown" if began else restored.state, "restored")


def _ask(state: State, action: Action, turn: Turn, call_ids: list[str]) -> None:
    """Have the action read back: by the TTS, or failing that by a model that speaks."""
    by_model = state.traits.speaks and not state.voices
    again = action.proposer is turn and not by_model
    action.proposer = turn
    action.since = state.now
    for call in call_ids:
        reason: Reason = "read_it_back" if by_model else "needs_confirmation"
        tool_answers.answer(state, call, reason, silent=not by_model, action=action.id)
    if not again:
        action.asking = Asking(turn if by_model else None)
        if not by_model:
            state.decisions.append(ReadBack(action.id, turn=turn.id, reason="needs_confirmation"))


def on_say(state: State, say: inputs.Say, turn: Turn) -> None:
    if state.action is not None and state.action.id == say.action:
        state.action.asking.read_back = turn


def on_checked(state: State, check: inputs.ReadBackChecked) -> None:
    if (action := _proposal(state, check.action)) and action.asking.checking:
        action.asking.checking = False
        if not check.spoken:
            action.asking = Asking()


def on_consent(state: State, verdict: inputs.Consent) -> None:
    action = _proposal(state, verdict.action)
    if action is None or not action.asking.judging:
        return
    action.asking.judging = False
    action.asking.answer = verdict.answer
    action.asking.yes_at = state.now if verdict.answer == "yes" else None


def on_control(state: State, control: inputs.ActionControl) -> None:
    action = _proposal(state, control.action)
    if action is None:
        return
    if control.control == "confirm":
        _change(state, action, "confirmed", "app")
    elif control.control == "decline":
        _change(state, action, "declined", "app")
    else:
        _change(state, action, "cancelled", "operator")


def on_claimed(state: State, claimed: inputs.Claimed) -> None:
    action = state.action
    if action is None or action.id != claimed.action or action.state != "confirmed":
        state.decisions.append(Ignore(reason="not_pending"))
    elif claimed.claim == "ours":
        _change(state, action, "running", "intent_stored")
        state.decisions.append(RunTool(action.call, action.id, reason="intent_stored"))
    else:
        _change(state, action, *_REFUSED_CLAIMS[claimed.claim])


def on_result(state: State, result: inputs.ToolResult) -> bool:
    """False if the result is not that of an action. One that comes late still counts."""
    for action in (state.action, *reversed(state.done_actions.values())):
        if action and action.call == result.call and action.state in ("running", "unknown"):
            outcome: ActionState = "failed" if result.failed else "executed"
            action.silent = action.silent or result.silent
            _change(state, action, "unknown" if result.uncertain else outcome, "tool_result")
            return True
    return False


def _proposal(state: State, number: int) -> Action | None:
    action = state.action
    if action is not None and action.id == number and action.state == "proposed":
        return action
    state.decisions.append(Ignore(reason="not_pending"))
    return None


def withdraw(state: State, reason: Reason) -> None:
    if state.action is not None and state.action.state == "proposed":
        _change(state, state.action, "cancelled", reason)


def on_session_ended(state: State) -> None:
    """A proposal stays one, for a session that resumes this."""
    action = state.action
    if action is not None and action.state != "proposed":
        _change(
            state, action, "unknown" if action.state == "running" else "cancelled", "session_ended"
        )
    state.action = None


def _change(
    state: State, action: Action, to: ActionState, reason: Reason, turn: Turn | None = None
) -> None:
    action.state = to
    action.since = state.now
    state.decisions.append(ActionChanged(action.id, to, turn=turn.id if turn else 0, reason=reason))
    if action.asking.read_back is not None and action.asking.read_back.fixed and to != "proposed":
        turns.cut(state, action.asking.read_back, "superseded")
    if to in ("proposed", "confirmed", "running"):
        return
    if state.action is action:
        state.action = None
    if to in ("executed", "unknown"):
        state.done_actions[action.binding] = action
    elif state.done_actions.get(action.binding) is action:
        del state.done_actions[action.binding]
    _tell_model(
        state, action, speak=to in ("executed", "failed", "unknown") and reason != "restored"
    )


def _tell_model(state: State, action: Action, *, speak: bool) -> None:
    waiting = [call for call in action.waiting_calls if call in state.calls]
    action.waiting_calls = []
    for call in waiting:
        action.reminded_in = state.calls[call].turn.id
        tool_answers.answer(state, call, "action_outcome", silent=action.silent, action=action.id)
    if speak and not waiting and not action.silent:
        state.outcome_untold = True


def holds_replies(state: State) -> bool:
    """A reply waits until it can tell the truth about the action."""
    action = state.action
    if action is None:
        return False
    return action.state != "proposed" or consent.is_open(state, action.asking)


def advance(state: State, action: Action) -> None:
    if action.state != "proposed":
        return
    proposer = action.proposer
    if proposer is not None and proposer.ended:
        action.proposer = None
        if proposer.abandoned and proposer is not action.asking.read_back:
            _change(state, action, "cancelled", "turn_cancelled")
            return
    consent.listen(state, action)
    waiting = [call for call in action.waiting_calls if call in state.calls]
    if action.asking.answer == "no" and consent.is_whole(state, action.asking):
        _change(state, action, "declined", "user_said_no")
    elif waiting and not consent.is_open(state, action.asking):
        action.waiting_calls = []  # The yes that they waited for has not come.
        _ask(state, action, state.calls[waiting[0]].turn, waiting)


def deadlines(state: State, action: Action) -> Iterator[Deadline]:
    policy = state.policy
    if action.state == "proposed":
        due = action.since + policy.action_expiry_ms * MS
        yield due, "deadline", partial(_change, state, action, "expired", "deadline")
        if (stands := consent.stands_at(state, action.asking)) is not None:
            confirm = partial(_change, state, action, "confirmed", "user_said_yes")
            yield stands, "user_said_yes", confirm
        elif state.now < state.transcript_due:
            yield state.transcript_due, "no_words", lambda: None  # `advance` sees that it is over.
    elif action.state == "confirmed":
        due = action.since + policy.intent_ms * MS
        yield due, "intent_stored", partial(_change, state, action, "failed", "not_recorded")
    else:
        due = action.since + policy.tool_ms * MS
        yield due, "tool_timeout", partial(_change, state, action, "unknown", "tool_timeout")
        if not action.told_to_wait:
            due = action.since + policy.waiting_ms * MS
            yield due, "late_reply", partial(_ask_to_wait, state, action)


def _ask_to_wait(state: State, action: Action) -> None:
    action.told_to_wait = True
    state.decisions.append(Notify("waiting", reason="late_reply"))
