"""Sample rate conversion. It needs the `audio` extra."""

import numpy as np
import soxr

# Ample for speech, and it holds back half as much as the default, which would delay a barge-in.
_QUALITY = "LQ"


class Resampler:
    """Converts one stream of mono PCM16. `last` flushes what the filter still holds."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._stream = soxr.ResampleStream(from_rate, to_rate, 1, "int16", _QUALITY)

    def __call__(self, pcm: bytes, *, last: bool = False) -> bytes:
        return bytes(self._stream.resample_chunk(np.frombuffer(pcm, np.int16), last).tobytes())
