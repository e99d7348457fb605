"""Lets a visitor erase their own calls at any time, and nobody else's.

A recorded call's id is the hash of a random receipt, which only the caller's browser is given. So
the server keeps no secret and no list, a restart changes nothing, and an id that is seen in a log
or by a provider erases nothing.
"""

import secrets
from collections.abc import Callable
from hashlib import sha256
from typing import Annotated

import anyio
from msgspec import Meta, Struct, json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

from orchestrator.transports.calls.line import MAX_FRAME_BYTES, Dropped, decode
from orchestrator.transports.serving import BodyTooLarge, read_body
from turn_events.log.store import Log

MAX_RECEIPTS = 500
MAX_ERASURES = 8
"""Visitors whose earlier calls the call page's server erases at once. More are told to retry."""
READING_S = 10

Receipt = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}$")]


class _Erasure(Struct):
    token: str
    receipts: Annotated[list[Receipt], Meta(min_length=1, max_length=MAX_RECEIPTS)]


_DECODER = json.Decoder(_Erasure)


def new_receipt() -> str:
    return secrets.token_hex(16)


def session_of(receipt: str) -> str:
    return sha256(receipt.encode()).hexdigest()[:32]


class Eraser:
    """Answers 204 only once none of the calls is left in the log."""

    def __init__(self, log: Log, is_token: Callable[[str], bool]) -> None:
        self._log = log
        self._is_token = is_token
        self._places = anyio.Semaphore(MAX_ERASURES)

    async def answer(self, request: Request) -> Response:
        try:
            erasure = decode(_DECODER, await read_body(request, MAX_FRAME_BYTES, READING_S))
        except (Dropped, BodyTooLarge, TimeoutError, ClientDisconnect):
            return PlainTextResponse(f"Send the token and 1 to {MAX_RECEIPTS} receipts.", 400)
        if not self._is_token(erasure.token):
            return PlainTextResponse("The token is wrong.", 403)
        if self._places.value:
            async with self._places:
                if await self._log.erase([session_of(it) for it in erasure.receipts]):
                    return Response(status_code=204)
        return PlainTextResponse("The calls could not be erased. Try again.", 503)
