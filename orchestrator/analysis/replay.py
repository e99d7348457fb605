"""Runs today's core over a recorded call's inputs, and compares the decisions."""

import sys

from msgspec import Struct

from orchestrator.analysis.summary import events_of
from orchestrator.replayer import Divergence, Replayer
from turn_events.log.store import StoredSession


class Replay(Struct, frozen=True):
    """`events` were found identical, and `divergence` is the first place that was not."""

    session: str
    events: int
    divergence: Divergence | None

    @property
    def identical(self) -> bool:
        return self.divergence is None


def replay(session: StoredSession, until: int | None = None) -> Replay:
    """Replay a whole call, or only through the input that event `until` belongs to.

    The result says whether it was `identical` and how many `events` matched. A `divergence` has
    its `seq`, the `problem`, the `recorded` and `replayed` events, and their `cause`.

    Raises `LogError` if the call or its policy cannot be read, or if it is a recorder's.
    """
    core = Replayer(session.start)
    found = core.divergences(events_of(session), sys.maxsize if until is None else until)
    first = next(found, None)
    return Replay(session.start.session, first.seq if first else core.events, first)
