"""Which of the user's sounds a transcript is of. It may come after later ones have begun."""

from orchestrator.core.machine import LONG_AGO, MS, Machine
from turn_events.inputs import UserText

REMEMBERED_SPANS = 8
# With nothing else to go by, a transcript's speech is taken to have begun this long before it.
ASR_LAG_MS = 700


class Alignment(Machine):
    ended_ms: int | None = None
    """Where in the microphone's audio the latest speech ended, if the detector said."""
    earlier_ended_ms: int | None = None
    """The same, for the speech before the latest."""
    overtaken_until: int = LONG_AGO
    """New speech began before the last had its final, which may still come until then."""
    untranscribed: list[tuple[int, int]] = []
    """When each of the latest sounds since the last final began and ended, ignored or not."""
    committed_spans: list[tuple[int, int]] = []
    """Where in the audio each of the latest user turns ended, and its number."""

    def on_sound_began(self) -> None:
        self.earlier_ended_ms = self.ended_ms

    def on_overtaken(self) -> None:
        self.overtaken_until = self.state.floor.ended_at + self.state.policy.final_wait_ms * MS

    def on_sound_ended(self, audio_ms: int | None) -> None:
        state = self.state
        self.ended_ms = audio_ms
        if state.floor.speech == "speaking" or state.noise.ignored:
            self.untranscribed.append((state.floor.started_at, state.now))
            del self.untranscribed[:-REMEMBERED_SPANS]

    def take_final(self, text: UserText) -> bool:
        """True if it may well be of speech before the latest."""
        self.untranscribed = []
        overtaken, self.overtaken_until = self.state.now <= self.overtaken_until, LONG_AGO
        by_order = overtaken and text.audio_ms is None and not text.anew
        return by_order or self.is_of_earlier_speech(text)

    def on_committed(self, user_turn: int) -> None:
        if self.ended_ms is not None and not self.state.floor.speaking:
            self.committed_spans.append((self.ended_ms, user_turn))
            del self.committed_spans[:-REMEMBERED_SPANS]

    def began_at(self, text: UserText) -> int:
        """When a transcript's speech began, by the best evidence there is."""
        state, floor, microphone = self.state, self.state.floor, self.state.microphone
        running = microphone.last_frame_at is not None
        if text.typed:
            return state.now
        if (ago := microphone.time_since(text.audio_ms)) is not None:
            return microphone.audio_until - ago
        if floor.has_detector:  # It may be of any sound whose final could still come.
            since = state.now - state.policy.final_wait_ms * MS
            return next((at for at, end in self.untranscribed if end >= since), floor.started_at)
        if running and state.now <= microphone.sound_began + state.policy.sound_ms * MS:
            return microphone.onset
        return state.now - ASR_LAG_MS * MS

    def late_turn(self, text: UserText) -> int:
        """The committed user turn whose speech this text covers, if any."""
        floor = self.state.floor
        if text.typed:
            return 0
        if text.audio_ms is not None and self.committed_spans:
            return next((turn for end, turn in self.committed_spans if text.audio_ms < end), 0)
        recent = self.state.now <= floor.committed_at + self.state.policy.late_final_ms * MS
        return floor.last_turn if recent and floor.quiet_since_commit else 0

    def is_of_earlier_speech(self, text: UserText) -> bool:
        earlier_end = self.earlier_ended_ms
        return text.audio_ms is not None and earlier_end is not None and text.audio_ms < earlier_end
