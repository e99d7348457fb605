"""A provider without ids that takes the user's turns itself, as Gemini Live does.

It reports no speech, so a loud microphone says that a reply may be coming, and a transcript that
one is. The transcript and the reply come in no promised order.

    sound sound |<------- final_wait_ms ------->|     until here, no cue goes: it could cross
                     transcript     b b b             the reply, whose turn the transcript opens
"""

from collections.abc import Collection, Iterator

from orchestrator.core.attribution.by_timing import ByTiming, has_output, was_closed
from orchestrator.core.attribution.interface import Readiness
from orchestrator.core.machine import LONG_AGO, MS, Deadline
from orchestrator.core.microphone import BREATH_MS
from orchestrator.core.turns import Turn
from turn_events.decisions import SetAside, UserJoined
from turn_events.inputs import UserText
from turn_events.reasons import WaitReason

# No provider has found the end of a sound, and transcribed it, this soon.
STILL_SPEAKING_MS = 200


class WithTranscripts(ByTiming):
    sound_since_text: bool = False
    untranscribed_since: int = LONG_AGO
    """The start of the latest sounds that no transcript has followed."""
    held: int = 0
    """How long earlier such sounds have kept a user waiting who is owed something."""

    def on_sound(self, quiet_for: int) -> None:
        super().on_sound(quiet_for)
        state = self.state
        if not self.sound_since_text or quiet_for > state.policy.final_wait_ms * MS:
            if self.sound_since_text and state.debt.awaits_speech:
                ended = state.now - quiet_for + state.policy.final_wait_ms * MS
                self.held += max(0, ended - max(self.untranscribed_since, state.debt.owed_since))
            self.untranscribed_since = state.now
        self.sound_since_text = True

    def on_speech_started(self) -> None:
        super().on_speech_started()
        self.sound_since_text = True

    def on_connected(self) -> None:
        state = self.state
        recent = state.now < state.microphone.loud_at + state.policy.sound_ms * MS
        if self.sound_since_text and recent:
            self.untranscribed_since = state.now  # The provider hears it only now.

    @property
    def transcript_due(self) -> int:
        if not self.sound_since_text:
            return LONG_AGO
        state, policy, since = self.state, self.state.policy, self.untranscribed_since
        noise_from = since + policy.sound_ms * MS
        answered_by = max(state.microphone.loud_at, since) + policy.final_wait_ms * MS
        return max(min(answered_by, noise_from), state.call.grace_until)

    @property
    def may_have_speech(self) -> bool:
        state, policy, microphone = self.state, self.state.policy, self.state.microphone
        answered_by = microphone.loud_at + policy.final_wait_ms * MS
        latest_due = min(answered_by, microphone.sound_began + policy.sound_ms * MS)
        return self.sound_since_text and state.now < max(self.transcript_due, latest_due)

    @property
    def holds_notices_until(self) -> int:
        left = max(0, self.state.policy.sound_ms * MS - self.held)
        return min(self.transcript_due, self.untranscribed_since + left)

    @property
    def untranscribed(self) -> int:
        state = self.state
        if state.now >= self.transcript_due:
            return 0
        return state.now - min(self.untranscribed_since, state.microphone.onset) + BREATH_MS * MS

    def may_send(self) -> Readiness:
        return "user_has_floor" if self.state.now < self.transcript_due else super().may_send()

    def ends_of(self, waits: Collection[WaitReason]) -> Iterator[Deadline]:
        yield from super().ends_of(waits)
        if "user_has_floor" in waits and self.transcript_due > self.state.now:
            yield Deadline(self.transcript_due, "no_words")

    def on_transcript(self, text: UserText) -> None:
        state, floor = self.state, self.state.floor
        reply = self._reply_under_way()
        repeated = text.verdict == "repeat" and not self.sound_since_text
        if reply is None and (repeated or text.verdict == "empty"):
            state.decide(SetAside(reason="repeated" if repeated else "no_words"))
            return
        floor.note_final()
        state.call.note_user_turn()
        if reply is None or not reply.answers:
            self._date_speech()
        self._note_transcribed()
        if text.verdict in ("words", "repeat", "answer") and state.policy.barge_in:
            state.turns.cut_all("barge_in", keep=(reply, state.actions.being_read))
        talks_on = any(it.playable and it.unplayed for it in state.turns.current if it is not reply)
        if text.verdict != "empty" and not (text.verdict == "backchannel" and talks_on):
            state.debt.incur()
        if reply is None:
            self._displace_owner()
            reply = state.turns.open_unasked("user_turn", answers=floor.next_turn())
            self.on_sent(reply)
        elif not reply.answers:
            state.turns.take_as_answer(reply, floor.next_turn())
        self.doubt_audio_before_speech(reply)
        self.restart_wait(reply)
        floor.join(UserJoined(reply.answers, turn=reply.id, reason="words"))

    def _note_transcribed(self) -> None:
        #   sound sound   sound sound transcript sound     it is of the first; the second is owed
        microphone = self.state.microphone
        goes_on = self.state.now < microphone.loud_at + STILL_SPEAKING_MS * MS
        overtaken = self.sound_since_text and self.untranscribed_since < microphone.sound_began
        self.sound_since_text, self.held = overtaken and goes_on, 0
        if self.sound_since_text:
            self.untranscribed_since = microphone.sound_began

    def _reply_under_way(self) -> Turn | None:
        """The reply that this transcript trails, if it does."""
        turn = self.stream[-1] if self.stream else None
        if turn is None or not turn.playable:
            return None
        so_far, microphone = turn.timing.round, self.state.microphone
        sound_began = microphone.sound_began
        #   [cue] sound sound  b b transcript     speech cuts an open reply. This one was not cut,
        #                                         so the cue was ignored, and `b` answers the user
        closed_at = self.state.now if so_far.complete_at is None else so_far.complete_at
        uncut = so_far.last_output is not None and closed_at > sound_began + BREATH_MS * MS
        after_speech = so_far.first_output > microphone.loud_at + STILL_SPEAKING_MS * MS
        # One that is all here ahead of the transcript was more likely the cue's, and held up.
        if so_far.talked_over and uncut and after_speech and not was_closed(turn):
            return turn
        if turn.origin not in ("user_turn", "provider_started") or turn.reply.attempt.request:
            return None
        if so_far.complete_at is None or not turn.answers:
            return turn
        #   transcript TC transcript b b     more of the same speech, unless there was new sound
        ended = self.state.now >= microphone.loud_at + STILL_SPEAKING_MS * MS
        spoke_on = ended and microphone.loud_at > so_far.complete_at
        spoke_again = spoke_on or sound_began > min(so_far.since, so_far.complete_at)
        return turn if so_far.last_audio is None and not spoke_again else None

    def _date_speech(self) -> None:
        """A provider's transcript has no times, so only the microphone says when speech began."""
        state = self.state
        for began in (self.untranscribed_since, state.microphone.sound_began):
            if state.now <= began + state.policy.sound_ms * MS:
                state.floor.note_sign(began)

    def _displace_owner(self) -> None:
        """The user's words end an owner that has said nothing, or that the provider has closed."""
        if len(self.stream) != 1:
            return
        turn, timing = self.stream[0], self.stream[0].timing
        closed = timing.cut_by_provider and timing.round.complete_at is not None
        if closed or not (has_output(turn) or timing.had_complete):
            self.state.turns.cut(turn, "barge_in")
            self.release("next_turn")
