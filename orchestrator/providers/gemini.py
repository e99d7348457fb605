"""Gemini Live, as a speech-to-speech provider."""

import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, get_args
from urllib.parse import urlsplit

from orchestrator.providers.gemini_codec import DEFAULT_MODEL, CueChannel, GeminiCodec
from orchestrator.providers.gemini_frames import REPLY_RATE, parse_client
from orchestrator.providers.secrets import resolve_key, safe_url, scrubber
from orchestrator.providers.wire import UNREADABLE
from orchestrator.runtime.ports import ConfigError, ServiceError, Setup, Socket
from turn_events.base import Failure
from turn_events.inputs import Traits

__all__ = ["TRAITS", "Gemini", "GeminiCodec", "explain_close"]

TRAITS = Traits(hears=True, starts_replies=True)

HOST = "wss://generativelanguage.googleapis.com"
PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
KEY_HEADER = "x-goog-api-key"

_ABOUT_HANDLE = r"\bhandle\b|session not found"
# One code has many causes, so the reason is read first.
_REASONS: tuple[tuple[str, Failure, str], ...] = (
    (
        "api[ _]?key|unregistered caller|authenticat|credential|permission|denied access",
        "auth",
        "check the API key",
    ),
    ("quota|rate limit|billing|resource.*exhausted", "service", "a quota or rate limit ran out"),
    ("goaway|session duration", "connection", "the connection reached its time limit"),
)
_CODES: dict[int, tuple[Failure, str]] = {
    1000: ("connection", "the service ended the session"),
    1001: ("connection", "the service is going away"),
    1007: ("service", "check the voice, setup, tools and cue_channel, or the context is full"),
    1008: ("service", "check the model's name, and that it supports what was asked"),
    1009: ("service", "a frame was too large"),
    1011: ("service", "the service failed or is overloaded; try again"),
}


def explain_close(code: int, reason: str) -> ServiceError:
    """A close frame as an error that names its likely cause."""
    if re.search(_ABOUT_HANDLE, reason, re.IGNORECASE):  # The reason may quote the handle.
        detail = f"Gemini closed the connection ({code}): the session could not be resumed"
        return ServiceError("service", detail)
    named = (found[1:] for found in _REASONS if re.search(found[0], reason, re.IGNORECASE))
    failure, hint = next(named, _CODES.get(code, ("connection", "the cause is not known")))
    said = f"{code}: {reason}" if reason else code
    return ServiceError(failure, f"Gemini closed the connection ({said}): {hint}")


class Gemini:
    """Gemini Live. The key is `api_key`, or is read from `api_key_env` or `GEMINI_API_KEY`.

    With a `url`, a key is optional and `GEMINI_API_KEY` is not read unless it is named. `setup` is
    merged into the `setup` frame.
    """

    name = "gemini"
    traits = TRAITS
    sample_rate = REPLY_RATE

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        api_key: str | None = None,
        api_key_env: str | None = None,
        url: str | None = None,
        voice: str | None = None,
        cue_channel: CueChannel = "client_content",
        setup: Mapping[str, Any] | None = None,
    ) -> None:
        if cue_channel not in get_args(CueChannel):
            raise ConfigError('cue_channel must be "client_content" or "realtime_input"')
        self.model = model
        self._voice = voice
        self._cue_channel = cue_channel
        self._setup = setup
        self._url = _endpoint(url or HOST)
        self._key = resolve_key(api_key, api_key_env, default_env="GEMINI_API_KEY", url=url)
        try:
            sent = parse_client(self.codec().encode(Setup())[0]).setup
        except (*UNREADABLE, TypeError) as error:
            raise ConfigError(f"Gemini's setup is not valid: {error}") from None
        if sent and sent.session_resumption and sent.session_resumption.handle:
            raise ConfigError(
                "Gemini's setup cannot set a resumption handle: each call has its own"
            )

    def __repr__(self) -> str:
        return f"Gemini({self.model!r}, url={safe_url(self._url)!r})"

    def codec(self) -> GeminiCodec:
        return GeminiCodec(
            self.model, voice=self._voice, cue_channel=self._cue_channel, setup=self._setup
        )

    def connect(self) -> AbstractAsyncContextManager[Socket]:
        # Reading a recording needs the codec, but not the websockets library.
        from orchestrator.providers.websocket import open_websocket

        headers = {KEY_HEADER: self._key} if self._key else {}
        scrub = scrubber(self._key, self._url)
        return open_websocket(self._url, headers, scrub=scrub, explain_close=explain_close)


def _endpoint(url: str) -> str:
    if not safe_url(url := url.strip()).startswith(("ws://", "wss://")):
        raise ConfigError(f"Gemini's url must look like wss://host/path, not {safe_url(url)}")
    parts = urlsplit(url)
    return parts._replace(path=parts.path if parts.path.strip("/") else PATH, fragment="").geturl()
