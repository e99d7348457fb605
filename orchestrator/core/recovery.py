"""What follows a failure: a retry, the fallback service, or a fixed notice."""

from collections.abc import Sequence

from orchestrator.core.state import Attempt, State, Turn
from turn_events.base import Failure, Notice, Route
from turn_events.decisions import Notify, Reason

_WORTH_RETRYING: tuple[Failure, ...] = ("connection", "service", "no_audio")
_RETRY_NOTICES: dict[Failure, Notice] = {
    "timeout": "timeout",
    "malformed": "rephrase",
    "vetoed": "refused",
}


def next_try(
    state: State, attempt: Attempt, failure: Failure, services: Sequence[int]
) -> Reason | None:
    """Move an attempt on to its retry or its fallback, if it has one left."""
    if failure in _WORTH_RETRYING and attempt.retries < state.policy.retries:
        attempt.retries += 1
        return "retry"
    fallback = next((service for service in services if service > attempt.service), None)
    if fallback is not None and failure != "vetoed":
        attempt.service = fallback
        attempt.retries = 0
        return "fallback"
    return None


def give_up(state: State, turn: Turn, failure: Failure, reason: Reason) -> None:
    """Fix a turn's outcome, and tell the user unless the turn was not owed to them."""
    if turn.abandoned:
        return
    turn.outcome = "timed_out" if failure == "timeout" else "failed"
    if turn.notice is None and not turn.speculative:
        notify(state, turn.id, failure, reason)


def notify(state: State, turn: int, failure: Failure, reason: Reason) -> None:
    route: Route = getattr(state.policy, f"on_{failure}")
    notice = _RETRY_NOTICES.get(failure, "trouble") if route == "retry" else route
    state.text_only = state.text_only or route == "text"
    state.decisions.append(Notify(notice, failure, route, turn=turn, reason=reason))


def first_output_ms(state: State, turn: Turn) -> int:
    """How long a turn may take to have something to say."""
    policy = state.policy
    if turn.purpose == "chat":
        return policy.chat_ms
    return policy.search_ms if turn.purpose == "search" else policy.action_ms
