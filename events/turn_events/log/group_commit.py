"""A bounded buffer that commits the events of many sessions together, to any store."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence

import anyio

from turn_events.base import Event
from turn_events.inputs import SessionStarted
from turn_events.log.recording import Block, BufferedRecording, Piece, Sink, logger
from turn_events.log.store import LogError, Unreachable
from turn_events.shield import ShieldedTask, shielded

COMMIT_INTERVAL_S = 0.1
COMMIT_EARLY_BYTES = 1 << 20
SHED_AUDIO_BYTES = 64 << 20
STOP_BYTES = 128 << 20
ROWS_PER_WRITE = 1000
# Counted in attempts, not in seconds: on a virtual clock, time stands still for the store.
PATIENCE = 5
OUTAGE_WAIT_S = 30.0
"""Real time for which a sync, or closing the log, waits for a server to come back."""
FIRST_ERASE_WAIT_S = 0.5
MAX_ERASE_WAIT_S = 30.0

Waiters = dict[asyncio.Future[bool], bool]
"""Those who wait for a commit, and whether each needs it synced."""


class GroupCommit:
    """A `Log` on a `Sink`. It has a timer or a task only while something waits to be written."""

    def __init__(self, name: str, sink: Sink, *, audio: bool) -> None:
        self.keeps_audio = audio
        self.first_loss = ""
        self.name = name
        self.sink = sink
        self._loop = asyncio.get_running_loop()
        self._enlisted: list[BufferedRecording] = []
        self._starts: dict[BufferedRecording, SessionStarted] = {}
        self._unerased: dict[BufferedRecording, str] = {}  # Each with the latest cause.
        self._blocks: list[Block] = []
        self._audio: list[Piece] = []
        self._block_bytes = self._audio_bytes = 0
        self._waiters: Waiters = {}
        self._timer: asyncio.TimerHandle | None = None
        self._writer: ShieldedTask[None] | None = None
        self._eraser: asyncio.Task[None] | None = None
        self._due = self._closed = False
        self._failures = 0
        self._failing_since = 0.0
        self._trouble = ""

    def record(self, session: str, on_failure: Callable[[str], None]) -> BufferedRecording:
        return BufferedRecording(self, session, on_failure)

    async def erase(self, sessions: Sequence[str]) -> bool:
        # A call that the store has not been told of would be written after its erasure.
        await self.flush(synced=False)
        try:
            if any(recording.session in sessions for recording in self._starts):
                raise LogError(self._trouble or "the log is closing")
            await self.sink.erase(list(sessions))
        except LogError as error:
            logger.error("cannot erase sessions %s: %s", ", ".join(sessions), error)
            return False
        return True

    async def flush(self, *, synced: bool) -> bool:
        """Commit now. False if the store keeps failing, in which case later commits try again."""
        return not self._closed and await self._next_commit(synced)

    async def close(self) -> None:
        """Commit all that can be, and report the rest as lost."""
        self._closed = True
        await self._next_commit(synced=False)
        if self._writer:
            await self._writer
        if self._timer:
            self._timer.cancel()
        for block in self._blocks:
            block[0].stop(self._trouble)
        if self._eraser:
            self._eraser.cancel()
            await asyncio.wait([self._eraser])
            await self._erase_all()
            for recording, cause in self._unerased.items():
                self.report(recording, f"cannot be erased: {cause}")

    # What recordings call

    def enlist(self, recording: BufferedRecording) -> None:
        if self._closed:
            recording.stop("the log is closed")
            return
        self._enlisted.append(recording)
        if not self._timer:
            self._commit_later()

    def queue_first_block(self, block: Block, start: Event) -> None:
        if not isinstance(start, SessionStarted):
            raise LogError("the first event is not session_started")
        self.queue_block(block)
        self._starts[block[0]] = start

    def queue_block(self, block: Block) -> None:
        size = self._block_bytes + len(block[-1])
        if size > COMMIT_EARLY_BYTES:
            self._make_room(size)
        self._block_bytes = size
        self._blocks.append(block)

    def queue_audio(self, piece: Piece) -> None:
        self._audio.append(piece)
        self._audio_bytes += len(piece[-1])
        if self._block_bytes + self._audio_bytes > SHED_AUDIO_BYTES:
            self._shed_audio()

    async def erase_recording(self, recording: BufferedRecording) -> bool:
        """False if any of it may remain. It is then tried again until the log is closed."""
        if await self._try_to_erase(recording):
            return True
        logger.error("cannot erase session %s: %s", recording.session, self._unerased[recording])
        if not self._closed and (self._eraser is None or self._eraser.done()):
            self._eraser = self._loop.create_task(self._keep_erasing())
        return False

    def report(self, recording: BufferedRecording, loss: str) -> None:
        message = f"{self.name}: session {recording.session}: {loss}"
        self.first_loss = self.first_loss or message
        logger.error("%s", message)
        self._loop.call_soon(recording.on_failure, loss)

    # Overflow

    def _make_room(self, block_bytes: int) -> None:
        if block_bytes + self._audio_bytes > SHED_AUDIO_BYTES:
            self._shed_audio()
        if block_bytes > STOP_BYTES:
            raise LogError(f"the buffer is full: {self._why_behind()}")
        if not self._failures:
            self._commit_now()

    def _shed_audio(self) -> None:
        # The list is replaced, not cleared, because a write may be going through it.
        shed, self._audio, self._audio_bytes = self._audio, [], 0
        for recording, _, _ in shed:
            if recording.keeps_audio:
                recording.keeps_audio = False
                self.report(recording, f"audio is no longer stored: {self._why_behind()}")

    def _why_behind(self) -> str:
        return self._trouble if self._failures else "the disk is too slow"

    # Erasing is apart from the commits, which a locked or slow erasure would fail or hold up.

    async def _keep_erasing(self) -> None:
        wait = FIRST_ERASE_WAIT_S
        while self._unerased:
            await anyio.sleep(wait)
            await shielded(self._erase_all())
            wait = min(2 * wait, MAX_ERASE_WAIT_S)

    async def _erase_all(self) -> None:
        async with anyio.create_task_group() as group:
            for recording in list(self._unerased):
                group.start_soon(self._try_to_erase, recording)

    async def _try_to_erase(self, recording: BufferedRecording) -> bool:
        try:
            if recording in self._starts:  # It has no key yet, and the store may have its row.
                raise LogError(self._trouble or "the log is closing")
            # The store may never have been told which call this one resumes.
            if ids := [id for id in (recording.key and recording.session, recording.resumes) if id]:
                await self.sink.erase(ids)
        except LogError as error:
            self._unerased[recording] = str(error)
            return False
        self._unerased.pop(recording, None)
        return True

    # Committing

    def _next_commit(self, synced: bool) -> asyncio.Future[bool]:
        waiter = self._loop.create_future()
        self._waiters[waiter] = synced
        self._commit_now()
        return waiter

    def _commit_later(self) -> None:
        self._timer = self._timer or self._loop.call_later(COMMIT_INTERVAL_S, self._commit_now)

    def _commit_now(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._due = True
        self._writer = self._writer or ShieldedTask(self._commit_while_due())

    async def _commit_while_due(self) -> None:
        try:
            # Once closed, only a waiter earns another try.
            while self._due and (self._waiters or not self._closed):
                await self._commit()
        finally:
            self._writer = None

    async def _commit(self) -> None:
        waiters = dict(self._waiters)
        enlisted, self._enlisted = self._enlisted, []
        for recording in enlisted:
            recording.seal()
        self._due = False
        blocks, audio, pieces = len(self._blocks), self._audio, len(self._audio)
        try:
            await self._write_starts()
            await self._write_blocks(blocks)
            await self._write_audio(audio, pieces)
            if any(waiters.values()):
                await self.sink.sync()
        except LogError as error:
            self._failed(error, waiters)
        else:
            self._failures = 0
            self._answer(waiters, kept=True)

    async def _write_starts(self) -> None:
        waiting = list(self._starts)
        for at in range(0, len(waiting), ROWS_PER_WRITE):
            batch = waiting[at : at + ROWS_PER_WRITE]
            starts: dict[str, SessionStarted] = {}
            for recording in batch:
                starts.setdefault(recording.session, self._starts[recording])
            keys = await self.sink.add_sessions(starts)
            for recording in batch:
                del self._starts[recording]
                recording.key = keys.pop(recording.session, 0)
                if not recording.key:
                    recording.stop("the log already has a session with this id")

    async def _write_blocks(self, count: int) -> None:
        for at in range(0, count, ROWS_PER_WRITE):
            batch = self._blocks[: min(ROWS_PER_WRITE, count - at)]
            rows = [block for block in batch if block[0].key and not block[0].forgotten]
            if rows and (gone := await self.sink.add_blocks(rows)):
                self._forget({row[0] for row in rows if row[0].key in gone})
            del self._blocks[: len(batch)]
            self._block_bytes -= sum([len(block[-1]) for block in batch])

    async def _write_audio(self, audio: list[Piece], count: int) -> None:
        for at in range(0, count, ROWS_PER_WRITE):
            batch = audio[: min(ROWS_PER_WRITE, count - at)]
            rows = [piece for piece in batch if piece[0].key and piece[1] < piece[0].next_seq]
            if rows := [piece for piece in rows if not piece[0].forgotten]:
                await self.sink.add_audio(rows)
            if audio is not self._audio:
                return
            del audio[: len(batch)]
            self._audio_bytes -= sum([len(piece[-1]) for piece in batch])

    def _forget(self, recordings: set[BufferedRecording]) -> None:
        for recording in recordings:
            if not recording.forgotten:
                recording.forget()
                self._loop.call_soon(recording.on_failure, "recording stopped: it was forgotten")

    def _failed(self, error: LogError, waiters: Waiters) -> None:
        self._trouble = str(error)
        if not self._failures:
            self._failing_since = time.monotonic()
        self._failures += 1
        if self._failures == PATIENCE:
            logger.warning("%s: cannot write, still trying: %s", self.name, error)
            for recording in {*self._starts, *(block[0] for block in self._blocks)}:
                self._loop.call_soon(recording.on_failure, f"cannot write, still trying: {error}")
        if isinstance(error, Unreachable):
            self._answer(self._done_waiting(), kept=False)
        elif self._failures >= PATIENCE - 1:
            self._shed_audio()  # The last try may succeed without it.
            if self._failures >= PATIENCE:
                self._answer(waiters, kept=False)
        self._commit_later()

    def _done_waiting(self) -> list[asyncio.Future[bool]]:
        """A call that has ended does not wait out an outage: the open log holds its events."""
        if time.monotonic() - self._failing_since > OUTAGE_WAIT_S:
            return list(self._waiters)
        return [it for it, synced in self._waiters.items() if not synced and not self._closed]

    def _answer(self, waiters: Iterable[asyncio.Future[bool]], *, kept: bool) -> None:
        for waiter in waiters:
            del self._waiters[waiter]
            if not waiter.done():
                waiter.set_result(kept)
