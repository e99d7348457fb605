"""Speech chunks go to the TTS one at a time, a bounded way ahead of playback."""

from collections.abc import Iterator
from functools import partial

from orchestrator.core import recovery, turns
from orchestrator.core.state import MS, Chunk, Deadline, State, Turn
from turn_events.base import Failure
from turn_events.decisions import Note, Reason, Synthesize


def add(turn: Turn, text: str) -> None:
    turn.chunks.append(Chunk(len(text), len(text if text.isascii() else text.encode())))


def advance(state: State, turn: Turn) -> None:
    if turn.synthesis.request or turn.synthesized >= len(turn.chunks):
        return
    if state.duration(turn.unplayed) < state.policy.read_ahead_ms * MS:
        turn.chunks[turn.synthesized].start = turn.received
        _synthesize(state, turn, "ready")


def _synthesize(state: State, turn: Turn, reason: Reason) -> None:
    attempt = turn.synthesis
    request = turns.name_request(state, turn, attempt)
    state.decisions.append(
        Synthesize(request, turn.synthesized, attempt.service, turn=turn.id, reason=reason)
    )


def complete(state: State, turn: Turn) -> None:
    chunk = turn.chunks[turn.synthesized]
    turn.synthesis.request = 0
    if chunk.start == turn.received:
        fail(state, turn, "no_audio", "no_audio")
        return
    chunk.end = turn.received & ~1
    turn.synthesized += 1
    state.decisions.append(Note(turn=turn.id, reason="end_marked"))


def fail(state: State, turn: Turn, failure: Failure, reason: Reason) -> None:
    """A chunk is tried again only if none of its audio came, so that no word is repeated."""
    turns.cancel(state, turn, turn.synthesis, reason)
    chunk = turn.chunks[turn.synthesized]
    untouched = chunk.start == turn.received
    again = untouched and recovery.next_try(state, turn.synthesis, failure, range(state.voices))
    if again:
        chunk.timings.clear()
        _synthesize(state, turn, again)
        return
    turns.cancel(state, turn, turn.reply, reason)
    turn.synthesized = len(turn.chunks)
    recovery.give_up(state, turn, "no_audio" if failure == "timeout" else failure, reason)


def deadlines(state: State, turn: Turn) -> Iterator[Deadline]:
    due = turn.synthesis.progress_at + state.policy.tts_ms * MS
    yield due, "no_audio", partial(fail, state, turn, "timeout", "no_audio")
