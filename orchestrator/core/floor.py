"""Who holds the floor: the user's speech, from its first sound to a committed turn.

Two things run side by side. A voice detector says when there is sound, which is `speech`. An ASR
says, later, what the words were, which is the `utterance`. The floor is taken while either is open.

    speech_started   partial   speech_ended   final               commit
          |-------------|-----------|-----------|-------------------|
          pause the bot cut it      |<-------- endpoint_ms -------->| ask for the reply
"""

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

REMEMBERED_SPANS = 8

# Each stretch of speech is owed a final transcript, which may come before its end (`transcribed`)
# or after it. An ASR reports in any order, so every trigger is legal in every phase.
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


class Utterance(Struct):
    """Words that count and are not committed yet."""

    partial: UserText | None = None
    """The latest transcript, unless that was a final."""
    user_turn: int = 0
    """The user's turn that its finals have joined, or 0 before the first."""
    amends: int = 0
    """The committed turn that it opens again, since none of the reply to it was heard."""
    continues: int = 0
    """The committed turn whose late words it is."""


class Floor(Machine):
    speech: Speech = "quiet"
    utterance: Utterance | None = None
    first_sign_at: int | None = None
    """The earliest sign of the next user turn: a yes that began too soon confirms nothing."""

    started_at: int = LONG_AGO
    ended_at: int = LONG_AGO
    text_at: int = LONG_AGO
    ended_ms: int | None = None
    """Where in the microphone's audio the latest speech ended, if the detector said."""
    earlier_ended_ms: int | None = None
    """The same, for the speech before the latest."""
    spoke_since_commit: bool = False
    speech_lost_at: int = LONG_AGO
    """When speech last went without a final transcript."""

    last_turn: int = 0
    turn_began_at: int = LONG_AGO
    joins: int = 0
    """How many transcripts have joined the user's turns."""
    joined_at: int = LONG_AGO
    committed_at: int = LONG_AGO
    committed_by: SpeechReason | None = None
    committed_spans: list[tuple[int, int]] = []
    """Where in the audio each of the latest user turns ended, and its number."""

    @property
    def taken(self) -> bool:
        """The user is speaking, or what they said is not yet settled."""
        return self.speech != "quiet" or self.utterance is not None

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
    def _quiet_since_commit(self) -> bool:
        """There is a voice detector, and it has heard nothing new."""
        return self.started_at != LONG_AGO and not self.spoke_since_commit

    # Sound

    def on_speech_started(self, _: SpeechStarted) -> None:
        state = self.state
        if state.microphone.muted or state.call.phase != "open":
            state.decide(Ignore(reason="muted" if state.microphone.muted else "closing"))
            return
        self.speech = SPEECH.after(self.speech, "begin")
        self.spoke_since_commit = True
        self.started_at = state.now
        self.earlier_ended_ms = self.ended_ms
        self.note_sign(state.now)
        state.attribution.on_speech_started()

    def on_speech_ended(self, ended: SpeechEnded) -> None:
        state = self.state
        self.ended_ms = ended.audio_ms
        if not self.speaking:
            return
        self._end_speech()
        state.call.note_activity()
        # A provider that has the audio needs no transcript, unless the words decide something.
        has_audio = state.traits.hears and not state.traits.starts_replies
        if has_audio and state.actions.current is None and not self._bot_has_turn():
            self._commit("end_of_turn")
        elif not self.taken:
            self.release()

    def _end_speech(self) -> None:
        self.speech = SPEECH.after(self.speech, "end")
        self.ended_at = self.state.now

    def force_end(self, reason: Reason) -> None:
        self.state.decide(FinalizeSpeech(reason=reason))
        self.on_speech_ended(SpeechEnded())

    def on_asr_failed(self) -> None:
        """It will not say when the speech ends."""
        self.speech_lost_at = self.state.now
        self.on_speech_ended(SpeechEnded())

    def on_connection_lost(self) -> None:
        """A provider's detector and its transcripts go with its connection."""
        self.speech_lost_at = self.state.now
        if self.speaking:
            self._end_speech()

    def note_sign(self, at: int) -> None:
        self.first_sign_at = at if self.first_sign_at is None else min(at, self.first_sign_at)

    # Words

    def on_text(self, text: UserText) -> None:
        state = self.state
        state.call.note_activity()
        if state.traits.starts_replies and not text.typed:
            if text.final:
                state.attribution.on_transcript(text)
            return
        late_turn = self._late_turn(text)
        if late_turn and state.traits.hears:  # Its reply is already being made, from the audio.
            if text.final:
                self.join(late_turn, "late_final")
            return
        self.note_sign(self._began_at(text))
        aside = self._reason_to_set_aside(text)
        if text.final and not self._of_earlier_speech(text):
            if aside and self.final_owed and (text.end_of_turn or not self.speaking):
                self.speech_lost_at = state.now
            self.note_final()
        if aside is None:
            self._on_words(text, late_turn)
        elif text.final:
            self._set_aside(text, aside)

    def note_final(self) -> None:
        self.speech = SPEECH.after(self.speech, "final")

    def _began_at(self, text: UserText) -> int:
        state, microphone = self.state, self.state.microphone
        # A provider's own clock misses the audio that a lost connection swallowed.
        if text.audio_ms is None or microphone.last_frame_at is None or state.traits.hears:
            return state.now
        return state.now - (microphone.duration - text.audio_ms * MS)

    def _late_turn(self, text: UserText) -> int:
        """The committed user turn whose speech this text covers, if any."""
        if text.typed:
            return 0
        if text.audio_ms is not None and self.committed_spans:
            return next((turn for end, turn in self.committed_spans if text.audio_ms < end), 0)
        recent = self.state.now <= self.committed_at + self.state.policy.late_final_ms * MS
        return self.last_turn if recent and self._quiet_since_commit else 0

    def _of_earlier_speech(self, text: UserText) -> bool:
        earlier_end = self.earlier_ended_ms
        return text.audio_ms is not None and earlier_end is not None and text.audio_ms < earlier_end

    def _reason_to_set_aside(self, text: UserText) -> Reason | None:
        state = self.state
        if state.call.phase != "open":
            return "closing"
        if text.verdict == "empty":
            return "no_words"
        if state.microphone.muted and not text.typed and not self.taken:
            return "muted"
        if self.utterance or state.actions.has_yes:  # Even a small word may change what was said.
            return None
        if text.verdict == "backchannel" and (self._bot_has_turn() or not text.final):
            return "backchannel"
        if text.verdict == "echo" and self._bot_was_audible():
            return "echo"
        if text.verdict == "repeat" and self._quiet_since_commit:
            return "repeated"
        return None

    def _set_aside(self, text: UserText, reason: Reason) -> None:
        self.state.decide(SetAside(reason=reason))
        if text.end_of_turn:
            self.speech = SPEECH.after(self.speech, "end")
            if self.utterance:
                self._commit("end_of_turn")
        if not self.taken:
            self.release()

    def _bot_has_turn(self) -> bool:
        return any(turn.playable and turn.notice != "idle" for turn in self.state.turns.current)

    def _bot_was_audible(self) -> bool:
        state = self.state
        began = self.started_at if self.spoke_since_commit else state.now
        echoing = began <= state.playback.last_audible + state.policy.echo_ms * MS
        return echoing or state.playback.turn is not None

    def _on_words(self, text: UserText, late_turn: int) -> None:
        state = self.state
        self.text_at = state.now
        utterance = self.utterance = self.utterance or self._first_words(text, late_turn)
        utterance.partial = None if text.final else text
        state.turns.cut_speculation("superseded")
        if not text.final:
            return
        self._join_utterance(utterance, "late_final" if late_turn else "words")
        can_speculate = state.start.voices and not (state.traits.speaks or state.actions.current)
        if text.end_of_turn or (state.traits.hears and self.speech == "quiet"):
            self._commit("end_of_turn")
        elif state.policy.speculate and can_speculate:
            state.turns.open("speculation", answers=utterance.user_turn)

    def _first_words(self, text: UserText, late_turn: int) -> Utterance:
        """An utterance's first words stop the bot. They amend a turn whose reply is unheard."""
        state, turns = self.state, self.state.turns
        reply = next((turn for turn in turns.current if turn.answers == self.last_turn != 0), None)
        went_on = late_turn or self.spoke_since_commit or self.committed_by == "endpoint"
        may_amend = went_on and not text.typed and not state.traits.hears
        if may_amend and reply and reply.playable and state.playback.turn is not reply:
            utterance = Utterance(amends=self.last_turn)
            turns.cut(reply, "superseded")
        else:
            utterance = Utterance(continues=late_turn)
        if state.policy.barge_in:
            turns.cut_all("barge_in")
        return utterance

    # The user's turns

    def next_turn(self) -> int:
        """Number a new turn of the user's."""
        self.turn_began_at = self.state.now if self.first_sign_at is None else self.first_sign_at
        self.first_sign_at = None
        self.last_turn += 1
        return self.last_turn

    def join(self, user_turn: int, reason: SpeechReason, continues: int = 0, turn: int = 0) -> None:
        """Put the transcript in hand down to a turn of the user's."""
        self.joins += 1
        self.joined_at = self.state.now
        self.state.decide(UserJoined(user_turn, continues, turn=turn, reason=reason))

    def _join_utterance(self, utterance: Utterance, reason: SpeechReason) -> None:
        utterance.user_turn = utterance.user_turn or utterance.amends or self.next_turn()
        self.join(utterance.user_turn, reason, utterance.continues)

    def yield_to_provider(self) -> None:
        """The provider has taken the user's speech as a turn, so it needs no final from us."""
        if self.final_owed:
            self.note_final()
            self.state.turns.cut_all("barge_in")

    def _commit(self, reason: SpeechReason) -> None:
        """The user's turn is over, and is owed an answer."""
        state = self.state
        if self.utterance and self.utterance.partial:
            self.speech_lost_at = state.now
            self._join_utterance(self.utterance, "last_partial")
        elif self.final_owed and reason == "endpoint":
            self.speech_lost_at = state.now
        user_turn = self.open_turn or self.next_turn()
        state.decide(UserCommitted(user_turn, reason=reason))
        if self.ended_ms is not None and not self.speaking:
            self.committed_spans.append((self.ended_ms, user_turn))
            del self.committed_spans[:-REMEMBERED_SPANS]
        self.committed_at = state.now
        self.committed_by = reason
        self.spoke_since_commit = False
        self.release()
        state.call.note_user_turn()
        state.queue.answer(user_turn)

    def release(self) -> None:
        self.speech = SPEECH.after(self.speech, "release")
        self.utterance = self.first_sign_at = None

    def deadlines(self) -> Iterator[Deadline]:
        """When the user counts as having finished. Of several, the earliest holds."""
        policy, utterance = self.state.policy, self.utterance
        if self.speaking:
            if (last_frame_at := self.state.microphone.last_frame_at) is not None:
                due = max(last_frame_at, self.started_at) + policy.mic_stall_ms * MS
                yield Deadline(due, "mic_stalled", partial(self.force_end, "mic_stalled"))
            due = max(self.started_at, self.text_at) + policy.max_speech_ms * MS
            yield Deadline(due, "deadline", partial(self.force_end, "deadline"))
        elif utterance and (utterance.partial or self.final_owed):
            due = max(self.ended_at, self.text_at) + policy.final_wait_ms * MS
            yield Deadline(due, "last_partial", partial(self._commit, "endpoint"))
        elif utterance:
            quiet_since = self.ended_at if self.spoke_since_commit else self.text_at
            due = quiet_since + policy.endpoint_ms * MS
            yield Deadline(due, "endpoint", partial(self._commit, "endpoint"))
        elif self.final_owed:
            yield Deadline(self.ended_at + policy.no_words_ms * MS, "no_words", self._no_words)

    def _no_words(self) -> None:
        self.speech_lost_at = self.state.now
        self.release()
        self.state.decide(SetAside(reason="no_words"))
