"""The microphone's way to the log, the provider and the ASR, which is restarted when it fails."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable

import anyio

from orchestrator.runtime.loggable import accepted, countable, diagnose
from orchestrator.runtime.ports import Asr, Samples
from orchestrator.runtime.realtime import RealtimeConnection
from orchestrator.runtime.tasks import close_stream
from turn_events.base import Input
from turn_events.inputs import Fault, MicAudio, SpeechEnded, SpeechStarted, UserText

# A minute of 20 ms frames. Past that the oldest are lost.
MAX_UNREAD_FRAMES = 3000
RESTART_WAITS_S = (0.1, 0.5, 2.0)
# With the log's commits 100 ms apart, a killed call still lacks under 250 ms.
PIECE_MS = 140
# Where the level says whose output is coming, the core needs to hear of it sooner.
LEVEL_PIECE_MS = 100

_PAUSE_S = LEVEL_PIECE_MS / 1000
_QUIET_HIGH_BYTES = bytes((0, 1, 254, 255))


def is_loud(pcm: bytes) -> bool:
    """Whether any sample passes about -36 dBFS, judged by high bytes alone."""
    return bool(pcm[1::2].translate(None, _QUIET_HIGH_BYTES))


class MicInput:
    """Passes each microphone frame on, and logs them in pieces: frames would be most of a log."""

    def __init__(
        self,
        append: Callable[[Input, bytes], None],
        realtime: RealtimeConnection | None,
        recognizer: "Recognizer | None",
        has_ids: bool,
    ) -> None:
        self.open = True
        self._append = append
        self._realtime = realtime
        self._recognizer = recognizer
        self._piece_ms = PIECE_MS if has_ids else LEVEL_PIECE_MS
        self._held: list[bytes] = []
        self._rate = self._held_bytes = self._piece_bytes = 0
        self._clock = asyncio.get_running_loop().time
        self._heard_at = 0.0

    def hear(self, pcm: bytes, rate: int) -> None:
        if not self.open:
            return
        if self._realtime:
            self._realtime.send_media(Samples(pcm, rate))
        now = self._clock()
        if rate != self._rate or now - self._heard_at > _PAUSE_S:
            self.flush()
            self._rate = rate
        self._heard_at = now
        self._held.append(pcm)
        self._held_bytes += len(pcm)
        if self._held_bytes >= self._piece_bytes:
            self._log_piece(0)
            self._piece_bytes = rate * self._piece_ms // 500
        if self._recognizer:
            self._recognizer.feed(pcm)

    def flush(self) -> None:
        """Log what is held. The next frame is logged at once, so a start is never late."""
        self._piece_bytes = 0
        if self._held:
            ago = self._clock() - self._heard_at
            self._log_piece(round(ago * 1000) if ago > _PAUSE_S else 0)

    def _log_piece(self, ago_ms: int) -> None:
        pcm = b"".join(self._held)
        self._held, self._held_bytes = [], 0
        self._append(MicAudio(len(pcm), self._rate, is_loud(pcm), ago_ms), pcm)


class Recognizer:
    """Runs the ASR, and is the `Microphone` that it is given."""

    def __init__(self, asr: Asr, rate: int, append: Callable[[Input], None]) -> None:
        self.rate = rate
        self._asr = asr
        self._append = append
        self._consume: Callable[[bytes], object] = self._keep
        self._unread: deque[bytes] = deque(maxlen=MAX_UNREAD_FRAMES)
        self._arrived = asyncio.Event()
        self._fed_bytes = self._offset_ms = self._failures = 0

    def feed(self, pcm: bytes) -> None:
        """An empty frame asks for a final."""
        self._fed_bytes += len(pcm)
        try:
            self._consume(pcm)
        except Exception as error:
            self._consume = self._keep
            failure, detail = diagnose(error, "ASR")
            self._append(Fault("asr", detail, failure))

    def _keep(self, pcm: bytes) -> None:
        self._unread.append(pcm)
        self._arrived.set()

    def pipe(self, consume: Callable[[bytes], object]) -> None:
        while self._unread:
            consume(self._unread.popleft())
        self._consume = consume

    def emit(self, heard: SpeechStarted | SpeechEnded | UserText) -> None:
        event = accepted(heard, "an ASR", (SpeechStarted, SpeechEnded, UserText))
        if isinstance(event, UserText):  # A log that held `None` or 1 there could not be read.
            event.final, event.end_of_turn = bool(event.final), bool(event.end_of_turn)
        if not isinstance(event, SpeechStarted) and event.audio_ms is not None:
            # Times count from the call's first frame, and not from the stream's.
            event.audio_ms = countable(event.audio_ms + self._offset_ms)
        self._append(event)
        if isinstance(event, UserText):
            self._failures = 0

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            while self._unread:
                yield self._unread.popleft()
            self._arrived.clear()
            await self._arrived.wait()

    async def run(self) -> None:
        while True:
            read = self._fed_bytes - sum(map(len, self._unread))
            self._offset_ms = read * 500 // self.rate
            try:
                stream = self._asr(self)
                try:
                    async for heard in stream:
                        self.emit(heard)
                    return
                finally:
                    self._consume = self._keep
                    await close_stream(stream)
            except Exception as error:
                failure, detail = diagnose(error, "ASR")
            last = failure == "auth" or self._failures == len(RESTART_WAITS_S)
            # The user is told that words may be lost, and again only if the ASR stays down.
            self._append(Fault("asr", detail, failure if last or not self._failures else None))
            if last:
                return
            await anyio.sleep(RESTART_WAITS_S[self._failures])
            self._failures += 1
