"""When the user's audio was spoken. The log only says when it arrived.

A late frame may follow a real gap, or may have been held up on the way. Only the frames after it
can tell which: none was spoken after it arrived, so if they come in a bunch, the late one must have
been spoken earlier to make room for them.
"""

from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from orchestrator.analysis.heard_audio.clip import Clip, sample_at
from orchestrator.runtime.microphone import is_loud
from turn_events.inputs import MicAudio

JITTER_MS = 100
"""A frame that is within this of the one before joins it."""
CATCH_UP_US = 30_000_000
"""How long a backlog may take to come in, before the wait for it is taken for a gap."""


class _Frame(Struct, gc=False):
    logged: MicAudio
    pcm: bytes
    offset: float
    """How much audio came before it, in microseconds."""
    lag: float
    """How far all the audio up to its end is behind the clock."""


class Microphone:
    def __init__(self) -> None:
        self._unplaced: deque[_Frame] = deque()
        self._least_lags: deque[_Frame] = deque()
        """Each unplaced frame that lags less than all after it, so the first lags least."""
        self._duration = 0.0
        self._rate, self._end = 1, 0

    def hear(self, logged: MicAudio, pcm: bytes) -> Iterator[Clip]:
        offset = self._duration
        self._duration += logged.bytes // 2 * 1_000_000 / logged.rate
        frame = _Frame(logged, pcm, offset, logged.t - logged.ago_ms * 1000 - self._duration)
        self._unplaced.append(frame)
        while self._least_lags and self._least_lags[-1].lag >= frame.lag:
            self._least_lags.pop()
        self._least_lags.append(frame)
        return self._place(gaps_until=logged.t - CATCH_UP_US)

    def finish(self) -> Iterator[Clip]:
        return self._place(gaps_until=float("inf"))

    def _place(self, gaps_until: float) -> Iterator[Clip]:
        while self._unplaced:
            frame = self._unplaced[0]
            rate, count = frame.logged.rate, frame.logged.bytes // 2
            at = -(-self._end * rate // self._rate)
            latest = sample_at(frame.offset + self._least_lags[0].lag, rate)
            jitter = JITTER_MS * rate // 1000
            if latest - at > jitter:
                if frame.logged.t > gaps_until:
                    return
                at = latest
            elif at - latest > jitter and not is_loud(frame.pcm):
                # There is more audio than time, as from a fast clock. Only silence gives way.
                count = max(0, count - (at - latest))
            if self._unplaced.popleft() is self._least_lags[0]:
                self._least_lags.popleft()
            self._rate, self._end = rate, at + count
            if pcm := frame.pcm[: count * 2]:
                yield Clip("user", rate, at, pcm)
