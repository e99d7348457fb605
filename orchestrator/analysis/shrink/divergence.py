"""Cuts down a call that today's core decides differently.

The core that made the log cannot be run, so nobody can say what it would have made of fewer
inputs. Only what cannot have mattered goes: what follows the divergence, the turns that were over
before it, and silent microphone frames. The recorded decisions are kept, and numbered afresh.
"""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from orchestrator.analysis.replay import replay
from orchestrator.analysis.shrink.rerun import EventList
from orchestrator.errors import ConfigError
from orchestrator.replayer import Divergence
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Input

Batch = list[Event]
"""An input and its decisions."""

_SETS_UP = (i.SessionStarted, i.Connected, i.Admitted)
# The counter of the core that each field's numbers come from.
_COUNTERS = {
    "turn": "turn",
    "continues": "turn",
    "resumes": "turn",
    "request": "request",
    "action": "action",
    "user_turn": "user_turn",
    "answers": "user_turn",
}


def shrink_divergence(recorded: EventList) -> EventList:
    found = replay(recorded).divergence
    if found is None:
        raise ConfigError("the call replays identically, so it has no divergence to shrink")
    batches = _batches_through(recorded.events, found)
    for first in _starts(batches):
        for keeps in (_matters, bool):
            call = _renumbered(batches[:first], [*filter(keeps, batches[first:-1]), batches[-1]])
            if call is not None and _diverges_alike(call, found, len(batches[-1])):
                return call
    raise ConfigError(f"event {found.seq}: {found.problem}, and that cannot be made into a test")


def _batches_through(events: list[Event], found: Divergence) -> list[Batch]:
    """All up to the input whose decisions differ, or before which a deadline is missed."""
    last = found.seq if isinstance(found.replayed, i.Timer) else found.seq - 1
    batches: list[Batch] = []
    for index, event in enumerate(events):
        if isinstance(event, Input):
            if index > last and batches:
                break
            batches.append([])
        batches[-1].append(event)
    return batches


def _starts(batches: list[Batch]) -> Iterator[int]:
    """Places where no turn is under way, from the latest back, at ever longer strides."""
    under_way: set[tuple[int, type]] = set()
    places = [0]
    for index, batch in enumerate(batches):
        opens = any(isinstance(event, d.TurnOpened | i.SpeechStarted) for event in batch)
        if opens and not under_way:
            places.append(index)
        for event in batch:
            if isinstance(event, d.TurnOpened):
                under_way |= {(event.turn, d.TurnSettled), (event.turn, d.TurnEnded)}
            elif isinstance(event, d.Decision):
                under_way.discard((event.turn, type(event)))
    stride = 1
    while stride < len(places):
        yield places[-stride]
        stride *= 2
    yield 0


def _matters(batch: Batch) -> bool:
    silent = isinstance(batch[0], i.MicAudio) and not batch[0].loud
    return len(batch) > 1 or not (silent or isinstance(batch[0], i.VideoFrame))


def _numbers(event: Event) -> Iterator[tuple[str, str, int]]:
    for field, counter in _COUNTERS.items():
        if isinstance(number := getattr(event, field, 0), int) and number > 0:
            of_user = field == "continues" and isinstance(event, d.UserJoined)
            yield field, "user_turn" if of_user else counter, number


def _renumbered(dropped: list[Batch], kept: list[Batch]) -> EventList | None:
    """None if what is kept refers to something that is dropped."""
    used: dict[str, int] = {}
    for decision in (event for batch in dropped for event in batch[1:]):
        for _, counter, number in _numbers(decision):
            used[counter] = max(used.get(counter, 0), number)
    set_up = {type(batch[0]): batch[:1] for batch in dropped if type(batch[0]) in _SETS_UP}
    call = EventList()
    for batch in chain(sorted(set_up.values(), key=lambda batch: batch[0].seq), kept):
        cause = len(call.events)
        for event in batch:
            fields = {name: n - used.get(counter, 0) for name, counter, n in _numbers(event)}
            if min(fields.values(), default=1) < 1:
                return None
            if isinstance(event, d.Decision):
                fields["cause"] = cause
            call.events.append(replace(event, seq=len(call.events), **fields))
    return call


def _diverges_alike(call: EventList, found: Divergence, last_batch: int) -> bool:
    again = replay(call).divergence
    if again is None or again.seq < len(call.events) - last_batch:
        return False
    return _gist(again.replayed) == _gist(found.replayed)


def _gist(event: Event | None) -> Event | None:
    """What a decision says, without the numbers that depend on its place."""
    if event is None:
        return None
    places = {field: 0 for field in (*_COUNTERS, "cause", "seq") if hasattr(event, field)}
    return replace(event, **places)
