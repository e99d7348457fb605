"""The microphone's way to the log, the provider and the ASR."""

import asyncio
from collections.abc import Callable

from orchestrator.runtime.ports import Samples
from orchestrator.runtime.realtime import RealtimeConnection
from turn_events.base import Input
from turn_events.inputs import MicAudio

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
        to_asr: Callable[[bytes], None] | None,
        has_ids: bool,
    ) -> None:
        self.open = True
        self.silenced = False
        self._append = append
        self._realtime = realtime
        self._to_asr = to_asr
        self._piece_ms = PIECE_MS if has_ids else LEVEL_PIECE_MS
        self._held: list[bytes] = []
        self._rate = self._held_bytes = self._piece_bytes = 0
        self._clock = asyncio.get_running_loop().time
        self._heard_at = 0.0

    def hear(self, pcm: bytes, rate: int) -> None:
        if not self.open:
            return
        if self.silenced:
            pcm = bytes(len(pcm))
        if self._realtime:
            self._realtime.hear(Samples(pcm, rate), is_loud(pcm))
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
        if self._to_asr:
            self._to_asr(pcm)

    def ask_for_final(self) -> None:
        if self._to_asr:
            self._to_asr(b"")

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
