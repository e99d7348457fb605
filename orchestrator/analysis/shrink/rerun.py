"""Runs some of a recorded call's inputs through today's core, which makes a new log of them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrator.analysis.offline import OfflineCall
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Input

_MADE_AFRESH = (i.SessionStarted, i.Timer, i.Played)


class EventList:
    """A `StoredSession` of events in memory."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.events = list(events)

    @property
    def start(self) -> i.SessionStarted:
        assert isinstance(self.events[0], i.SessionStarted)
        return self.events[0]

    def blocks(self, after: int = -1) -> Iterator[list[Event]]:
        yield self.events[after + 1 :]

    def samples(self) -> Iterator[tuple[int, bytes]]:
        return iter(())


class Step(NamedTuple):
    """An input, and how many requests and actions there had been when it came.

    The core numbers both as it goes. So that an input still means "the latest request but one"
    when earlier inputs are gone, its numbers move with these counts.
    """

    event: Input
    requests: int | None = None
    actions: int | None = None


class _Counts:
    """The latest request and action that the core has numbered."""

    requests = actions = 0

    def follow(self, event: Event) -> None:
        if isinstance(event, d.SendRequest | d.Synthesize):
            self.requests = max(self.requests, event.request)
        elif isinstance(event, d.ActionChanged):
            self.actions = max(self.actions, event.action)


def steps_of(events: Iterable[Event]) -> Iterator[Step]:
    """The inputs that came from outside. Timers and the speaker's reports follow from them."""
    counts = _Counts()
    for event in events:
        counts.follow(event)
        if isinstance(event, Input) and not isinstance(event, _MADE_AFRESH):
            yield Step(event, counts.requests, counts.actions)


def run_steps(start: i.SessionStarted, steps: Sequence[Step], log: EventList) -> None:
    """Fill `log` with a whole call, on an ideal speaker. A fault of the core is raised."""
    counts = _Counts()

    def observe(event: Input, decisions: list[d.Decision], samples: bytes) -> None:
        log.events.append(event)
        log.events += decisions
        for decision in decisions:
            counts.follow(decision)

    call = OfflineCall(start, observe)
    call.append(replace(start))
    for event, requests, actions in steps:
        call.run_until(event.t)
        numbers: dict[str, Any] = {}
        if requests is not None and (request := getattr(event, "request", 0)) > 0:
            numbers["request"] = max(1, request - requests + counts.requests)
        if actions is not None and (action := getattr(event, "action", 0)):
            numbers["action"] = max(1, action - actions + counts.actions)
        call.append(replace(event, **numbers))
    call.run_out()
    call.append(i.SessionEnded("closed"))
