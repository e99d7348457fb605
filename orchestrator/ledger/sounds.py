"""What only measurements need: each stretch of the user's sound, and what came of its end."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from orchestrator.ledger.records import TurnRecord
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

FINAL_LAG = 2_000_000
"""A final may hold the words of any sound that ended this recently."""


class Sound(Struct, eq=False, gc=False):
    """Times are microseconds, and None where the log has no sign of them."""

    began: int | None = None
    """When a detector reported it or, without one, when it stopped the bot."""
    ended: int | None = None
    """The last of the sound itself, which is known only later."""
    detected: int | None = None
    transcribed: int | None = None
    committed: int | None = None
    words: bool | None = None
    """False: it was a backchannel, an echo or noise."""
    by_words: float | None = None
    by_sound: float | None = None
    """Two probabilities that the user had finished."""
    marked: bool = False
    """The ASR or the provider ended the turn, and not the wait."""
    reply: TurnRecord | None = None
    """The first answer to it that was played."""


class Sounds:
    def __init__(self, turns: dict[int, TurnRecord], traits: i.Traits) -> None:
        self.all: list[Sound] = []
        self.has_detector = False
        self._turns, self._traits = turns, traits
        self._open: Sound | None = None
        self._committed: dict[int, Sound] = {}
        self._answered: TurnRecord | None = None
        self._heard_bytes: dict[int, int] = {}
        """The microphone's audio so far, by its rate."""
        self._heard_until: int | None = None
        self._loud_at: int | None = None

    def _piece(self, piece: i.MicAudio, _: Event) -> None:
        until = piece.t - piece.ago_ms * 1000
        self._heard_bytes[piece.rate] = self._heard_bytes.get(piece.rate, 0) + piece.bytes
        self._heard_until = max(until, self._heard_until or 0)
        if piece.loud:  # If it is the last, the sound ended anywhere in it.
            self._loud_at = until - piece.bytes * 250_000 // piece.rate

    def _started(self, event: Event, _: Event) -> None:
        self.has_detector = True
        self._open = self._open or self._add(event.t)

    def _cut(self, cut: d.TurnCut, cause: Event) -> None:
        by_voice = cut.reason in ("barge_in", "provider_cut") and not _is_typed(cause)
        if by_voice and not self.has_detector:
            self._open = self._open or self._add(cut.t)

    def _ended(self, report: i.SpeechEnded, _: Event) -> None:
        sound = self._open or (self.all[-1] if self.has_detector else self._add(None))
        if sound.detected is None:
            sound.detected = report.t
            self._close(sound, report.t, self._reported_end(report))

    def _forced_end(self, event: d.FinalizeSpeech, _: Event) -> None:
        if sound := self._open:
            sound.detected = event.t
            self._close(sound, event.t)

    def _reported_end(self, report: i.SpeechEnded) -> int | None:
        if report.ago_ms:
            return report.t - report.ago_ms * 1000
        # A provider's own clock misses the audio that a lost connection swallowed.
        if report.audio_ms is None or self._heard_until is None or self._traits.hears:
            return None
        heard = sum(size * 500_000 // rate for rate, size in self._heard_bytes.items())
        return self._heard_until - heard + report.audio_ms * 1000

    def _close(self, sound: Sound, now: int, end: int | None = None) -> None:
        """With no report of its end, it is the last loud piece since the sound before."""
        floor = (self.all[-2].ended or 0) if len(self.all) > 1 else 0
        if end is None:
            end = self._loud_at if self._loud_at is not None and self._loud_at > floor else now
        sound.ended, self._open = min(max(end, floor), now), None

    def _estimate(self, estimate: i.TurnEstimate, _: Event) -> None:
        if self.all and self.all[-1].committed is None:
            self.all[-1].by_sound = estimate.finished

    def _set_aside(self, event: d.SetAside, _: Event) -> None:
        if self.all and self.all[-1].words is None:
            self.all[-1].words = False
            self._open = self._open if self.has_detector else None

    def _joined(self, event: d.UserJoined, cause: Event) -> None:
        trails_reply = self._answered is not None and self._answered.answers == event.user_turn
        if trails_reply or event.reason == "late_final" or _is_typed(cause):
            return
        sound = self._unanswered()
        text = cause if isinstance(cause, i.UserText) else i.UserText("")
        sound.words = sound.words or text.verdict not in ("backchannel", "echo", "empty")
        if sound.committed is None:
            sound.transcribed, sound.by_words = event.t, text.finished
        if not self.has_detector and sound.detected is None:
            self._close(sound, event.t)
        for at in reversed(range(len(self.all) - 1)):
            earlier = self.all[at]
            if earlier.words is not None or (earlier.ended or 0) < event.t - FINAL_LAG:
                break
            earlier.words = sound.words

    def _commit(self, event: d.UserCommitted, cause: Event) -> None:
        if not _is_typed(cause) and (sound := self._latest(event.t)):
            sound.committed, sound.marked = event.t, event.reason != "endpoint"
            self._committed[event.user_turn] = sound

    def _played(self, event: d.StartPlayback, _: Event) -> None:
        turn = self._turns.get(event.turn)
        if turn is None or turn.user is None or turn.typed or event.reason == "resumed":
            return
        sound = self._committed.pop(turn.answers, None)
        if sound is None and not self._answers_again(turn):
            # The provider, or another framework, took the turn, and logged no commit.
            if not (self.has_detector or self._loud_at is None):
                sound = self._unanswered()
                if sound.detected is None:
                    self._close(sound, event.t)
            sound = self._latest(event.t)
        if sound and sound.reply is None:
            sound.reply = self._answered = turn

    def _answers_again(self, turn: TurnRecord) -> bool:
        return bool(turn.answers and self._answered and self._answered.answers >= turn.answers)

    def _latest(self, now: int) -> Sound | None:
        """The sound that a turn ends with, unless that has had its answer."""
        for sound in reversed(self.all):
            if sound.reply:
                break
            if sound.words is not False or sound.transcribed is not None:
                if sound is self._open:
                    self._close(sound, now)
                return sound
        return None

    def _unanswered(self) -> Sound:
        """The latest sound, or a new one that no detector has reported."""
        last = self.all[-1] if self.all else None
        over = last is None or last.reply or (last.committed is not None and not self.has_detector)
        return self._add(None) if last is None or over else last

    def _add(self, began: int | None) -> Sound:
        self.all.append(Sound(began))
        return self.all[-1]


def _is_typed(cause: Event) -> bool:
    return isinstance(cause, i.UserText) and cause.typed


OF_SOUNDS: dict[type[Event], Callable[[Sounds, Any, Event], None]] = {
    i.MicAudio: Sounds._piece,
    i.SpeechStarted: Sounds._started,
    i.SpeechEnded: Sounds._ended,
    i.TurnEstimate: Sounds._estimate,
    d.FinalizeSpeech: Sounds._forced_end,
    d.TurnCut: Sounds._cut,
    d.SetAside: Sounds._set_aside,
    d.UserJoined: Sounds._joined,
    d.UserCommitted: Sounds._commit,
    d.StartPlayback: Sounds._played,
}
"""Each is given the event, and the input behind it."""
