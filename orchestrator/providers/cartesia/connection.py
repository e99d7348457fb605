"""The one connection to Cartesia, on which the speech chunks of all calls take turns."""

import uuid
from bisect import insort
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from itertools import count
from math import inf

import anyio
from anyio.streams.memory import MemoryObjectSendStream
from msgspec import Struct, json

from orchestrator.errors import ServiceError
from orchestrator.providers.lifetimes import now
from orchestrator.providers.network.messages import Json, decoded, to_json
from orchestrator.providers.network.secrets import Scrub
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.ports import Socket
from turn_events.base import Failure

MAX_UNREAD = 10_000
"""The messages of one speech chunk that may wait unread. More fail the chunk."""
CANCELLED_S = 1
"""A cancelled context that has been silent for this long is over."""
DEAD_S = 2.5
"""A connection that owes an answer for this long is replaced, unless the service is that slow."""
LONGEST_DEAD_S = 20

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


@dataclass(eq=False)
class _Context:
    """One speech chunk. `name` is its id at the service, which is new each time that it is sent."""

    number: int
    request: Json
    sink: MemoryObjectSendStream[Message | ServiceError]
    name: str = ""
    gone_at: float = inf
    """Once cancelled: when it is taken to be over, as one that had not begun may get no `done`."""


class Connection:
    """Only the tasks of `run` touch the socket, so cancelling a chunk is safe.

    Chunks wait in order for a place among the `max_contexts` on which the service works at once.
    """

    def __init__(self, scrub: Scrub, max_contexts: float, dead_s: float) -> None:
        self.usable = True
        self.dead_s = dead_s
        self._has_answered = False
        self._silent_since = inf
        """Since when it has owed a frame."""
        self._scrub = scrub
        self._max_contexts = self._places = max_contexts
        self._numbers = count()
        self._waiting: list[_Context] = []
        self._active: dict[str, _Context] = {}
        self._to_cancel: list[str] = []
        self._changed = anyio.Event()

    async def answers(self, request: Json) -> AsyncGenerator[Message]:
        """The messages of one context. Leaving before its end cancels it."""
        sink, source = anyio.create_memory_object_stream[Message | ServiceError](MAX_UNREAD)
        self._waiting.append(context := _Context(next(self._numbers), request, sink))
        self._changed.set()
        try:
            async with sink, source:
                async for answer in source:
                    if isinstance(answer, ServiceError):
                        raise answer.reworded(str(answer))  # Others got it too.
                    if answer.type == "done":
                        return
                    yield answer
            raise ServiceError("service", "Cartesia sent audio far faster than it was read")
        finally:
            if context in self._waiting:
                self._waiting.remove(context)
            elif context.name in self._active:
                # A cancel stops only work that has not begun, so the context keeps its place.
                context.gone_at = now() + CANCELLED_S
                self._to_cancel.append(context.name)
                if now() - self._silent_since < CANCELLED_S and not self._is_wanted():
                    self._silent_since = inf
                self._changed.set()

    async def run(self, opening: AbstractAsyncContextManager[Socket]) -> None:
        try:
            async with opening as socket, task_group() as group:
                group.start_soon(self._write, socket, group.cancel_scope)
                try:
                    while True:
                        self._route(await socket.recv())
                        self._note_frame()
                except ServiceError as error:
                    self._fail(error)  # Now, as closing takes a while.
                    group.cancel_scope.cancel()
        except ServiceError as error:
            self._fail(error)

    async def _write(self, socket: Socket, reading: anyio.CancelScope) -> None:
        """It ends a connection that is dead. That one is closed is for the reader to report."""
        with suppress(ServiceError):
            while (at := now()) < self._silent_since + self.dead_s:
                self._active = {name: it for name, it in self._active.items() if it.gone_at > at}
                self._changed = anyio.Event()
                while frame := self._next_frame():
                    await socket.send(to_json(frame))
                soonest = min((it.gone_at for it in self._active.values()), default=inf)
                with anyio.CancelScope(
                    deadline=min(soonest, self._silent_since + self.dead_s + 0.001)
                ):
                    await self._changed.wait()
            self.dead_s = min(2 * self.dead_s, LONGEST_DEAD_S)  # In case it is only slow.
            self._fail(ServiceError("connection", "Cartesia's connection stopped answering"))
            reading.cancel()

    def _is_wanted(self) -> bool:
        return any(it.gone_at == inf for it in self._active.values())

    def _note_frame(self) -> None:
        if (waited := now() - self._silent_since) >= 0:
            slowest = max(DEAD_S, 2 * waited, self.dead_s * self._has_answered)
            self.dead_s, self._has_answered = min(slowest, LONGEST_DEAD_S), True
        self._silent_since = now() if self._is_wanted() else inf

    def _next_frame(self) -> Json | None:
        if self._to_cancel:
            return {"context_id": self._to_cancel.pop(0), "cancel": True}
        if not self._waiting:
            self._places = self._max_contexts  # The account's other users may have left.
        elif len(self._active) < self._places:
            context = self._waiting.pop(0)
            context.name = uuid.uuid4().hex
            self._active[context.name] = context
            self._silent_since = min(self._silent_since, now())
            return {**context.request, "context_id": context.name}
        return None

    def _route(self, frame: str | bytes) -> None:
        # An unreadable frame ends the connection, as it may have been anyone's audio.
        message = decoded(_MESSAGES, frame, "Cartesia frame")
        name, failed = message.context_id or "", message.type == "error"
        if failed and not name:
            raise self._explain(message)
        if (context := self._active.get(name)) is None:
            return
        if failed or message.type == "done":
            del self._active[name]
            self._changed.set()
        if context.gone_at < inf:
            context.gone_at = now() + CANCELLED_S
        elif failed and message.status_code == 429 and self._active:
            # The plan allows no more than are open, and one of those will soon make room.
            self._places = len(self._active)
            insort(self._waiting, context, key=lambda it: it.number)
        else:
            _deliver(context, self._explain(message) if failed else message)

    def _explain(self, error: Message) -> ServiceError:
        cause = ": ".join(filter(None, (error.title, error.message))) or "no cause was given"
        failure = _FAILURES.get(error.status_code, "service")
        return ServiceError(failure, self._scrub(f"Cartesia failed: {cause}"))

    def _fail(self, error: ServiceError) -> None:
        self.usable = False
        for context in (*self._active.values(), *self._waiting):
            _deliver(context, error)


def _deliver(context: _Context, answer: Message | ServiceError) -> None:
    try:
        context.sink.send_nowait(answer)
    except (anyio.WouldBlock, anyio.ClosedResourceError):
        context.sink.close()
