"""Output without ids. One turn at a time owns the provider's stream, and all that comes is its own.

A turn joins the stream when its request goes, and leaves it when it has settled, which `settling`
times. A cut turn stays, so that the rest of its output is dropped and not played as the next
turn's. In the timelines, `TC` is turnComplete, `a` is the old turn's audio and `b` the new one's.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field

from orchestrator.core.attribution import settling
from orchestrator.core.attribution.by_request import ByRequest
from orchestrator.core.attribution.interface import Owner, Readiness
from orchestrator.core.machine import LONG_AGO, MS, NEVER, Deadline
from orchestrator.core.microphone import BREATH_MS
from turn_events import inputs
from turn_events.decisions import Ignore, Note
from turn_events.reasons import CutReason, SettleReason, WaitReason

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

# A steady stream may still have gaps this long.
SLOWEST_JITTER_MS = 60


class Round(Struct):
    """What has come since a turn's request, or since its last tool result."""

    since: int = 0
    first_output: int = NEVER
    last_output: int | None = None
    first_audio: int | None = None
    last_audio: int | None = None
    audio_bytes: int = 0
    longest_gap: int = 0
    has_text: bool = False
    generated_at: int | None = None
    complete_at: int | None = None
    no_tokens: bool = False
    """The provider's count says that it had nothing to say."""
    must_be_silent: bool = False
    """It follows a result that the model is not to speak about, so any speech is dropped."""
    talked_over: bool = False
    """The latest sound on the microphone began before there was any output."""


class Timing(Struct):
    """One turn's evidence."""

    round: Round = field(default_factory=Round)
    had_complete: bool = False
    cut_by_provider: bool = False
    skips_complete: bool = False
    """The next turnComplete is that of another reply, which the provider cut."""
    follows_cut: bool = False
    """The turn before it was cut, and may still have output on its way."""
    words: Literal["own", "lacking", "trailed"] = "own"
    """Audio that comes when an earlier reply may have more to send needs a transcript to show that
    it is this turn's. One that has `trailed` it may still be that of a reply with no audio."""
    clipped: int = 0
    user_paused: bool = False
    """The user has made a sound since it started, and another after a pause."""


class ByTiming(ByRequest):
    """A TTS beside the provider does name its requests, so its output goes by those."""

    stream: list[Turn] = []
    """The owner, and then any turns whose requests have gone behind it."""
    last_owner: Turn | None = None
    complete_at: int = LONG_AGO
    reply_expected: bool = False
    """Something has happened that the provider may answer unasked."""
    has_loose_end: bool = False
    """A turn on this connection was taken to be over on silence alone."""
    gives_text: bool = False
    """The provider has been seen to transcribe its own speech."""
    stray_cut: bool = False
    """The provider has cut a reply that had no turn, so the next turnComplete is no turn's."""

    @property
    def _guard(self) -> int:
        return self.state.policy.guard_ms * MS

    def _is_of_tts(self, request: int) -> bool:
        turn = self.state.requests.turn_of.get(request)
        return turn is not None and turn.fixed

    # Joining and leaving

    def holds(self, turn: Turn) -> bool:
        return turn in self.stream

    @property
    def stream_owner(self) -> int | None:
        return self.stream[0].id if self.stream else None

    @property
    def is_in_doubt(self) -> bool:
        just_ended = self.state.now < self.complete_at + self._guard
        return bool(self.stream) or self.has_loose_end or just_ended

    def clipped(self, turn: Turn) -> int:
        return turn.timing.clipped

    def may_be_leftover(self, turn: Turn) -> bool:
        #   text TC a [the user speaks] ... a ... a     a new reply would have words of its own
        so_far, words = turn.timing.round, turn.timing.words
        had_audio = so_far.complete_at is not None and not so_far.no_tokens
        return words == "lacking" or (words == "trailed" and not had_audio)

    def doubt_audio_before_speech(self, turn: Turn) -> None:
        #   a a sound sound transcript     it has no words, and had stopped before the user did
        last_audio = turn.timing.round.last_audio
        before_speech = last_audio is not None and last_audio < self.state.microphone.loud_at
        if before_speech and self.gives_text and not turn.received.chars:
            turn.timing.words = "lacking"

    def may_send(self) -> Readiness:
        #   a a a [flush, cue] a a TC b b     an old turn in mid-stream: the TC will part the two
        #   a a TC  TC [cue]                  else wait: a doubled TC must not be the new turn's
        if not self.stream:
            waits = self.state.now < self.complete_at + self._guard
            return "old_turn_on_wire" if waits else "ready"
        old, so_far = self.stream[0], self.stream[0].timing.round
        streaming = so_far.last_audio is not None and so_far.complete_at is None
        if len(self.stream) == 1 and streaming and not (old.tools.used or old.tools.rounds):
            return "old_turn_has_audio"
        return "old_turn_on_wire"

    def ends_of(self, waits: Collection[WaitReason]) -> Iterator[Deadline]:
        if "old_turn_on_wire" in waits and self.complete_at + self._guard > self.state.now:
            yield Deadline(self.complete_at + self._guard, "within_guard")

    def on_sent(self, turn: Turn) -> None:
        self.restart_wait(turn)
        self._join(turn)

    def restart_wait(self, turn: Turn) -> None:
        turn.timing.round.since = self.state.now

    def _join(self, turn: Turn) -> None:
        if not self.stream:
            last = self.last_owner
            unfinished = last and last.abandoned and last.timing.round.complete_at is None
            turn.timing.follows_cut = bool(unfinished)
            self.reply_expected = False
        self.stream.append(turn)

    def release(self, reason: SettleReason | CutReason) -> None:
        """The owner has settled, and the stream passes to the turn behind it."""
        state = self.state
        turn = self.last_owner = self.stream.pop(0)
        self.reply_expected = turn.timing.cut_by_provider
        self.has_loose_end |= not was_closed(turn)
        if reason in ("no_output", "ignored_cue", "no_turn_complete") and not turn.received.bytes:
            state.recovery.give_up(turn, "timeout", reason)
        elif reason in ("no_output", "no_turn_complete"):
            state.turns.give_up(turn, "timed_out")
        state.turns.settle(turn, reason)
        if self.stream:
            self.restart_wait(self.stream[0])
            # Nothing trails a generation that was over well before.
            so_far = turn.timing.round
            over_at = NEVER if so_far.generated_at is None else so_far.generated_at
            may_trail = state.now <= max(over_at, so_far.last_audio or 0) + self._guard
            self.stream[0].timing.follows_cut = turn.abandoned and may_trail

    def release_all(self, reason: Literal["disconnected", "session_ended"]) -> None:
        while self.stream:
            self.release(reason)
        self.last_owner = None  # Nothing of an old connection can straggle into a new one.
        self.has_loose_end, self.stray_cut, self.complete_at = False, False, LONG_AGO

    def deadlines(self) -> Iterator[Deadline]:
        if self.stream and (end := settling.end_of_wait(self.state, *self.stream[:2])):
            due, reason = end
            yield Deadline(due, reason, partial(self._end_wait, reason))

    def _end_wait(self, reason: SettleReason | CutReason) -> None:
        """A reply that the user waits for, and that had no sound, is asked for again."""
        state, turn = self.state, self.stream[0]
        owed = turn.owes_result if turn.tools.used else state.debt.unanswered and not turn.output
        waited_for = owed and turn.for_user and not turn.abandoned and len(self.stream) == 1
        may_ask = state.connection.takes_requests and state.now >= self.transcript_due
        empty = reason == "no_audio" and waited_for and may_ask and not state.start.imported
        if empty and state.replies.ask_again(turn, "no_audio"):
            turn.timing.round, self.has_loose_end = Round(state.now), True
        else:
            self.release(reason)

    # Output

    def owner(self, request: int) -> Owner:
        if request and self._is_of_tts(request):
            return super().owner(request)
        state = self.state
        turn = self.stream[0] if len(self.stream) == 1 else self._find_owner()
        so_far = turn.timing.round
        steady = so_far.last_output is not None and not state.decisions
        if so_far.last_output is None:
            so_far.first_output = state.now
        so_far.last_output = state.now
        if turn.outcome is not None:  # It was cut or given up.
            guess = turn.delivery == "settled" and not request
            return Owner(turn, turn.cut_by or "straggler", steady and not guess, guess)
        if so_far.must_be_silent:
            return Owner(turn, "silent_result", steady)
        return Owner(turn, None, steady, turn.origin == "straggler")

    def _find_owner(self) -> Turn:
        if not self.stream:
            return self._unasked_owner()
        #   a a generationComplete ... b b     its TC is missing, but it had nothing more to say
        over_at = self.stream[0].timing.round.generated_at
        if len(self.stream) > 1 and over_at is not None and self.state.now > over_at + self._guard:
            self.release("next_turn")
        return self.stream[0]

    def _unasked_owner(self) -> Turn:
        """Output with no possible cause is a straggler, and shares the fate of the last turn."""
        state, last = self.state, self.last_owner
        if last is None or self.reply_expected or state.now < self.transcript_due:
            turn = state.turns.open_unasked("provider_started")
        elif last.abandoned:
            self._join(last)  # It takes the stream back, so that a new cue waits for its end.
            return last
        else:
            turn = state.turns.open_unasked("straggler", continues=last.id)
            turn.timing.round.complete_at = state.now
        self.on_sent(turn)
        return turn

    def owner_of_audio(self, chunk: inputs.AudioChunk) -> Owner:
        if chunk.request and self._is_of_tts(chunk.request):
            return super().owner_of_audio(chunk)
        owner, now = self.owner(chunk.request), self.state.now
        timing = self.stream[0].timing
        so_far = timing.round
        if so_far.last_audio is not None:
            if (gap := now - so_far.last_audio) > so_far.longest_gap:
                so_far.longest_gap = gap
        elif timing.follows_cut and self._is_old_audio():
            timing.clipped += chunk.bytes
            return Owner(self.last_owner, "within_guard", guess=True)
        else:
            timing.follows_cut = owner.steady = False
            in_doubt = self.has_loose_end and self.gives_text and not self._goes_on()
            timing.words = "lacking" if in_doubt else "own"
            so_far.first_audio = now
        if timing.words != "own" and _expects_audio(self.stream[0]):
            timing.words, owner.steady = "own", False
        so_far.last_audio = now
        so_far.audio_bytes += chunk.bytes
        return owner

    def _goes_on(self) -> bool:
        """The owner is the late rest of a turn that has had its words."""
        last = self.last_owner
        return self.stream[0].origin == "straggler" and last is not None and last.received.chars > 0

    def _is_old_audio(self) -> bool:
        #   a  a  TC a  a       b b     it keeps the old stream's pace, so the TC came in mid-stream
        #   a  a        TC a    b b     or it comes within `guard_ms` of the TC
        if (old := self.last_owner) is None:
            return False
        now, so_far = self.state.now, old.timing.round
        pace = min(self._guard, max(SLOWEST_JITTER_MS * MS, 2 * so_far.longest_gap))
        if not old.timing.cut_by_provider and now <= (so_far.last_audio or LONG_AGO) + pace:
            so_far.last_audio = now
            return True
        return now <= self.complete_at + self._guard

    def owner_of_text(self, request: int) -> Owner:
        self._notice_next_reply()
        if self.stream:
            if self.stream[0].timing.follows_cut and self._is_old_text():
                return Owner(self.last_owner, "within_guard", guess=True)
            self._find_owner().timing.round.has_text = True
        owner, turn = self.owner(request), self.stream[0]
        self.gives_text, last_audio = True, turn.timing.round.last_audio or LONG_AGO
        # A transcript may trail its audio, but one that follows a silence is of audio yet to come.
        trails = turn.unplayed or self.state.now <= last_audio + self._guard
        if turn.timing.words == "lacking" and trails:
            turn.timing.words, owner.steady = "trailed", False
        return owner

    def _is_old_text(self) -> bool:
        #   a a TC text     the cut turn has had no transcript yet, or its TC came in mid-stream
        old = self.last_owner
        if old is None or old.timing.cut_by_provider or old.timing.round.last_audio is None:
            return False
        so_far, last_audio = old.timing.round, old.timing.round.last_audio
        ended = so_far.complete_at or 0
        more_to_come = not so_far.has_text or (so_far.first_audio or 0) <= ended < last_audio
        return more_to_come and self.state.now <= max(ended, last_audio) + self._guard

    def owner_of_tool_call(self, request: int) -> Owner:
        self._notice_next_reply()
        return self.owner(request)

    def _notice_next_reply(self) -> None:
        #   TC ... the user speaks ... text     words or a call, this late, begin the next reply
        if not self.stream:
            return
        state, microphone, turn = self.state, self.state.microphone, self.stream[0]
        complete_at = turn.timing.round.complete_at
        if complete_at is None or turn.tools.open:
            return
        spoke = microphone.sound_began > (turn.started_at or 0) and state.now < self.transcript_due
        paused = turn.timing.user_paused or state.now > microphone.loud_at + BREATH_MS * MS
        late = state.now > complete_at + self._guard
        # No words trail a reply that the provider has cut.
        answers_user = spoke and paused and (late or turn.timing.cut_by_provider)
        if answers_user or (late and len(self.stream) > 1):
            self.release("next_turn")

    # Signals

    def on_generation_complete(self, signal: inputs.GenerationComplete) -> None:
        if len(self.stream) > 1 and self.stream[0].timing.round.generated_at is not None:
            self.release("next_turn")  # The owner has had its own, so this is the next turn's.
        turn = self._subject_of(signal.request)
        self.note(turn, "generation_complete")
        if turn and turn.timing.round.last_audio is not None and _is_open(turn):
            turn.timing.round.generated_at = self.state.now

    def on_usage(self, usage: inputs.Usage) -> None:
        turn = self._subject_of(usage.request)
        self.note(turn, "usage")
        if turn and _is_open(turn):  # Later usage goes with another turnComplete.
            turn.timing.round.no_tokens = not usage.output_tokens

    def _subject_of(self, request: int) -> Turn | None:
        if self._is_of_tts(request):
            return self.state.requests.turn_of[request]
        return self.stream[0] if self.stream else None

    def on_turn_complete(self, signal: inputs.TurnComplete) -> None:
        if self._is_of_tts(signal.request):
            super().on_turn_complete(signal)
            return
        state, turn = self.state, self._subject_of(0)
        stray, self.stray_cut = self.stray_cut or self._is_doubled(), False
        self.complete_at = state.now
        if turn is None or stray or turn.timing.skips_complete:
            if turn is not None and not stray:
                turn.timing.skips_complete = False
            state.decide(Ignore(reason="repeated"))
        elif signal.in_progress:
            turn.timing.round = Round(state.now)
            turn.tools.count_round()
            self.note(turn, "in_progress")
        else:
            timing = turn.timing
            timing.round.complete_at = state.now
            timing.had_complete = True
            self.note(turn, "turn_complete")
            has_spoken = timing.round.last_audio is not None or timing.cut_by_provider
            if len(self.stream) > 1 and has_spoken:
                self.release("next_turn")

    def _is_doubled(self) -> bool:
        #   a a [cue] TC TC b b     the first has passed the stream on, and the second repeats it
        if not self.stream or self.state.now > self.complete_at + self._guard:
            return False
        turn = self.stream[0]
        is_cut = turn.timing.cut_by_provider or turn.timing.skips_complete
        return turn.timing.follows_cut and not (has_output(turn) or is_cut)

    def on_interrupted(self, signal: inputs.ProviderInterrupted) -> None:
        """The provider cut a reply. That ends no delivery: its turnComplete is still to come."""
        state, turn = self.state, self._subject_of(0)
        sound_began = state.microphone.sound_began
        self.reply_expected = True
        if turn is None:
            self.stray_cut = True
            state.decide(Note(reason="provider_cut"))
        elif (
            len(self.stream) == 1 and not has_output(turn) and sound_began < (turn.started_at or 0)
        ):
            #   [cue] interrupted TC b b     our cue cut a turn that it still counted as playing
            turn.timing.skips_complete = True
            state.decide(Ignore(turn=turn.id, reason="provider_cut"))
            return
        elif self.stream[1:] and not _is_open(turn) and sound_began > self._second_since:
            #   TC [cue] the user speaks, interrupted     the owner is closed, so it cut the next
            turn.timing.skips_complete = True
            follower = self.stream.pop(1)
            self.note(follower, "provider_cut")
            state.turns.cut(follower, "provider_cut")
            state.turns.settle(follower, "provider_cut")
            return
        else:
            self.note(turn, "provider_cut")
            # After its TC, the cut may be another reply's, with this one's audio yet to come.
            turn.timing.skips_complete = not _is_open(turn)
            turn.timing.cut_by_provider |= _is_open(turn)
        for earlier in state.turns.current:
            if earlier is turn or (earlier.delivery == "settled" and not earlier.fixed):
                state.turns.cut(earlier, "provider_cut")

    @property
    def _second_since(self) -> int:
        return self.stream[1].timing.round.since

    def on_failed(self, failed: inputs.RequestFailed) -> None:
        if self._is_of_tts(failed.request):
            super().on_failed(failed)
            return
        turn = self._subject_of(0)
        self.note(turn, "request_failed")
        if turn is not None:
            self.state.recovery.give_up(turn, failed.failure, "request_failed")
            self.release("request_failed")

    # What else the provider hears of

    def on_tool_answered(self, turn: Turn, silent: bool) -> None:
        if turn not in self.stream:
            self.reply_expected |= not silent
            return
        #   a a TC ... [silent result] a     it had had its say, so this can only be about that
        so_far, now = turn.timing.round, self.state.now
        if so_far.complete_at is None or so_far.last_audio is None:
            had_its_say = so_far.must_be_silent
        else:
            had_its_say = now > so_far.last_audio + self._guard
        # Only what follows the result tells when the turn is over.
        turn.timing.round = Round(now, must_be_silent=silent and had_its_say)
        if not turn.tools.open:
            turn.tools.count_round()

    def on_tool_withdrawn(self, turn: Turn) -> None:
        turn.timing.round.last_output = self.state.now  # Its silence until now was no stall.

    def on_sound(self, quiet_for: int) -> None:
        self.reply_expected = True
        if quiet_for > BREATH_MS * MS:
            for turn in self.stream:
                turn.timing.round.talked_over = turn.timing.round.last_output is None
                turn.timing.user_paused = self.state.now - quiet_for > (turn.started_at or 0)

    def on_speech_started(self) -> None:
        self.reply_expected = True

    def expect_reply(self) -> None:
        self.reply_expected = True

    # Questions

    def is_generated(self, turn: Turn) -> bool:
        return turn.timing.round.generated_at is not None

    def is_speaking(self, turn: Turn) -> bool:
        so_far = turn.timing.round
        goes_on = _is_open(turn) and so_far.generated_at is None and not turn.tools.open
        return turn in self.stream and so_far.last_audio is not None and goes_on

    def is_delivered(self, turn: Turn) -> bool:
        """A turnComplete that came ahead of the audio does not say that the audio is all here."""
        so_far = turn.timing.round
        if so_far.complete_at is None:
            return False
        if so_far.last_audio is None:
            return so_far.no_tokens
        paused = self.state.now > so_far.last_audio + self._guard
        return paused or so_far.complete_at >= so_far.last_audio

    def owes_reply(self, user_turn: int) -> bool:
        unanswered = (turn for turn in self.stream if turn.timing.round.last_output is None)
        return any(turn.answers >= user_turn for turn in unanswered)


def has_output(turn: Turn) -> bool:
    return turn.timing.round.last_output is not None or turn.tools.used or turn.tools.rounds > 0


def _expects_audio(turn: Turn) -> bool:
    """It has words, and no turnComplete has said that they have no sound."""
    return turn.received.chars > 0 and (_is_open(turn) or not turn.timing.round.no_tokens)


def was_closed(turn: Turn) -> bool:
    """Its turnComplete followed its audio, and frames come in order."""
    so_far = turn.timing.round
    return (so_far.last_audio or NEVER) <= (so_far.complete_at or LONG_AGO)


def _is_open(turn: Turn) -> bool:
    """Its round has had no turnComplete."""
    return turn.timing.round.complete_at is None
