"""The bridge's HTTP side."""

import hmac
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import get_args

import anyio
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from orchestrator.errors import ConfigError
from orchestrator.gates.admission import Gate
from orchestrator.runtime.groups import first_of, task_group
from orchestrator.runtime.ports import Llm
from orchestrator.runtime.tasks import Supervisor
from orchestrator.transports.bridge.answer import Answer, Question, Refusal
from orchestrator.transports.bridge.completions import Completion, error_body, read_chat
from orchestrator.transports.bridge.switchboard import Limits, Mode, Switchboard
from orchestrator.transports.serving import BodyTooLarge, listen, read_body, serve_asgi
from turn_events.log.store import Log
from turn_events.shield import shielded

_STREAM_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
# A client gets this long after the answer's deadline to finish reading it.
_READING_S = 10


@asynccontextmanager
async def serve_bridge(
    agent: Llm,
    key: str,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    mode: Mode = "voice",
    language: str = "en",
    limits: Limits | None = None,
    log: Log | None = None,
) -> AsyncIterator[str]:
    """Probe `agent`, serve it to clients that have `key`, and give the base URL for them.

    It raises `ConfigError` for a bad key, mode or language, or an address that cannot be listened
    on. Leaving it, by cancellation too, gives open answers `limits.shutdown_s` to finish, and then
    ends them and completes their logs. A cancellation during that time ends them at once.
    """
    if not (key and key.isascii() and key.isprintable()) or " " in key:
        raise ConfigError("the bridge's key must be ASCII, without spaces, and not empty")
    if mode not in get_args(Mode):
        raise ConfigError(f"mode is one of {', '.join(get_args(Mode))}")
    if limits and not limits.watch_s > 0:
        raise ConfigError("limits: watch_s must be above 0")
    gate = agent if isinstance(agent, Gate) else Gate(agent)
    gate.log = gate.log or log
    board = Switchboard(gate, mode, language, limits or Limits(), log)

    async def health(_: Request) -> Response:
        verdict = gate.admitted()
        state = {"ready": board.usable, "admission": verdict.admission, "reason": verdict.why}
        return JSONResponse(state, 200 if board.usable else 503)

    chat = Route("/v1/chat/completions", _Chat(board, key), methods=["POST"])
    app = Starlette(routes=[chat, Route("/health", health)])
    with listen(host, port) as listener:
        async with (
            _watched([gate], board.limits.watch_s),
            aclosing(board),
            serve_asgi(app, listener) as url,
        ):
            try:
                yield f"{url}/v1"
            finally:
                await board.drain()


@asynccontextmanager
async def _watched(gates: Collection[Gate], every_s: float) -> AsyncIterator[None]:
    """Their first probes run together."""
    watchers = Supervisor()
    async with AsyncExitStack() as entered:
        async with task_group() as group:
            for gate in gates:
                group.start_soon(entered.enter_async_context, gate)
        for gate in gates:
            watchers.spawn(gate.watch(every_s))
        try:
            yield
        finally:
            await shielded(watchers.stop())


class _Chat:
    """Plain ASGI, so that a client's leaving is seen while it waits for a whole answer too."""

    def __init__(self, board: Switchboard, key: str) -> None:
        self._board = board
        self._limits = board.limits
        self._key = key.encode()
        self._open = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        self._open += 1
        try:
            self._admit(request.headers)
            question = await self._question(request)
            patience = anyio.CancelScope(deadline=question.deadline_at + _READING_S)
            with self._board.reading(question) as answer, patience:
                await first_of(_respond(question, answer, request, send), _left(receive))
        except Refusal as refusal:
            status = refusal.status
            response = Response(
                error_body(refusal), status, _ADVICE.get(status), "application/json"
            )
            await response(scope, receive, send)
        except ClientDisconnect:
            pass
        finally:
            self._open -= 1

    def _admit(self, headers: Headers) -> None:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        known = hmac.compare_digest(key.strip().encode("latin-1"), self._key)
        if not known or scheme.lower() != "bearer":
            raise Refusal(401, "invalid_api_key", "the API key is missing or wrong")
        if self._open > self._limits.open_requests:
            raise Refusal(429, "too_many_requests", "too many requests are in progress")

    async def _question(self, request: Request) -> Question:
        text, stream = read_chat(await self._body(request), self._limits.input_chars)
        headers = request.headers
        conversation = self._id(headers, "X-Task-Id")
        return Question(
            # One version of Tencent's documentation has the second spelling.
            request_id=self._id(headers, "X-Request-Id") or self._id(headers, "X-Rquest-Id"),
            conversation=conversation,
            user=self._id(headers, "X-User-Id") or conversation,
            agent_id=self._board.gate.model,
            input=text,
            stream=stream,
            deadline_at=anyio.current_time() + self._limits.answer_s,
        )

    def _id(self, headers: Headers, name: str) -> str:
        value = headers.get(name, "").strip()
        if len(value) > self._limits.id_chars:
            raise Refusal(400, "id_too_long", f"{name} may have {self._limits.id_chars} characters")
        return value

    async def _body(self, request: Request) -> bytes:
        size, wait = self._limits.body_bytes, self._limits.body_s
        try:
            return await read_body(request, size, wait)
        except BodyTooLarge:
            raise Refusal(413, "body_too_large", f"a body may have {size} bytes") from None
        except TimeoutError:
            raise Refusal(408, "body_too_slow", f"no whole body in {wait} s") from None


async def _respond(question: Question, answer: Answer, request: Request, send: Send) -> None:
    completion = Completion(question.agent_id)
    if question.stream:
        events = completion.stream(answer.read())
        response = StreamingResponse(events, 200, _STREAM_HEADERS, "text/event-stream")
        await response.stream_response(send)
    else:
        body = completion.whole("".join([text async for text in answer.read()]))
        await Response(body, media_type="application/json")(request.scope, request.receive, send)


async def _left(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
