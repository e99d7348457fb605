"""A clock that skips the silences of a call, and runs in real time while a real service works."""

import asyncio
import atexit
import inspect
import selectors
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from typing import Any, Self, TypeVar

from orchestrator.analysis.executors import WATCHER_THREAD
from orchestrator.errors import ConfigError
from orchestrator.runtime.ports import Llm, LlmOutput, Request
from orchestrator.runtime.tasks import close_stream

T = TypeVar("T")

_OF_THREAD = threading.local()


class _SkippingSelector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self._skipped = 0.0
        self._holds = 0
        self._held_since = 0.0

    def now(self) -> float:
        return self._skipped + (time.monotonic() - self._held_since if self._holds else 0)

    def hold(self, change: int) -> None:
        self._skipped, self._held_since = self.now(), time.monotonic()
        self._holds += change

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None or (self._holds and self._may_hear_from_outside()):
            return super().select(timeout)
        self._skipped += timeout
        return []

    def _may_hear_from_outside(self) -> bool:
        """With no socket and no other thread, a service only sleeps, which can be skipped too."""
        threads = sum(thread.name != WATCHER_THREAD for thread in threading.enumerate())
        return threads > 1 or len(self.get_map()) > 1  # The loop has one pipe of its own.


class _SkippingLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.clock = _SkippingSelector()
        super().__init__(self.clock)

    def time(self) -> float:
        return self.clock.now()


def run_skipping(main: Coroutine[Any, Any, T]) -> T:
    """A thread keeps one loop for all its calls, since a bot's clients may be tied to it."""
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        main.close()
        raise ConfigError("a rerun has its own event loop: call it from a plain function or test")
    if not hasattr(_OF_THREAD, "runner"):
        _OF_THREAD.runner = asyncio.Runner(loop_factory=_SkippingLoop)
        atexit.register(_OF_THREAD.runner.get_loop().close)
    runner: asyncio.Runner = _OF_THREAD.runner
    return runner.run(main)


@contextmanager
def real_time() -> Iterator[None]:
    """On any other loop this changes nothing."""
    loop = asyncio.get_running_loop()
    hold = loop.clock.hold if isinstance(loop, _SkippingLoop) else lambda change: None
    hold(1)
    try:
        yield
    finally:
        hold(-1)


def in_real_time(hook: Callable[..., Any]) -> Callable[..., Any]:
    async def run(*args: object) -> Any:
        with real_time():
            result = hook(*args)
            return await result if inspect.isawaitable(result) else result

    return run


class RealLlm:
    """The bot's own LLM. Each call has a new one, so none inherits another's view of its health."""

    def __init__(self, llm: Llm) -> None:
        self._llm = llm

    def __getattr__(self, name: str) -> Any:
        if name not in ("name", "model", "acts_alone"):
            raise AttributeError(name)
        return getattr(self._llm, name)

    async def __aenter__(self) -> Self:
        if isinstance(self._llm, AbstractAsyncContextManager):
            with real_time():
                await self._llm.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        if isinstance(self._llm, AbstractAsyncContextManager):
            with real_time():
                await self._llm.__aexit__(None, None, None)

    async def __call__(self, request: Request) -> AsyncIterator[LlmOutput]:
        with real_time():
            stream = self._llm(request)
            try:
                async for piece in stream:
                    yield piece
            finally:
                await close_stream(stream)
