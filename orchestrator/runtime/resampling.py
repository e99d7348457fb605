"""Sample rate conversion of mono PCM16. Unless the rates are equal, it needs the `audio` extra."""

from array import array
from collections.abc import Callable
from functools import lru_cache
from math import ceil, gcd
from typing import Any

# Of the filter, on each side, in samples at the lower rate. It is also the delay: 2 ms at 8 kHz.
_REACH = 16
_CUTOFF = 0.94
_KAISER_BETA = 6
_MAX_PHASES = 512


def resampler(from_rate: int, to_rate: int) -> Callable[[bytes], bytes]:
    """For one stream of a call. Each piece comes out at once, as long as it went in.

    soxr works in blocks, and would hold back up to 115 ms.
    """
    if from_rate == to_rate:
        return lambda pcm: pcm
    import numpy as np

    filters = _filters(from_rate, to_rate)
    phases, taps = filters.shape
    window = np.arange(taps)
    past = np.zeros(taps - 1, np.float32)
    due = 0  # Where the next sample falls in the next piece, in input samples times `to_rate`.

    def resample(pcm: bytes) -> bytes:
        nonlocal past, due
        samples = np.concatenate((past, np.frombuffer(pcm, "<i2")))
        end = len(pcm) // 2 * to_rate
        starts, fractions = np.divmod(np.arange(due, end, from_rate), to_rate)
        past, due = samples[1 - taps :], (due - end) % from_rate
        windows = samples[starts[:, None] + window]
        sums = np.einsum("ij,ij->i", windows, filters[fractions * phases // to_rate])
        return bytes(sums.round().clip(-32_768, 32_767).astype("<i2"))

    return resample


@lru_cache(16)
def _filters(from_rate: int, to_rate: int) -> Any:
    """A windowed sinc for each place between two input samples at which an output can fall."""
    import numpy as np

    phases = min(to_rate // gcd(from_rate, to_rate), _MAX_PHASES)
    scale = min(1, to_rate / from_rate)
    reach = ceil(_REACH / scale)
    offsets = np.arange(1 - reach, reach + 1) - np.arange(phases)[:, None] / phases
    kaiser = np.i0(_KAISER_BETA * np.sqrt(1 - (offsets / reach) ** 2))
    filters = np.sinc(offsets * scale * _CUTOFF) * kaiser
    return (filters / filters.sum(1, keepdims=True)).astype(np.float32)


def recording_resampler(from_rate: int, to_rate: int) -> Callable[..., bytes]:
    """For one long recording, in bulk and with no shift in time. Its `last` flushes the filter."""
    if from_rate == to_rate:
        return lambda pcm, last=False: pcm
    import numpy as np
    import soxr

    stream = soxr.ResampleStream(from_rate, to_rate, 1, "int16", "LQ")
    return lambda pcm, last=False: stream.resample_chunk(np.frombuffer(pcm, "h"), last).tobytes()


def roughly_resampled(pcm: bytes, from_rate: int, to_rate: int) -> bytes:
    """By the nearest sample, which an ASR forgives. It needs no extra."""
    samples = array("h", pcm)
    count = len(samples) * to_rate // from_rate
    return array("h", [samples[n * from_rate // to_rate] for n in range(count)]).tobytes()
