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
    progress_at: int = 0
    progress_bytes: int = 0
    """How much audio the turn had by then."""

    @property
    def is_done(self) -> bool:
        return self.next_chunk >= len(self.chunks)

    def add_chunk(self, text: str) -> None:
        self.chunks.append(Chunk(len(text), len(text.encode())))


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
        script.progress_at, script.progress_bytes = state.now, turn.received.bytes
        service = script.attempt.service
        state.decide(Synthesize(request, script.next_chunk, service, turn=turn.id, reason=reason))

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
        chunk.end = turn.received.bytes & ~1
        script.next_chunk += 1
        self.state.decide(Note(turn=turn.id, reason="end_marked"))

    def fail(self, turn: Turn, failure: Failure, reason: Reason) -> None:
        """A chunk is tried again only if none of its audio came, so that no word is repeated."""
        state, script = self.state, turn.script
        self.cancel(turn, reason)
        chunk = script.chunks[script.next_chunk]
        untouched = chunk.start == turn.received.bytes
        voices = range(state.start.voices)
        if untouched and (again := state.requests.next_try(script.attempt, failure, voices)):
            chunk.timings.clear()
            self._send(turn, again)
            return
        state.replies.cancel(turn, reason)
        script.next_chunk = len(script.chunks)
        state.recovery.give_up(turn, "no_audio" if failure == "timeout" else failure, reason)

    def cancel(self, turn: Turn, reason: Reason) -> None:
        attempt = turn.script.attempt
        if attempt.request:
            self.state.decide(CancelRequest(attempt.request, turn=turn.id, reason=reason))
        attempt.close()

    def deadlines_of(self, turn: Turn) -> Iterator[Deadline]:
        if turn.script.attempt.request:
            due = turn.script.progress_at + self.state.policy.tts_ms * MS
            yield Deadline(due, "no_audio", partial(self.fail, turn, "timeout", "no_audio"))
