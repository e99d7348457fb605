"""Requests whose output has ids: an LLM's, or a realtime provider's that names its replies."""

from collections.abc import Iterator
from functools import partial

from orchestrator.core import admission, recovery, turns
from orchestrator.core.state import MS, Deadline, Round, State, Turn
from turn_events.base import Failure
from turn_events.decisions import Ignore, Note, Notify, Reason, SendRequest
from turn_events.inputs import ReplyStarted


def send(state: State, turn: Turn, reason: Reason) -> None:
    request = turns.name_request(state, turn, turn.reply)
    turn.round = Round(state.now)
    turn.acknowledged = False
    if state.traits.can_truncate:
        turn.audio_starts[request] = turn.received
    state.decisions.append(SendRequest(request, turn.reply.service, turn=turn.id, reason=reason))


def on_started(state: State, started: ReplyStarted) -> None:
    turn = state.requests.get(started.request)
    if turn is None:
        turn = _adopt(state, started.request)
    if turn.reply.request == started.request:
        turn.acknowledged = True
        state.decisions.append(Note(turn=turn.id, reason="request_matches"))
    else:
        state.decisions.append(Ignore(turn=turn.id, reason="old_request"))


def _adopt(state: State, request: int) -> Turn:
    """A reply that names no request of ours answers the oldest unanswered one, or is unasked."""
    turn = next(
        (turn for turn in state.turns if turn.reply.request and not turn.acknowledged), None
    )
    if turn is None:
        if state.floor.final_owed:  # The provider took the user's speech as a turn.
            state.floor.final_owed = False
            turns.cut_all(state, "barge_in")
        turn = turns.open_unasked(state, "provider_started")
    turn.audio_starts.pop(turn.reply.request, None)
    turn.audio_starts[request] = turn.received
    turns.name_request(state, turn, turn.reply, request)
    if turn.cut is not None:
        turns.cancel(state, turn, turn.reply, turn.cut)
    return turn


def complete(state: State, turn: Turn) -> None:
    turn.reply.request = 0
    turn.round.generated_at = state.now
    state.decisions.append(Note(turn=turn.id, reason="turn_complete"))


def fail(state: State, turn: Turn, failure: Failure, reason: Reason) -> None:
    """Try again only while that can repeat neither speech nor a tool call."""
    turns.cancel(state, turn, turn.reply, reason)
    untouched = not (turn.round.has_speech or turn.open_calls or turn.wants_round)
    again = untouched and recovery.next_try(
        state, turn.reply, failure, admission.services(state, turn)
    )
    if again:
        send(state, turn, again)
    else:
        recovery.give_up(state, turn, failure, reason)


def advance(state: State, turn: Turn) -> None:
    """Once a request is over, ask again with its tools' results, or settle the turn."""
    if turn.reply.request or turn.synthesis.request:
        return
    if not turn.abandoned and turn.open_calls:
        return
    if turn.uses_tts and turn.synthesized < len(turn.chunks):
        return
    if turn.abandoned:
        turns.settle(state, turn, "deadline" if turn.outcome == "timed_out" else "request_failed")
        return
    said = turn.received if turn.uses_tts else turn.received or turn.text_chars
    if not (said or turn.used_tools) and turn.answers and not turn.speculative:
        recovery.notify(state, turn.id, "malformed", "no_output")
    turns.settle(state, turn, "end_marked")


def next_round(state: State, turn: Turn) -> None:
    if turn.wants_round and not (turn.reply.request or turn.open_calls or turn.abandoned):
        turn.wants_round = False
        turn.tool_rounds += 1
        send(state, turn, "tool_round")


def deadlines(state: State, turn: Turn) -> Iterator[Deadline]:
    policy, so_far = state.policy, turn.round
    if turn.reply.request:
        reason: Reason
        if so_far.has_speech and so_far.last_output is not None:
            due, reason = so_far.last_output + policy.stalled_ms * MS, "no_turn_complete"
        else:
            due, reason = so_far.since + recovery.first_output_ms(state, turn) * MS, "no_output"
        yield due, reason, partial(fail, state, turn, "timeout", reason)
    owed = turn.answers and not turn.speculative and not turn.told_to_wait
    if owed and turn.started_at is not None and not (turn.received or so_far.has_speech):
        yield (
            turn.started_at + policy.waiting_ms * MS,
            "late_reply",
            partial(_ask_to_wait, state, turn),
        )


def _ask_to_wait(state: State, turn: Turn) -> None:
    turn.told_to_wait = True
    state.decisions.append(Notify("waiting", turn=turn.id, reason="late_reply"))
