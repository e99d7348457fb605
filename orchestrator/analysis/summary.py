"""A recorded call's turns, as its stored decisions tell them."""

from collections.abc import Iterator
from itertools import chain

from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.transcript import Line
from orchestrator.ledger.usage import CallUsage
from turn_events.base import Event
from turn_events.log.store import StoredSession


def events_of(session: StoredSession) -> Iterator[Event]:
    return chain.from_iterable(session.blocks())


def summarize(session: StoredSession, *, measure: bool = False) -> Ledger:
    ledger = Ledger(session.start, measure=measure)
    for block in session.blocks():
        ledger.feed(block)
    return ledger


def transcript_of(session: StoredSession) -> list[Line]:
    """What `Session.transcript` gave."""
    return summarize(session).transcript.lines()


def usage_of(session: StoredSession) -> CallUsage:
    """What `Session.usage` gave."""
    return summarize(session).meter.read()
