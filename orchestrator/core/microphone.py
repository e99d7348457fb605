"""The microphone as a signal: whether it runs, how much it has sent, and when it was loud."""

from orchestrator.core.machine import LONG_AGO, MS, ONLY_COUNTS, Change, Machine
from turn_events.inputs import MicAudio, Mute

# A microphone that is quiet for longer than this parts one sound from the next.
BREATH_MS = 400


class Microphone(Machine):
    muted: bool = False
    muted_at: int = LONG_AGO
    last_frame_at: int | None = None
    """None until it runs, and again from a mute or an unmute to its next frame."""
    duration: int = 0
    """Of all its audio. An ASR's `audio_ms` is a place in this."""
    audio_until: int = LONG_AGO
    """When that audio ends. A stalled microphone leaves this behind."""
    loud_at: int = LONG_AGO
    sound_began: int = LONG_AGO
    """The start of the latest unbroken sound."""
    onset: int = LONG_AGO
    """The earliest that it can really have begun, as a frame comes only once it is full."""
    earlier_sound: tuple[int, int] = (LONG_AGO, LONG_AGO)
    """When the one before it began and ended."""

    def on_audio(self, frame: MicAudio) -> Change:
        now, running = self.state.now, self.last_frame_at is not None
        self.last_frame_at = now
        length = frame.bytes * 500_000 // frame.rate
        self.duration += length
        self.audio_until = now - frame.ago_ms * MS
        if frame.loud:
            quiet_for, self.loud_at = now - self.loud_at, now
            if quiet_for > BREATH_MS * MS:
                self.earlier_sound = self.sound_began, now - quiet_for
                self.sound_began, self.onset = now, now - length
            self.state.attribution.on_sound(quiet_for)
        return ONLY_COUNTS if running and not frame.loud else None

    def time_since(self, audio_ms: int | None) -> int | None:
        """How long ago an ASR's place in the audio was, if that can be told."""
        # A provider's own clock misses the audio that a lost connection swallowed.
        if audio_ms is None or self.last_frame_at is None or self.state.traits.hears:
            return None
        return self.duration - audio_ms * MS

    def on_mute(self, mute: Mute) -> None:
        if mute.muted and not self.muted:
            self.muted_at = self.state.now
        self.muted = mute.muted
        self.last_frame_at = None
        self.state.call.note_activity()
        if mute.muted:
            self.state.floor.force_end("muted")
