"""One session's side of a group commit, and what it needs from a store."""

import logging
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Protocol

from turn_events.base import Claim, Event, Input
from turn_events.codec import encode
from turn_events.decisions import Decision
from turn_events.inputs import SessionStarted
from turn_events.log.store import BLOCK_EVENTS, LogError
from turn_events.shield import shielded

if TYPE_CHECKING:
    from turn_events.log.group_commit import GroupCommit

logger = logging.getLogger("turn_events")

Block = tuple["BufferedRecording", int, int, int, bool, bytes]
"""Its recording, first and last `seq`, last `t`, whether the session has ended, and the JSON."""
Piece = tuple["BufferedRecording", int, bytes]
"""Its recording, its event's `seq`, and the samples."""


class Sink(Protocol):
    """A store's writing half. Each call keeps all of its rows or none.

    After a `LogError` the same rows are offered again. A store that may have kept them, and could
    not say so, must not keep them twice.
    """

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def add_sessions(self, starts: dict[str, SessionStarted]) -> dict[str, int]:
        """The key of each session, leaving out those that the store already has."""

    async def add_blocks(self, blocks: Sequence[Block]) -> Collection[int]:
        """The keys of sessions that have been forgotten, whose blocks were left out."""

    async def add_audio(self, pieces: Sequence[Piece]) -> None: ...

    async def sync(self) -> None:
        """Make all that was added survive a power cut."""

    async def claim(self, key: str, session: int) -> Claim:
        """Take the right to run an action, durably, unless the session has been forgotten."""

    async def is_stopped(self, key: str) -> bool: ...

    async def erase(self, ids: list[str]) -> None:
        """Erase these sessions, those that they resumed and those that resumed them."""


class BufferedRecording:
    """One session's events, cut into blocks."""

    def __init__(self, log: "GroupCommit", session: str, on_failure: Callable[[str], None]) -> None:
        self.session = session
        self.on_failure = on_failure
        self.key = 0
        self.resumes = ""
        self.next_seq = 0
        self.keeps_audio = log.keeps_audio
        self.forgotten = False
        self._log = log
        self._events: list[Event] = []
        self._ended = False
        self._stopped = False

    def append(self, event: Input, decisions: Sequence[Decision], samples: bytes = b"") -> None:
        events = self._events
        if not events:
            if self._stopped:
                return
            self._log.enlist(self)
            if type(event) is SessionStarted:
                self.resumes = event.resumes
        events.append(event)
        events += decisions
        if samples and self.keeps_audio:
            self._log.queue_audio((self, event.seq, bytes(samples)))
        if len(events) >= BLOCK_EVENTS:
            self.seal()

    async def sync(self) -> bool:
        return await self._log.flush(synced=True) and not self._stopped

    async def claim(self, key: str) -> Claim:
        try:
            return await self._log.sink.claim(key, self.key) if await self.sync() else "failed"
        except LogError as error:
            logger.error("%s: cannot claim an action: %s", self._log.name, error)
            return "failed"

    async def is_stopped(self, key: str) -> bool:
        try:
            return await self._log.sink.is_stopped(key)
        except LogError:
            return False

    async def erase(self) -> bool:
        self.forget()
        return await shielded(self._erase_stored())

    async def close(self) -> None:
        await self._log.flush(synced=False)

    def forget(self) -> None:
        """Keep nothing more, not even what is buffered. That is wanted, so it is no loss."""
        self.forgotten = self._stopped = True
        self.keeps_audio = False
        self._events = []

    def seal(self) -> None:
        """Turn the buffered events into a block."""
        events, self._events = self._events, []
        if not events or self._stopped:
            return
        try:
            self._queue(events)
        except Exception:
            self._queue_whole_prefix(events)

    def stop(self, cause: str) -> None:
        """Keep nothing more, so that what is stored stays a whole prefix."""
        self.keeps_audio = False
        if not self._stopped:
            self._stopped = True
            self._events = []
            self._log.report(self, f"recording stopped: {cause}")

    async def _erase_stored(self) -> bool:
        # A write that is under way, or one that is still to be tried again, may give it its key.
        await self._log.flush(synced=False)
        return await self._log.erase_recording(self)

    def _queue(self, events: list[Event]) -> None:
        data = encode(events)
        first, last = self.next_seq, events[-1]
        # One row that the store refuses would fail the commit of every session.
        if last.seq != first + len(events) - 1 or last.t.bit_length() > 63:
            raise LogError("its seq or t is out of order")
        ended = self._ended or b'{"type":"session_ended"' in data
        block = (self, first, last.seq, last.t, ended, data)
        if first:
            self._log.queue_block(block)
        else:
            self._log.queue_first_block(block, events[0])
        self.next_seq, self._ended = last.seq + 1, ended

    def _queue_whole_prefix(self, events: list[Event]) -> None:
        starts = [at for at, event in enumerate(events) if not at or isinstance(event, Input)]
        try:
            for start, end in zip(starts, [*starts[1:], len(events)], strict=True):
                self._queue(events[start:end])
        except Exception as error:
            # Other errors' messages may quote the event's words.
            cause = error if isinstance(error, LogError) else type(error).__name__
            self.stop(f"event {self.next_seq} cannot be stored ({cause})")
