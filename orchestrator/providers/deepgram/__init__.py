"""Deepgram's streaming speech recognition."""

from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from typing import Unpack
from urllib.parse import parse_qs

import anyio

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.deepgram.codec import CLOSE_STREAM, FINALIZE, KEEP_ALIVE, DeepgramCodec
from orchestrator.providers.lifetimes import Report, relayed
from orchestrator.providers.network.messages import merged
from orchestrator.providers.network.settings import Settings, flat_fields
from orchestrator.providers.network.websocket import CLOSE_TIMEOUT_S
from orchestrator.providers.network.websocket_service import WebSocketService
from orchestrator.providers.segmenter import SILENCE_MS, Heard, checked_silence
from orchestrator.runtime.bot import RATES
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.ports import Microphone, Socket

# Deepgram hangs up after 10 s with no frame, as while the user is muted.
KEEP_ALIVE_S = 4

_STREAM_FORMAT = ("encoding", "sample_rate", "channels", "multichannel", "interim_results")


class Deepgram(WebSocketService):
    """An `Asr` with a connection for each call.

    Its key is in `DEEPGRAM_API_KEY`, and `options` go into the query. Making one raises
    `ConfigError` for a missing key or a bad setting.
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
        language: str = "en",
        silence_ms: int = SILENCE_MS,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(model, **settings)
        if self.model.startswith("flux"):
            raise ConfigError("Flux models speak another protocol: use one such as nova-3")
        if taken := parse_qs(self._url.query).keys() & _STREAM_FORMAT:
            raise ConfigError(f"url cannot set {min(taken)}: the provider sets it")
        query = {
            "model": self.model,
            "language": language,
            "encoding": "linear16",
            "interim_results": True,
            "punctuate": True,
            "endpointing": checked_silence(silence_ms),
            "utterance_end_ms": max(1000, silence_ms),
        }
        self._query = flat_fields(merged(query, self._options, drop_none=True))

    def __call__(self, microphone: Microphone) -> AsyncGenerator[Heard]:
        """Listen until closed or cancelled, either of which ends the stream and its connection.

        What was said while connecting is sent too. Raises `ServiceError` if the connection fails,
        or if Deepgram reports an error or sends an unreadable frame.
        """
        return relayed(partial(self._listen, microphone))

    async def _listen(self, microphone: Microphone, report: Report[Heard]) -> None:
        codec = DeepgramCodec()
        async with self.connect({**self._query, "sample_rate": [str(microphone.rate)]}) as socket:
            uplink = _Uplink(socket)
            try:
                async with task_group() as group:
                    group.start_soon(uplink.stream, microphone)
                    group.start_soon(uplink.keep_alive)
                    while True:
                        for output in codec.decode(await socket.recv()):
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


class _Uplink:
    def __init__(self, socket: Socket) -> None:
        self._socket = socket
        self._idle = True

    async def send(self, frame: str | bytes) -> None:
        """A send fails only on a closed connection, which the reader reports."""
        self._idle = False
        with suppress(ServiceError):
            await self._socket.send(frame)

    async def stream(self, microphone: Microphone) -> None:
        """An empty frame asks for a final. Sent as it is, it would end the stream."""
        async for frame in microphone:
            await self.send(frame or FINALIZE)

    async def keep_alive(self) -> None:
        while True:
            self._idle = True
            await anyio.sleep(KEEP_ALIVE_S)
            if self._idle:
                await self.send(KEEP_ALIVE)
