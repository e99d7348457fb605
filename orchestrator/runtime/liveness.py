"""When a realtime connection that is open has stopped answering.

A provider owes a frame for a request, and for speech. Only the level is known here, so a sound may
be noise, for which it owes nothing.
"""

from math import inf

from orchestrator.runtime.asr.overdue import BREATH_S, CLEAR_MS
from orchestrator.runtime.health import backoff

# How long after the last sound a frame may take.
ANSWER_S = 4.0
# The first and the longest rest after a new connection has found no words in the sound either.
RESTS_S = (15, 120)


class Liveness:
    """Times are the loop's."""

    def __init__(self) -> None:
        self.was_asked = False
        """A request has gone since the last frame."""
        self.timeouts = 0
        self.speech_began = inf
        """When the first sound began that could be speech, and has gone on past the last frame."""
        self._began = self._loud_at = self._replaced_at = self._rests_until = -inf
        self._sound_ms = 0.0
        self._false_alarms = 0

    def owe_nothing(self) -> None:
        self.was_asked, self.speech_began, self._sound_ms, self.timeouts = False, inf, 0, 0

    def note_sound(self, now: float, ms: float) -> None:
        if now - self._loud_at > BREATH_S + ms / 1000:
            self._began, self._sound_ms = now, 0
        self._loud_at = now
        self._sound_ms += ms
        if self._sound_ms >= CLEAR_MS:
            self.speech_began = min(self.speech_began, self._began)

    def note_replaced(self, now: float) -> None:
        """Until it gives words, the new connection is taken to have been made for noise."""
        if self.speech_began < inf:
            self._false_alarms += 1
            self._replaced_at, self._rests_until = now, now + backoff(RESTS_S, self._false_alarms)
        self.owe_nothing()

    def note_words(self, now: float) -> None:
        if now < self._replaced_at + ANSWER_S:
            self._false_alarms, self._rests_until = 0, -inf

    @property
    def due(self) -> float:
        """When speech with no answer shows that the connection is dead."""
        if self.speech_began == inf:
            return inf
        return max(self._loud_at + ANSWER_S, self._rests_until)
