"""A TTS behind an OpenAI-compatible /audio/speech."""

import re
from collections.abc import AsyncGenerator
from typing import Unpack

import httpx2

from orchestrator.errors import ServiceError
from orchestrator.providers.network.http import media_type, read_body
from orchestrator.providers.network.settings import Settings
from orchestrator.providers.openai.endpoint import OpenAIEndpoint
from orchestrator.providers.openai.protocol import SAMPLE_RATE

_OTHER_TYPE = re.compile(r"^text/|mpeg|mp3|mp4|aac|ogg|opus|flac|webm|law$|pcm[au]$")
# Raw PCM has no header, so it is known by having none of these.
_OTHER_START = re.compile(
    rb"(?P<WAV>RIFF)|(?P<MP3>ID3|\xff[\xfb\xf3\xf2\xe3])|(?P<Ogg>OggS)|(?P<FLAC>fLaC)"
    rb'|(?P<JSON>\s*\[?\{\s*"\w)|(?P<HTML>\s*<(?i:!doc|html|\?xml))'
)
_START_BYTES = 16


class OpenAISpeech(OpenAIEndpoint):
    """A TTS behind an OpenAI-compatible `/audio/speech`. Its key is in `OPENAI_API_KEY`.

    - `model` and `voice` are the server's names for them.
    - `options` add fields to each request, such as `speed`. They cannot set `model`, `input`,
      `response_format` or `stream_format`.

    The server must send raw mono PCM16 at 24 kHz. WAV, MP3, Ogg, FLAC, JSON or HTML is a failure,
    and is never played. Making one raises `ConfigError` for a missing key or a bad setting.
    """

    path = "/audio/speech"
    reserved = ("input", "response_format", "stream_format")
    sample_rate = SAMPLE_RATE

    def __init__(self, model: str, *, voice: str = "alloy", **settings: Unpack[Settings]) -> None:
        super().__init__(model, **settings)
        self._fields = self.with_options(voice=voice, response_format="pcm")

    async def __call__(self, text: str) -> AsyncGenerator[bytes]:
        """Mono PCM16 as it arrives. A piece may end in the middle of a sample.

        Raises `ServiceError` if the server fails, or sends no audio or another format. Closing or
        cancelling the stream hangs up on the server.
        """
        async with self.post_json({**self._fields, "input": text}) as response:
            await self._check_type(response)
            pieces = response.aiter_bytes()
            start = b""
            while len(start) < _START_BYTES and (piece := await anext(pieces, b"")):
                start += piece
            if not start:
                raise ServiceError("no_audio", "the server sent no audio")
            if other := _OTHER_START.match(start):
                raise _not_pcm(str(other.lastgroup))
            yield start
            async for piece in pieces:
                yield piece

    async def _check_type(self, response: httpx2.Response) -> None:
        kind = media_type(response)
        if kind.endswith("json"):
            raise _not_pcm(f"JSON ({self.explain(await read_body(response))})")
        if _OTHER_TYPE.search(kind):
            raise _not_pcm(kind)


def _not_pcm(found: str) -> ServiceError:
    return ServiceError("malformed", f"raw PCM was asked for, but the server sent {found}")
