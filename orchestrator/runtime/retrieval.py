"""The bot's `context` hook: what it looks up goes with one request, and into the log."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import anyio
from msgspec.structs import replace

from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message, last_turn_start
from orchestrator.runtime.call_config import CallConfig
from orchestrator.runtime.loggable import diagnose, storable
from orchestrator.runtime.ports import Ask, Request
from orchestrator.runtime.tasks import Supervisor
from orchestrator.runtime.tools import call_either
from orchestrator.text.messages import RETRIEVED
from turn_events.inputs import ContextAdded

MAX_CONTEXT_CHARS = 20_000
"""The text that `Bot.context` may add to one request. The rest is left out."""


@dataclass
class Retrieval:
    _session: object
    _config: CallConfig
    _supervisor: Supervisor
    _submit: Callable[[ContextAdded], None]
    _held: dict[int, Callable[[], None]] = field(default_factory=dict)

    async def look_up(self, number: int, request: Request) -> str:
        """It never raises, and the model keeps at least half of the request's deadline."""
        bot, found = self._config.bot, ContextAdded("", number)
        wait_ms = min(bot.context_ms, bot.policy.first_output_ms(request.purpose) // 2)
        began = anyio.current_time()
        # A task of its own, since the hook may ignore its cancellation.
        task = self._supervisor.spawn(self._run_hook(request, found))
        try:
            done, _ = await asyncio.wait([task], timeout=wait_ms / 1000)
        finally:
            task.cancel()
        problem = found.problem if done else f"the context hook took over {wait_ms} ms"
        took_ms = round((anyio.current_time() - began) * 1000)
        self._submit(replace(found, took_ms=took_ms, problem=problem))
        return found.text

    async def _run_hook(self, request: Request, found: ContextAdded) -> None:
        hook, own = self._config.bot.context, replace(request, messages=list(request.messages))
        assert hook is not None
        try:
            text = await call_either(hook, self._session, own)
            if not isinstance(text, str | None):
                kind = type(text).__name__
                raise ServiceError("malformed", f"the context hook gave a {kind}, not text or None")
        except Exception as error:
            found.problem = diagnose(error, "context hook")[1]
            return
        found.text = storable((text or "")[:MAX_CONTEXT_CHARS]).strip()
        if len(text or "") > MAX_CONTEXT_CHARS:
            found.problem = f"only the first {MAX_CONTEXT_CHARS} characters were used"

    def hold(self, ask: Ask, request: Request, send: Callable[[Ask], None]) -> None:
        """Send a realtime provider's request once it has its context."""

        async def run() -> None:
            context = await self.look_up(ask.request, request)
            if self._held.pop(ask.request, None):
                send(replace(ask, context=context and RETRIEVED + context))

        def send_bare() -> None:
            task.cancel()
            send(ask)

        task = self._supervisor.spawn(run())
        self._held[ask.request] = send_bare

    def release(self, request: int) -> None:
        """It is about to be cancelled, but the provider must still get its words and notes."""
        if send_bare := self._held.pop(request, None):
            send_bare()

    def drop_held(self) -> None:
        """They were for a connection that is gone."""
        self._held.clear()


def with_context(messages: Sequence[Message], context: str) -> Sequence[Message]:
    """It goes late, to keep a server's cache, but the prompt stays the last thing said."""
    if not context:
        return messages
    at = last_turn_start(messages)
    return [*messages[:at], Message("system", RETRIEVED + context), *messages[at:]]
