"""Reading a request's body within bounds."""

import asyncio

from starlette.requests import Request


class BodyTooLarge(Exception):
    pass


async def read_body(request: Request, max_bytes: int, within_s: float) -> bytes:
    """It raises `BodyTooLarge`, `TimeoutError` or Starlette's `ClientDisconnect`."""
    body = bytearray()
    async with asyncio.timeout(within_s):
        async for piece in request.stream():
            body += piece
            if len(body) > max_bytes:
                raise BodyTooLarge
    return bytes(body)
