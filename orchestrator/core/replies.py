"""Asking a model for a turn's reply, and following it to its end where output has ids.

A reply has one round, and one more for each batch of tool results.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

from msgspec import Struct, field

from orchestrator.core.machine import MS, Deadline, Machine
from orchestrator.core.requests import Attempt
from turn_events.base import Failure, Purpose
from turn_events.decisions import CancelRequest, Ignore, Note, Reason, SendRequest, Truncate
from turn_events.inputs import ReplyStarted
from turn_events.reasons import SendReason

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

# Longer than any voice takes over a character of text.
CHAR_MS = 100


class Progress(Struct):
    """How far the latest request to the model has come."""

    sent_at: int = 0
    acknowledged: bool = False
    output_at: int = 0
    has_speech: bool = False
    """It has given something to say, or called a tool."""
    first_speech_at: int = 0
    speech_at: int = 0
    has_call: bool = False
    has_audio: bool = False
    generated: bool = False


class Reply(Struct):
    purpose: Purpose
    attempt: Attempt = field(default_factory=Attempt)
    progress: Progress = field(default_factory=Progress)
    audio_starts: dict[int, int] = {}
    """Where each request's audio begins in the turn's, for a provider that can truncate."""
    broke_at: int | None = None
    """How much text the turn had when a request broke off in the middle of speaking."""
    wants_round: bool = False
    """A tool's result has gone to the model, which is to speak about it."""

    def note_output(self, now: int, *, speech: bool = False) -> None:
        self.progress.output_at = now
        if speech:
            if not self.progress.has_speech:
                self.progress.has_speech, self.progress.first_speech_at = True, now
            self.progress.speech_at = now

    def note_call(self, now: int) -> None:
        self.note_output(now, speech=True)
        self.progress.has_call = True

    def note_audio(self, now: int) -> None:
        self.note_output(now, speech=True)
        self.progress.has_audio = True

    def note_generated(self) -> None:
        self.progress.generated |= self.progress.has_audio

    def note_tool_result(self) -> None:
        self.wants_round = True


class Replies(Machine):
    def ask(self, turn: Turn, reason: SendReason) -> None:
        """Send a turn's first request, or fail the turn if nobody can answer it."""
        state = self.state
        state.tool_calls.hand_outcome_to(turn)
        if state.connection.phase == "lost":
            state.recovery.give_up(turn, state.connection.failure, "disconnected")
            state.turns.settle(turn, "disconnected")
            return
        service = state.admissions.choose(turn)
        if service is None:
            return
        turn.reply.attempt = Attempt(service)
        if state.admissions.is_slow(service):
            turn.reply.purpose = "action"  # It answers all at once, so gets the longest deadline.
            if turn.voiced and not turn.speculative:
                state.debt.ask_to_wait("not_admitted")
        self._send(turn, reason)
        state.attribution.on_sent(turn)

    def _send(self, turn: Turn, reason: SendReason) -> None:
        state, reply = self.state, turn.reply
        request = state.requests.open(turn, reply.attempt)
        # A retry is more of the same wait for the user, so it keeps its deadline.
        still_waiting = reason == "retry" and not reply.progress.has_speech
        reply.progress = Progress(reply.progress.sent_at if still_waiting else state.now)
        reply.audio_starts[request] = turn.received.bytes
        state.decide(SendRequest(request, reply.attempt.service, turn=turn.id, reason=reason))

    def on_started(self, started: ReplyStarted) -> None:
        state = self.state
        turn = state.requests.turn_of.get(started.request) or self._adopt(started.request)
        if turn.reply.attempt.request == started.request:
            turn.reply.progress.acknowledged = True
            state.decide(Note(turn=turn.id, reason="request_matches"))
        else:
            state.decide(Ignore(turn=turn.id, reason="old_request"))

    def _adopt(self, request: int) -> Turn:
        """A reply that names no request of ours answers the oldest that waits, or is unasked."""
        state = self.state
        asked = (turn for turn in state.turns.current if turn.reply.attempt.request)
        turn = next((turn for turn in asked if not turn.reply.progress.acknowledged), None)
        if turn is None:
            state.floor.yield_to_provider()
            turn = state.turns.open_unasked("provider_started")
            turn.reply.progress = Progress(state.now)
        turn.reply.audio_starts.pop(turn.reply.attempt.request, None)
        turn.reply.audio_starts[request] = turn.received.bytes
        state.requests.open(turn, turn.reply.attempt, request)
        if turn.cut_by is not None:
            self.cancel(turn, turn.cut_by)
        return turn

    def complete(self, turn: Turn) -> None:
        turn.reply.attempt.close()
        turn.reply.progress.generated = True
        self.state.decide(Note(turn=turn.id, reason="turn_complete"))
        is_empty = not turn.reply.progress.has_speech
        if not is_empty or turn.origin == "provider_started" or self.state.traits.acts_alone:
            return
        if not self.ask_again(turn, "no_audio") and turn.reply.broke_at == turn.received.chars:
            self.state.recovery.give_up(turn, "service", "no_output")  # It is still only half.

    def fail(self, turn: Turn, failure: Failure, reason: Reason) -> None:
        """A reply that a TTS speaks can go on from its last whole sentence. No other can."""
        state, progress = self.state, turn.reply.progress
        self.cancel(turn, reason)
        can_go_on = turn.voice == "tts" and not (progress.has_call or state.traits.acts_alone)
        if progress.has_speech:
            turn.reply.broke_at = turn.received.chars
        may_repeat = progress.has_speech and not can_go_on
        if may_repeat or turn.tools.open or not self.ask_again(turn, failure):
            state.recovery.give_up(turn, failure, reason)

    def ask_again(self, turn: Turn, failure: Failure) -> bool:
        """False if the turn has no retry or fallback left."""
        state, reply = self.state, turn.reply
        services = state.admissions.services(turn)
        if state.admissions.verdicts and reply.attempt.service not in services:
            state.requests.forbid_retry(reply.attempt)  # The gate has changed its verdict.
        if again := state.requests.next_try(reply.attempt, failure, services):
            if turn.voice == "model":  # A transcript that had no sound was never said.
                turn.received.drop_round()
            self._send(turn, again)
        return again is not None

    def cancel(self, turn: Turn, reason: Reason) -> None:
        attempt = turn.reply.attempt
        if attempt.request and self.state.traits.can_cancel:
            self.state.decide(CancelRequest(attempt.request, turn=turn.id, reason=reason))
        attempt.close()

    def truncate(self, turn: Turn, reason: Reason) -> None:
        """Have the provider's history keep only what was heard of each request's audio."""
        if not self.state.traits.can_truncate:
            return
        starts = turn.reply.audio_starts
        spans = pairwise((*starts.values(), turn.received.bytes))
        for request, (start, end) in zip(starts, spans, strict=True):
            kept = max(0, min(turn.position.played, end) - start)
            self.state.decide(Truncate(request, kept, turn=turn.id, reason=reason))

    def _followed(self) -> Iterator[Turn]:
        """The turns in flight whose requests will say when they are over."""
        for turn in self.state.turns.current:
            if turn.delivery == "in_flight" and not self.state.attribution.holds(turn):
                yield turn

    def advance(self) -> None:
        """Give each turn its next request, or settle it when it has none left."""
        for turn in self._followed():
            reply = turn.reply
            awaits_tools = turn.tools.open and not turn.abandoned
            if reply.wants_round and not (reply.attempt.request or awaits_tools or turn.abandoned):
                self._next_round(turn)
            self.state.synthesis.ask_for_next(turn)
            unspoken = turn.voice == "tts" and not turn.script.is_done
            goes_on = reply.wants_round and not turn.abandoned
            if not (reply.attempt.request or awaits_tools or unspoken or goes_on):
                self._settle(turn)

    def _next_round(self, turn: Turn) -> None:
        """What a tool said must have the speaker first, or it would be heard after the result."""
        state = self.state
        said = (it for it in state.turns.current if it.aside and it.origin == "say" and it.playable)
        unsaid = (it for it in said if it.voiced or it.started_at is None)
        if all(state.playback.turn is it or it.abandoned for it in unsaid):
            turn.reply.wants_round = False
            turn.tools.count_round()
            state.tool_calls.hand_outcome_to(turn)
            self._send(turn, "tool_round")

    def _settle(self, turn: Turn) -> None:
        state, received = self.state, turn.received
        if turn.abandoned:
            state.turns.settle(
                turn, "deadline" if turn.outcome == "timed_out" else "request_failed"
            )
            return
        said = received.bytes if turn.voice == "tts" else received.bytes or received.chars
        if not (said or turn.tools.used) and turn.answers and not turn.speculative:
            state.recovery.notify(turn.id, "malformed", "no_output")
        state.turns.settle(turn, "end_marked")

    def _length(self, turn: Turn) -> int:
        """How long it takes to say what has come."""
        if turn.voice == "model":
            return self.state.duration(turn.received.bytes)
        return turn.received.chars * CHAR_MS * MS

    def deadlines(self) -> Iterator[Deadline]:
        policy = self.state.policy
        for turn in self._followed():
            reply, progress = turn.reply, turn.reply.progress
            if reply.attempt.request:
                reason: Reason
                if progress.has_speech:
                    # Neither reasoning nor a trickle may hold the turn for ever.
                    paced = progress.first_speech_at + 2 * self._length(turn)
                    limit = min(progress.speech_at, paced) + policy.longest_stall_ms * MS
                    due = min(progress.output_at + policy.stalled_ms * MS, limit)
                    reason = "no_turn_complete"
                else:
                    due = progress.sent_at + policy.first_output_ms(reply.purpose) * MS
                    reason = "no_output"
                yield Deadline(due, reason, partial(self.fail, turn, "timeout", reason))
            yield from self.state.synthesis.deadlines_of(turn)
