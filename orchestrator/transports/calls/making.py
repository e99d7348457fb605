"""Asks the application for one call's bot and data, without letting it hold the caller up."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar, cast

import anyio

from orchestrator.errors import ConfigError
from orchestrator.runtime.bot import Bot
from orchestrator.transports.calls.line import Dropped
from turn_events.threads import DaemonThread

logger = logging.getLogger("orchestrator")

MAKING_S = 5
"""For all of one call's functions. Twilio waits 15 s for a webhook."""
QUICK_S = 1.0
"""How long a virtual clock stands still for a plain function."""

Fields = TypeVar("Fields")
T = TypeVar("T")

Maker = Callable[[Fields], T | Awaitable[T]]


@contextmanager
def making() -> Iterator[None]:
    """What fails in this block, or takes too long, is logged and raised as `Dropped`."""
    with anyio.move_on_after(MAKING_S):
        try:
            yield
        except Exception:
            logger.exception("a call was refused: its `bot`, `data` or `user` function failed")
            raise Dropped("service") from None
        return
    logger.error("a call was refused: its `bot` and `data` functions took over %d s", MAKING_S)
    raise Dropped("service")


async def made(maker: Maker[Fields, T], fields: Fields) -> T:
    result: object
    if inspect.iscoroutinefunction(maker):
        result = maker(fields)
    else:
        result = await in_thread(lambda: maker(fields))
    return cast(T, await result if inspect.isawaitable(result) else result)


async def bot_for(bot: Bot | Maker[Fields, Bot], fields: Fields) -> Bot:
    if isinstance(bot, Bot):
        return bot
    result: object = await made(bot, fields)
    if not isinstance(result, Bot):
        raise ConfigError(f"the `bot` function must return a Bot, not {type(result).__name__}")
    return result


async def in_thread(work: Callable[[], T]) -> T:
    """A thread of its own: in a shared pool, work that hangs would hold up other calls."""
    thread = DaemonThread("call", QUICK_S)
    done = asyncio.get_running_loop().run_in_executor(thread, copy_context().run, work)
    thread.shutdown(wait=False)
    return await done
