"""What each caller says and where they pause, drawn with a seed from recorded dialogues.

The words are from PriMock57 (Papadopoulos Korfiatis et al., CC BY 4.0) and Schema-Guided Dialogue
(Rastogi et al., CC BY-SA 4.0). The pauses, the phone numbers and the voices are synthetic.

The folder of dialogues holds two files, with a JSON object on each line:

- `consultations.jsonl` has `utterances`: a list of [start ms, end ms, "doctor" or "patient",
  words].
- `read-backs.jsonl` has `read_back`, `answer` and `label`, which is "correction" for a correction.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle, pairwise
from pathlib import Path
from random import Random
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")

Kind = Literal["finished", "barge_in", "slow_barge_in", "pausing", "dictating", "noisy"]
Exchange = tuple[str, str]
"""A question and its answer."""

SEED = 1
VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")
PAUSE_QUANTILES = {0: 200, 0.25: 300, 0.5: 500, 0.75: 800, 0.9: 1400, 1: 2500}
"""In ms, with straight lines between them."""
MAX_WORDS = 20
WORDS_PER_PAUSE = 6
MARKED_WEIGHT = 6
"""How much likelier a pause is where the transcriber put a mark than between other words."""

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+")
_DICTATION = re.compile("birth|address|postcode")


class Turn(Struct):
    """The bot asks `prompt` at the end of its reply to the turn before."""

    kind: Kind
    prompt: str
    text: str
    pauses: dict[int, int] = {}
    """How many ms of silence come before the word with each index."""


class Caller(Struct):
    voice: str
    seed: int
    turns: list[Turn]


class _ReadBack(Struct):
    read_back: str
    answer: str
    label: str


class _Consultation(Struct):
    utterances: list[tuple[int, int, str, str]]


def fluent_callers(folder: Path, calls: int, rounds: int) -> list[Caller]:
    """In each round they say two whole sentences, and cut into the reply to each."""
    random = Random(SEED)
    read_backs = _lines(folder / "read-backs.jsonl", _ReadBack)
    answers = [(it.read_back, it.answer) for it in read_backs]
    corrections = [(it.read_back, it.answer) for it in read_backs if it.label == "correction"]
    typed, spoken, objections = (
        _shuffled(random, [it for it in pool if _fits(it[1], least) and _is_one_sentence(it[1])])
        for pool, least in ((answers, 1), (_answers(folder), 1), (corrections, 5))
    )
    order: list[tuple[Kind, Iterator[Exchange]]] = [
        ("finished", typed),
        ("barge_in", objections),
        ("finished", spoken),
        ("slow_barge_in", objections),
    ]
    scripts = [[Turn(kind, *next(pool)) for kind, pool in order * rounds] for _ in range(calls)]
    return _cast(scripts)


def pausing_callers(folder: Path, kinds: Sequence[Kind], turns: int) -> list[Caller]:
    """One caller for each of `kinds`. Every turn has a pause, or several."""
    random = Random(SEED)
    answers = [it for it in _answers(folder) if _fits(it[1], 4)]
    ordinary = _shuffled(random, [it for it in answers if not _DICTATION.search(it[0])])
    details = _shuffled(random, [it for it in answers if _DICTATION.search(it[0])])

    def turn(kind: Kind, number: int) -> Turn:
        if kind == "dictating" and number % 2:
            return _phone_number(random)
        prompt, text = next(details if kind == "dictating" else ordinary)
        return Turn(kind, prompt, text, dict.fromkeys(_places(random, text.split()), 0))

    scripts = [[turn(kind, number) for number in range(turns)] for kind in kinds]
    for kind in dict.fromkeys(kinds):
        alike = [it for script in scripts for it in script if it.kind == kind]
        lengths = _shuffled(random, _pause_lengths(sum(len(it.pauses) for it in alike)))
        for it in alike:
            it.pauses = {place: next(lengths) for place in sorted(it.pauses)}
    return _cast(scripts)


def interpolate(points: Sequence[tuple[float, float]], x: float) -> float | None:
    """On the straight lines through `points`, in the order of their x. None outside them."""
    for (x0, y0), (x1, y1) in pairwise(points):
        if x0 <= x <= x1:
            return y0 + (y1 - y0) * (x - x0) / ((x1 - x0) or 1)
    return None


def _cast(scripts: list[list[Turn]]) -> list[Caller]:
    return [Caller(VOICES[n % len(VOICES)], SEED + n, turns) for n, turns in enumerate(scripts)]


def _answers(folder: Path) -> Iterator[Exchange]:
    """What a patient said between a clinician's question and the clinician's next words."""
    for consultation in _lines(folder / "consultations.jsonl", _Consultation):
        said = [(speaker, text) for _, _, speaker, text in consultation.utterances]
        for three in zip(said, said[1:], said[2:], strict=False):
            speakers, (question, answer, _) = zip(*three, strict=True)
            if speakers == ("doctor", "patient", "doctor") and question.endswith("?"):
                yield _SENTENCE_END.split(question)[-1], answer


def _phone_number(random: Random) -> Turn:
    groups = (" ".join(random.choices(_DIGITS, k=size)) for size in (3, 3, 4))
    return Turn("dictating", "What is your phone number?", f"{', '.join(groups)}.", {3: 0, 6: 0})


def _places(random: Random, words: list[str]) -> set[int]:
    weights = [1 if word[-1].isalnum() else MARKED_WEIGHT for word in words[:-1]]
    places: set[int] = set()
    while len(places) < 1 + len(words) // WORDS_PER_PAUSE:
        places.update(random.choices(range(1, len(words)), weights))
    return places


def _pause_lengths(count: int) -> list[int]:
    """At even steps through the distribution, so that a small sample has its shape too."""
    points = list(PAUSE_QUANTILES.items())
    return [round(interpolate(points, (n + 0.5) / count) or 0) for n in range(count)]


def _fits(text: str, least: int) -> bool:
    words = text.split()
    return least <= len(words) <= MAX_WORDS and all(re.search(r"\w", word) for word in words)


def _is_one_sentence(text: str) -> bool:
    return not _SENTENCE_END.search(text)


def _shuffled(random: Random, items: list[T]) -> Iterator[T]:
    return cycle(random.sample(items, len(items)))


def _lines(file: Path, kind: type[T]) -> list[T]:
    return msgspec.json.Decoder(kind).decode_lines(file.read_bytes())
