"""Tells the bot's own voice in the microphone from the caller's, by what was played and when."""

import asyncio
from collections import deque
from functools import cache, cached_property
from importlib.util import find_spec
from math import inf
from typing import TYPE_CHECKING

from orchestrator.runtime.ports import Speaker

if TYPE_CHECKING:
    from orchestrator.runtime.vad.echo_path import EchoPath

# How long after a sound was played its echo may still be heard.
REACH_MS = 1100
# The line is tried once, this long into the bot's speech.
PROBE_S = 1.4
# The error of an ASR's times, and a room's reverberation.
SLACK_S = 0.25
KEPT_S = 3
# A frame that is later than this follows a gap in the audio.
JITTER_S = 0.1


class _Track:
    """The last seconds of a stream of audio, by the time of each sample."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self.end = -inf
        self._pieces: deque[tuple[float, bytes]] = deque()

    def add(self, start: float, pcm: bytes, now: float) -> None:
        pieces = self._pieces
        pieces.append((start, pcm))
        self.end = start + len(pcm) / 2 / self.rate
        while len(pieces) > 1 and pieces[1][0] < now - KEPT_S:
            pieces.popleft()

    def cut(self, at: float) -> None:
        while self._pieces and self._pieces[-1][0] >= at:
            self._pieces.pop()
        if self._pieces:
            start, pcm = self._pieces.pop()
            self.add(start, pcm[: self._bytes(at - start)], at)
        self.end = min(self.end, at)

    def between(self, start: float, end: float) -> tuple[bytes, int]:
        audio = bytearray(self._bytes(end - start))
        for at, pcm in self._pieces:
            if at >= end:
                break
            offset = self._bytes(at - start)
            if offset + len(pcm) > 0:
                part = pcm[max(0, -offset) : len(audio) - offset]
                audio[max(0, offset) : max(0, offset) + len(part)] = part
        return bytes(audio), self.rate

    def _bytes(self, seconds: float) -> int:
        return 2 * round(seconds * self.rate)


class EchoDetector:
    """A `Speaker` that keeps what it plays. It compares when asked, and once to try the line."""

    def __init__(self, speaker: Speaker, rate: int, mic_rate: int) -> None:
        self._speaker = speaker
        self._clock = asyncio.get_running_loop().time
        self._played, self._heard = _Track(rate), _Track(mic_rate)
        self._mic_s = 0.0
        self._mic_began = inf
        """When the microphone's audio would have begun, had it no gaps."""
        self._probed = False
        self._began = -inf
        self._spoke: deque[tuple[float, float]] = deque(maxlen=8)
        """From when to when the bot spoke, before it last began to."""

    def play(self, pcm: bytes) -> None:
        self._speaker.play(pcm)
        now = self._clock()
        if now > self._played.end:
            self._spoke.append((self._began, self._played.end))
            self._began = now
        self._played.add(max(now, self._played.end), pcm, now)

    def clear(self) -> None:
        self._played.cut(self._clock())
        self._speaker.clear()

    def position(self) -> int:
        return self._speaker.position()

    def hear(self, pcm: bytes) -> None:
        now, start = self._clock(), self._mic_s
        self._mic_s += len(pcm) / 2 / self._heard.rate
        if not 0 <= now - self._mic_s - self._mic_began <= JITTER_S:
            self._mic_began = now - self._mic_s
        self._heard.add(start, pcm, start)
        if not self._probed and self._began + PROBE_S < now < self._played.end and self._path:
            self._probed = True
            self._path.probe(self._mic_s)

    def explains(self, audio_ms: int) -> bool:
        """Whether the sound that ends at this place in the microphone's audio is only an echo."""
        path = self._path_if_audible(self._mic_began + audio_ms / 1000)
        return path is not None and path.explains(audio_ms / 1000)

    def review(self, audio_ms: int) -> None:
        """Speech has ended there. It may have been the first echo of a line that had none."""
        if self._probed and (path := self._path_if_audible(self._mic_began + audio_ms / 1000)):
            path.probe(audio_ms / 1000)

    def came_back(self, from_ago_s: float, to_ago_s: float = 0) -> bool:
        """Whether the line seems to echo, and the bot's voice came back in that time."""
        now = self._clock()
        spans = (*self._spoke, (self._began, self._played.end))
        path = self._path_if_audible(now - from_ago_s)
        if path is None or (delay_s := path.delay_s(self._mic_s)) is None:
            return False
        first, last = now - from_ago_s - delay_s, now - to_ago_s - delay_s
        return any(began - SLACK_S <= last and first <= end + SLACK_S for began, end in spans)

    def _path_if_audible(self, at: float) -> "EchoPath | None":
        return self._path if self._mic_s and at < self._played.end + REACH_MS / 1000 else None

    @cached_property
    def _path(self) -> "EchoPath | None":
        if not _has_numpy():
            return None
        from orchestrator.runtime.vad.echo_path import EchoPath

        def played(start: float, end: float) -> tuple[bytes, int]:
            return self._played.between(self._mic_began + start, self._mic_began + end)

        return EchoPath(self._heard.between, played)


@cache
def _has_numpy() -> bool:
    """The default detector needs it, but a user's own may not."""
    return find_spec("numpy") is not None
