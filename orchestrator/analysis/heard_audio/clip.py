"""A piece of a call's audio, and its place in time."""

from typing import Literal

from msgspec import Struct

Channel = Literal["user", "bot"]


class Clip(Struct, frozen=True, gc=False):
    """Mono PCM16 that begins `at` samples into the call. A channel's clips never overlap.

    The bot's clips name their `turn`.
    """

    channel: Channel
    rate: int
    at: int
    pcm: bytes
    turn: int = 0

    @property
    def end(self) -> int:
        return self.at + len(self.pcm) // 2


def sample_at(t: float, rate: int) -> int:
    return round(t * rate / 1_000_000)
