"""A call as a stereo WAV file: the user on the left and the bot on the right."""

import wave
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, repeat
from typing import BinaryIO

from orchestrator.analysis.heard_audio import Channel, Clip, clips
from orchestrator.errors import ConfigError
from orchestrator.runtime.extras import need_extra
from orchestrator.runtime.resampling import recording_resampler
from turn_events.log.store import StoredSession

MAX_FRAMES = (2**32 - 45) // 4
"""The frames that `export --wav` can write: all that the format allows, or 12 hours at 24 kHz."""

_BLOCK_BYTES = 1 << 16


def write_wav(session: StoredSession, file: BinaryIO) -> float:
    """At the bot's sample rate, from the call's start to its last sound. Gives the seconds."""
    rate = session.start.sample_rate
    frames = _length(session, rate)
    left, right = _blocks(_track(session, "user", rate)), _blocks(_track(session, "bot", rate))
    with wave.Wave_write(file) as wav:
        wav.setparams((2, 2, rate, frames, "NONE", ""))  # Known first, so that a pipe will do.
        for done in range(0, frames, _BLOCK_BYTES // 2):
            both = array("h", bytes(2 * _BLOCK_BYTES))
            both[0::2], both[1::2] = array("h", next(left)), array("h", next(right))
            wav.writeframesraw(both[: 2 * (frames - done)])
    return frames / rate


def _length(session: StoredSession, rate: int) -> int:
    ends = {(clip.channel, clip.rate): clip.end for clip in clips(session)}
    if not ends and next(session.samples(), None) is None:
        raise ConfigError(
            f"session {session.start.session[:8]} has no stored audio: record with --audio or "
            "open_log(audio=True), and export with --raw"
        )
    for other in {clip_rate for _, clip_rate in ends} - {rate}:
        need_extra("audio", f"resampling the microphone from {other} to {rate} Hz", "soxr")
    frames = max((end * rate // clip_rate for (_, clip_rate), end in ends.items()), default=0)
    if frames > MAX_FRAMES:
        raise ConfigError(f"a WAV file holds at most {MAX_FRAMES // rate // 60} minutes of a call")
    return frames


def _track(session: StoredSession, channel: Channel, rate: int) -> Iterator[bytes]:
    """One channel without a break, silences included."""
    written = 0
    own = (clip for clip in clips(session) if clip.channel == channel)
    for (from_rate, at), stretch in groupby(own, _Stretch()):
        blocks, rest = divmod(max(0, at * rate // from_rate * 2 - written), _BLOCK_BYTES)
        silence = chain(repeat(bytes(_BLOCK_BYTES), blocks), [bytes(rest)])
        for pcm in chain(silence, _converted(stretch, from_rate, rate)):
            written += len(pcm)
            yield pcm


class _Stretch:
    """Gives each clip the rate and the start of the unbroken stretch that it is in."""

    def __init__(self) -> None:
        self._rate = self._at = self._end = 0

    def __call__(self, clip: Clip) -> tuple[int, int]:
        if (clip.rate, clip.at) != (self._rate, self._end):
            self._rate, self._at = clip.rate, clip.at
        self._end = clip.end
        return self._rate, self._at


def _converted(stretch: Iterable[Clip], from_rate: int, to_rate: int) -> Iterator[bytes]:
    resample = recording_resampler(from_rate, to_rate)
    yield from (resample(clip.pcm) for clip in stretch)
    yield resample(b"", last=True)


def _blocks(track: Iterable[bytes]) -> Iterator[bytes]:
    """Blocks of one size, and silence after the end."""
    held = bytearray()
    for pcm in chain(track, repeat(bytes(_BLOCK_BYTES))):
        held += pcm
        while len(held) >= _BLOCK_BYTES:
            yield bytes(held[:_BLOCK_BYTES])
            del held[:_BLOCK_BYTES]
