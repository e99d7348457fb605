"""A speaker and a microphone at the far end of a connection."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque

from orchestrator.runtime.resampling import resampler
from orchestrator.runtime.session import Session
from orchestrator.runtime.speakers import ClockSpeaker
from orchestrator.transports.calls.line import Allowance, Dropped

PIECE_MS = 100
# Enough to ride out a slow network, and little enough that a clear does not queue behind it.
LEAD_MS = 1500
MAX_GUESS_MS = 300
MAX_MIC_SPEED = 1.5
"""Seconds of a caller's audio a second, in bursts of 20 s. More ends the call as a `flood`."""
MIC_BURST_S = 20


class RemoteSpeaker(ABC):
    """Its position is the peer's last report, carried forward a short way by the clock.

    That is never past what the peer could have played by now, whatever it reports, and only a
    report can bring it to the end of the audio. Each clear begins a new `stretch`. Reports count
    bytes within their stretch, so one that crosses a clear counts for nothing.
    """

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self.stretch = 0
        self._clock = asyncio.get_running_loop().time  # anyio's cannot be read in a timer.
        self._earlier = 0
        self._begin_stretch()

    def _begin_stretch(self) -> None:
        self._unsent: deque[bytes] = deque()
        self._with_no_delay = ClockSpeaker(self.rate)
        self._sent = self._reported = self._unbroken = self._heard = 0
        self._reported_at = 0.0

    @abstractmethod
    def _send_audio(self, pcm: bytes, end: int) -> None:
        """Send a piece, which ends at byte `end` of the stretch."""

    @abstractmethod
    def _send_clear(self) -> None: ...

    def play(self, pcm: bytes) -> None:
        size = self._bytes(PIECE_MS)
        self._unsent.extend(pcm[at : at + size] for at in range(0, len(pcm), size))
        self._send_due()

    def clear(self) -> None:
        self._earlier = self.position()
        self.stretch += 1
        self._begin_stretch()
        self._send_clear()

    def position(self) -> int:
        return self._earlier + self._advance()

    def report(self, stretch: int, played: int) -> None:
        """The peer has just played this many bytes of a stretch."""
        if stretch == self.stretch and played >= self._reported:
            self._reported, self._reported_at = min(played & ~1, self._sent), self._clock()
            self._unbroken = self._sent
            self._send_due()

    def _advance(self) -> int:
        likely = max(self._reported, min(self._guess(), self._unbroken - 2))
        self._heard = max(self._heard, min(likely, self._with_no_delay.position()))
        return self._heard

    def _guess(self) -> int:
        since_ms = (self._clock() - self._reported_at) * 1000
        return self._reported + self._bytes(min(since_ms, MAX_GUESS_MS))

    def _send_due(self) -> None:
        limit = self._advance() + self._bytes(LEAD_MS)
        still_playing = self._unbroken == self._sent > self._guess()
        while self._unsent and self._sent < limit:
            pcm = self._unsent.popleft()
            self._sent += len(pcm)
            self._with_no_delay.play(pcm)
            self._send_audio(pcm, self._sent)
        if still_playing:
            self._unbroken = self._sent

    def _bytes(self, ms: float) -> int:
        return round(ms * self.rate / 1000) * 2


class RemoteMicrophone:
    """Hands a caller's audio to a session at the bot's rate, and not much faster than real time."""

    def __init__(self, session: Session, rate: int) -> None:
        self._session = session
        self._seconds = Allowance(MAX_MIC_SPEED, MIC_BURST_S)
        self.set_rate(rate)

    def set_rate(self, rate: int) -> None:
        self._rate = rate
        self._resample = resampler(rate, self._session.bot.input_rate)

    def hear(self, pcm: bytes) -> None:
        if len(pcm) & 1:
            raise Dropped("malformed")
        self._seconds.spend(len(pcm) / 2 / self._rate)
        self._session.hear(self._resample(pcm))
