"""The types that a user of any store meets: a log being written, a stored call, the errors."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from turn_events.base import Claim, Event, Input
from turn_events.decisions import Decision
from turn_events.inputs import SessionStarted

BLOCK_EVENTS = 512
"""A block is closed at this size, once its last input has all its decisions."""

Claims = dict[str, Literal["run", "stop"]]


class LogError(Exception):
    """A log cannot be opened, read or written. The message names the file and the cause."""


class Unreachable(LogError):
    """A store's server cannot be used for now, as while it restarts or is silent."""


class Recording(Protocol):
    """The writing end of one session's log."""

    def append(self, event: Input, decisions: Sequence[Decision], samples: bytes = b"") -> None:
        """Buffer an input and its decisions, which commit together. Never blocks or raises.

        The first input is `SessionStarted`, `seq` has no gaps, and no event is changed afterwards.
        """

    async def sync(self) -> bool:
        """Wait until all that was appended is on disk, synced. False if it cannot be.

        Cancelling this ends only the wait: the events are still written.

        Code that appends faster than the disk can write should await it now and then.
        """

    async def claim(self, key: str) -> Claim:
        """Sync, then take the once-only right to run the action with this idempotency key.

        Only "ours" allows the run. An operator has "stopped" it, or some process has "taken" it
        before; "failed" is the disk, or a recording that has stopped. Cancelling this may leave
        the key taken. Keys are kept for ever, so they must hold nothing personal.
        """

    async def is_stopped(self, key: str) -> bool:
        """Whether an operator has stopped this action. False if the store cannot be read."""

    async def erase(self) -> bool:
        """Stop recording and erase the session. False if any of it may remain.

        The open log then keeps trying.
        Calls that it resumed, or that resumed it, have its words too, and go with it.
        A cancellation waits until the attempt is over.
        """

    async def close(self) -> None:
        """Commit what is buffered. Cancelling this loses nothing while the log stays open."""


class Log(Protocol):
    """A store that many sessions write to."""

    @property
    def keeps_audio(self) -> bool: ...

    def record(self, session: str, on_failure: Callable[[str], None]) -> Recording:
        """Begin a session. `on_failure` hears, outside `append`, of loss and lasting trouble."""

    async def erase(self, sessions: Sequence[str]) -> bool:
        """Erase the calls with exactly these ids. False if any of them may remain; try again then.

        An unknown id is no error, and a call that is still going on is recorded no further.
        Calls that they resumed, or that resumed them, go too.
        """


class SessionInfo(Struct, frozen=True):
    """A recorded call in brief. One that has not `ended` is still going on, or incomplete."""

    id: str
    started_at: str
    events: int
    duration_us: int
    ended: bool
    provider: str
    model: str
    has_audio: bool


class StoredSession(Protocol):
    """One recorded call. Reading it raises `LogError` if it is damaged or has been forgotten."""

    @property
    def start(self) -> SessionStarted: ...

    def blocks(self, after: int = -1) -> Iterator[list[Event]]:
        """Its events with a `seq` above `after`, in order, a bounded number at a time."""

    def samples(self) -> Iterator[tuple[int, bytes]]:
        """Its stored audio, each piece with the `seq` of its event."""


class ListedSession(StoredSession, Protocol):
    """A call in a store. It can be pickled, to be read by another process."""

    @property
    def id(self) -> str:
        """Known even if the call is damaged."""
