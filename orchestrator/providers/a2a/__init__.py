"""An A2A agent as an LLM."""

import asyncio
import re
from collections.abc import AsyncGenerator
from typing import Self

import anyio
from msgspec import Struct

from orchestrator.errors import ServiceError
from orchestrator.gates.admission import Gate
from orchestrator.gates.readiness import Conduct, Manifest, ProbeSettings
from orchestrator.providers.a2a.bridged import BridgedRequest
from orchestrator.providers.a2a.endpoint import A2AEndpoint
from orchestrator.providers.a2a.exchange import Exchange
from orchestrator.providers.a2a.reply import Reply
from orchestrator.providers.network.http import read_body
from orchestrator.providers.network.messages import remember
from orchestrator.providers.seeding import marked
from orchestrator.runtime.ports import LlmOutput, Request
from orchestrator.text.messages import RETRIEVED
from turn_events.shield import shielded

MAX_CONVERSATIONS = 10_000
"""An A2A agent's context is remembered for this many of the most recently active calls."""
NO_TASK = "00000000-0000-0000-0000-000000000000"


class A2AAgent(Gate):
    """An agent that speaks A2A 1.0 or 0.3, as a bot's LLM. It is always behind the readiness gate.

    - `url` is the agent's base URL, or that of its card if it ends in `.json`.
    - `api_key` is the key, and `api_key_env` names a variable that holds it. It goes as a bearer
      token, unless the card offers only API keys. Then it goes in the header, query parameter or
      cookie that the card names.
    - `api_key_header` is a header for the key, in place of what the card says. Set it if the card
      itself needs an API key.
    - `status_text` says whether the messages of a task that is still working are spoken.
    - `probe` holds the gate's settings.

    Each probe looks for the card at `/.well-known/agent-card.json` and then
    `/.well-known/agent.json`, under the URL's path and then at the root. The card's first JSON-RPC
    interface is used. An agent that does not declare streaming is asked to return at once, and its
    task is polled.

    Only the interface's path and query are taken from the card, and redirects are not followed. A
    part that is marked `adk_thought` or `thought` is not spoken. A message is sent again only if it
    could not connect, or was refused because its paused task is gone.

    An event belongs to another request if its JSON-RPC id is not ours, if its task or context
    differs from the first event's, or if it echoes the id of another of our requests.

    Making one raises `ConfigError` for a bad URL, key or header. A request raises `ServiceError` if
    the agent is blocked or fails. Its `failure` is:

    - `auth` for HTTP 401 or 403, or a task in `auth-required`.
    - `connection` for no connection, or a stream that ends before its task does.
    - `service` for a JSON-RPC error, another HTTP error, or a failed, rejected or canceled task.
    - `malformed` for unreadable JSON, or an event or reply that is too large.

    Closing or cancelling a request's stream asks the agent to cancel the task, once the task has an
    id. That runs in the background for up to 3 s, and only the last session to leave waits for it.
    """

    acts_alone = True

    def __init__(
        self,
        url: str,
        *,
        api_key: str | None = None,
        api_key_env: str | None = None,
        api_key_header: str | None = None,
        status_text: bool = True,
        probe: ProbeSettings | None = None,
    ) -> None:
        endpoint = A2AEndpoint(url, api_key, api_key_env, api_key_header)
        super().__init__(_Client(endpoint, status_text), probe)


class _Conversation(Struct):
    context: str = ""
    paused: Reply | None = None
    closing: asyncio.Task[Conduct] | None = None


class _Client:
    """The agent keeps the conversation, so it is sent the user's latest message alone."""

    name = "a2a"

    def __init__(self, endpoint: A2AEndpoint, status_text: bool) -> None:
        self._endpoint = endpoint
        self._users = 0
        self._status_text = status_text
        self._conversations: dict[str, _Conversation] = {}
        self._closing: set[asyncio.Task[Conduct]] = set()

    @property
    def model(self) -> str:
        return self._endpoint.agent_id

    def __repr__(self) -> str:
        return repr(self._endpoint.shown_url)

    async def manifest(self) -> Manifest:
        route = await self._endpoint.discover()
        return Manifest(
            agent_id=self.model,
            declared_streaming=route.streaming,
            protocol=f"a2a {route.dialect.version}",
        )

    async def ping(self) -> str:
        """Ask for a task that does not exist. The card would not do: it may be a static file."""
        try:
            route = self._endpoint.route or await self._endpoint.discover()
            async with self._endpoint.call(route, route.dialect.get, "ping", {"id": NO_TASK}) as it:
                await read_body(it)
        except ServiceError as error:
            status = re.search(r"HTTP \d+", str(error))  # The rest may differ each time.
            return status[0] if status else error.failure
        return ""

    async def conduct(self, session: str) -> Conduct:
        await anyio.sleep(0)  # A request that was just cancelled begins to close.
        closing = self._conversation(session).closing
        return await asyncio.shield(closing) if closing else Conduct()

    async def __call__(self, request: Request) -> AsyncGenerator[LlmOutput]:
        conversation = self._conversation(request.session)
        prompt = next((it for it in reversed(request.messages) if it.is_prompt), None)
        if prompt is None:
            raise ServiceError("malformed", "there is no message of the user's to send")
        text = marked(prompt.text) if prompt.role == "system" else prompt.text
        if request.context:
            text = f"{marked(RETRIEVED + request.context)}\n{text}"
        route = self._endpoint.route or await self._endpoint.discover()
        # Polling would catch only some of the status messages.
        status_text = self._status_text and route.streaming
        reply = Reply(request.id, conversation.paused, status_text=status_text)
        params = route.dialect.message(request.id, text, conversation.context, reply.task)
        if isinstance(request, BridgedRequest):
            params["metadata"] |= request.metadata()
            route = route._replace(headers=request.headers() | route.headers)
        exchange = Exchange(self._endpoint, route, reply)
        # It outlives this generator, to tell the agent to stop. So it is in no task group.
        task = asyncio.create_task(exchange.run(params))
        try:
            async for output in exchange.outputs:
                yield output
        finally:
            exchange.left.set()
            conversation.closing = task
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
            conversation.context = reply.context or conversation.context
            if exchange.reached or reply.task_was_gone:
                conversation.paused = reply if reply.status.name == "input-required" else None
        if error := exchange.error:
            error.final = exchange.reached  # The agent may have acted on it.
            raise error

    async def __aenter__(self) -> Self:
        self._users += 1
        await self._endpoint.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._users -= 1
        try:
            if not self._users and self._closing:
                await shielded(asyncio.wait(list(self._closing)))
        finally:
            await self._endpoint.__aexit__(*exc_info)

    def _conversation(self, session: str) -> _Conversation:
        conversation = self._conversations.pop(session, None) or _Conversation()
        return remember(self._conversations, session, conversation, MAX_CONVERSATIONS)
