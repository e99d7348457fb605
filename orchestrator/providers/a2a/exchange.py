"""One message to an agent and its answer, in a task that can outlive whoever asked."""

from contextlib import aclosing, suppress
from math import inf

import anyio
import httpx2

from orchestrator.errors import ServiceError
from orchestrator.gates.readiness import Conduct
from orchestrator.providers.a2a.endpoint import A2AEndpoint, Route
from orchestrator.providers.a2a.messages import RESPONSES
from orchestrator.providers.a2a.reply import Reply
from orchestrator.providers.network.http import media_type, read_body, read_documents
from orchestrator.providers.network.messages import Json, decoded
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.loggable import diagnose
from orchestrator.runtime.ports import LlmOutput

CANCEL_S = 3.0
WATCH_S = 0.25
IN_FLIGHT_S = 0.05
FIRST_POLL_S = 0.02
LONGEST_POLL_S = 0.5


class Exchange:
    """Read `outputs`, after which `error` is set if it failed, and then set `left`."""

    def __init__(self, endpoint: A2AEndpoint, route: Route, reply: Reply) -> None:
        self.reply = reply
        # `Reply` bounds this queue.
        self._sink, self.outputs = anyio.create_memory_object_stream[LlmOutput](inf)
        self.error: ServiceError | None = None
        self.reached = False
        """Whether the agent may have acted on the message."""
        self.left = anyio.Event()
        self._endpoint = endpoint
        self._route = route
        self._begun = anyio.Event()
        self._all_read = anyio.Event()
        self._spoke = False

    async def run(self, params: Json) -> Conduct:
        """Cancel the agent's task if it is left unfinished: hanging up would leave it running."""
        self.reached, stopped = True, None
        async with self._sink, self.outputs, task_group() as group:
            group.start_soon(self._listen, params)
            await self.left.wait()
            with anyio.move_on_after(CANCEL_S):
                if self.reached:
                    await self._begun.wait()
                if self.reached and self.reply.is_running:
                    stopped = False
                    stopped = await self._cancel()
                elif self.reply.over:  # Read to its end, a connection can be used again.
                    await self._read_on(WATCH_S)
            group.cancel_scope.cancel()
        text = self.reply.text
        return Conduct(
            answer=text.answer, status_text=text.status_text, rewrote=text.rewrote, stopped=stopped
        )

    async def _listen(self, params: Json) -> None:
        try:
            await self._converse(params)
        except Exception as error:
            if not self.reply.over:
                unsent = isinstance(error.__context__, httpx2.ConnectError | httpx2.ConnectTimeout)
                self.reached = bool(self.reply.events) or not (unsent or self.reply.task_was_gone)
                self._end(ServiceError(*diagnose(error, "agent")))
        self._all_read.set()

    async def _read_on(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._all_read.wait()

    async def _converse(self, params: Json) -> None:
        dialect = self._route.dialect
        if self._route.streaming:
            await self._read(dialect.stream, params)
        else:
            await self._read(dialect.send, params | dialect.without_waiting)
        pause = FIRST_POLL_S
        while not self.reply.over:
            await anyio.sleep(pause)
            pause = min(LONGEST_POLL_S, pause * 1.5)
            await self._read(dialect.get, {"id": self.reply.task})

    async def _read(self, method: str, params: Json) -> None:
        reply = self.reply
        async with (
            self._endpoint.call(self._route, method, reply.request, params) as response,
            aclosing(read_documents(response)) as documents,
        ):
            async for document in documents:
                if not reply.over:
                    self._take(document)
            can_poll = reply.task and media_type(response) != "text/event-stream"
            if not reply.over and not can_poll:
                raise ServiceError("connection", "the answer ended before the task did")

    def _take(self, document: bytes) -> None:
        for output in self.reply.read(document):
            self._spoke = self._spoke or type(output) is str
            self._sink.send_nowait(output)
        if self.reply.over:
            error = self.reply.error
            self._end(error and error.reworded(self._endpoint.scrub(str(error))))
        elif self.reply.task:
            self._begun.set()

    def _end(self, error: ServiceError | None) -> None:
        self.error = error
        self._sink.close()
        self._begun.set()

    async def _cancel(self) -> bool | None:
        """Whether the agent says that it stopped and then sends no more. None: it was too late."""
        state = await self._state_after(self._route.dialect.cancel)
        await self._read_on(IN_FLIGHT_S)
        if state != "canceled" and self.reply.over:
            return self.reply.status.name == "canceled" or None
        self._spoke = False
        await self._read_on(WATCH_S)
        if state != "canceled":
            state = await self._state_after(self._route.dialect.get)
        return state == "canceled" and not self._spoke

    async def _state_after(self, method: str) -> str:
        task = {"id": self.reply.task}
        with suppress(ServiceError):
            async with self._endpoint.call(self._route, method, self.reply.request, task) as answer:
                status = decoded(RESPONSES, await read_body(answer), "task").event.status
                return status.name if status else ""
        return ""
