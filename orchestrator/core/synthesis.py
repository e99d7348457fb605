"""Speech chunks go to the TTS one at a time, a bounded way ahead of playback.

`replies` calls on this machine for each turn that is in flight.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct, field

from orchestrator.core.machine import MS, ONLY_COUNTS, Change, Deadline, Machine
from orchestrator.core.requests import Attempt
from turn_events.base import Failure
from turn_events.decisions import CancelRequest, Ignore, Note, Reason, Synthesize
from turn_events.inputs import WordTiming
from turn_events.reasons import SendReason

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

# Less audio than this is no sign that a TTS is getting anywhere.
PROGRESS_MS = 100


class Chunk(Struct):
    """A stretch of speech: its length, and the bytes at which it lies in its turn's audio."""

    chars: int
    utf8_bytes: int
    number: int = 0
    from_char: int = 0
    """Which speech chunk it is, and where in that it begins if it is the rest of a broken one."""
    start: int | None = None
    end: int | None = None
    timings: list[tuple[int, int]] = []
    """How many characters have been spoken, and how many bytes into the chunk."""


class Script(Struct):
    """What the TTS is to say for one turn."""

    chunks: list[Chunk] = []
    next_chunk: int = 0
    """The one that is being synthesised, or will be."""
    attempt: Attempt = field(default_factory=Attempt)
    sent_at: int = 0
    progress_at: int = 0
    progress_bytes: int = 0
    """How much audio the turn had by then."""

    @property
    def is_done(self) -> bool:
        return self.next_chunk >= len(self.chunks)

    def add_chunk(self, text: str) -> None:
        number = self.chunks[-1].number + 1 if self.chunks else 0
        self.chunks.append(Chunk(len(text), len(text.encode()), number))

    def break_off(self, end: int) -> None:
        """The current chunk's audio stops at `end`. Its rest becomes a chunk of its own.

        Without word timings that is all of it: a guess at the last word could skip one.
        """
        chunk = self.chunks[self.next_chunk]
        arrived = end - (chunk.start or 0)
        said = min(chunk.chars, max((n for n, at in chunk.timings if at <= arrived), default=0))
        said_utf8 = chunk.utf8_bytes * said // max(1, chunk.chars)
        rest = Chunk(chunk.chars - said, chunk.utf8_bytes - said_utf8, chunk.number, start=end)
        rest.from_char = chunk.from_char + said
        chunk.chars, chunk.utf8_bytes, chunk.end = said, said_utf8, end
        self.next_chunk += 1
        self.chunks.insert(self.next_chunk, rest)


class Synthesis(Machine):
    def ask_for_next(self, turn: Turn) -> None:
        state, script = self.state, turn.script
        if turn.voice != "tts" or script.attempt.request or script.is_done:
            return
        if state.duration(turn.unplayed) < state.policy.read_ahead_ms * MS:
            script.chunks[script.next_chunk].start = turn.received.bytes
            self._send(turn, "ready")

    def _send(self, turn: Turn, reason: SendReason) -> None:
        state, script = self.state, turn.script
        request = state.requests.open(turn, script.attempt)
        if reason != "retry":  # A retry keeps the deadline.
            script.sent_at = script.progress_at = state.now
        script.progress_bytes = turn.received.bytes
        chunk, service = script.chunks[script.next_chunk], script.attempt.service
        state.decide(
            Synthesize(request, chunk.number, service, chunk.from_char, turn=turn.id, reason=reason)
        )

    def note_audio(self, turn: Turn) -> None:
        state, script = self.state, turn.script
        if turn.received.bytes - script.progress_bytes >= state.audio_bytes(PROGRESS_MS):
            script.progress_at, script.progress_bytes = state.now, turn.received.bytes

    def on_word_timing(self, timing: WordTiming) -> Change:
        state = self.state
        turn = state.requests.turn_of.get(timing.request)
        if turn is None or turn.script.attempt.request != timing.request:
            state.decide(Ignore(turn=turn.id if turn else 0, reason="old_request"))
        else:
            chunk = turn.script.chunks[turn.script.next_chunk]
            chunk.timings.append((timing.chars, state.audio_bytes(timing.ms)))
        return ONLY_COUNTS

    def complete(self, turn: Turn) -> None:
        script = turn.script
        chunk = script.chunks[script.next_chunk]
        script.attempt.close()
        if chunk.start == turn.received.bytes:
            self.fail(turn, "no_audio", "no_audio")
            return
        script.attempt.note_success()
        chunk.end = turn.received.bytes & ~1
        script.next_chunk += 1
        self.state.decide(Note(turn=turn.id, reason="end_marked"))

    def fail(self, turn: Turn, failure: Failure, reason: Reason) -> None:
        """The chunk is asked for again, from the last word whose audio has come."""
        state, script = self.state, turn.script
        self.cancel(turn, reason)
        chunk, end = script.chunks[script.next_chunk], turn.received.bytes
        voices = range(state.start.voices)
        in_step = not end & 1  # Half a sample would turn what follows into noise.
        if in_step and (again := state.requests.next_try(script.attempt, failure, voices)):
            if chunk.start == end:
                chunk.timings.clear()
            else:
                script.break_off(end)
                script.sent_at = script.progress_at = state.now
            self._send(turn, again)
            return
        state.replies.cancel(turn, "request_failed")  # The LLM has missed no deadline.
        script.next_chunk = len(script.chunks)
        state.recovery.give_up(turn, "no_audio" if failure == "timeout" else failure, reason)

    def cancel(self, turn: Turn, reason: Reason) -> None:
        attempt = turn.script.attempt
        if attempt.request:
            self.state.decide(CancelRequest(attempt.request, turn=turn.id, reason=reason))
        attempt.close()

    def deadlines_of(self, turn: Turn) -> Iterator[Deadline]:
        """A TTS must keep giving audio, and at no less than half the pace of speech."""
        state, script = self.state, turn.script
        if script.attempt.request:
            arrived = turn.received.bytes - (script.chunks[script.next_chunk].start or 0)
            paced = script.sent_at + 2 * state.duration(arrived)
            due = min(script.progress_at, paced) + state.policy.tts_ms * MS
            yield Deadline(due, "no_audio", partial(self.fail, turn, "timeout", "no_audio"))
