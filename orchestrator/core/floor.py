"""Who holds the floor: the user's speech, from its first sound to a committed turn.

Two things run side by side. A voice detector says when there is sound, which is `speech`. An ASR
says, later, what the words were, which is the `utterance`. The floor is taken while either is open.

    speech_started   partial   speech_ended   final               commit
          |-------------|-----------|-----------|-------------------|
          pause the bot cut it      |<----- see `endpointing` ----->| ask for the reply
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Literal

from msgspec import Struct

from orchestrator.core.machine import LONG_AGO, MS, Deadline, Machine, Table
from turn_events.decisions import (
    FinalizeSpeech,
    Ignore,
    Reason,
    SetAside,
    UserCommitted,
    UserJoined,
)
from turn_events.inputs import SpeechEnded, SpeechStarted, UserText
from turn_events.reasons import SpeechReason

Speech = Literal["quiet", "speaking", "transcribed", "final_owed"]
SPEECH = Table[Speech](
    "The user's speech",
    {
        "quiet": {"begin": "speaking", "end": "quiet", "final": "quiet", "release": "quiet"},
        "speaking": {
            "begin": "speaking",
            "end": "final_owed",
            "final": "transcribed",
            "release": "quiet",
        },
        "transcribed": {
            "begin": "speaking",
            "end": "quiet",
            "final": "transcribed",
            "release": "quiet",
        },
        "final_owed": {
            "begin": "speaking",
            "end": "final_owed",
            "final": "quiet",
            "release": "quiet",
        },
    },
)
"""The user is `quiet` or `speaking`, by the voice detector. Each stretch of speech is owed a final
transcript. If that comes while they still speak, they are `transcribed`; if they stop before it,
it is `final_owed`. A release gives up waiting. An ASR reports in any order, so every trigger is
legal in every phase."""


class Utterance(Struct):
    """Words that count and are not committed yet."""

    began_at: int
    partial: UserText | None = None
    """The latest transcript, unless that was a final."""
    user_turn: int = 0
    """The user's turn that its finals have joined, or 0 before the first."""
    amends: int = 0
    """The committed turn that it opens again, since none of the reply to it was heard."""
    continues: int = 0
    """The committed turn whose late words it is."""
    stopped_bot: bool = False
    too_long: bool = False


class Floor(Machine):
    speech: Speech = "quiet"
    utterance: Utterance | None = None
    first_sign_at: int | None = None
    """The earliest sign of the next user turn: a yes that began too soon confirms nothing."""

    started_at: int = LONG_AGO
    ended_at: int = LONG_AGO
    text_at: int = LONG_AGO
    spoke_since_commit: bool = False
    muted_sound_at: int = LONG_AGO
    asr_failed_at: int = LONG_AGO
    speech_lost_at: int = LONG_AGO
    """When speech last went without a final transcript."""
    given_up_at: int = LONG_AGO
    """When the wait for a sound's words last ran out."""

    last_turn: int = 0
    turn_began_at: int = LONG_AGO
    joins: int = 0
    """How many transcripts have joined the user's turns."""
    joined_at: int = LONG_AGO
    committed_at: int = LONG_AGO
    committed_by: SpeechReason | None = None

    @property
    def taken(self) -> bool:
        """The user is speaking, or what they said is not yet settled."""
        return self.speech != "quiet" or self.utterance is not None

    @property
    def holds_bot_back(self) -> bool:
        return self.taken and not any(it.insists and it.playable for it in self.state.turns.current)

    @property
    def speaking(self) -> bool:
        return self.speech in ("speaking", "transcribed")

    @property
    def final_owed(self) -> bool:
        return self.speech in ("speaking", "final_owed")

    @property
    def open_turn(self) -> int:
        """The user's turn that has words and is not committed, or 0."""
        return self.utterance.user_turn if self.utterance else 0

    @property
    def has_all_words(self) -> bool:
        """The user has paused in an open turn, and no transcript is still to come."""
        return self.speech == "quiet" and self.utterance is not None and not self.utterance.partial

    @property
    def has_detector(self) -> bool:
        return self.started_at != LONG_AGO

    @property
    def last_sound_at(self) -> int:
        """By the voice detector, or else by the microphone's level."""
        by_level = not (self.has_detector or self.state.traits.starts_replies)
        return self.state.microphone.loud_at if by_level else self.ended_at

    @property
    def quiet_since_commit(self) -> bool:
        return self.has_detector and not self.spoke_since_commit

    # Sound

    def on_speech_started(self, _: SpeechStarted) -> None:
        state = self.state
        muted = state.microphone.muted
        if (muted and not state.screening.is_replayed) or state.call.phase != "open":
            self.muted_sound_at = state.now
            state.decide(Ignore(reason="muted" if muted else "closing"))
            return
        state.screening.forget_old_murmurs(new_sound=True)
        self.spoke_since_commit = True
        state.alignment.on_sound_began()
        self.started_at = state.now
        if state.noise.admits_sound():
            self._begin_speech()
        else:
            state.decide(Ignore(reason="noise"))
        state.attribution.on_speech_started()
        if muted:
            self.force_end("muted")

    def _begin_speech(self) -> None:
        if self.speech == "final_owed":
            self.state.alignment.on_overtaken()
        self.state.endpointing.on_sound_began()
        self.speech = SPEECH.after(self.speech, "begin")
        self.note_sign(self.started_at)

    def on_speech_ended(self, ended: SpeechEnded) -> None:
        state = self.state
        state.alignment.on_sound_ended(ended.audio_ms)
        state.noise.on_sound_ended()
        if not self.speaking:
            return
        self._end_speech(ended.ago_ms)
        # A provider that has the audio needs no transcript, unless the words decide something.
        has_audio = state.traits.hears and not state.traits.starts_replies
        if has_audio and state.actions.current is None and not state.screening.bot_has_turn:
            self.commit("end_of_turn")
            state.noise.on_words()
        elif not self.taken:
            self.release()

    def _end_speech(self, ago_ms: int = 0) -> None:
        self.speech = SPEECH.after(self.speech, "end")
        self.ended_at = self.state.now
        self.state.endpointing.on_sound_ended(ago_ms)

    def force_end(self, reason: Reason) -> None:
        self.state.decide(FinalizeSpeech(reason=reason))
        self.on_speech_ended(SpeechEnded())

    def on_asr_failed(self) -> None:
        """It will not say when the speech ends."""
        self.speech_lost_at = self.asr_failed_at = self.state.now
        self.on_speech_ended(SpeechEnded())

    def on_connection_lost(self) -> None:
        """A provider's detector and its transcripts go with its connection."""
        self.speech_lost_at = self.state.now
        self.state.noise.on_sound_ended()
        if self.speaking:
            self._end_speech()

    def note_sign(self, at: int) -> None:
        self.first_sign_at = at if self.first_sign_at is None else min(at, self.first_sign_at)

    # Words

    def on_text(self, text: UserText) -> None:
        state = self.state
        if text.verdict == "repeat" and not text.final:  # A partial of words that had their final.
            return
        is_speech = text.verdict not in ("empty", "echo", "too_many_words")
        if is_speech:
            state.call.note_activity()
        if state.traits.starts_replies and not text.typed:
            if text.final:
                state.attribution.on_transcript(text)
            return
        if text.anew and self.utterance and self.utterance.partial:
            self._join_partial(self.utterance)
        late_turn = state.alignment.late_turn(text)
        if late_turn and state.traits.hears:  # Its reply is already being made, from the audio.
            if text.final:
                self.join(UserJoined(late_turn, reason="late_final"))
            return
        state.screening.on_text()
        self.note_sign(state.alignment.began_at(text))
        aside, was_owed = state.screening.reason_to_set_aside(text), self.final_owed
        ends_turn = self._take_final(text, lost=aside is not None)
        if is_speech:
            if state.noise.ignored and not (text.typed or ends_turn):
                self._begin_speech()  # The sound that is going on is a voice after all.
            state.noise.on_words()
        if aside is None:
            self._on_words(text, late_turn, ends_turn)
        elif text.final:
            self._set_aside(aside, ends_turn)
            if aside == "no_words" and was_owed and not self.taken:
                state.noise.on_empty_transcript()

    def _take_final(self, text: UserText, *, lost: bool) -> bool:
        """Note which speech a final is of. True if it says that the user's turn is over."""
        if not text.final:
            return False
        stale = self.state.alignment.take_final(text)
        if stale and text.end_of_turn and self.speaking and not text.typed:
            return False  # It would end the turn of a user who has begun again.
        if not self.state.alignment.is_of_earlier_speech(text):
            if lost and self.final_owed and (text.end_of_turn or not self.speaking):
                self.speech_lost_at = self.state.now
            self.note_final()
        # An ASR's own end of turn knows nothing of what the bot has asked for.
        return text.end_of_turn and (text.typed or not self.state.endpointing.patience_ms)

    def note_final(self) -> None:
        self.speech = SPEECH.after(self.speech, "final")

    def _set_aside(self, reason: Reason, ends_turn: bool) -> None:
        self.state.screening.set_aside(reason, ends_turn)
        if ends_turn:
            self.speech = SPEECH.after(self.speech, "end")
            if self.utterance:
                self.commit("end_of_turn")
        if not self.taken:
            self.release()

    def _on_words(self, text: UserText, late_turn: int, ends_turn: bool) -> None:
        state = self.state
        self.text_at = state.now
        utterance = self.utterance = self.utterance or self._first_words(text, late_turn)
        utterance.partial = None if text.final else text
        # An "OK" as the bot finishes is answered, but does not cost the user its last words.
        polite = text.verdict == "backchannel" and not text.typed and not state.actions.has_yes
        if state.policy.barge_in and not (utterance.stopped_bot or polite):
            state.turns.cut_all("barge_in", keep=(state.actions.being_read,))
            # Words that outlast a turn's protection still cut it.
            utterance.stopped_bot = not any(map(state.playback.protects, state.turns.current))
        state.turns.cut_speculation("superseded")
        state.endpointing.on_words(text)
        if (murmurs := state.screening.take_murmurs()) and not text.typed:
            self._join_utterance(utterance, "same_utterance", murmurs)
        if not text.final:
            return
        self._join_utterance(utterance, "late_final" if late_turn else "words")
        if ends_turn or (state.traits.hears and self.speech == "quiet") or utterance.too_long:
            self.commit("end_of_turn")

    def _first_words(self, text: UserText, late_turn: int) -> Utterance:
        """An utterance amends the user's last turn, if its reply has said and done nothing."""
        state, turns = self.state, self.state.turns
        reply = next((turn for turn in turns.current if turn.answers == self.last_turn != 0), None)
        went_on = late_turn or self.spoke_since_commit or self.committed_by == "endpoint"
        may_amend = went_on and not text.typed and not state.traits.hears
        unheard = reply and reply.playable and state.playback.last_spoken != reply.id
        if may_amend and reply and unheard and not (reply.tools.used or reply.insists):
            turns.cut(reply, "superseded")
            return Utterance(state.now, amends=self.last_turn)
        return Utterance(state.now, continues=late_turn)

    # The user's turns

    def next_turn(self) -> int:
        """Number a new turn of the user's."""
        self.turn_began_at = self.state.now if self.first_sign_at is None else self.first_sign_at
        self.first_sign_at = None
        self.last_turn += 1
        return self.last_turn

    def join(self, joined: UserJoined) -> None:
        """Put words down to a turn of the user's."""
        self.joins += 1
        self.joined_at = self.state.now
        self.state.decide(joined)

    def _join_utterance(self, utterance: Utterance, reason: SpeechReason, finals: int = 0) -> None:
        utterance.user_turn = utterance.user_turn or utterance.amends or self.next_turn()
        self.join(UserJoined(utterance.user_turn, utterance.continues, finals, reason=reason))

    def _join_partial(self, utterance: Utterance) -> None:
        """Its final is lost."""
        self.speech_lost_at = self.state.now
        self._join_utterance(utterance, "last_partial")
        utterance.partial = None

    def yield_to_provider(self) -> None:
        """The provider has taken the user's speech as a turn, so it needs no final from us."""
        if self.final_owed:
            self.note_final()
            self.state.turns.cut_all("barge_in")

    def commit(self, reason: SpeechReason) -> None:
        """The user's turn is over, and is owed an answer."""
        state = self.state
        if self.utterance and self.utterance.partial:
            self._join_partial(self.utterance)
        elif self.final_owed and reason == "endpoint":
            self.speech_lost_at = state.now
        user_turn = self.open_turn or self.next_turn()
        reason = "too_long" if self.utterance and self.utterance.too_long else reason
        state.decide(UserCommitted(user_turn, reason=reason))
        state.alignment.on_committed(user_turn)
        self.committed_at = state.now
        self.committed_by = reason
        self.spoke_since_commit = False
        self.release()
        state.call.note_user_turn()
        state.keypad.on_user_turn()
        state.queue.answer(user_turn, insists=reason == "too_long")

    def release(self) -> None:
        self.speech = SPEECH.after(self.speech, "release")
        self.utterance = self.first_sign_at = None
        self.state.endpointing.on_floor_released()

    def deadlines(self) -> Iterator[Deadline]:
        """When a sound, or the wait for its words, is given up."""
        policy, utterance = self.state.policy, self.utterance
        last_frame_at = self.state.microphone.last_frame_at
        if last_frame_at is not None and (self.speaking or self.state.noise.ignored):
            due = max(last_frame_at, self.started_at) + policy.mic_stall_ms * MS
            yield Deadline(due, "mic_stalled", partial(self.force_end, "mic_stalled"))
        if utterance and policy.max_turn_ms:
            longest_ms = policy.max_turn_ms + policy.final_wait_ms * utterance.too_long
            due = utterance.began_at + longest_ms * MS
            yield Deadline(due, "too_long", partial(self._cut_short, utterance))
        if self.speaking:
            due = max(self.started_at, self.text_at) + policy.max_speech_ms * MS
            yield Deadline(due, "deadline", partial(self.force_end, "deadline"))
        elif utterance and (utterance.partial or self.final_owed):
            due = max(self.ended_at, self.text_at) + policy.final_wait_ms * MS
            yield Deadline(due, "last_partial", partial(self.commit, "endpoint"))
        elif self.final_owed:
            yield Deadline(self.ended_at + self.state.noise.words_wait, "no_words", self._no_words)

    def _cut_short(self, utterance: Utterance) -> None:
        """The turn ends with its next final, or if that is late with what there is."""
        can_wait, utterance.too_long = not (utterance.too_long or self.has_all_words), True
        if can_wait:
            self.state.decide(FinalizeSpeech(reason="too_long"))
        else:
            self.commit("too_long")

    def _no_words(self) -> None:
        self.speech_lost_at = self.given_up_at = self.state.now
        self.release()
        self.state.decide(SetAside(reason="no_words"))
