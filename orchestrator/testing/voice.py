"""Synthetic speech in which every sample says which reply it belongs to."""

from array import array
from itertools import groupby

RATE = 24_000
BYTES_PER_MS = 2 * RATE // 1000
_BASE_LEVEL = 2000
_HALF_PERIOD = 48


def voice(mark: int, ms: int, rate: int = RATE) -> bytes:
    """Loud PCM16 in which every sample carries `mark`, a number from 1.

    `voices_in` reads the mark back. It also serves as a caller's speech, for a microphone.
    """
    level = _BASE_LEVEL + mark
    period = array("h", [level] * _HALF_PERIOD + [-level] * _HALF_PERIOD)
    count = ms * rate // 1000
    return (period * (count // len(period) + 1))[:count].tobytes()


def voices_in(pcm: bytes, rate: int = RATE) -> list[tuple[int, float]]:
    """Each reply heard in `pcm`, in order, as (mark, milliseconds). Silence is skipped."""
    levels = map(abs, filter(None, array("h", pcm)))
    return [(level - _BASE_LEVEL, len(list(run)) * 1000 / rate) for level, run in groupby(levels)]
