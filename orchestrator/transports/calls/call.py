"""What a call needs whichever way it came in: a notice, a place, and an end."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal

import anyio

from orchestrator.errors import ConfigError, ServiceError, SessionClosed
from orchestrator.runtime.groups import first_of
from orchestrator.runtime.session import Session
from orchestrator.transports.calls.draining import Drain
from orchestrator.transports.calls.line import Dropped, Gone
from turn_events.decisions import CloseCall, TurnOpened
from turn_events.log.store import Log
from turn_events.shield import shielded

logger = logging.getLogger("orchestrator")

MAX_CALLS = 100
MAX_IDLE_S = 600
"""Seconds with no new turn, after which a call from the page or from Twilio ends."""

_PUBLIC_URL = re.compile(
    r"https://(?P<host>([\w.-]+|\[[\da-f:]+\])(:(?P<port>\d{1,5}))?)(?P<path>(/[\w.~%-]*)*)",
    re.ASCII | re.IGNORECASE,
)

Kept = Literal["nothing", "words", "audio"]


def kept_by(log: Log | None) -> Kept:
    """What callers are told is recorded."""
    return "nothing" if log is None else "audio" if log.keeps_audio else "words"


def checked_url(public_url: str) -> str:
    """The address that callers use, with no slash at its end."""
    parts = _PUBLIC_URL.fullmatch(public_url.strip())
    if parts is None or int(parts["port"] or 0) > 65_535:
        raise ConfigError(
            "the public URL must be like https://voice.example.com or https://example.com/voice, "
            "with no user, query or fragment"
        )
    return f"https://{parts['host'].lower()}{parts['path'].rstrip('/')}"


def free_place(places: anyio.Semaphore) -> anyio.Semaphore:
    """To be entered for the length of a call. A caller who would have to wait is dropped."""
    if not places.value:
        logger.warning("a call was refused: `max_calls` calls are already open")
        raise Dropped("busy")
    return places


async def converse(
    session: Session,
    listen: Callable[[], Awaitable[None]],
    application: Callable[[], Awaitable[object]] | None,
    drain: Drain,
) -> None:
    """Run a session until `listen` returns, either side hangs up, or nobody takes a turn.

    Any failure is raised as `Dropped`. Cancelling it ends the session and completes its log.
    """
    try:
        async with session:
            with suppress(Gone):  # Closing the tab is a way to hang up.
                await first_of(
                    _hung_up(session),
                    listen(),
                    beside(application),
                    drain.see_off(session),
                )
    except ServiceError as error:
        logger.error("call %s: %s", session.id, error)
        raise Dropped("service") from None
    except Dropped:
        raise
    except Exception:
        logger.exception("call %s failed", session.id)
        raise Dropped("service") from None


async def _hung_up(session: Session) -> None:
    with anyio.move_on_after(MAX_IDLE_S) as idle:
        async for event in session.events(TurnOpened, CloseCall):
            if isinstance(event, CloseCall):
                return
            idle.deadline = anyio.current_time() + MAX_IDLE_S


async def beside(application: Callable[[], Awaitable[object]] | None) -> None:
    """The application's own part of a call. Its failure ends the call, but its return does not."""
    if application is not None:
        # Outside the task group, which would cancel its clean-up too, at every await.
        task = asyncio.ensure_future(application())
        try:
            with suppress(SessionClosed):
                await asyncio.shield(task)
        finally:
            task.cancel()
            await shielded(asyncio.wait([task]))
    await anyio.sleep_forever()
