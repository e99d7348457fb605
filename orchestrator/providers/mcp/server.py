"""The one connection to an MCP server, which is replaced when it no longer answers."""

import asyncio
import sys
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any

import anyio
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.oauth import BearerAuth

from orchestrator.errors import ServiceError, ToolError
from orchestrator.providers.network.secrets import Scrub
from orchestrator.runtime.tools import UnknownOutcome

ANSWER_S = 5.0
MAX_PAGES = 100
"""The pages of an MCP server's list of tools. A server that has more cannot be used."""

Listing = dict[str, types.Tool]

_REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
# A cached list would prove nothing. A result that breaks its schema still tells what was done.
_SETTINGS: dict[str, Any] = {"cache": None, "validate_tool_results": False}


def over_stdio(command: list[str], env: dict[str, str], cwd: str | None) -> Client:
    child = StdioServerParameters(command=command[0], args=command[1:], env=env, cwd=cwd)
    # A child needs a real file, which `sys.stderr` may no longer be.
    return Client(stdio_client(child, errlog=sys.__stderr__ or sys.stderr), **_SETTINGS)


def over_http(url: str, key: str | None) -> Client:
    auth = BearerAuth(key) if key else None
    return Client(url, auth=auth, keep_open_on_network_error=True, **_SETTINGS)


class Connection:
    """A task of its own holds the SDK's task groups, since it outlasts the call that opens it."""

    _client: Client

    def __init__(self, connect: Callable[[], Client], start_s: float, scrub: Scrub) -> None:
        self.actions = 0
        self.settled = anyio.Event()
        self.first_listing: Listing | None = None
        self.failure = ServiceError("connection", "it was closed")
        self._scrub = scrub
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + start_s)
        self.task = asyncio.create_task(self._hold(connect, start_s), context=Context())

    @property
    def is_closing(self) -> bool:
        return self._scope.cancel_called

    def close(self) -> None:
        self._scope.cancel()

    async def _hold(self, connect: Callable[[], Client], start_s: float) -> None:
        try:
            with self._scope:
                async with connect() as self._client:
                    self.first_listing = await self.list_tools()
                    self._scope.deadline = float("inf")
                    self.settled.set()
                    await anyio.sleep_forever()
            if anyio.current_time() >= self._scope.deadline:
                self.failure = ServiceError("timeout", f"it did not start in {start_s:g} s")
        except Exception as error:
            self.failure = ServiceError("connection", f"it did not start: {self.cause(error)}")
        finally:
            self.settled.set()

    def cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return self._scrub(str(error) or type(error).__name__)

    async def list_tools(self) -> Listing:
        listing, cursor = Listing(), None
        for _ in range(MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            listing |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                return listing
        raise ValueError(f"its list of tools has over {MAX_PAGES} pages")

    async def call(
        self, name: str, arguments: dict[str, Any], meta: Any, *, acts: bool
    ) -> types.CallToolResult:
        """Sent once. Cancelling it tells the server to stop."""
        self.actions += acts
        try:
            return await self._client.call_tool(name, arguments, meta=meta)
        except Exception as error:
            refused = isinstance(error, MCPError) and error.code in _REFUSALS
            raise (ToolError if refused else UnknownOutcome)(self.cause(error)) from None
        finally:
            self.actions -= acts


class Server:
    def __init__(self, connect: Callable[[], Client], start_s: float, scrub: Scrub) -> None:
        self._open = partial(Connection, connect, start_s, scrub)
        self._current: Connection | None = None

    def start(self) -> Connection:
        if self._current is None or self._current.task.done():
            self._current = self._open()
        return self._current

    async def ready(self) -> tuple[Connection, Listing]:
        """A connection that has just listed its tools, or `ServiceError`.

        Listing is harmless, so it finds a dead server before an action is lost to one.
        """
        connection = self.start()
        if connection.settled.is_set():
            try:
                with anyio.fail_after(ANSWER_S):
                    listing = await connection.list_tools()
                if not connection.is_closing:  # Another call may have given up on it meanwhile.
                    return connection, listing
            except Exception as error:
                if connection.actions:  # It may only be busy, and must not be stopped half way.
                    cause = connection.cause(error)
                    raise ServiceError("timeout", f"it is busy with an action: {cause}") from None
            connection.close()
            await asyncio.wait([connection.task])  # The old process may hold a lock or a port.
            connection = self.start()
        await connection.settled.wait()
        if connection.first_listing is None:
            raise connection.failure.reworded(str(connection.failure))
        return connection, connection.first_listing

    async def close(self) -> None:
        if connection := self._current:
            self._current = None
            connection.close()
            await asyncio.wait([connection.task])
