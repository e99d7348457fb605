"""One phone call, as a two-way Twilio Media Stream: base64 mu-law at 8 kHz, in JSON frames."""

import asyncio
import warnings
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from orchestrator.runtime.resampling import resampler
from orchestrator.runtime.session import Session
from orchestrator.transports.calls.audio import PIECE_MS, RemoteMicrophone, RemoteSpeaker
from orchestrator.transports.calls.line import Dropped, Line, decode

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import audioop  # From Python 3.13, audioop-lts provides it.

__all__ = ["RATE", "Start", "TwilioSpeaker", "audioop", "listen", "read_start"]

RATE = 8000
# The resampler's last samples wait for more audio until Twilio has only this much left to play.
TAIL_MARGIN_S = 0.3
TAIL_WAIT_S = 0.05


class MediaFormat(Struct, rename="camel"):
    encoding: Literal["audio/x-mulaw"]
    sample_rate: Literal[8000]
    channels: Literal[1]


class Start(Struct, rename="camel"):
    stream_sid: Annotated[str, Meta(max_length=64)]
    call_sid: str
    media_format: MediaFormat
    custom_parameters: dict[str, str] = {}


class Media(Struct, omit_defaults=True):
    payload: bytes
    track: str = "inbound"


class Mark(Struct):
    name: Annotated[str, Meta(pattern=r"\A[0-9]{1,16}:[0-9]{1,16}\Z")]


class Frame(Struct, rename="camel", omit_defaults=True):
    event: str
    stream_sid: str = ""
    start: Start | None = None
    media: Media | None = None
    mark: Mark | None = None


_DECODER = msgspec.json.Decoder(Frame)


class TwilioSpeaker(RemoteSpeaker):
    """A mark's name is its stretch and its position, so one that a clear returns is not heard."""

    def __init__(self, rate: int, line: Line, stream: str) -> None:
        super().__init__(rate)
        self._line = line
        self._stream = stream
        # A speaker's methods are plain functions, for which anyio has no timer.
        self._tail_timer: asyncio.TimerHandle | None = None
        self._restart_filter(0)

    def on_mark(self, mark: Mark) -> None:
        self.report(*map(int, mark.name.split(":")))

    def _restart_filter(self, position: int) -> None:
        if self._tail_timer is not None:
            self._tail_timer.cancel()
        self._resample = resampler(self.rate, RATE)
        self._filter_began = self._marked = position
        self._filtered = 0

    def _send_audio(self, pcm: bytes, end: int) -> None:
        self._send_media(self._resample(pcm))
        position = self._filter_began + self._filtered * self.rate // RATE * 2
        if position - self._marked >= self._bytes(PIECE_MS / 2):
            self._send_mark(position)
        if self._tail_timer is not None:
            self._tail_timer.cancel()
        queued_s = (end - self._with_no_delay.position()) / 2 / self.rate
        wait = max(TAIL_WAIT_S, queued_s - TAIL_MARGIN_S)
        self._tail_timer = asyncio.get_running_loop().call_later(wait, self._send_tail, end)

    def _send_tail(self, end: int) -> None:
        self._send_media(self._resample(b"", last=True))
        if self._marked < end:
            self._send_mark(end)
        self._restart_filter(end)

    def _send_clear(self) -> None:
        self._restart_filter(0)
        self._line.send(Frame("clear", self._stream))

    def _send_media(self, pcm: bytes) -> None:
        if pcm:
            self._filtered += len(pcm) // 2
            self._line.send(Frame("media", self._stream, media=Media(audioop.lin2ulaw(pcm, 2))))

    def _send_mark(self, position: int) -> None:
        self._marked = position
        self._line.send(Frame("mark", self._stream, mark=Mark(f"{self.stretch}:{position}")))


async def read_start(line: Line) -> Start:
    while (frame := decode(_DECODER, await line.receive())).event == "connected":
        pass
    if frame.start is None:
        raise Dropped("malformed")
    return frame.start


async def listen(line: Line, session: Session, speaker: TwilioSpeaker) -> None:
    """Return when the caller hangs up. Key presses and unknown events are passed over."""
    microphone = RemoteMicrophone(session, RATE)
    while (frame := decode(_DECODER, await line.receive())).event != "stop":
        if frame.media is not None and frame.media.track == "inbound":
            microphone.hear(audioop.ulaw2lin(frame.media.payload, 2))
        elif frame.mark is not None:
            speaker.on_mark(frame.mark)
