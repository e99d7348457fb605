"""What a call needs whichever way it came in: a place, an ear, and an end."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.runtime.session import Session
from orchestrator.runtime.waiting import SessionClosed
from orchestrator.transports.calls.line import Allowance, Dropped, Gone, first_of
from turn_events.decisions import CloseCall, TurnOpened
from turn_events.log.store import Log

logger = logging.getLogger("orchestrator")

MAX_CALLS = 100
IDLE_S = 600
MIC_SPEED = 1.5
MIC_BURST_S = 20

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


class Places:
    """Bounds the calls that run at once."""

    def __init__(self, count: int) -> None:
        self.free = count

    @contextmanager
    def take(self) -> Iterator[None]:
        if self.free <= 0:
            raise Dropped("busy")
        self.free -= 1
        try:
            yield
        finally:
            self.free += 1


class Ear:
    """Hands a caller's audio to a session at the bot's rate, and not much faster than real time."""

    def __init__(self, session: Session, rate: int) -> None:
        self._session = session
        self._seconds = Allowance(MIC_SPEED, MIC_BURST_S)
        self.tune(rate)

    def tune(self, rate: int) -> None:
        self._rate = rate
        self._resample = converter(rate, self._session.bot.input_rate)

    def hear(self, pcm: bytes) -> None:
        if len(pcm) & 1:
            raise Dropped("malformed")
        self._seconds.spend(len(pcm) / 2 / self._rate)
        self._session.hear(self._resample(pcm))


def converter(from_rate: int, to_rate: int) -> Callable[..., bytes]:
    """A `Resampler`, or for equal rates a stand-in that costs nothing."""
    if from_rate == to_rate:
        return lambda pcm, last=False: pcm
    from orchestrator.runtime.resampling import Resampler

    return Resampler(from_rate, to_rate)


async def converse(
    session: Session,
    listen: Callable[[], Coroutine[Any, Any, None]],
    application: Callable[[], Awaitable[object]] | None,
) -> None:
    """Run a session until `listen` returns, either side hangs up, or nobody takes a turn."""
    try:
        async with session:
            with suppress(Gone):  # Closing the tab is a way to hang up.
                await first_of(_hung_up(session), listen(), _beside(application))
    except ServiceError as error:
        logger.error("call %s: %s", session.id, error)
        raise Dropped("service") from None
    except Dropped:
        raise
    except Exception:
        logger.exception("call %s failed", session.id)
        raise Dropped("service") from None


async def _hung_up(session: Session) -> None:
    events = session.events(TurnOpened, CloseCall)
    # Not `wait_for`, which in Python 3.11 loses a cancellation that comes with an event.
    with suppress(TimeoutError):
        async with asyncio.timeout(IDLE_S) as idle:
            async for event in events:
                if isinstance(event, CloseCall):
                    return
                idle.reschedule(asyncio.get_running_loop().time() + IDLE_S)


async def _beside(application: Callable[[], Awaitable[object]] | None) -> None:
    """The application's own part of a call. Its failure ends the call, but its return does not."""
    if application is not None:
        with suppress(SessionClosed):
            await application()
    await asyncio.get_running_loop().create_future()
