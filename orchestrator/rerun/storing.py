"""Keeps today's calls in a log, so that `show` and `check` can read them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal

from turn_events import Decision, Event, Input, Log, LogError, SessionStarted, open_log
from turn_events.log.address import Address

_EVENTS_PER_SYNC = 5000


@contextmanager
def store(db: Address | None) -> Iterator[Callable[[Sequence[Event]], None]]:
    """Gives the way to add a call. The log has a loop of its own, whose clock does not skip."""
    if db is None:
        yield lambda events: None
        return
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(open_log(db)) as log:
        yield lambda events: portal.call(_copy, events, log)


async def _copy(events: Sequence[Event], log: Log) -> None:
    if not (events and isinstance(start := events[0], SessionStarted)):
        return
    failures: list[str] = []
    recording = log.record(start.session, failures.append)
    inputs = [(at, event) for at, event in enumerate(events) if isinstance(event, Input)]
    ends = [at for at, _ in inputs[1:]] + [len(events)]
    for count, ((at, event), end) in enumerate(zip(inputs, ends, strict=True), 1):
        recording.append(event, [it for it in events[at + 1 : end] if isinstance(it, Decision)])
        if count % _EVENTS_PER_SYNC == 0:
            await recording.sync()
    await recording.close()
    if failures:
        raise LogError(failures[0])
