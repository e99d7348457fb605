"""The speaker: one turn has it at a time, and only its reports say what was heard."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from orchestrator.core.machine import LONG_AGO, MS, Deadline, Machine, Table
from turn_events.decisions import CheckPlayback, ClearSpeaker, Ignore, StartPlayback
from turn_events.inputs import Played
from turn_events.reasons import CutReason, PlaybackReason

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

# A speaker that lags is asked again no sooner than this.
SHORTEST_CHECK = 5 * MS

# A pause and a cut both clear the speaker. Until it has answered, nobody knows what was heard, so
# the turn can neither end nor play on.
Speaker = Literal["free", "playing", "clearing", "paused"]
SPEAKER = Table[Speaker](
    "The speaker",
    {
        "free": {"play": "playing"},
        "playing": {"clear": "clearing", "cleared": "paused", "turn_ended": "free"},
        "clearing": {"cleared": "paused"},
        "paused": {"play": "playing", "cleared": "paused", "turn_ended": "free"},
    },
)


class Position(Struct):
    played: int = 0
    """The bytes of a turn's audio that the speaker has reported as heard."""


class Playback(Machine):
    phase: Speaker = "free"
    turn: Turn | None = None
    """The turn that has the speaker, unless it is free."""
    checked_at: int = 0
    progress_at: int = 0
    last_audible: int = LONG_AGO
    last_spoken: int = 0
    """The id of the turn that the user got last, as sound or as text."""

    def advance(self) -> None:
        state = self.state
        if state.floor.taken:
            if self.turn is not None and state.policy.barge_in:
                self.stop(self.turn, "user_speech")
        elif self.turn is None:
            self._hand_over()
        elif self.phase == "paused":
            self._play(self.turn, "resumed")

    def _hand_over(self) -> None:
        """The oldest turn with audio gets the speaker, and a waiting message is then needless."""
        turns = self.state.turns
        # What a turn that was given up still has to say goes before the notice of its failure.
        due = (it for it in turns.current if it.playable and (it.unplayed or it.abandoned))
        turn = next(due, None)
        if turn is None or not turn.unplayed:
            return
        self._play(turn, "speaker_free")
        for other in turns.current:
            if other.notice == "waiting" and other is not turn:
                turns.cut(other, "superseded")
                turns.end_finished()

    def _play(self, turn: Turn, reason: PlaybackReason) -> None:
        self.phase = SPEAKER.after(self.phase, "play")
        self.turn = turn
        self.last_spoken = turn.id
        self.restart_clock()
        self.state.decide(StartPlayback(turn.position.played, turn=turn.id, reason=reason))

    def restart_clock(self) -> None:
        """The speaker was dry and has been given audio."""
        self.checked_at = self.progress_at = self.state.now

    def stop(self, turn: Turn, reason: PlaybackReason | CutReason) -> None:
        """Clear the speaker, if it is playing this turn."""
        if self.turn is turn and self.phase == "playing":
            self.phase = SPEAKER.after(self.phase, "clear")
            self.checked_at = self.state.now
            self.state.decide(ClearSpeaker(turn=turn.id, reason=reason))

    def assume_cleared(self) -> None:
        if self.phase == "clearing":
            self.phase = SPEAKER.after(self.phase, "cleared")

    def on_turn_ended(self, turn: Turn) -> None:
        if not turn.voiced and turn.received.chars:
            self.last_spoken = turn.id
        if self.turn is turn:
            self.phase = SPEAKER.after(self.phase, "turn_ended")
            self.turn = None

    def on_played(self, report: Played) -> None:
        state, turn = self.state, self.turn
        if turn is None or turn.id != report.turn:
            state.decide(Ignore(turn=report.turn, reason="no_turn"))
            return
        advanced = min(report.bytes - turn.position.played, turn.unplayed) & ~1
        if advanced > 0:
            turn.position.played += advanced
            self.progress_at = self.last_audible = state.now
        self.checked_at = state.now
        stuck = state.now >= self.progress_at + state.policy.speaker_stall_ms * MS
        if report.cleared:
            self.phase = SPEAKER.after(self.phase, "cleared")
        elif self.phase == "playing" and turn.unplayed and stuck:
            state.recovery.give_up(turn, "no_audio", "speaker_stalled")
            state.turns.cut(turn, "speaker_stalled", "failed")

    def deadlines(self) -> Iterator[Deadline]:
        turn, longest = self.turn, self.state.policy.playback_check_ms * MS
        if self.phase == "clearing":
            yield Deadline(self.checked_at + longest, "speaker_stalled", self.assume_cleared)
        elif self.phase == "playing" and turn is not None and turn.unplayed:
            wait = max(SHORTEST_CHECK, min(longest, self.state.duration(turn.unplayed) + 1))
            yield Deadline(self.checked_at + wait, "playing", partial(self._check, turn))

    def _check(self, turn: Turn) -> None:
        self.checked_at = self.state.now
        self.state.decide(CheckPlayback(turn=turn.id, reason="playing"))
