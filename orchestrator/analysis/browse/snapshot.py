"""The core's state in brief, for a reader."""

from collections.abc import Iterator

from msgspec import Struct

from orchestrator.core.state import MS, Floor, Playback, State, Turn
from orchestrator.core.step import next_deadline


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
    wire_owner: int | None
    speaker_turn: int | None
    speaker: str
    floor: str
    next_deadline: Due | None


def snapshot(state: State) -> Snapshot:
    deadline = next_deadline(state)
    return Snapshot(
        pending_turns=state.pending_turns,
        turns=[
            OpenTurn(turn.id, ", ".join(_phase(turn)), _queued_ms(state, turn))
            for turn in state.open_turns
        ],
        wire_owner=state.wire[0].id if state.wire else None,
        speaker_turn=state.playback.turn.id if state.playback.turn else None,
        speaker=_speaker(state.playback),
        floor=_floor(state.floor),
        next_deadline=Due(deadline[0], deadline[1]) if deadline else None,
    )


def _queued_ms(state: State, turn: Turn) -> int:
    return state.duration(turn.unplayed) // MS if turn.live else 0


def _phase(turn: Turn) -> Iterator[str]:
    if turn.cut:
        yield f"cut ({turn.cut})"
    if turn.settled:
        yield f"settled ({turn.settled})"
    elif turn.started_at is None:
        yield f"waiting to start ({turn.waits})" if turn.waits else "waiting to start"
    elif turn.open_calls:
        yield "waiting for a tool"
    elif turn.round.complete_at is not None:
        yield "had turnComplete"
        yield "no audio yet" if turn.round.last_audio is None else "waiting for quiet"
    else:
        silent = turn.round.last_output is None and turn.round.last_audio is None
        yield "waiting for output" if silent else "receiving output"


def _speaker(playback: Playback) -> str:
    if playback.turn is None:
        return "free"
    if playback.clearing:
        return "being cleared"
    if playback.flowing:
        return "playing" if playback.turn.unplayed else "out of audio"
    return "paused"


def _floor(floor: Floor) -> str:
    if floor.speaking:
        return "the user is speaking"
    if floor.taken:
        return "the user's turn is not yet settled"
    return "muted" if floor.muted else "free"
