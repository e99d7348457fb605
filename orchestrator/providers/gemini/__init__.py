"""Gemini Live, as a speech-to-speech provider."""

import re
from copy import copy
from typing import Self, Unpack, get_args

from orchestrator.errors import ConfigError, ServiceError, blaming
from orchestrator.providers.gemini.codec import DEFAULT_MODEL, CueChannel, GeminiCodec
from orchestrator.providers.gemini.frames import REPLY_RATE, camel_keys, parse_client
from orchestrator.providers.network.messages import UNREADABLE, Cause, merged
from orchestrator.providers.network.settings import Settings, checked_language
from orchestrator.providers.network.websocket_service import WebSocketService, closed_by
from orchestrator.runtime.bot import RATES
from orchestrator.runtime.ports import Setup
from turn_events.inputs import Traits

__all__ = ["TRAITS", "Gemini", "GeminiCodec", "explain_close"]

TRAITS = Traits(hears=True, starts_replies=True, can_switch=True)

PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"

_ABOUT_HANDLE = r"\bhandle\b|session not found"
# One code has many causes, so the reason is read first.
_REASONS: dict[str, Cause] = {
    "api[ _]?key|unregistered caller|authenticat|credential|permission|denied access": (
        "auth",
        "check the API key",
    ),
    "quota|rate limit|billing|resource.*exhausted": ("service", "a quota or rate limit ran out"),
    "goaway|session duration": ("connection", "the connection reached its time limit"),
}
_CODES: dict[int, Cause] = {
    1007: ("service", "check the voice, options, tools and cue_channel, or the context is full"),
    1008: ("service", "check the model's name, and that it supports what was asked"),
}


def explain_close(code: int, reason: str) -> ServiceError:
    """A close frame as an error that names its likely cause."""
    if re.search(_ABOUT_HANDLE, reason, re.IGNORECASE):  # The reason may quote the handle.
        return closed_by("Gemini", code, "", ("service", "the session could not be resumed"))
    named = (cause for words, cause in _REASONS.items() if re.search(words, reason, re.IGNORECASE))
    return closed_by("Gemini", code, reason, next(named, _CODES.get(code)))


class Gemini(WebSocketService):
    """Gemini Live, for `Bot(realtime=...)`. Its key is in `GEMINI_API_KEY`.

    - `model` is a Live model. A name with no `/` gets the prefix `models/`.
    - `voice` is one of Google's prebuilt voices. Without it the model uses its own.
    - `language` is a BCP 47 hint for the user's transcripts. It defaults to the bot's language, if
      you chose one. `""` gives no hint.
    - `cue_channel` says how a cue is sent: as `"client_content"`, or as `"realtime_input"` text.
      Try the second if a cue closes the connection with code 1007.
    - `options` are merged into the `setup` frame, in camel or snake case. Their `tools` are added
      to the bot's own. They cannot set the model, the instructions or a resumption handle.
    - `url` is a `ws://` or `wss://` URL, in place of Google's `v1beta` endpoint. One with no path
      gets the standard path. The key goes in the `x-goog-api-key` header.

    The microphone and images go as `realtimeInput`, and a tool's result as a `toolResponse`, under
    `output` or `error`. Audio goes at the microphone's own rate, and 16 kHz is Gemini's native one.

    A resumption handle is kept only in memory, and a close reason that may quote it is left out of
    the error. If Gemini refuses the handle, the next attempt uses the history.

    Making one raises `ConfigError` for a missing key or a bad setting. A connection that fails
    raises `ServiceError`. Cancelling a call closes its connection.
    """

    name = "gemini"
    traits = TRAITS
    sample_rate = REPLY_RATE
    mic_rates = RATES
    default_env = "GEMINI_API_KEY"
    key_header = "x-goog-api-key"
    key_prefix = ""
    reserved = ("model", "systemInstruction", "system_instruction")
    default_url = f"wss://generativelanguage.googleapis.com{PATH}"
    explain_close = staticmethod(explain_close)

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        voice: str | None = None,
        language: str | None = None,
        cue_channel: CueChannel = "client_content",
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(model, **settings)
        if cue_channel not in get_args(CueChannel):
            raise ConfigError('cue_channel must be "client_content" or "realtime_input"')
        self._has_language = language is not None
        self._hint(checked_language(language))
        self._voice = voice
        self._cue_channel = cue_channel
        with blaming("options do not make a valid setup frame", *UNREADABLE, TypeError):
            sent = parse_client(self.codec().encode(Setup())[0]).setup
        if sent and sent.session_resumption and sent.session_resumption.handle:
            raise ConfigError("options cannot set a resumption handle: each call has its own")

    def _hint(self, language: str) -> None:
        if language:
            hint = {"inputAudioTranscription": {"languageCodes": [language]}}
            self._options = merged(hint, camel_keys(self._options))

    def in_language(self, code: str) -> Self:
        """This model for a bot's language, unless it has its own."""
        model = copy(self)
        model._hint("" if self._has_language else code)
        return model

    def codec(self) -> GeminiCodec:
        return GeminiCodec(
            self.model, voice=self._voice, cue_channel=self._cue_channel, options=self._options
        )
