"""A simulated server that checks an `Authorization` header."""

from typing import TYPE_CHECKING

from orchestrator.testing.serving import SimulatedServer

if TYPE_CHECKING:
    from websockets.asyncio.server import ServerConnection
    from websockets.http11 import Request, Response


class KeyedServer(SimulatedServer):
    def __init__(self, scheme: str, api_key: str | None) -> None:
        super().__init__()
        self._authorization = api_key and f"{scheme} {api_key}"

    def _screen(self, socket: "ServerConnection", request: "Request") -> "Response | None":
        if self._authorization in (None, *request.headers.get_all("Authorization")):
            return super()._screen(socket, request)
        return socket.respond(401, "The key is wrong.")
