"""The bridge's HTTP side."""

import hmac
import re
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Any, get_args

import anyio
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from orchestrator.errors import ConfigError
from orchestrator.gates.admission import Gate
from orchestrator.providers.a2a.bridged import id_header
from orchestrator.runtime.groups import first_of, task_group
from orchestrator.runtime.ports import Llm
from orchestrator.runtime.tasks import Supervisor
from orchestrator.transports.bridge.answer import Answer, Question, Refusal
from orchestrator.transports.bridge.completions import Chat, Completion, error_body, read_chat
from orchestrator.transports.bridge.relay import Mode
from orchestrator.transports.bridge.switchboard import Limits, Switchboard
from orchestrator.transports.serving import BodyTooLarge, listen, read_body, serve_asgi
from turn_events.base import Purpose
from turn_events.log.store import Log
from turn_events.shield import shielded

_STREAM_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
# A client gets this long after the answer's deadline to finish reading it.
_READING_S = 10

_AGENT_ID = re.compile(r"\w[\w.-]*", re.ASCII)
# The id of an agent that was given none, which gets every request.
_ONLY = ""


@asynccontextmanager
async def serve_bridge(
    agent: Llm | Mapping[str, Llm],
    key: str,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    mode: Mode = "voice",
    language: str = "en",
    limits: Limits | None = None,
    log: Log | None = None,
) -> AsyncIterator[str]:
    """Probe `agent`, serve it to clients that have `key`, and give their base URL, ending in `/v1`.

    `agent` is any LLM, which is gated if it is not yet, or a mapping of ids to LLMs. Of several,
    a request's `X-Agent-Id` or `model` chooses one. `log` takes the calls and the probes.

    An LLM of your own finds `client_request_id`, `purpose`, `first_text_by` and `finish_by` on its
    request. The last two are on the event loop's clock.

    It raises `ConfigError` for a bad key, id, mode or language, or an address that cannot be
    listened on. Leaving it, by cancellation too, gives open answers `limits.shutdown_s` to finish,
    and then ends them and completes their logs. A cancellation during that time ends them at once.
    """
    if not (key and key.isascii() and key.isprintable()) or " " in key:
        raise ConfigError("the bridge's key must be ASCII, without spaces, and not empty")
    if mode not in get_args(Mode):
        raise ConfigError(f"mode is one of {', '.join(get_args(Mode))}")
    if limits and not limits.watch_s > 0:
        raise ConfigError("limits: watch_s must be above 0")
    board = Switchboard(_gates(agent, log), mode, language, limits or Limits(), log)

    async def health(request: Request) -> Response:
        return _health(board, request.path_params.get("agent"))

    chat = Route("/v1/chat/completions", _Chat(board, key), methods=["POST"])
    app = Starlette(routes=[chat, Route("/health", health), Route("/health/{agent}", health)])
    with listen(host, port) as listener:
        async with (
            _watched(board.gates.values(), board.limits.watch_s),
            aclosing(board),
            serve_asgi(app, listener) as url,
        ):
            try:
                yield f"{url}/v1"
            finally:
                await board.drain()


def _gates(given: Llm | Mapping[str, Llm], log: Log | None) -> dict[str, Gate]:
    if not isinstance(given, Mapping):
        given = {_ONLY: given}
    elif not (given and all(isinstance(it, str) and _AGENT_ID.fullmatch(it) for it in given)):
        raise ConfigError("give one agent or more, each with an id of letters, digits, _, . or -")
    gates = {name: llm if isinstance(llm, Gate) else Gate(llm) for name, llm in given.items()}
    for gate in gates.values():
        gate.log = gate.log or log
    return gates


def _health(board: Switchboard, agent_id: str | None) -> Response:
    """The bridge is ready while any agent is, so that one outage does not take it out of use."""
    states: dict[str, dict[str, Any]] = {}
    for name, gate in board.gates.items():
        verdict, ready = gate.admitted(), board.usable(name)
        states[name] = {"ready": ready, "admission": verdict.admission, "reason": verdict.why}
    if agent_id is None:
        best = max(states.values(), key=lambda it: it["ready"])
        state = best if _ONLY in states else best | {"agents": states}
    elif agent_id in states:
        state = states[agent_id]
    else:
        return _refused(Refusal(404, "model_not_found", "no agent has this id"), {})
    return JSONResponse(state, 200 if state["ready"] else 503)


def _refused(refusal: Refusal, headers: dict[str, str]) -> Response:
    headers = headers | _ADVICE.get(refusal.status, {})
    return Response(error_body(refusal), refusal.status, headers, "application/json")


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
            model = question.agent_id or self._board.gates[_ONLY].model
            with self._board.reading(question) as answer, patience:
                await first_of(_respond(model, question, answer, request, send), _left(receive))
        except Refusal as refusal:
            echo = id_header(request.headers.get(_id_name(request.headers), "").strip())
            await _refused(refusal, echo)(scope, receive, send)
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
        chat = read_chat(await self._body(request), self._limits.input_chars)
        headers = request.headers
        conversation = self._id(headers, "X-Task-Id")
        agent_id, now = self._agent_id(headers, chat), anyio.current_time()
        return Question(
            request_id=self._id(headers, _id_name(headers)),
            conversation=conversation,
            user=self._id(headers, "X-User-Id") or conversation,
            agent_id=agent_id,
            input=chat.text,
            stream=chat.stream,
            purpose=_purpose(headers)
            or chat.purpose
            or self._board.gates[agent_id].settings.purpose,
            asked_at=now,
            deadline_at=now + self._limits.answer_s,
        )

    def _agent_id(self, headers: Headers, chat: Chat) -> str:
        gates = self._board.gates
        named = _ONLY if _ONLY in gates else headers.get("X-Agent-Id", "").strip() or chat.model
        if named not in gates:
            advice = f"`model` or X-Agent-Id must be one of {', '.join(gates)}"
            raise Refusal(404, "model_not_found", advice)
        return named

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


def _id_name(headers: Headers) -> str:
    """One version of Tencent's documentation has the second spelling."""
    return "X-Request-Id" if headers.get("X-Request-Id", "").strip() else "X-Rquest-Id"


def _purpose(headers: Headers) -> Purpose | None:
    purposes: dict[str, Purpose | None] = {"": None} | {it: it for it in get_args(Purpose)}
    try:
        return purposes[headers.get("X-Purpose", "").strip().lower()]
    except KeyError:
        advice = f"X-Purpose is one of {', '.join(get_args(Purpose))}"
        raise Refusal(400, "invalid_purpose", advice) from None


async def _respond(
    model: str, question: Question, answer: Answer, request: Request, send: Send
) -> None:
    completion, echo = Completion(model), id_header(question.request_id)
    if question.stream:
        events = completion.stream(answer.read())
        response = StreamingResponse(events, 200, _STREAM_HEADERS | echo, "text/event-stream")
        await response.stream_response(send)
    else:
        body = completion.whole("".join([text async for text in answer.read()]))
        await Response(body, 200, echo, "application/json")(request.scope, request.receive, send)


async def _left(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
