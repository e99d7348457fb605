"""OpenAI Realtime, as a speech-to-speech provider."""

from contextlib import AbstractAsyncContextManager
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from orchestrator.providers.openai_realtime_codec import OpenAIRealtimeCodec
from orchestrator.providers.openai_realtime_frames import DEFAULT_TRANSCRIPTION_MODEL
from orchestrator.providers.openai_wire import SAMPLE_RATE, checked_model, find_key, hide_keys
from orchestrator.providers.secrets import safe_url, scrubber
from orchestrator.runtime.ports import ConfigError, ServiceError, Socket
from turn_events.base import Failure
from turn_events.inputs import Traits

__all__ = ["TRAITS", "OpenAIRealtime", "OpenAIRealtimeCodec", "explain_close"]

TRAITS = Traits(has_ids=True, hears=True, can_cancel=True, can_truncate=True)

DEFAULT_URL = "wss://api.openai.com/v1/realtime"

_CODES: dict[int, tuple[Failure, str]] = {
    1000: ("connection", "the service ended the session"),
    1001: ("connection", "the service is going away, as it does after 60 minutes"),
    1008: ("service", "the service refused a frame or the model"),
    1009: ("service", "a frame was too large"),
    1011: ("service", "the service failed; try again"),
}


def explain_close(code: int, reason: str) -> ServiceError:
    """A close frame as an error that names its likely cause."""
    if "api key" in reason.lower().replace("_", " "):
        return ServiceError("auth", f"OpenAI closed the connection ({code}): check the API key")
    failure, hint = _CODES.get(code, ("connection", "the cause is not known"))
    said = f"{code}: {hide_keys(reason)}" if reason else code
    return ServiceError(failure, f"OpenAI closed the connection ({said}): {hint}")


class OpenAIRealtime:
    """OpenAI Realtime. The key is `api_key`, or is read from `api_key_env` or `OPENAI_API_KEY`.

    With a `url`, a key is optional and `OPENAI_API_KEY` is not read unless it is named. `session`
    is merged into `session.update`.
    """

    name = "openai"
    traits = TRAITS
    sample_rate = SAMPLE_RATE
    mic_rate = SAMPLE_RATE

    def __init__(
        self,
        model: str,
        *,
        url: str | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        voice: str | None = None,
        transcription_model: str = DEFAULT_TRANSCRIPTION_MODEL,
        session: dict[str, Any] | None = None,
    ) -> None:
        self.model = checked_model(model)
        self._url = _endpoint(url or DEFAULT_URL, self.model)
        self._key = find_key(api_key, api_key_env, url)
        self._scrub = scrubber(self._key, url)
        self._voice = voice
        self._transcription_model = transcription_model
        self._session = session
        self.codec()  # A bad setting is refused now, not when a call begins.

    def __repr__(self) -> str:
        return f"OpenAIRealtime({self.model!r}, url={safe_url(self._url)!r})"

    def codec(self) -> OpenAIRealtimeCodec:
        return OpenAIRealtimeCodec(
            voice=self._voice,
            transcription_model=self._transcription_model,
            session=self._session,
            scrub=self._scrub,
        )

    def connect(self) -> AbstractAsyncContextManager[Socket]:
        # Reading a recording needs the codec, but not the websockets library.
        from orchestrator.providers.websocket import open_websocket

        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        return open_websocket(self._url, headers, scrub=self._scrub, explain_close=explain_close)


def _endpoint(url: str, model: str) -> str:
    if not safe_url(url := url.strip()).startswith(("ws://", "wss://")):
        raise ConfigError(
            f"OpenAI Realtime's url must look like {DEFAULT_URL}, not {safe_url(url)}"
        )
    parts = urlsplit(url)
    path = parts.path.rstrip("/").removesuffix("/realtime") if parts.path.strip("/") else "/v1"
    query = parts.query
    if "model" not in parse_qs(query):
        query = "&".join(filter(None, (query, urlencode({"model": model}))))
    return parts._replace(path=path + "/realtime", query=query, fragment="").geturl()
