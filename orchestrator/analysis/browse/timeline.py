"""A turn's generation, delivery and playback as strokes in time, for anything that draws them."""

from collections.abc import Iterator
from typing import Literal

from orchestrator.analysis.browse.selection import span
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from turn_events.inputs import SessionStarted

Mark = Literal["wait", "text", "audio", "dropped", "played", "paused", "complete", "early", "cut"]
Stroke = tuple[Mark, int, int]
"""A mark from one time to another. Later strokes cover earlier ones."""
_Sketch = tuple[Mark, int | None, int | None]

LANES = ("generate", "deliver", "play")
MARKS: dict[Mark, str] = {
    "wait": "waiting",
    "text": "generating",
    "audio": "audio arriving",
    "dropped": "dropped on arrival",
    "played": "playing",
    "paused": "paused",
    "complete": "turnComplete",
    "early": "turnComplete came, audio yet to come",
    "cut": "cut",
}


def lanes(start: SessionStarted, turn: TurnRecord, now: int) -> dict[str, list[Stroke]]:
    end = span(turn, now)[1]
    sketches = _generation(turn, end), _delivery(turn, end, early_by(start, turn)), _playback(turn)
    return {
        lane: [(mark, a, b) for mark, a, b in sketch if a is not None and b is not None and a <= b]
        for lane, sketch in zip(LANES, sketches, strict=True)
    }


def speech(ledger: Ledger, since: int, until: int) -> Iterator[tuple[int, int, str]]:
    """The start, end and words of each stretch of the user's speech that reaches into a time."""
    for stretch in ledger.users.speech:
        end = ledger.duration if stretch.end is None else stretch.end
        if end >= since and stretch.start <= until:
            yield stretch.start, end, stretch.text


def early_by(start: SessionStarted, turn: TurnRecord) -> int:
    """How long turnComplete came before the first audio. Before a TTS's audio, that is no news."""
    complete, audio = turn.timings.turn_complete, turn.timings.first_audio
    if not start.traits.speaks or complete is None or audio is None:
        return 0
    return max(0, audio - complete)


def _known(*times: int | None) -> list[int]:
    return [at for at in times if at is not None]


def _generation(turn: TurnRecord, end: int) -> Iterator[_Sketch]:
    times = turn.timings
    output = _known(times.first_text, times.last_text)
    if not turn.chunks:  # The model made the audio itself, and its signal may trail the output.
        done = min(_known(times.generation_complete, times.turn_complete), default=end)
        output += [min(at, done) for at in _known(times.first_audio, times.last_audio)]
    yield "wait", times.opened, min(output or _known(times.first_audio, times.ended, end))
    yield "text", min(output, default=None), max(output, default=None)
    yield "complete", times.turn_complete, times.turn_complete


def _delivery(turn: TurnRecord, end: int, early: int) -> Iterator[_Sketch]:
    times = turn.timings
    yield "wait", times.last_audio, end if times.settled is None else times.settled
    if early:
        yield "early", times.turn_complete, times.first_audio
    yield "audio", times.first_audio, times.last_audio
    if times.cut is not None and times.first_audio is not None and times.last_audio != times.cut:
        yield "dropped", max(times.cut, times.first_audio), times.last_audio
    if early:  # However short the gap, it shows.
        yield "early", times.turn_complete, times.turn_complete


def _playback(turn: TurnRecord) -> Iterator[_Sketch]:
    times = turn.timings
    yield "played", times.first_played, times.last_played
    for paused, resumed in turn.pauses:
        yield "paused", paused, resumed
    if turn.reason == "barge_in" and turn.dropped_bytes:  # A pause that was never resumed.
        yield "paused", times.last_played, times.cut
    yield "cut", times.cut, times.cut
