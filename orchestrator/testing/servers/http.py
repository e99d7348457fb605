"""A small HTTP server on loopback, for simulated services. It works on the virtual clock."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress

import anyio
import h11
import msgspec

from orchestrator.runtime.groups import task_group
from orchestrator.runtime.tasks import Supervisor
from turn_events.shield import shielded

MAX_REQUEST_BYTES = 32 * 2**20
_READ_BYTES = 2**16


class Exchange:
    """One request, and the means to answer it. What is sent after the client has gone is lost."""

    def __init__(
        self,
        request: h11.Request,
        body: bytes,
        http: h11.Connection,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.method = request.method.decode()
        self.target = request.target.decode()
        self.headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        self.body = body
        self.client_port: int = writer.get_extra_info("peername")[1]
        self.client_left = anyio.Event()
        self._http = http
        self._writer = writer

    def start(self, status: int, content_type: str, **headers: str) -> None:
        fields = [("content-type", content_type), *headers.items()]
        self._send(h11.Response(status_code=status, headers=fields))

    def write(self, data: bytes) -> None:
        self._send(h11.Data(data))

    def event(self, data: object, line_end: bytes = b"\n") -> None:
        """One server-sent event, which holds JSON."""
        self.write(b"data: " + msgspec.json.encode(data) + 2 * line_end)

    def finish(self) -> None:
        self._send(h11.EndOfMessage())

    def respond(self, status: int, content_type: str, body: bytes, **headers: str) -> None:
        self.start(status, content_type, **headers)
        self.write(body)
        self.finish()

    def respond_json(self, document: object, status: int = 200, **headers: str) -> None:
        self.respond(status, "application/json", msgspec.json.encode(document), **headers)

    def has_key(self, api_key: str | None) -> bool:
        return not api_key or self.headers.get("authorization") == f"Bearer {api_key}"

    def _send(self, event: h11.Response | h11.Data | h11.EndOfMessage) -> None:
        if not self.client_left.is_set() and not self._writer.is_closing():
            self._writer.write(self._http.send(event) or b"")


Handler = Callable[[Exchange], Awaitable[None]]


@asynccontextmanager
async def serve_http(handle: Handler) -> AsyncIterator[str]:
    """Listen on a free loopback port, and give its URL.

    A handler that returns without `finish` cuts the connection. One that raises fails the block.
    """
    # Not a task group: a test's fixture may enter this block in one task and leave it in another.
    connections = Supervisor()
    errors: list[Exception] = []

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with closing(writer), suppress(ConnectionError, h11.RemoteProtocolError):
                await _converse(handle, reader, writer)
        except Exception as error:
            errors.append(error)

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.spawn(converse(reader, writer))

    # asyncio's streams take a write without an await, so `Exchange` has plain methods.
    server = await asyncio.start_server(accept, "127.0.0.1", 0, backlog=1024)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        await shielded(connections.stop())
        if errors:
            raise errors[0]


async def _converse(
    handle: Handler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    http = h11.Connection(h11.SERVER)
    while request := await _read_request(http, reader):
        exchange = Exchange(*request, http, writer)
        async with task_group() as group:
            group.start_soon(_watch, exchange, http, reader)
            await handle(exchange)
            group.cancel_scope.cancel()
        if http.our_state is not h11.DONE:
            return
        http.start_next_cycle()


async def _watch(exchange: Exchange, http: h11.Connection, reader: asyncio.StreamReader) -> None:
    """Wait for the client's next request, or for it to hang up."""
    data = b""
    with suppress(ConnectionError):
        data = await reader.read(_READ_BYTES)
    if not data and http.our_state is not h11.DONE:
        exchange.client_left.set()
    http.receive_data(data)


async def _read_request(
    http: h11.Connection, reader: asyncio.StreamReader
) -> tuple[h11.Request, bytes] | None:
    request, body = None, bytearray()
    while len(body) <= MAX_REQUEST_BYTES:
        event = http.next_event()
        if event is h11.NEED_DATA:
            http.receive_data(await reader.read(_READ_BYTES))
        elif isinstance(event, h11.Request):
            request = event
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.EndOfMessage) and request:
            return request, bytes(body)
        else:
            break
    return None
