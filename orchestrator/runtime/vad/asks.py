"""Which of the pauses at which an ASR was asked for a final that final answers.

    detector   |-- Yes --|   |-- no, wait --|
    slow ASR             ?                  ?   "Yes."          "No, wait."

Here the first final comes after both pauses, and must not pass for the end of what was said.
"""

from collections import deque

from msgspec import Struct

from orchestrator.text.echo import duration_ms
from turn_events.inputs import UserText

# An ASR is taken to answer within this. Once it has shown its pace, within this much over that.
SLOWEST_S = 2.5
JITTER_S = 0.3
# Nobody speaks this many times as fast as a usual voice.
HASTE = 1.6


class Ask(Struct, frozen=True):
    """When it was made, and where in the microphone's audio the speech before it lies."""

    at: float
    from_ms: int
    to_ms: int


class Asks:
    def __init__(self) -> None:
        self.open: deque[Ask] = deque(maxlen=8)
        self.latency_s: float | None = None
        """Of the latest final that could have answered only one."""

    def answered_by(self, final: UserText, now: float) -> list[Ask]:
        """Take those that it answers: the oldest that it can, and as many as its words need."""
        asks = self.open
        while asks and now - asks[0].at > SLOWEST_S:
            asks.popleft()
        if len(asks) == 1 and final.text.strip():
            self.latency_s = now - asks[0].at
        usual_s = SLOWEST_S if self.latency_s is None else self.latency_s + JITTER_S
        answered: list[Ask] = []
        unplaced_ms = duration_ms(final.text.strip()) / HASTE
        while asks and (not answered or unplaced_ms > 0 or now - answered[-1].at > usual_s):
            ask = asks.popleft()
            if final.audio_ms is None or final.audio_ms < ask.to_ms:  # Else it had no words.
                answered.append(ask)
                unplaced_ms -= ask.to_ms - ask.from_ms
        return answered
