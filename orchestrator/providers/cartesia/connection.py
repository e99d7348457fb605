"""One connection to Cartesia, and the contexts that share it."""

from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, suppress

import anyio
from anyio.streams.memory import MemoryObjectSendStream
from msgspec import Struct, json

from orchestrator.errors import ServiceError
from orchestrator.providers.network.messages import decoded, to_json
from orchestrator.providers.network.secrets import Scrub
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.ports import Socket
from turn_events.base import Failure

MAX_UNREAD = 10_000

_FAILURES: dict[int | None, Failure] = {401: "auth", 403: "auth"}


class Words(Struct):
    """`end` is in seconds from the start of the context's audio."""

    words: list[str]
    end: list[float]


class Message(Struct):
    type: str
    context_id: str | None = None
    data: bytes = b""
    word_timestamps: Words | None = None
    status_code: int | None = None
    title: str | None = None
    message: str | None = None


_MESSAGES = json.Decoder(Message)


class Connection:
    """Only the tasks of `run` touch the socket, so cancelling a chunk is safe."""

    def __init__(self, scrub: Scrub) -> None:
        self.usable = True
        self._scrub = scrub
        self._unfinished: dict[str, MemoryObjectSendStream[Message | ServiceError]] = {}
        """Where the answers go, for each context on which the service has more work to do."""
        self._unsent: dict[str, str] = {}
        self._queued = anyio.Event()

    async def answers(self, name: str, request: str) -> AsyncGenerator[Message]:
        """The messages of one context. Leaving before its end cancels it."""
        sink, source = anyio.create_memory_object_stream[Message | ServiceError](MAX_UNREAD)
        self._unfinished[name] = sink
        self._queue(name, request)
        try:
            async with sink, source:
                async for answer in source:
                    if isinstance(answer, ServiceError):
                        raise ServiceError(answer.failure, str(answer))  # Others got it too.
                    if answer.type == "done":
                        return
                    yield answer
            raise ServiceError("service", "Cartesia sent audio far faster than it was read")
        finally:
            # A cancel stops only work that has not begun, so what still comes is dropped by name.
            unfinished = self._unfinished.pop(name, None)
            if self._unsent.pop(name, None) is None and unfinished:
                self._queue(name, to_json({"context_id": name, "cancel": True}))

    async def run(self, opening: AbstractAsyncContextManager[Socket]) -> None:
        try:
            async with opening as socket, task_group() as group:
                group.start_soon(self._write, socket)
                try:
                    while True:
                        self._route(await socket.recv())
                except ServiceError as error:
                    self._fail(error)  # Now, as closing takes a while.
                    group.cancel_scope.cancel()
        except ServiceError as error:
            self._fail(error)

    def _queue(self, name: str, frame: str) -> None:
        self._unsent[name] = frame
        self._queued.set()

    async def _write(self, socket: Socket) -> None:
        """A send fails only on a closed connection, which the reader reports."""
        with suppress(ServiceError):
            while True:
                while self._unsent:
                    await socket.send(self._unsent.pop(next(iter(self._unsent))))
                self._queued = anyio.Event()
                await self._queued.wait()

    def _route(self, frame: str | bytes) -> None:
        # An unreadable frame ends the connection, as it may have been anyone's audio.
        message = decoded(_MESSAGES, frame, "Cartesia frame")
        name, failed = message.context_id or "", message.type == "error"
        if failed and not name:
            raise self._explain(message)
        if name in self._unfinished:
            self._deliver(name, self._explain(message) if failed else message)
            if failed or message.type == "done":
                del self._unfinished[name]

    def _deliver(self, name: str, answer: Message | ServiceError) -> None:
        try:
            self._unfinished[name].send_nowait(answer)
        except (anyio.WouldBlock, anyio.ClosedResourceError):
            self._unfinished[name].close()

    def _explain(self, error: Message) -> ServiceError:
        cause = ": ".join(filter(None, (error.title, error.message))) or "no cause was given"
        failure = _FAILURES.get(error.status_code, "service")
        return ServiceError(failure, self._scrub(f"Cartesia failed: {cause}"))

    def _fail(self, error: ServiceError) -> None:
        self.usable = False
        for name in self._unfinished:
            self._deliver(name, error)
