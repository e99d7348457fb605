"""Sample rate conversion."""

from collections.abc import Callable

# Ample for speech, and it holds back half as much as the default, which would delay a barge-in.
_QUALITY = "LQ"


def resampler(from_rate: int, to_rate: int) -> Callable[..., bytes]:
    """A function that converts one stream of mono PCM16. Its `last` flushes the filter.

    Unless the rates are equal, it needs the `audio` extra.
    """
    if from_rate == to_rate:
        return lambda pcm, last=False: pcm
    import numpy as np
    import soxr

    stream = soxr.ResampleStream(from_rate, to_rate, 1, "int16", _QUALITY)
    return lambda pcm, last=False: stream.resample_chunk(np.frombuffer(pcm, "h"), last).tobytes()
