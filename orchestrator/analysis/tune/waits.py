"""How long each turn of a call needed each wait to be, where output has no ids.

Every wait is judged alone, from the recorded times. Running the whole call again under another
value would not do: after the first change, the provider's recorded replies answer the wrong cues.
"""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from orchestrator.analysis.summary import summarize
from orchestrator.ledger.records import Round
from turn_events.inputs import AudioChunk
from turn_events.log.store import StoredSession

Stake = tuple[int, int]
"""A length of wait, and the audio that depends on it. Both are microseconds."""


class Wait(Struct, frozen=True):
    """One turn's evidence about one setting."""

    setting: str
    needs: list[Stake]
    """Missed by a shorter wait."""
    slack: int | None
    """Once nothing more comes, a wait this long delays nothing. None: it never ran out."""
    clips: list[Stake] = []
    """Thrown away by a wait this long, or longer."""


class _Chunk(Struct, gc=False):
    t: int
    length: int
    complete_at: int | None


def waits(session: StoredSession) -> Iterator[Wait]:
    turns = summarize(session, measure=True).turns.values()
    # A round that stragglers went on with is over when the last of their turns is.
    last_turns = {so_far: turn for turn in turns for so_far in turn.rounds}
    for so_far, turn in last_turns.items():
        chunks = list(_chunks(so_far, session.start.sample_rate))
        # When nothing but a wait stood in the next turn's way.
        over_at = max([turn.timings.cut or turn.timings.last_played or 0, *so_far.completes[-1:]])
        yield _quiet(so_far, chunks, over_at)
        yield _silent(so_far, chunks, over_at)
        yield _reply(so_far, chunks)
        yield _guard(so_far, chunks, over_at)


def _chunks(so_far: Round, rate: int) -> Iterator[_Chunk]:
    complete_at = None
    for arrival in so_far.arrivals:
        if arrival.kind is AudioChunk:
            yield _Chunk(arrival.t, arrival.bytes * 500_000 // rate, complete_at)
        elif arrival.completes:
            complete_at = arrival.t


def _quiet(so_far: Round, chunks: list[_Chunk], over_at: int) -> Wait:
    """After turnComplete, one gap that is too long loses all the audio behind it."""
    needs, longest = [], 0
    for before, chunk in pairwise(chunks):
        if chunk.complete_at is not None:
            longest = max(longest, chunk.t - before.t)
            needs.append((longest, chunk.length))
    ran_out = so_far.settled == "quiet" and chunks
    return Wait("quiet_ms", needs, max(0, over_at - chunks[-1].t) if ran_out else None)


def _silent(so_far: Round, chunks: list[_Chunk], over_at: int) -> Wait:
    if chunks:
        first = chunks[0]
        since = so_far.resumed_at if first.complete_at is None else first.complete_at
        return Wait("silent_ms", [] if since is None else [(first.t - since, _all(chunks))], None)
    since = max(so_far.completes, default=so_far.resumed_at)
    if since is None or so_far.settled != "no_audio":
        return Wait("silent_ms", [], None)
    return Wait("silent_ms", [], max(0, over_at - since))


def _reply(so_far: Round, chunks: list[_Chunk]) -> Wait:
    """As if the cue had been flushed as soon as it was sent."""
    if so_far.asked_at is not None and so_far.answered_at is not None:
        return Wait("reply_ms", [(so_far.answered_at - so_far.asked_at, _all(chunks))], None)
    ignored = so_far.asked_at is not None and so_far.settled in ("ignored_cue", "no_output")
    return Wait("reply_ms", [], 0 if ignored else None)


def _guard(so_far: Round, chunks: list[_Chunk], over_at: int) -> Wait:
    """As if the turn had been flushed, and had itself followed a flushed turn's turnComplete."""
    completes, asked_at = so_far.completes, so_far.asked_at
    needs = [(again - first, 0) for first, again in pairwise(completes)]
    if chunks and chunks[0].complete_at is None:
        needs += [(it.t - it.complete_at, it.length) for it in chunks if it.complete_at is not None]
    clips = [] if asked_at is None else [(it.t - asked_at, it.length) for it in chunks]
    slack = over_at - completes[-1] if completes and so_far.settled else None
    return Wait("guard_ms", needs, slack, clips)


def _all(chunks: list[_Chunk]) -> int:
    return sum(chunk.length for chunk in chunks)
