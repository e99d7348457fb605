"""The speaker: one turn has it at a time, and only its reports say what was heard."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from orchestrator.core.heard import heard
from orchestrator.core.machine import LONG_AGO, MS, NEVER, Deadline, Machine, Table
from turn_events.decisions import CheckPlayback, ClearSpeaker, Ignore, StartPlayback
from turn_events.inputs import Played
from turn_events.reasons import CutReason, PlaybackReason

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

# A speaker that lags is asked again no sooner than this.
SHORTEST_CHECK = 5 * MS
# A user who has been asked to say something again is given this long to begin.
LISTEN_MS = 2000
# How long a model's speech about a result waits for the TTS to begin what the tool said.
ASIDE_MS = 500

Speaker = Literal["free", "playing", "clearing", "paused"]
SPEAKER = Table[Speaker](
    "The speaker",
    {
        "free": {"play": "playing"},
        "playing": {
            "clear": "clearing",
            "cleared": "paused",
            "make_way": "free",
            "turn_ended": "free",
        },
        "clearing": {"cleared": "paused"},
        "paused": {
            "play": "playing",
            "cleared": "paused",
            "make_way": "free",
            "turn_ended": "free",
        },
    },
)
"""The speaker is `free` or `playing` a turn. A pause and a cut both clear it. While it is
`clearing`, nobody knows what was heard, so the turn can neither end nor play on. Once it has
answered it is `paused`. A turn that is making no sound makes way for a waiting message."""


class Position(Struct):
    played: int = 0
    """The bytes of a turn's audio that the speaker has reported as heard."""
    began_at: int = NEVER


class Playback(Machine):
    phase: Speaker = "free"
    turn: Turn | None = None
    """The turn that has the speaker, unless it is free."""
    checked_at: int = 0
    progress_at: int = 0
    last_audible: int = LONG_AGO
    last_spoken: int = 0
    """The id of the turn that the user got last, as sound or as text. An aside does not count."""
    listens_until: int = LONG_AGO
    """The user has been asked to say something again, so a paused turn stays so until then."""

    @property
    def time_left(self) -> int:
        """How long the turn that has the speaker will yet be heard, if all of it has come."""
        turn = self.turn
        if turn is None or not turn.whole:
            return NEVER
        unreported = self.state.now - self.checked_at if self.phase == "playing" else 0
        return self.state.duration(turn.unplayed) - unreported

    def was_audible_since(self, at: int) -> bool:
        return self.phase in ("playing", "clearing") or self.last_audible >= at

    def protects(self, turn: Turn) -> bool:
        """Whether the user's speech must leave it alone."""
        ms = turn.rules.protected_ms
        return turn.insists or (ms > 0 and self.state.now < turn.position.began_at + ms * MS)

    def advance(self) -> bool:
        """True if a turn has begun to play, or gone on."""
        state, turn = self.state, self.turn
        if state.floor.holds_bot_back:
            pauses = state.policy.barge_in and self.time_left > state.policy.finish_ms * MS
            if turn and pauses and not self.protects(turn):
                self.stop(turn, "user_speech")
        elif turn is None or self._makes_way(turn):
            return self._hand_over()
        elif self.phase == "paused" and not self._is_held(turn):
            self._play(turn, "resumed")
            return True
        return False

    def listen(self) -> None:
        self.listens_until = self.state.now + LISTEN_MS * MS

    def _is_held(self, turn: Turn) -> bool:
        """Whether it waits to learn what the user said over it."""
        if turn.aside:
            return False
        state = self.state
        asking = any(it.notice == "unheard" and it.playable for it in state.turns.current)
        listening = turn.id <= self.last_spoken and (asking or state.now < self.listens_until)
        behind_aside = turn.voice == "model" and not turn.has_spoken and self._aside_due > state.now
        return listening or behind_aside or state.actions.is_judging(turn)

    @property
    def _aside_due(self) -> int:
        said = (it for it in self.state.turns.current if it.aside and it.origin == "say")
        starts = (it.started_at for it in said if it.playable and it.started_at is not None)
        return max(starts, default=LONG_AGO) + ASIDE_MS * MS

    def _makes_way(self, turn: Turn) -> bool:
        """A turn that makes no sound lets an aside or a notice be heard, and then goes on."""
        silent = self._is_held(turn) if self.phase == "paused" else not turn.unplayed
        if not silent or self.phase == "clearing":
            return False
        ready = (it for it in self.state.turns.current if it.playable and it.unplayed)
        rests = self.phase == "playing" and self.state.queue.rests(turn)
        return any(it.aside or (it.notice and rests) for it in ready)

    def _hand_over(self) -> bool:
        """The oldest turn with audio gets the speaker."""
        # What a turn that was given up still has to say goes before the notice of its failure.
        due = (it for it in self.state.turns.current if it.unplayed or it.abandoned)
        turn = next((it for it in due if it.playable and not self._is_held(it)), None)
        if turn is None or not turn.unplayed:
            return False
        if self.turn is not None:
            self.phase = SPEAKER.after(self.phase, "make_way")
        self._play(turn, "speaker_free")
        return True

    def _play(self, turn: Turn, reason: PlaybackReason) -> None:
        chars = heard(self.state, turn).chars if turn is not self.turn else 0
        self.phase = SPEAKER.after(self.phase, "play")
        self.turn = turn
        turn.position.began_at = min(turn.position.began_at, self.state.now)
        self.state.endpointing.on_bot_speaks(turn)
        if not turn.aside:
            self.last_spoken = turn.id
        self.restart_clock()
        self.state.decide(StartPlayback(turn.position.played, chars, turn=turn.id, reason=reason))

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
        if not turn.voiced and turn.received.chars and not turn.aside:
            self.last_spoken = turn.id
        if turn.notice == "unheard":
            self.listen()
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
        if turn and turn.rules.protected_ms and self.state.floor.taken and self.protects(turn):
            yield Deadline(turn.position.began_at + turn.rules.protected_ms * MS, "user_speech")
        if self.listens_until > self.state.now:
            yield Deadline(self.listens_until, "no_words")
        if turn is None and self._aside_due > self.state.now:
            yield Deadline(self._aside_due, "no_audio")
        if self.phase == "clearing":
            yield Deadline(self.checked_at + longest, "speaker_stalled", self.assume_cleared)
        elif self.phase == "playing" and turn is not None and turn.unplayed:
            wait = max(SHORTEST_CHECK, min(longest, self.state.duration(turn.unplayed) + 1))
            yield Deadline(self.checked_at + wait, "playing", partial(self._check, turn))
        elif self.phase == "playing" and turn is not None and turn.aside:
            yield from self._stalled_aside(turn)

    def _stalled_aside(self, aside: Turn) -> Iterator[Deadline]:
        """Its TTS has stopped part way, which must not keep the user from the answer."""
        state = self.state
        if any(it.for_user and it.playable and it.unplayed for it in state.turns.current):
            due = self.progress_at + state.policy.waiting_ms * MS
            yield Deadline(
                due, "no_audio", partial(state.turns.cut, aside, "deadline", "timed_out")
            )

    def _check(self, turn: Turn) -> None:
        self.checked_at = self.state.now
        self.state.decide(CheckPlayback(turn=turn.id, reason="playing"))
