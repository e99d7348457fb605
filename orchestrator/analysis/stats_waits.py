"""Turn-taking as the user felt it: how long they waited, and when they were talked over."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from orchestrator.ledger.sounds import Sound

PARTS = ("detector", "transcript", "end_of_turn", "llm", "tts", "playback")

TALK_OVER_MS = 1000
"""Speech that begins this soon into a reply is the rest of the user's turn, and no answer to it."""


class Wait(Struct, frozen=True, gc=False):
    """From the user's last sound to the reply's first. The `parts` are those of `PARTS`, in µs."""

    turn: int
    parts: list[int]
    talked_over: bool


def pauses(ledger: Ledger) -> Iterator[tuple[Sound, int | None]]:
    """Each sound that had words or an answer, with when the user next began to say words."""
    went_on: int | None = None
    found = []
    for sound in reversed(ledger.sounds.all):
        if sound.ended is not None and (sound.words or sound.reply):
            found.append((sound, went_on))
        if sound.words:
            went_on = sound.began
    return reversed(found)


def waits(ledger: Ledger) -> list[Wait]:
    """One for each spoken turn whose reply was played."""
    return [
        Wait(sound.reply.id, _parts(sound, sound.reply, ledger), talked_over(sound, went_on))
        for sound, went_on in pauses(ledger)
        if sound.reply
    ]


def talked_over(sound: Sound, went_on: int | None) -> bool:
    played = sound.reply.timings.first_played if sound.reply else None
    return played is not None and went_on is not None and went_on < played + TALK_OVER_MS * 1000


def _parts(sound: Sound, reply: TurnRecord, ledger: Ledger) -> list[int]:
    """Stages overlap, so each is charged only for the time after all before it were done."""
    times, traits = reply.timings, ledger.start.traits
    played = times.first_played or 0
    audio = played if times.first_audio is None else times.first_audio
    ends = (
        sound.detected,
        None if traits.starts_replies else sound.transcribed,
        times.sent if sound.committed is None else sound.committed,
        audio if traits.speaks else times.first_chunk or times.first_text,
        audio,
        played,
    )
    marks = [min(sound.ended or 0, played)]
    for end in ends:
        marks.append(min(max(marks[-1], end or 0), played))
    return [end - start for start, end in pairwise(marks)]


def early_requests(ledger: Ledger) -> list[TurnRecord]:
    """The replies that were asked for before the user's turn was over."""
    turns = ledger.turns.values()
    return [it for it in turns if it.origin == "speculation" and it.timings.sent is not None]


def is_wasted(turn: TurnRecord) -> bool:
    return turn.timings.cut is not None and turn.timings.first_played is None
