"""How a session is entered and left, and how any thread reaches its call."""

import asyncio
import uuid
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from contextvars import copy_context
from threading import get_ident
from types import TracebackType
from typing import Any, Self

import anyio

from orchestrator.errors import ConfigError, ServiceError, SessionClosed
from orchestrator.ledger.history import Message
from orchestrator.runtime.arguments import as_stored
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.call import Call
from orchestrator.runtime.loggable import storable
from orchestrator.runtime.ports import Speaker
from orchestrator.runtime.resuming import past_of, remembered
from orchestrator.runtime.speakers import ClockSpeaker
from orchestrator.runtime.subscriptions import Subscribers
from orchestrator.runtime.tasks import enter_services
from orchestrator.runtime.waiting import Changes
from turn_events import inputs as i
from turn_events.base import Input
from turn_events.log.store import Log, StoredSession
from turn_events.shield import shielded


class SessionLife:
    def __init__(
        self,
        bot: Bot,
        speaker: Speaker | None,
        log: Log | None,
        user: str,
        history: Iterable[Message],
        resume: StoredSession | None,
    ) -> None:
        if (rate := getattr(speaker, "rate", bot.sample_rate)) != bot.sample_rate:
            raise ConfigError(f"the speaker's rate is {rate}, but the bot's is {bot.sample_rate}")
        self.id = uuid.uuid4().hex
        """The session's id in the log."""
        self.bot = bot
        """The bot as this call has it now, with any changes and the sample rates in use."""
        self._speaker = speaker or ClockSpeaker(bot.sample_rate)
        self._log = log
        self._user = storable(user) or (resume.start.user if resume else "")
        self._resumes = resume.start.session if resume else ""
        self._past = [*map(as_stored, remembered(history))]
        self._past += past_of(resume, len(self._past)) if resume else ()
        self._call: Call | None = None
        self._thread = 0
        self._changes = Changes()
        self._subscribers = Subscribers()

    async def __aenter__(self) -> Self:
        if self._thread:
            raise SessionClosed("a session is entered only once")
        self._loop = asyncio.get_running_loop()
        self._thread, self._context = get_ident(), copy_context()
        entered, self._leaving = anyio.Event(), anyio.Event()
        self._life = asyncio.create_task(self._run(entered))
        self._life.add_done_callback(lambda _: entered.set())
        try:
            await entered.wait()
        except asyncio.CancelledError:
            self._life.cancel()
            await shielded(asyncio.wait([self._life]))
            raise
        if self._life.done():
            self._life.result()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        call = self._entered
        stopped = isinstance(error, asyncio.CancelledError | KeyboardInterrupt)
        call.end(i.SessionEnded("cancelled" if stopped else "error" if error else "closed"))
        self._leaving.set()
        await shielded(asyncio.wait([self._life]))
        self._life.result()
        if call.error is not None:
            raise call.error

    async def _run(self, entered: anyio.Event) -> None:
        """One task enters and leaves the services, so that cancelling the caller cuts no corner.

        It is in no task group, which would tie the session to the task that entered it.
        """
        async with AsyncExitStack() as stack:
            stack.callback(self._subscribers.close)
            stack.callback(self._changes.finish)
            await stack.enter_async_context(self.bot.services_open())
            start = self.bot.first_event(self.id, self._user)
            start.resumes = self._resumes
            call = Call(
                self.bot, start, self._speaker, self._log, self._changes, self._subscribers, self
            )
            self._call = call
            stack.push_async_callback(call.close)
            call.begin(self._past)
            self._past = []
            await self._changes.until(lambda: call.state.connection.phase != "connecting")
            if call.refusal is not None:
                raise ServiceError(call.refusal.failure, call.refusal.detail)
            await enter_services(stack, [self._speaker])
            entered.set()
            await self._leaving.wait()

    @property
    def _entered(self) -> Call:
        if self._call is None:
            raise SessionClosed("the session has not been entered: use `async with`")
        return self._call

    def _open(self) -> Call:
        call = self._entered
        if call.dispatcher.ended:
            raise SessionClosed("the session is over")
        return call

    def _not_hung_up(self) -> Call:
        call = self._open()
        if call.state.call.phase != "open":
            raise SessionClosed("the call is already being hung up")
        return call

    def _on_loop(self, action: Callable[..., None], *args: Any) -> None:
        context = self._context.copy()  # One cannot be entered twice, and a subscriber may call us.
        if get_ident() == self._thread:
            context.run(action, *args)
        elif not self._changes.over:
            self._loop.call_soon_threadsafe(action, *args, context=context)

    def _submit(self, event: Input, samples: bytes = b"") -> None:
        self._on_loop(self._open().submit, event, samples)
