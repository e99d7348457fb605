"""What a new session takes over from a recorded one: the heard history and the actions."""

from collections.abc import Iterable
from itertools import chain

from orchestrator.ledger.history import Message
from orchestrator.ledger.ledger import Ledger
from orchestrator.replayer import Replayer
from turn_events.base import Input, Unknown
from turn_events.decisions import TurnEnded
from turn_events.inputs import ActionRestored, Remembered, Summarized
from turn_events.log.store import LogError, StoredSession


def remembered(history: Iterable[Message]) -> list[Input]:
    return [Remembered(it.role, it.text, it.cut, it.calls, it.call) for it in history]


def past_of(stored: StoredSession, earlier: int = 0) -> list[Input]:
    """`earlier` messages go before it. A summary would hide those, so then it is left behind."""
    ledger = Ledger(stored.start)
    for block in stored.blocks():
        if unknown := next((event for event in block if isinstance(event, Unknown)), None):
            place = f"session {stored.start.session}, event {unknown.seq}"
            raise LogError(
                f"{place}: it cannot be resumed by a version that does not know this event"
            )
        ledger.feed(block)
    if ledger.ended is None:
        ledger.feed(_endings(stored, ledger))
    actions = ledger.tools.actions.values()
    restored = [
        ActionRestored(it.key, it.call, it.state, "null" if it.forgotten else it.result)
        for it in actions
    ]
    last = ledger.history.summary
    summary = [Summarized(last.text, last.messages, restored=True)] if last and not earlier else []
    return [*remembered(ledger.history.messages()), *summary, *restored]


def _endings(stored: StoredSession, ledger: Ledger) -> list[TurnEnded]:
    """How much was heard of the turns that were under way when the process died."""
    if host := stored.start.host:
        raise LogError(
            f"session {stored.start.session} has not ended, and what was heard cannot be "
            f"worked out: {host}'s logic cannot be re-run"
        )
    core = Replayer(stored.start)
    for _ in core.divergences(chain.from_iterable(stored.blocks())):
        pass  # An earlier version may have decided otherwise, and its call can still be resumed.
    decisions = core.end(ledger.duration)
    unfinished = {turn.id for turn in ledger.turns.values() if turn.outcome is None}
    return [it for it in decisions if isinstance(it, TurnEnded) and it.turn in unfinished]
