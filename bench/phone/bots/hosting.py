"""The web server that a peer needs in front of it: Twilio's webhook, and its Media Stream."""

import os
from collections.abc import Awaitable, Callable

import uvicorn
from fastapi import FastAPI, Response, WebSocket

INSTRUCTIONS = "You answer the phone at a clinic."


def host(answer: Callable[[WebSocket, dict[str, str]], Awaitable[None]]) -> None:
    """`answer` gets each stream once it has started, and the fields of that event."""
    app = FastAPI()
    url = os.environ["PUBLIC_URL"].replace("https", "wss", 1)

    async def webhook() -> Response:
        connect = f'<Connect><Stream url="{url}/stream"/></Connect>'
        return Response(f"<Response>{connect}</Response>", media_type="text/xml")

    async def stream(socket: WebSocket) -> None:
        await socket.accept()
        while (message := await socket.receive_json())["event"] != "start":
            pass
        await answer(socket, message["start"])

    app.post("/voice")(webhook)
    app.websocket("/stream")(stream)
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), log_level="warning")
