"""OpenAI Realtime, as a speech-to-speech provider."""

from contextlib import AbstractAsyncContextManager
from copy import copy
from typing import Literal, Self, Unpack, get_args

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.network.messages import Cause, Json, merged
from orchestrator.providers.network.settings import Query, Settings, checked_language
from orchestrator.providers.network.websocket_service import WebSocketService, closed_by
from orchestrator.providers.openai.protocol import KEY_ENV, SAMPLE_RATE, hide_keys
from orchestrator.providers.openai.realtime.codec import OpenAIRealtimeCodec
from orchestrator.providers.openai.realtime.frames import DEFAULT_TRANSCRIPTION_MODEL
from orchestrator.runtime.ports import Socket
from orchestrator.text.language import base_code
from turn_events.inputs import Traits

__all__ = ["TRAITS", "OpenAIRealtime", "OpenAIRealtimeCodec", "explain_close"]

TRAITS = Traits(has_ids=True, hears=True, can_cancel=True, can_truncate=True, can_update=True)

Eagerness = Literal["low", "medium", "high", "auto"]

_AZURE = (".azure.com", ".azure.us", ".azure.cn")
_CODES: dict[int, Cause] = {
    1001: ("connection", "the service is going away, as it does after 60 minutes"),
}


def explain_close(code: int, reason: str) -> ServiceError:
    """A close frame as an error that names its likely cause."""
    if "api key" in reason.lower().replace("_", " "):
        return closed_by("OpenAI", code, "", ("auth", "check the API key"))
    return closed_by("OpenAI", code, hide_keys(reason), _CODES.get(code))


def _semantic_vad(setting: bool | Eagerness) -> Json:
    eagerness = "auto" if setting is True else setting
    if eagerness not in get_args(Eagerness):
        raise ConfigError(f"semantic_vad must be true, low, medium or high, not {setting!r}")
    detection = {"type": "semantic_vad", "eagerness": eagerness}
    return {"audio": {"input": {"turn_detection": detection}}}


class OpenAIRealtime(WebSocketService):
    """OpenAI Realtime, for `Bot(realtime=...)`. Its key is in `OPENAI_API_KEY`.

    - `model` and `voice` are the server's names for them. Without a voice it uses its own.
    - `language` is an ISO 639-1 hint for the user's transcripts. It defaults to the bot's language,
      if you chose one. `""` gives no hint.
    - `transcription_model` is the model that writes those transcripts.
    - `semantic_vad` has the server judge by the words whether the user has finished, in place of
      its silence timer. Give `True`, or how eager it should be: `"low"`, `"medium"` or `"high"`.
      The server does the waiting, and the session adds none.
    - `options` are merged into `session.update`, as in `{"audio": {"output": {"speed": 1.1}}}`.
      `None` is sent as `null`. They cannot switch speech detection off, or set `model`,
      `create_response`, `interrupt_response`, an audio format, `output_modalities`, `instructions`
      or `tools`.
    - `url` is the server's base. On Azure, a key goes in the `api-key` header and an Entra token
      goes as a bearer token.

    It reads the event names of both the beta and the GA protocol, but writes only GA.

    Making one raises `ConfigError` for a missing key or a bad setting. A connection that fails
    raises `ServiceError`. Cancelling a call closes its connection.
    """

    name = "openai"
    traits = TRAITS
    takes_context = True
    sample_rate = SAMPLE_RATE
    mic_rate = SAMPLE_RATE
    default_url = "wss://api.openai.com/v1/realtime"
    default_env = KEY_ENV
    reserved = ("model", "instructions", "tools")
    explain_close = staticmethod(explain_close)

    def __init__(
        self,
        model: str = "gpt-realtime-2.1",
        *,
        voice: str | None = None,
        language: str | None = None,
        transcription_model: str = DEFAULT_TRANSCRIPTION_MODEL,
        semantic_vad: bool | Eagerness = False,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(model, **settings)
        path = self._url.path.rstrip("/").removesuffix("/realtime") + "/realtime"
        self._url = self._url._replace(path=path)
        if (self._url.hostname or "").endswith(_AZURE):
            key = self._headers.get(self.key_header, "").removeprefix(self.key_prefix)
            if key and not key.startswith("eyJ"):  # An Entra token is a JWT, and stays a bearer.
                self._headers = {"api-key": key}
        if semantic_vad:
            self._options = merged(_semantic_vad(semantic_vad), self._options)
        self._voice = voice
        self._language = None if language is None else checked_language(language)
        self._transcription_model = transcription_model
        self.codec()  # A bad setting is refused now, not when a call begins.

    def in_language(self, code: str) -> Self:
        """This model for a bot's language, unless it has its own."""
        model = copy(self)
        model._language = base_code(code) if self._language is None else self._language
        return model

    def codec(self) -> OpenAIRealtimeCodec:
        return OpenAIRealtimeCodec(
            voice=self._voice,
            language=self._language,
            transcription_model=self._transcription_model,
            options=self._options,
            scrub=self.scrub,
        )

    def connect(self, query: Query | None = None) -> AbstractAsyncContextManager[Socket]:
        return super().connect({"model": [self.model], **(query or {})})
