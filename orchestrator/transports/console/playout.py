"""The audio between a session and an output device, and how much of it has been heard."""

import threading
import time
from collections import deque
from collections.abc import Callable

from orchestrator.runtime.resampling import resampler


class Playout:
    """The event loop queues and clears, and the audio thread takes. Counts are bytes at `rate`."""

    def __init__(self, rate: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._clock = rate, clock
        self._lock = threading.Lock()
        self._queued = bytearray()
        self._taken = self._heard = 0
        self._in_device: deque[tuple[float, int, int]] = deque()
        """For each piece that was taken: when it begins to sound, and the counts at its ends."""

    def play(self, pcm: bytes) -> None:
        with self._lock:
            self._queued += pcm

    def clear(self) -> None:
        """What the device has taken cannot be called back. It will be heard, so it counts."""
        with self._lock:
            self._queued.clear()
            self._in_device.clear()
            self._heard = self._taken

    def position(self) -> int:
        with self._lock:
            self._count_heard()
            return self._heard

    def filler(self, device_rate: int) -> Callable[[memoryview, float], None]:
        """A function that fills a device's buffer, which will begin to sound after a delay."""
        resample = resampler(self._rate, device_rate)
        ready = bytearray()

        def fill(buffer: memoryview, delay_s: float) -> None:
            size = len(buffer)
            missing = max(0, size - len(ready)) // 2
            wanted = 2 * -(-missing * self._rate // device_rate)
            # Silence goes through the filter too, which brings out the end of the speech.
            ready.extend(resample(self._take(wanted, delay_s).ljust(wanted, b"\0")))
            buffer[:] = ready[:size]
            del ready[:size]

        return fill

    def _take(self, size: int, delay_s: float) -> bytes:
        with self._lock:
            self._count_heard()
            if pcm := bytes(self._queued[:size]):
                del self._queued[:size]
                start, self._taken = self._taken, self._taken + len(pcm)
                self._in_device.append((self._clock() + delay_s, start, self._taken))
            return pcm

    def _count_heard(self) -> None:
        now = self._clock()
        while self._in_device and self._in_device[0][0] <= now:
            begins, start, end = self._in_device[0]
            self._heard = min(end, start + 2 * round((now - begins) * self._rate))
            if self._heard < end:
                break
            self._in_device.popleft()
