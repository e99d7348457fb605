"""A simulated A2A 1.0 agent on loopback HTTP, with faults that an SDK would not let through."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Literal

import anyio
import msgspec
from msgspec import Struct

from orchestrator.providers.network.messages import Json
from orchestrator.testing.servers.http import Exchange, serve_http

__all__ = ["SimulatedAgent"]


def _greeting(text: str) -> Sequence[str]:
    return ["Hello there. ", "How can ", "I help?"]


class AgentTask(Struct):
    """A message that came, and how many pieces of its answer were sent."""

    id: str
    context: str
    text: str
    sent: int = 0
    cancelled: bool = False


class SimulatedAgent(Struct, kw_only=True):
    """It streams the pieces that `answer` gives for a text. Any field may be changed as it runs."""

    answer: Callable[[str], Sequence[str]] = _greeting
    first_ms: int = 100
    gap_ms: int = 100
    api_key: str | None = None
    down: bool = False
    """Its card is still served, but every call gets HTTP 503."""
    hung: bool = False
    """Its card is still served, but no call is answered."""
    wrong_id: Literal["request", "task", "context"] | None = None
    """Its text comes under another's id."""
    ignores_cancel: bool = False
    """It says that it has cancelled, and keeps sending."""
    tasks: list[AgentTask] = []
    """Each message that came, with its `text`, the pieces `sent` and whether it was `cancelled`."""
    calls: int = 0

    def serve(self) -> AbstractAsyncContextManager[str]:
        """Listen on a free loopback port, and give the base URL.

        Leaving, by cancellation too, cuts every connection, and raises what `answer` raised.
        """
        return serve_http(self.handle)

    async def handle(self, exchange: Exchange) -> None:
        if exchange.method == "GET":
            url = f"http://{exchange.headers['host']}/"
            interface = {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
            card = {"name": "simulated", "capabilities": {"streaming": True}}
            exchange.respond_json(card | {"supportedInterfaces": [interface]})
            return
        self.calls += 1
        call = msgspec.json.decode(exchange.body)
        if not exchange.has_key(self.api_key):
            exchange.respond(401, "text/plain", b"Unauthorized")
        elif self.down:
            exchange.respond(503, "text/plain", b"The simulated agent is down.")
        elif self.hung:
            await exchange.client_left.wait()
        elif call["method"] == "SendStreamingMessage":
            await self._stream(exchange, call["id"], call["params"]["message"])
        elif (task := self._task(call["params"]["id"])) is None:
            error = {"code": -32001, "message": "Task not found"}
            exchange.respond_json({"jsonrpc": "2.0", "id": call["id"], "error": error})
        else:
            task.cancelled = task.cancelled or call["method"] == "CancelTask"
            status = _status("CANCELED" if task.cancelled else "WORKING")
            result = {"id": task.id} | status
            exchange.respond_json({"jsonrpc": "2.0", "id": call["id"], "result": result})

    def _task(self, name: str) -> AgentTask | None:
        return next((task for task in reversed(self.tasks) if task.id == name), None)

    async def _stream(self, exchange: Exchange, request: str, message: Json) -> None:
        number = len(self.tasks)
        context = message.get("contextId", f"context-{number}")
        task = AgentTask(f"task-{number}", context, message["parts"][0]["text"])
        self.tasks.append(task)
        ids = {"taskId": task.id, "contextId": context}
        exchange.start(200, "text/event-stream")
        _event(
            exchange, request, "task", {"id": task.id, "contextId": context} | _status("WORKING")
        )
        for piece in self.answer(task.text):
            await anyio.sleep((self.gap_ms if task.sent else self.first_ms) / 1000)
            if task.cancelled and not self.ignores_cancel:
                break
            artifact = {"artifactId": "answer", "parts": [{"text": piece}]}
            update = ids | {"artifact": artifact, "append": bool(task.sent)}
            if self.wrong_id in ("task", "context"):
                update[f"{self.wrong_id}Id"] = "another"
            claimed = "another" if self.wrong_id == "request" else request
            _event(exchange, claimed, "artifactUpdate", update)
            task.sent += 1
        ending = _status("CANCELED" if task.cancelled else "COMPLETED")
        _event(exchange, request, "statusUpdate", ids | ending)
        exchange.finish()


def _status(state: str) -> Json:
    return {"status": {"state": f"TASK_STATE_{state}"}}


def _event(exchange: Exchange, request: str, kind: str, event: Json) -> None:
    exchange.event({"jsonrpc": "2.0", "id": request, "result": {kind: event}}, b"\r\n")
