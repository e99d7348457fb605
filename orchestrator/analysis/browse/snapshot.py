"""The core's state in brief, for a reader."""

from collections.abc import Iterator

from msgspec import Struct

from orchestrator.core.machine import MS
from orchestrator.core.playback import Playback
from orchestrator.core.state import State
from orchestrator.core.step import next_deadline
from orchestrator.core.turns import Turn


class OpenTurn(Struct):
    id: int
    phase: str
    queued_ms: int


class Due(Struct):
    t: int
    waited_for: str


class Snapshot(Struct):
    """The core's state, in brief."""

    pending_turns: int
    turns: list[OpenTurn]
    stream_owner: int | None
    speaker_turn: int | None
    speaker: str
    floor: str
    next_deadline: Due | None


def snapshot(state: State) -> Snapshot:
    deadline = next_deadline(state)
    return Snapshot(
        pending_turns=state.turns.pending,
        turns=[
            OpenTurn(turn.id, ", ".join(_phase(turn)), _queued_ms(state, turn))
            for turn in state.turns.all()
        ],
        stream_owner=state.attribution.stream_owner,
        speaker_turn=state.playback.turn.id if state.playback.turn else None,
        speaker=_speaker(state.playback),
        floor=_floor(state),
        next_deadline=Due(deadline.due, deadline.waited_for) if deadline else None,
    )


def _queued_ms(state: State, turn: Turn) -> int:
    return state.duration(turn.unplayed) // MS if turn.playable else 0


def _phase(turn: Turn) -> Iterator[str]:
    """Its fate and its delivery, and what one in flight is waiting for."""
    if turn.abandoned:
        yield _words("cut" if turn.cut_by else "given_up", turn.cut_by)
    so_far = turn.timing.round
    if turn.delivery != "in_flight":
        yield _words(turn.delivery, turn.settled_by or turn.waits_for)
    elif turn.tools.open:
        yield "waiting for a tool"
    elif so_far.complete_at is not None:
        yield "had turnComplete"
        yield "no audio yet" if so_far.last_audio is None else "waiting for quiet"
    else:
        has_output = so_far.last_output or turn.reply.progress.output_at or turn.received.bytes
        yield "receiving output" if has_output else "waiting for output"


def _words(phase: str, reason: str | None) -> str:
    return phase.replace("_", " ") + (f" ({reason})" if reason else "")


def _speaker(playback: Playback) -> str:
    dry = playback.phase == "playing" and playback.turn and not playback.turn.unplayed
    return "out of audio" if dry else playback.phase


def _floor(state: State) -> str:
    if state.floor.speaking:
        return "the user is speaking"
    if state.floor.taken:
        return "the user's turn is not yet settled"
    return "muted" if state.microphone.muted else "free"
