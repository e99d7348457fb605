"""Which transcripts are set aside: a backchannel, an echo, a repeat, or words that nobody said.

A transcript's verdict says what its words look like. Whether that counts depends on the moment.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from orchestrator.core.machine import LONG_AGO, MS, Machine
from orchestrator.core.noise import DIP_MS
from turn_events.decisions import Reason, SetAside
from turn_events.inputs import UserText

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

# An "OK" or a "yes, yes" takes no longer than this.
SHORT_WORDS_MS = 1500
# A new stream has been given the audio that the old one lost, and reported it, within this.
REPLAY_MS = 500


class Screening(Machine):
    murmurs: int = 0
    """Finals that were set aside as backchannels, and that more words may yet follow."""
    murmur_at: int = LONG_AGO

    def reason_to_set_aside(self, text: UserText) -> Reason | None:
        state, floor = self.state, self.state.floor
        if state.call.phase != "open":
            return "closing"
        if text.typed:
            return None
        if text.verdict == "empty":
            return "no_words"
        if state.microphone.muted and not self._from_before_mute():
            return "muted"
        if floor.utterance or state.actions.has_yes:  # Even a small word may change what was said.
            return None
        if text.verdict == "backchannel" and state.call.parting:
            return "backchannel"
        if text.verdict == "backchannel" and self._nods_along(state.alignment.began_at(text)):
            return None if text.final and self._outlasts_bot() else "backchannel"
        if text.verdict == "too_many_words" and self.bot_has_turn:
            return "too_many_words"
        if text.verdict == "echo" and self._bot_was_audible():
            return "echo"
        if text.verdict == "repeat" and floor.quiet_since_commit:
            return "repeated"
        return None

    def _from_before_mute(self) -> bool:
        """Speech that a mute ended may have several finals still to come."""
        floor = self.state.floor
        wait, muted_at = self.state.policy.final_wait_ms * MS, self.state.microphone.muted_at
        last_sign = max(floor.ended_at, floor.text_at, self.state.microphone.loud_at)
        spoke = floor.muted_sound_at < muted_at <= last_sign + wait
        return floor.taken or (spoke and self.state.now <= muted_at + wait)

    @property
    def is_replayed(self) -> bool:
        """A new ASR stream or connection is hearing what was said just before the mute."""
        state, microphone = self.state, self.state.microphone
        wait = state.policy.final_wait_ms * MS
        broke_at = max(state.connection.connected_at, state.floor.asr_failed_at)
        spoke = microphone.muted_at - wait <= microphone.loud_at <= broke_at
        return spoke and state.now <= broke_at + REPLAY_MS * MS

    def _outlasts_bot(self) -> bool:
        """Whether the bot would have finished during these words, had they not paused it."""
        state, floor = self.state, self.state.floor
        if sum(turn.playable for turn in state.turns.current) > 1:
            return False
        length = (state.now if floor.speaking else floor.ended_at) - floor.started_at
        overlap = min(length, SHORT_WORDS_MS * MS) if floor.spoke_since_commit else 0
        return state.playback.time_left <= max(overlap, state.policy.finish_ms * MS)

    @property
    def bot_has_turn(self) -> bool:
        return bool(self._bot_turns())

    def _bot_turns(self) -> list[Turn]:
        return [it for it in self.state.turns.current if it.playable and it.notice != "idle"]

    def _nods_along(self, began_at: int) -> bool:
        """Whether the user knew, as they began, that the bot had more to say."""
        state, turns = self.state, self._bot_turns()
        proposal = state.actions.proposal
        if proposal and proposal.question.read_back in turns:  # It stands in for their answer.
            return True
        over_speech = state.playback.was_audible_since(began_at)
        earlier = (turn for turn in turns if turn.opened_at <= began_at)
        return any(over_speech or turn.has_spoken or turn.for_user for turn in earlier)

    def _bot_was_audible(self) -> bool:
        state, floor = self.state, self.state.floor
        began = floor.started_at if floor.spoke_since_commit else state.now
        echoing = began <= state.playback.last_audible + state.policy.echo_ms * MS
        return echoing or state.playback.turn is not None

    def set_aside(self, reason: Reason, ends_turn: bool) -> None:
        state = self.state
        state.decide(SetAside(reason=reason))
        if reason == "no_words" and not ends_turn:  # An ASR may yet send the rest.
            return
        # A provider that has the audio gives one final for each utterance.
        goes_on = reason == "backchannel" and not (ends_turn or state.traits.hears)
        self.murmurs = self.murmurs + 1 if goes_on else 0
        self.murmur_at = state.now

    def take_murmurs(self) -> int:
        """Words that count have followed them."""
        murmurs, self.murmurs = self.murmurs, 0
        return murmurs

    def on_text(self) -> None:
        by_level = LONG_AGO < self.state.microphone.sound_began <= self.murmur_at
        self.forget_old_murmurs(new_sound=not (self.state.floor.has_detector or by_level))

    def forget_old_murmurs(self, *, new_sound: bool) -> None:
        """A pause ends their utterance. The other finals of the same sound may take longer."""
        policy, floor = self.state.policy, self.state.floor
        quiet_for = self.state.now - max(self.murmur_at, floor.ended_at)
        wait_ms = max(policy.endpoint_ms, DIP_MS if new_sound else policy.final_wait_ms)
        if floor.speech == "quiet" and quiet_for > wait_ms * MS:
            self.murmurs = 0
