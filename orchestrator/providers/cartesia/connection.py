"""One connection to Cartesia, and the contexts that share it."""

import asyncio
from collections import deque
from contextlib import AbstractAsyncContextManager, suppress

from msgspec import Struct, json

from orchestrator.errors import ServiceError
from orchestrator.providers.network.messages import decoded, to_json
from orchestrator.providers.network.secrets import Scrub
from orchestrator.runtime.ports import Socket
from turn_events.base import Failure

MAX_UNREAD_MESSAGES = 10_000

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


class Context:
    """One request's answers. `over`: the service has no more work to do for it."""

    def __init__(self) -> None:
        self.over = False
        self._unread: deque[Message] = deque()
        self._error: ServiceError | None = None
        self._arrived = asyncio.Event()

    def put(self, message: Message) -> None:
        if self._error or len(self._unread) == MAX_UNREAD_MESSAGES:
            self.fail(ServiceError("service", "Cartesia sent audio far faster than it was read"))
            return
        self.over |= message.type == "done"
        self._unread.append(message)
        self._arrived.set()

    def fail(self, error: ServiceError) -> None:
        self._error = self._error or error
        self._arrived.set()

    async def get(self) -> Message:
        while not self._unread:
            if self._error:
                raise ServiceError(self._error.failure, str(self._error))
            self._arrived.clear()
            await self._arrived.wait()
        return self._unread.popleft()


class Line:
    """It connects at once. Only its own tasks touch the socket, so cancelling a chunk is safe."""

    def __init__(self, connection: AbstractAsyncContextManager[Socket], scrub: Scrub) -> None:
        self.usable = True
        self._scrub = scrub
        self._contexts: dict[str, Context] = {}
        self._unsent: dict[str, str] = {}
        self._wake = asyncio.Event()
        self.task = asyncio.create_task(self._run(connection))

    def open(self, name: str, request: str) -> Context:
        context = self._contexts[name] = Context()
        self._queue(name, request)
        return context

    def drop(self, name: str) -> None:
        """A cancel stops only work that has not begun, so what still comes is dropped by name."""
        context = self._contexts.pop(name)
        if self._unsent.pop(name, None) is None and not context.over:
            self._queue(name, to_json({"context_id": name, "cancel": True}))

    def _queue(self, name: str, frame: str) -> None:
        self._unsent[name] = frame
        self._wake.set()

    async def _run(self, connection: AbstractAsyncContextManager[Socket]) -> None:
        try:
            async with connection as socket:
                writing = asyncio.create_task(self._write(socket))
                try:
                    while True:
                        self._route(await socket.recv())
                except ServiceError as error:
                    self._fail(error)  # Now, as closing takes a while.
                finally:
                    writing.cancel()
                    await asyncio.wait([writing])
        except ServiceError as error:
            self._fail(error)

    async def _write(self, socket: Socket) -> None:
        """A send fails only on a closed connection, which the reader reports."""
        with suppress(ServiceError):
            while True:
                while self._unsent:
                    await socket.send(self._unsent.pop(next(iter(self._unsent))))
                self._wake.clear()
                await self._wake.wait()

    def _route(self, frame: str | bytes) -> None:
        # An unreadable frame ends the line, as it may have been anyone's audio.
        message = decoded(_MESSAGES, frame, "Cartesia frame")
        context = self._contexts.get(message.context_id or "")
        if message.type != "error":
            if context:
                context.put(message)
        elif context:
            context.over = True
            context.fail(self._explain(message))
        elif not message.context_id:
            raise self._explain(message)

    def _explain(self, error: Message) -> ServiceError:
        cause = ": ".join(filter(None, (error.title, error.message))) or "no cause was given"
        failure = _FAILURES.get(error.status_code, "service")
        return ServiceError(failure, self._scrub(f"Cartesia failed: {cause}"))

    def _fail(self, error: ServiceError) -> None:
        self.usable = False
        for context in self._contexts.values():
            context.fail(error)
