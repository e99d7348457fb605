"""When an ASR's silence is suspect. Only the level is known here, so the sound may be noise."""

from math import inf

# A shorter sound is a click.
CLEAR_MS = 200
# A longer quiet parts one sound from the next.
BREATH_S = 0.5
# How long after a sound its final may take.
FINAL_S = 3.0
# An ASR that gives partials is quicker, and soon the core takes its last one for the final.
AFTER_PARTIAL_S = 1.5
# How long unbroken sound may go without a report, or without words if it has been reported.
UNNOTICED_S = 10.0
WORDLESS_S = 35.0


class Unanswered:
    """The sound since an ASR's last final, and what it has made of it. Times are the loop's."""

    def __init__(self) -> None:
        self.began = inf
        self.sounds = 0
        """How many were long enough to be speech."""
        self.noticed = self.hurried = False
        self.partial = ""
        self.partial_at = -inf
        self._loud_at = -inf
        self._asked_at = inf
        self._sound_ms = 0.0

    def note_sound(self, now: float, ms: float) -> None:
        if now - self._loud_at > BREATH_S + ms / 1000:
            self._sound_ms = 0
        self.sounds += self._sound_ms < CLEAR_MS <= self._sound_ms + ms
        self._sound_ms += ms
        self.began, self._loud_at = min(self.began, now), now

    def note_asked(self, now: float) -> None:
        """In steady noise, that is the only sign of a pause."""
        if self.sounds:
            self._asked_at = now

    def note_partial(self, now: float, text: str) -> None:
        if text.strip() and text != self.partial:
            self.partial, self.partial_at = text, now

    def start_over(self, now: float) -> None:
        """A new stream has the same sound, and gets its own time for it."""
        self.noticed, self.partial, self.partial_at, self._asked_at = False, "", -inf, inf
        self.hurried = False
        if self.began < inf:
            self.began = self._loud_at = now

    @property
    def due(self) -> float:
        if self.began == inf:
            return inf
        if self.hurried:
            return self.began
        due = self._loud_at + FINAL_S
        if self.partial:
            latest = max(self._loud_at, self.partial_at)
            return min(due, latest + AFTER_PARTIAL_S, self.partial_at + UNNOTICED_S)
        if self.noticed:
            return min(due, self.began + WORDLESS_S)
        return min(due, self.began + UNNOTICED_S, self._asked_at + FINAL_S)
