"""One phone call to a bot's Twilio application, for a test. Needs `talk`."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from os import PathLike
from typing import Any, cast

from starlette.types import ASGIApp

from orchestrator.analysis.summary import transcript_of
from orchestrator.testing.memory_log import CopiedLog, MemoryLog
from orchestrator.testing.pytest_helper import assert_sound
from orchestrator.testing.twilio import PhoneCall, SimulatedTwilio
from orchestrator.transports import listen, serve_calls
from orchestrator.transports.twilio.signatures import Signatures
from turn_events import open_log
from turn_events.log.store import Log, StoredSession

AUTH_TOKEN = "test"
PUBLIC_URL = "https://voice.example.test"


class RecordedCall(PhoneCall):
    """What `phoning` gives a test: a `PhoneCall` that can also read the bot's log."""

    _log: CopiedLog

    @property
    def stored(self) -> StoredSession:
        """The call's log so far, as `open_session` would give it."""
        for call in self._log.calls.values():
            return call
        raise AssertionError("nothing is recorded: does `make_app` pass `log` to `twilio_app`?")

    @property
    def said(self) -> list[tuple[str, str]]:
        """The transcript so far, as (role, text). The bot's lines hold only what was heard."""
        return [(line.role, line.text) for line in transcript_of(self.stored)]


@asynccontextmanager
async def phoning(
    make_app: Callable[..., ASGIApp],
    *args: Any,
    log: Log | str | PathLike[str] | None = None,
    fields: Mapping[str, str] | None = None,
    **options: Any,
) -> AsyncIterator[RecordedCall]:
    """Serve a Twilio application on loopback, and call it: `async with phoning(twilio_app, bot)`.

    - `make_app` is `twilio_app`, or a function of yours that calls it. It gets `args` and
      `options`, and also an `auth_token`, a `public_url` and a `log`, which it must pass on.
    - `log` is a path or an open log, to which the call is added. Without it nothing is saved.
    - `fields` go to the webhook. The call is from +15005550006, unless they have a `From`.

    Leaving hangs up, and raises `AssertionError` if the call broke an invariant or does not replay
    identically. Entering raises `ServiceError` if the application refuses the call.
    """
    signatures = Signatures(AUTH_TOKEN)
    async with AsyncExitStack() as stack:
        if isinstance(log, str | PathLike):
            log = await stack.enter_async_context(open_log(log))
        copied = CopiedLog(log or MemoryLog())
        app = make_app(*args, auth_token=AUTH_TOKEN, public_url=PUBLIC_URL, log=copied, **options)
        url = await stack.enter_async_context(serve_calls(app, listen("127.0.0.1", 0)))
        twilio = SimulatedTwilio(url, PUBLIC_URL, lambda to, form: signatures.of(to, form.items()))
        async with twilio.dial(RecordedCall, **(fields or {})) as dialled:
            call = cast(RecordedCall, dialled)
            call._log = copied
            yield call
    for stored in copied.calls.values():
        if stored.events:
            assert_sound(stored)
