"""One call in a database, read a page at a time."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Literal, Protocol

from turn_events.base import Event
from turn_events.codec import decode_block
from turn_events.inputs import SessionStarted
from turn_events.log.store import LogError

PAGE_BYTES = 1 << 20
PAGE_EVENTS = 10_000
FORGOTTEN = "the session has been forgotten"

Table = Literal["blocks", "audio"]
Page = tuple[list[Any], bool]
"""Rows of `(last_seq, first_seq, events)` or `(seq, samples)`, and whether there may be more."""
Joined = tuple[bytes | None, int, int, bool]
"""Blocks, one a line; their last `seq`; how many events they have; and whether there are more."""


class Pages(Protocol):
    name: str

    def page(self, table: Table, key: int, after: int, room: int) -> Page:
        """About `room` bytes of a session's rows, from those that end above `after`."""

    def joined(self, key: int, after: int, until: int) -> Joined:
        """The blocks that end above `after`, and no later than `until`."""


class PagedSession:
    """It may still be growing."""

    def __init__(self, pages: Pages, key: int, session: str) -> None:
        self.id = session
        self._pages = pages
        self._key = key

    @cached_property
    def start(self) -> SessionStarted:
        match next(self._blocks(-1, page_bytes=1), None):
            case [SessionStarted() as start, *_]:
                return start
        raise self._error("damaged: it does not begin with session_started")

    def blocks(self, after: int = -1) -> Iterator[list[Event]]:
        return self._blocks(max(after, -1), PAGE_BYTES)

    def thinned(self, thin: Callable[[bytes], bytes]) -> Iterator[list[Event]]:
        """The events that `thin` leaves in each page of JSON. Damage to the rest may go unseen.

        A call has a block for every tenth of a second, so the store joins them, one a line.
        """
        after, more = -1, True
        while more:
            data, last, count, more = self._pages.joined(self._key, after, after + PAGE_EVENTS)
            if not data or not data.startswith(b"[") or last != after + count:
                break
            try:
                events = decode_block(thin(data).replace(b"]\n[", b","))
            except (LogError, ValueError):
                break
            yield events
            after = last
        else:
            return
        yield from self.blocks(after)  # It says what is wrong, and where.

    def samples(self) -> Iterator[tuple[int, bytes]]:
        return self._rows("audio", -1, PAGE_BYTES)

    def _blocks(self, after: int, page_bytes: int) -> Iterator[list[Event]]:
        for last, first, data in self._rows("blocks", after, page_bytes):
            if first > after + 1:
                raise self._error(f"damaged: events {after + 1} to {first - 1} are missing")
            try:
                events = decode_block(data)
            except LogError as error:
                raise self._error(f"events {first} to {last}: {error}") from None
            yield events if first > after else events[after + 1 - first :]
            after = last

    def _rows(self, table: Table, after: int, page_bytes: int) -> Iterator[Any]:
        more = True
        while more:
            rows, more = self._pages.page(table, self._key, after, page_bytes)
            yield from rows
            after = rows[-1][0] if rows else after

    def _error(self, cause: str) -> LogError:
        return LogError(f"{self._pages.name}: session {self.id}: {cause}")
