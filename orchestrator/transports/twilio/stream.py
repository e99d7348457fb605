"""One phone call, as a two-way Twilio Media Stream: base64 mu-law at 8 kHz, in JSON frames."""

import warnings
from collections.abc import Callable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from orchestrator.runtime.keys import KEYS
from orchestrator.runtime.resampling import resampler
from orchestrator.runtime.session import Session
from orchestrator.transports.calls.audio import RemoteMicrophone, RemoteSpeaker
from orchestrator.transports.calls.line import Dropped, Line, decode

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import audioop  # From Python 3.13, audioop-lts provides it.

__all__ = ["RATE", "Start", "TwilioSpeaker", "audioop", "listen", "read_start"]

RATE = 8000
MARK_MS = 150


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


class Dtmf(Struct):
    digit: str = ""


class Frame(Struct, rename="camel", omit_defaults=True):
    event: str
    stream_sid: str = ""
    start: Start | None = None
    media: Media | None = None
    mark: Mark | None = None
    dtmf: Dtmf | None = None


_DECODER = msgspec.json.Decoder(Frame)


class TwilioSpeaker(RemoteSpeaker):
    """A mark's name is its stretch and its position, so one that a clear returns is not heard."""

    def __init__(self, rate: int, line: Line, stream: str) -> None:
        super().__init__(rate)
        self._line = line
        self._stream = stream
        self._resample = resampler(rate, RATE)
        self._marked = 0

    def on_mark(self, mark: Mark) -> None:
        self.report(*map(int, mark.name.split(":")))
        self._mark_if_due()

    def _send_audio(self, pcm: bytes, end: int) -> None:
        if audio := audioop.lin2ulaw(self._resample(pcm), 2):
            self._line.send(Frame("media", self._stream, media=Media(audio)))
        self._mark_if_due()

    def _mark_if_due(self) -> None:
        """Marks are `MARK_MS` apart. The audio's end gets one when no other is still to return."""
        unmarked = self._sent - self._marked
        if unmarked >= self._bytes(MARK_MS) or (unmarked and self._reported >= self._marked):
            self._marked = self._sent
            name = f"{self.stretch}:{self._sent}"
            self._line.send(Frame("mark", self._stream, mark=Mark(name)))

    def _send_clear(self) -> None:
        self._resample = resampler(self.rate, RATE)
        self._marked = 0
        self._line.send(Frame("clear", self._stream))


async def read_start(line: Line) -> Start:
    while (frame := decode(_DECODER, await line.receive())).event == "connected":
        pass
    if frame.start is None:
        raise Dropped("malformed")
    return frame.start


async def listen(
    line: Line,
    session: Session,
    speaker: TwilioSpeaker,
    overhear: Callable[[bytes], None] | None = None,
) -> None:
    """Return when the caller hangs up. Unknown events and keys are passed over."""
    microphone = RemoteMicrophone(session, RATE)
    while (frame := decode(_DECODER, await line.receive())).event != "stop":
        if frame.media is not None and frame.media.track == "inbound":
            microphone.hear(pcm := audioop.ulaw2lin(frame.media.payload, 2))
            if overhear:
                overhear(pcm)
        elif frame.mark is not None:
            speaker.on_mark(frame.mark)
        elif frame.dtmf is not None and frame.dtmf.digit in KEYS:
            session.press(frame.dtmf.digit)
