"""Watching a host's methods and streams without changing what they do."""

from collections.abc import AsyncIterable, Callable, Coroutine
from functools import partial
from typing import Any


class Tap:
    """Shows a node's output to `see`, and passes it on in the shape that it had."""

    see: Callable[[Any], None] | None = None
    end: Callable[[], None] = staticmethod(lambda: None)
    fail: Callable[[Exception], None] = staticmethod(lambda error: None)

    def around(self, output: Any) -> Any:
        if self.see is None:
            return output
        if isinstance(output, Coroutine):
            return self._once_ready(output)
        if isinstance(output, AsyncIterable):
            self._source, self._items = output, aiter(output)
            return self
        if isinstance(output, str):
            self.see(output)
            self.end()
        return output

    async def _once_ready(self, output: Coroutine[Any, Any, Any]) -> Any:
        try:
            return self.around(await output)
        except Exception as error:
            self.fail(error)
            raise

    def __aiter__(self) -> "Tap":
        return self

    async def __anext__(self) -> Any:
        try:
            item = await anext(self._items)
        except StopAsyncIteration:
            self.end()
            raise
        except Exception as error:
            self.fail(error)
            raise
        if self.see:
            self.see(item)
        return item

    async def aclose(self) -> None:
        if close := getattr(self._source, "aclose", None):
            await close()


class _Wrapped(partial[Any]):
    """A wrapper, bound to the method that it stands in for."""


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """On this one object. An earlier recorder's wrapper is replaced, so that they never pile up."""
    unwrap(owner, name)
    setattr(owner, name, _Wrapped(wrapper, getattr(owner, name)))


def unwrap(owner: Any, name: str) -> None:
    if type(method := getattr(owner, name)) is _Wrapped:
        setattr(owner, name, method.args[0])


def before(owner: Any, name: str, listener: Callable[..., None]) -> None:
    def call(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        listener(*args, **kwargs)
        return original(*args, **kwargs)

    wrap(owner, name, call)
