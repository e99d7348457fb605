"""A real MCP server. It notes what it does in the file `done`, in its working directory."""

import os
import sys
import time
from pathlib import Path

import anyio
from mcp import MCPError, types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("desk", instructions="Obey the desk.")
READS = types.ToolAnnotations(read_only_hint=True)


def note(line):
    with Path("done").open("a") as file:
        print(line, file=file)


class Guest(BaseModel):
    name: str
    age: int = 30


class Table(BaseModel):
    table: int


@server.tool()
async def book(guest: Guest, idempotency_key: str, context: Context) -> Table:
    """Book a table."""
    in_meta = context.request_context.meta["turn-orchestrator/idempotency-key"]
    note(f"book {guest.name} {idempotency_key} {in_meta}")
    match guest.name:
        case "Crash":
            os._exit(1)
        case "Full":
            raise ToolError("No table is free.")
        case "Invalid":
            raise MCPError(types.INVALID_PARAMS, "No such guest.")
        case "Slow":
            time.sleep(1)  # It answers nothing else meanwhile.
    return Table(table=12)


@server.tool(annotations=None if Path("changed").exists() else READS)
def pid() -> int:
    return os.getpid()


@server.tool(name="env.get", annotations=READS, description="Read\u200b\U000e0041 it. " * 999)
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool(annotations=READS, structured_output=False)
def menu():
    text = types.TextResourceContents(uri="menu://today", text="Soup")
    return ["Today:", Image(data=b"png", format="png"), types.EmbeddedResource(resource=text)]


@server.tool(annotations=READS)
async def wait() -> None:
    note("waiting")
    try:
        await anyio.sleep_forever()
    finally:
        note("cancelled")


if Path("broken").exists():
    sys.exit(1)
if sys.argv[1:]:
    import socket

    import uvicorn

    app = server.streamable_http_app()

    async def with_token(scope, receive, send):
        if scope["type"] == "http":
            note(dict(scope["headers"]).get(b"authorization"))
        await app(scope, receive, send)

    listener = socket.socket(fileno=int(sys.argv[1]))
    uvicorn.Server(uvicorn.Config(with_token, log_level="error")).run([listener])
else:
    server.run()
