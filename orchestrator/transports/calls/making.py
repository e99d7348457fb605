"""Asks the application for one call's bot and data, without letting it hold the caller up."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

import anyio

from orchestrator.errors import ConfigError
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.tasks import in_thread
from orchestrator.transports.calls.line import Dropped

logger = logging.getLogger("orchestrator")

MAKING_S = 5
"""For all of one call's functions. Twilio waits 15 s for a webhook."""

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
