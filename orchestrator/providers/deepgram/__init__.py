"""Deepgram's streaming speech recognition."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Unpack
from urllib.parse import parse_qs

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.deepgram.codec import CLOSE_STREAM, FINALIZE, KEEP_ALIVE, DeepgramCodec
from orchestrator.providers.network.messages import merged
from orchestrator.providers.network.settings import Settings, flat_fields
from orchestrator.providers.network.websocket import CLOSE_TIMEOUT_S
from orchestrator.providers.network.websocket_service import WebSocketService
from orchestrator.providers.segmenter import SILENCE_MS, Heard, checked_silence
from orchestrator.runtime.microphone import MAX_UNREAD_FRAMES
from orchestrator.runtime.ports import Microphone, Socket

# Deepgram hangs up after 10 s with no frame, as while the user is muted.
KEEP_ALIVE_S = 4

_STREAM_FORMAT = ("encoding", "sample_rate", "channels", "multichannel", "interim_results")


class Deepgram(WebSocketService):
    """An `Asr` with a connection for each call.

    Its key is in `DEEPGRAM_API_KEY`, and `options` go into the query.
    """

    name = "deepgram"
    default_url = "wss://api.deepgram.com/v1/listen"
    default_env = "DEEPGRAM_API_KEY"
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

    async def __call__(self, microphone: Microphone) -> AsyncGenerator[Heard]:
        """Listen until closed or cancelled. What was said while connecting is sent too."""
        codec = DeepgramCodec()
        async with self.connect({**self._query, "sample_rate": [str(microphone.rate)]}) as socket:
            uplink = _Uplink(socket)
            microphone.pipe(uplink.put)
            sending = asyncio.create_task(uplink.run())
            try:
                while True:
                    for output in codec.decode(await socket.recv()):
                        if isinstance(output, str):
                            uplink.put(output)
                        else:
                            yield output
            except ServiceError as error:
                for ended in codec.close():
                    yield ended
                raise ServiceError(error.failure, self.scrub(str(error))) from None
            finally:
                sending.cancel()
                await asyncio.wait([sending])
                with suppress(ServiceError, TimeoutError):
                    async with asyncio.timeout(CLOSE_TIMEOUT_S):
                        await socket.send(CLOSE_STREAM)


class _Uplink:
    def __init__(self, socket: Socket) -> None:
        self._send = socket.send
        self._unsent: deque[str | bytes] = deque(maxlen=MAX_UNREAD_FRAMES)
        self._arrived = asyncio.Event()
        self._busy = True

    def put(self, frame: str | bytes) -> None:
        """An empty frame asks for a final. Sent as it is, it would end the stream."""
        self._unsent.append(frame or FINALIZE)
        self._busy = True
        self._arrived.set()

    async def run(self) -> None:
        """A send fails only on a closed connection, which the reader reports."""
        self._keep_alive()
        try:
            with suppress(ServiceError):
                while True:
                    while self._unsent:
                        await self._send(self._unsent.popleft())
                    self._arrived.clear()
                    await self._arrived.wait()
        finally:
            self._timer.cancel()

    def _keep_alive(self) -> None:
        """One slow timer, where a timeout for each frame would cost more than sending it."""
        if not self._busy:
            self.put(KEEP_ALIVE)
        self._busy = False
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_S, self._keep_alive)
