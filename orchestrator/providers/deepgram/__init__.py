"""Deepgram's streaming speech recognition."""

from collections.abc import AsyncGenerator
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Self, Unpack
from urllib.parse import parse_qs

import anyio
from anyio.abc import TaskGroup

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.deepgram.codec import CLOSE_STREAM, FINALIZE, KEEP_ALIVE, DeepgramCodec
from orchestrator.providers.deepgram.flux import FORCE_END_TURN, FluxCodec
from orchestrator.providers.lifetimes import Report, now, relayed
from orchestrator.providers.network.messages import Json, merged
from orchestrator.providers.network.settings import Query, Settings, flat_fields
from orchestrator.providers.network.websocket import CLOSE_TIMEOUT_S
from orchestrator.providers.network.websocket_service import WebSocketService
from orchestrator.providers.segmenter import SILENCE_MS, checked_silence
from orchestrator.runtime.bot import RATES
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.microphone import is_loud
from orchestrator.runtime.ports import Heard, Microphone, Socket
from orchestrator.text.language import base_code

# Deepgram hangs up after 10 s with no frame, as while the user is muted.
KEEP_ALIVE_S = 4
# It answers noise too, with empty results. A connection that takes this much and does not is dead.
DEAD_S = 5
# A microphone that has sent nothing for this long has stopped.
STOPPED_S = 0.3
# From these odds on, Flux gives the words before a pause, so that a reply can be begun.
EAGER_THRESHOLD = 0.4

# Deepgram refuses a region that it does not list, so any other is left off.
_REGIONAL = (
    *("de-CH", "en-AU", "en-GB", "en-IN", "en-NZ", "en-US", "es-419", "fr-CA", "nl-BE"),
    *("pt-BR", "pt-PT", "zh-CN", "zh-Hans", "zh-Hant", "zh-HK", "zh-TW"),
)
_STREAM_FORMAT = ("encoding", "sample_rate", "channels", "multichannel", "interim_results")


class Deepgram(WebSocketService):
    """Deepgram's streaming ASR, with a connection for each call. Its key is in `DEEPGRAM_API_KEY`.

    - `model` is Deepgram's name for it. One that begins with `flux` uses `/v2/listen`, and any
      other uses `/v1/listen`.
    - `language` is Deepgram's code, by default the bot's language. In English, Nova is asked for
      `filler_words`, since a last "um" says that the caller will go on. For multilingual Flux it is
      the `language_hint`, and `"multi"` gives none. English Flux refuses any other language.
    - `silence_ms` is the pause after which Deepgram gives a final unasked, from 100 to 5000. It
      neither ends the user's turn nor adds to the endpointing wait.
    - `options` are more query parameters. They cannot set the model, the audio format or
      `interim_results`. For Flux they can change `eager_eot_threshold`, which is 0.4, and
      `eot_timeout_ms`, which is 1000 or `silence_ms` if that is more.

    With Nova, `is_final` gives a final, and speech ends at `speech_final`, at `UtteranceEnd` or
    with the answer to a `Finalize`. With Flux, speech begins at `StartOfTurn` or `TurnResumed`, and
    ends with a final at `EagerEndOfTurn` or `EndOfTurn`.

    While the user is muted, `KeepAlive` holds the connection open. Flux has no such message, and
    relies on WebSocket pings. Flux must hear a pause to judge it, so it is sent `ForceEndTurn` only
    when the microphone stops.

    Making one raises `ConfigError` for a missing key or a bad setting.
    """

    name = "deepgram"
    default_url = "wss://api.deepgram.com/v1/listen"
    default_env = "DEEPGRAM_API_KEY"
    mic_rates = RATES
    key_prefix = "Token "
    reserved = ("model", *_STREAM_FORMAT)

    def __init__(
        self,
        model: str = "nova-3",
        *,
        language: str | None = None,
        silence_ms: int = SILENCE_MS,
        **settings: Unpack[Settings],
    ) -> None:
        self._is_flux = str(model).strip().startswith("flux")
        if self._is_flux:
            self.default_url = self.default_url.replace("/v1/", "/v2/")
        super().__init__(model, **settings)
        if taken := parse_qs(self._url.query).keys() & _STREAM_FORMAT:
            raise ConfigError(f"url cannot set {min(taken)}: the provider sets it")
        give_up_ms = max(1000, checked_silence(silence_ms))
        query: Json = {"model": self.model, "encoding": "linear16"}
        if self._is_flux:
            query |= {"eager_eot_threshold": EAGER_THRESHOLD, "eot_timeout_ms": give_up_ms}
        else:
            query |= {"interim_results": True, "punctuate": True}
            query |= {"endpointing": silence_ms, "utterance_end_ms": give_up_ms}
        self._fields, self._language = query, language
        self._query = self._query_in("en" if language is None else language)

    def _query_in(self, language: str) -> Query:
        named = _flux_language(self.model, language) if self._is_flux else _nova_language(language)
        return flat_fields(merged(self._fields | named, self._options, drop_none=True))

    def in_language(self, code: str) -> Self:
        """This ASR for a bot's language, unless it has its own."""
        if self._language is not None:
            return self
        asr = copy(self)
        is_listed = code in _REGIONAL and not self._is_flux
        asr._query = self._query_in(code if is_listed else base_code(code))
        return asr

    def __call__(self, microphone: Microphone) -> AsyncGenerator[Heard]:
        """Listen until closed or cancelled, either of which ends the stream and its connection.

        What was said while connecting is sent too. Raises `ServiceError` if the connection fails,
        or if Deepgram reports an error or sends an unreadable frame.
        """
        return relayed(partial(self._listen, microphone))

    async def _listen(self, microphone: Microphone, report: Report[Heard]) -> None:
        codec = FluxCodec() if self._is_flux else DeepgramCodec()
        async with self.connect({**self._query, "sample_rate": [str(microphone.rate)]}) as socket:
            uplink = _Uplink(socket)
            try:
                async with task_group() as group:
                    if self._is_flux:
                        group.start_soon(uplink.stream_to_flux, microphone, group)
                    else:
                        group.start_soon(uplink.stream, microphone)
                        group.start_soon(uplink.keep_alive)
                    while True:
                        frame = await socket.recv()
                        uplink.note_answer()
                        for output in codec.decode(frame):
                            if isinstance(output, str):
                                group.start_soon(uplink.send, output)
                            else:
                                await report(output)
            except ServiceError as error:
                for ended in codec.close():
                    await report(ended)
                raise error.reworded(self.scrub(str(error))) from None
            finally:
                with anyio.move_on_after(CLOSE_TIMEOUT_S):
                    await uplink.send(CLOSE_STREAM)


def _nova_language(language: str) -> Json:
    # A last "um" says that more is to come.
    fillers = {"filler_words": True} if language.lower().startswith("en") else {}
    return {"language": language, **fillers}


def _flux_language(model: str, language: str) -> Json:
    if "-multi" in model:
        return {} if language == "multi" else {"language_hint": language}
    if not language.startswith("en"):
        raise ConfigError(f"{model} hears only English: for {language}, use flux-general-multi")
    return {}


class _Uplink:
    def __init__(self, socket: Socket) -> None:
        self._socket = socket
        self._idle = True
        self._unanswered_bytes = 0
        """Sent since the first sound that has had no frame after it."""
        self._unanswered_at = 0.0

    def note_answer(self) -> None:
        self._unanswered_bytes = 0

    def _check_alive(self, frame: bytes, rate: int) -> None:
        if self._unanswered_bytes:
            self._unanswered_bytes += len(frame)
            if min(self._unanswered_bytes / (2 * rate), now() - self._unanswered_at) > DEAD_S:
                raise ServiceError("connection", "Deepgram's connection stopped answering")
        elif is_loud(frame):
            self._unanswered_bytes, self._unanswered_at = len(frame), now()

    async def send(self, frame: str | bytes) -> None:
        """A send fails only on a closed connection, which the reader reports."""
        self._idle = False
        with suppress(ServiceError):
            await self._socket.send(frame)

    async def stream(self, microphone: Microphone) -> None:
        """An empty frame asks for a final. Sent as it is, it would end the stream."""
        async for frame in microphone:
            self._check_alive(frame, microphone.rate)
            await self.send(frame or FINALIZE)

    async def stream_to_flux(self, microphone: Microphone, group: TaskGroup) -> None:
        """Flux needs to hear a pause to judge it. It is asked for a final only if audio stops."""
        async for frame in microphone:
            self._check_alive(frame, microphone.rate)
            if frame:
                await self.send(frame)
            else:
                self._idle = True
                group.start_soon(self._end_turn_if_idle)

    async def _end_turn_if_idle(self) -> None:
        await anyio.sleep(STOPPED_S)
        if self._idle:
            await self.send(FORCE_END_TURN)

    async def keep_alive(self) -> None:
        while True:
            self._idle = True
            await anyio.sleep(KEEP_ALIVE_S)
            if self._idle:
                await self.send(KEEP_ALIVE)
