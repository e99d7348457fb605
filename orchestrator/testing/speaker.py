"""A speaker that keeps what it played, so that a test can judge by the samples."""

from orchestrator.runtime.speakers import ClockSpeaker
from orchestrator.testing.voice import RATE, voices_in


class TapeSpeaker(ClockSpeaker):
    """A `ClockSpeaker` whose `heard` and `voices` say what has been played."""

    def __init__(self, rate: int = RATE) -> None:
        super().__init__(rate)
        self.tape = bytearray()
        """What has been played, and then what is queued."""

    def play(self, pcm: bytes) -> None:
        super().play(pcm)
        self.tape += pcm

    def clear(self) -> None:
        super().clear()
        del self.tape[self.position() :]

    @property
    def heard(self) -> bytes:
        """Every sample played so far, without the silences between them."""
        return bytes(self.tape[: self.position()])

    @property
    def voices(self) -> list[tuple[int, int]]:
        """Each marked voice heard so far, in order, as (mark, whole milliseconds)."""
        return [(mark, round(ms)) for mark, ms in voices_in(self.heard, self.rate)]
