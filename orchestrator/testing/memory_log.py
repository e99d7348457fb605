"""A log in memory, for calls that need no file."""

from collections.abc import Callable, Sequence

from orchestrator.analysis.shrink.rerun import EventList
from turn_events.base import Claim, Event, Input
from turn_events.decisions import Decision
from turn_events.log.store import Log, Recording


class MemoryCall(EventList):
    """One call: both its `Recording` and its `StoredSession`."""

    def __init__(self, events: Sequence[Event] = (), claims: set[str] | None = None) -> None:
        super().__init__(events)
        self._claims = set() if claims is None else claims
        self._erased = False

    def append(self, event: Input, decisions: Sequence[Decision], samples: bytes = b"") -> None:
        if not self._erased:
            self.events.append(event)
            self.events += decisions

    async def sync(self) -> bool:
        return not self._erased

    async def claim(self, key: str) -> Claim:
        if self._erased or key in self._claims:
            return "failed" if self._erased else "taken"
        self._claims.add(key)
        return "ours"

    async def is_stopped(self, key: str) -> bool:
        return False

    async def erase(self) -> bool:
        self._erased = True
        self.events.clear()
        return True

    async def close(self) -> None:
        """There is nothing to commit."""


class MemoryLog:
    """A `Log` that keeps no audio. `calls` holds each call by its session's id."""

    keeps_audio = False

    def __init__(self) -> None:
        self.calls: dict[str, MemoryCall] = {}
        self._claims: set[str] = set()

    def record(self, session: str, on_failure: Callable[[str], None]) -> MemoryCall:
        call = self.calls[session] = MemoryCall(claims=self._claims)
        return call

    async def erase(self, sessions: Sequence[str]) -> bool:
        return all([await self.calls[it].erase() for it in sessions if it in self.calls])


class CopiedLog:
    """Another log, whose calls can also be read from `calls` while they are being written."""

    def __init__(self, log: Log) -> None:
        self._log, self.keeps_audio = log, log.keeps_audio
        self.calls: dict[str, MemoryCall] = {}

    def record(self, session: str, on_failure: Callable[[str], None]) -> MemoryCall:
        call = self.calls[session] = _CopiedCall(self._log.record(session, on_failure))
        return call

    async def erase(self, sessions: Sequence[str]) -> bool:
        for session in self.calls.keys() & set(sessions):
            await MemoryCall.erase(self.calls[session])
        return await self._log.erase(sessions)


class _CopiedCall(MemoryCall):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    def append(self, event: Input, decisions: Sequence[Decision], samples: bytes = b"") -> None:
        super().append(event, decisions, samples)
        self._recording.append(event, decisions, samples)

    async def sync(self) -> bool:
        return await self._recording.sync()

    async def claim(self, key: str) -> Claim:
        return await self._recording.claim(key)

    async def is_stopped(self, key: str) -> bool:
        return await self._recording.is_stopped(key)

    async def erase(self) -> bool:
        await super().erase()
        return await self._recording.erase()

    async def close(self) -> None:
        await self._recording.close()
