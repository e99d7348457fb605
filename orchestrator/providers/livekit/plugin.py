"""The life of a plugin outside a LiveKit job.

A plugin is written for one call: it may have one connection, and its HTTP session allows 50. So
each stream has an instance to itself, which then waits, still connected, for the next stream.
"""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import Context, copy_context
from functools import partial
from typing import Any, ClassVar, Self, cast

import anyio
from livekit.agents import APIConnectOptions, APIError
from livekit.agents.utils import http_context

from orchestrator.errors import ConfigError
from orchestrator.providers.lifetimes import Shared, now
from orchestrator.providers.livekit.errors import explained, is_refusal, plugin_scrubber
from orchestrator.providers.livekit.loading import Maker, find_maker
from orchestrator.providers.network.secrets import resolve_key
from orchestrator.runtime.tasks import Supervisor
from orchestrator.text.language import base_code

# The session decides when to give up, and whether to try again.
ONE_TRY = APIConnectOptions(max_retry=0, timeout=120)
DEAD_S = 2
"""An instance whose stream is given up after this long with no output is replaced."""

_LANGUAGE_SETTINGS = ("language", "language_code", "languages")


class Instance:
    """A plugin, and the `context` in which the tasks that it starts find its HTTP session."""

    plugin: Any
    context: Context

    def __init__(
        self,
        make: Callable[[str], Awaitable[Any]],
        language: str,
        tasks: Supervisor,
        *,
        prewarm: bool = False,
    ) -> None:
        self.language, self.answered = language, False
        self._made = asyncio.Event()
        self._holding = tasks.spawn(self._hold(partial(make, language), prewarm))
        self._error: Exception | None = None

    async def ready(self) -> None:
        await self._made.wait()
        if self._error:
            raise self._error

    def close(self) -> None:
        self._holding.cancel()

    async def _hold(self, make: Callable[[], Awaitable[Any]], prewarm: bool) -> None:
        async with http_context.open():
            try:
                self.plugin, self.context = await make(), copy_context()
            except Exception as error:
                self._error = error
                return
            finally:
                self._made.set()
            try:
                if prewarm:
                    with suppress(Exception):
                        self.plugin.prewarm()
                await anyio.sleep_forever()
            finally:
                with suppress(Exception):
                    await self.plugin.aclose()


class PluginService(Shared):
    """`plugin` is a name, a class or a function that makes one, and is given the `settings`.

    Making one raises `ConfigError` if the plugin is missing, or refuses its settings.
    """

    kind: ClassVar[Any]

    def __init__(
        self,
        plugin: str | Maker,
        *,
        api_key_env: str | None = None,
        language: str | None = None,
        **settings: Any,
    ) -> None:
        self._maker, self._settings = find_maker(plugin, self.kind), settings
        if api_key_env:
            settings["api_key"] = resolve_key(None, api_key_env, url=None)
        taken = inspect.signature(self._maker).parameters
        self._language_setting = next((it for it in _LANGUAGE_SETTINGS if it in taken), "")
        if language and self._language_setting:
            settings.setdefault(self._language_setting, language)
        self._usual_language = ""
        """The bot's language that was last asked for, which the first instance gets."""
        self._scrub = plugin_scrubber(settings)
        try:
            made = self._maker(**settings)
        except Exception as error:
            raise ConfigError(self._scrub(f"the plugin cannot be made: {error}")) from None
        if not isinstance(made, self.kind):
            raise ConfigError(
                f"the plugin must be one of LiveKit's {self.kind.__name__}s, "
                f"not {type(made).__module__}.{type(made).__name__}"
            )
        self._unused: Any = made
        self.name = "livekit." + _vendor(made)
        self.model = str(self._unused.model)
        self._idle: list[Instance] = []
        self._tasks = _supervisor()

    def in_language(self, code: str) -> Any:
        """This service for a bot's language, unless it has its own or the plugin takes none."""
        if not self._language_setting or self._settings.keys() & _LANGUAGE_SETTINGS:
            return self
        self._usual_language = base_code(code)
        return partial(cast(Callable[..., Any], self), language=self._usual_language)

    async def __aenter__(self) -> Self:
        """Begin to connect. A failure shows only when there is a request."""
        if not self._users:
            first = Instance(self._new_plugin, self._usual_language, self._tasks, prewarm=True)
            self._idle.append(first)
        return await super().__aenter__()

    @asynccontextmanager
    async def _instance(self, language: str = "") -> AsyncIterator[Instance]:
        """One that nothing else is using. Its errors become `ServiceError`s."""
        async with self:
            instance = self._take(language)
            instance.answered, began, works = False, now(), True
            try:
                await instance.ready()
                yield instance
            except Exception as error:
                works = is_refusal(error)
                if isinstance(error, APIError):
                    raise explained(error, self.name, self._scrub) from None
                raise
            except BaseException:
                works = instance.answered or now() - began < DEAD_S
                raise
            finally:
                self._idle.append(instance)
                while self._idle and not works:  # The others' connections are as old as its own.
                    self._idle.pop().close()

    def _take(self, language: str) -> Instance:
        for instance in reversed(self._idle):
            if instance.language == language:
                self._idle.remove(instance)
                return instance
        return Instance(self._new_plugin, language, self._tasks)

    async def _new_plugin(self, language: str) -> Any:
        """In a thread: an SDK's client loads certificates, which would stall every call."""
        if self._unused is not None and not language:
            made, self._unused = self._unused, None
            return made
        settings = self._settings | ({self._language_setting: language} if language else {})
        try:
            return await asyncio.to_thread(self._maker, **settings)
        except RuntimeError:  # It looked for its thread's event loop.
            return self._maker(**settings)

    async def _close(self) -> None:
        closing, self._tasks, self._idle = self._tasks, _supervisor(), []
        await closing.stop()


def _supervisor() -> Supervisor:
    """With no context variables, as its tasks outlive the call that starts them."""
    return Context().run(Supervisor)


def _vendor(plugin: object) -> str:
    return type(plugin).__module__.removeprefix("livekit.plugins.").partition(".")[0]
