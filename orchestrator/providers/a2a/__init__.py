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
NO_TASK = "00000000-0000-0000-0000-000000000000"


class A2AAgent(Gate):
    """An `Llm` behind the readiness gate. `url` is the agent's base, or that of its card.

    The key goes in `api_key_header`, or where the card asks, or else as a bearer token. Without
    `status_text`, the messages of a task that is still working are not spoken.

    Making one raises `ConfigError` for a bad URL, key or header. A request raises `ServiceError` if
    the agent is blocked or fails. Closing or cancelling its stream asks the agent to cancel the
    task, in the background; the last session to leave waits for that.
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
