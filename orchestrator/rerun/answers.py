"""What the recorded model answered, turn by turn. Times are microseconds."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Input

Occasion = Literal["user", "cue", "tool_outcome"]

_OUTAGES = ("disconnected", "not_admitted")
_DEADLINES = ("no_output", "no_turn_complete")


@dataclass
class Audio:
    came: int
    length: int = 0


Piece = str | Audio | i.Thinking | i.ToolCall | i.RequestFailed


@dataclass
class Round:
    """The answer to one request. Each piece, and the end, came so long after it was `asked`."""

    asked: int
    request: int = 0
    pieces: list[tuple[int, Piece]] = field(default_factory=list)
    length: int = 0
    ending: Literal["complete", "cancelled", "late"] = "cancelled"
    audio: Audio | None = None
    text_is_open: bool = False

    def add(self, t: int, piece: Piece) -> None:
        """The tokens of one speech chunk are one piece, which costs less to serve."""
        self.length = t - self.asked
        if self.text_is_open and isinstance(piece, str):
            piece = f"{self.pieces.pop()[1]}{piece}"
        self.pieces.append((self.length, piece))
        self.text_is_open = isinstance(piece, str)


@dataclass(eq=False)
class Answer:
    """`place` is how many moves the caller had made."""

    occasion: Occasion
    prompt: str
    place: int
    rounds: list[Round] = field(default_factory=list)
    context: list[i.ContextAdded] = field(default_factory=list)

    @property
    def has_content(self) -> bool:
        return any(it.pieces or it.ending != "cancelled" for it in self.rounds)


def occasion_of(turn: TurnRecord) -> Occasion:
    return turn.origin if turn.origin in ("cue", "tool_outcome") else "user"


def answers_of(events: Sequence[Event], ledger: Ledger, moves: Sequence[Input]) -> list[Answer]:
    times = [move.t for move in moves]
    answers: dict[int, Answer] = {}
    for turn in ledger.turns.values():
        if turn.origin == "straggler" and turn.continues in answers:
            answers[turn.id] = answers[turn.continues]
        elif not turn.fixed:
            place = bisect_right(times, turn.timings.opened)
            answers[turn.id] = Answer(occasion_of(turn), turn.prompt, place, context=turn.context)
    cause: Event = ledger.start
    for event in events:
        if not isinstance(event, d.Decision):
            cause = event
            if type(event) is i.RequestFailed and event.failure != "vetoed":
                _note_failure(event, answers.get(ledger.requests.get(event.request, 0)))
        elif (answer := answers.get(event.turn)) and (answer.rounds or type(event) is d.TurnOpened):
            _note(event, cause, answer.rounds, ledger.start.traits)
    return list(dict.fromkeys(answers.values()))


def _note_failure(failure: i.RequestFailed, answer: Answer | None) -> None:
    if answer and answer.rounds and answer.rounds[-1].request == failure.request:
        answer.rounds[-1].add(failure.t, failure)


def _note(event: d.Decision, cause: Event, rounds: list[Round], traits: i.Traits) -> None:
    if type(event) is d.SendRequest:
        if rounds and not (rounds[-1].request or rounds[-1].pieces):
            rounds.pop()
        rounds.append(Round(event.t, event.request))
    elif type(event) is d.TurnOpened and not rounds:
        rounds.append(Round(event.t))  # Some providers answer with no request.
    last = rounds[-1]
    is_taken_up = isinstance(event, d.RunTool | d.AnswerTool) or event.reason == "action_pending"
    if (
        type(cause) is i.ToolCall
        and is_taken_up
        and getattr(event, "call", cause.call) == cause.call
    ):
        last.add(event.t, cause)
    if type(event) is d.PassText and type(cause) is i.TextChunk:
        last.add(event.t, cause.text)
    elif type(event) is d.QueueSpeech:
        last.text_is_open = False
    elif isinstance(event, d.PlayAudio | d.QueueAudio) and type(cause) is i.AudioChunk:
        if traits.speaks:
            _note_audio(last, cause)
    elif type(event) is d.AnswerTool and traits.starts_replies:
        _go_on_after_tool(rounds, event)
    elif type(event) is d.Note and type(cause) is i.Thinking:
        last.add(event.t, cause)
    elif type(cause) is i.TurnComplete and event.reason == "turn_complete":
        if traits.speaks or cause.request == last.request:
            last.ending, last.length = "complete", event.t - last.asked
    elif type(event) is d.Notify and event.failure and event.reason in _OUTAGES:
        last.add(event.t, i.RequestFailed(event.failure, event.reason, final=True))
    elif isinstance(event, d.CancelRequest | d.TurnCut) and _is_open(last, traits):
        last.ending = "late" if event.reason in _DEADLINES else "cancelled"
        last.length = event.t - last.asked


def _is_open(last: Round, traits: i.Traits) -> bool:
    """Without ids, audio may still follow a turnComplete."""
    awaits_audio = not traits.has_ids and last.audio is None
    return last.ending == "cancelled" or (last.ending == "complete" and awaits_audio)


def _note_audio(last: Round, chunk: i.AudioChunk) -> None:
    """Audio that came in time to be played without a gap is one piece."""
    if last.audio is None or chunk.t > last.audio.came + last.audio.length:
        last.audio = Audio(chunk.t)
        last.add(chunk.t, last.audio)
    last.audio.length += chunk.bytes * 500_000 // chunk.rate


def _go_on_after_tool(rounds: list[Round], event: d.AnswerTool) -> None:
    """This provider needs no request for that."""
    if rounds[-1].pieces:
        rounds[-1].ending = "complete"
        rounds += [Round(event.t)] * (not event.silent)
    else:
        rounds[-1].asked = event.t
