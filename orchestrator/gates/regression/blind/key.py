"""Which reply goes where on a page. The record of that is the page's key."""

from collections.abc import Iterator
from random import SystemRandom
from secrets import token_hex
from typing import Annotated

from msgspec import Meta

from orchestrator.errors import ConfigError
from orchestrator.gates.regression.comparison import by_scenario
from orchestrator.gates.regression.files import File, read_json
from orchestrator.gates.regression.formats import Record, Result, Text
from orchestrator.gates.regression.rules import Verdict


class Reply(Record, frozen=True):
    candidate: Text
    speech: str
    action: str


class Lineup(Record, frozen=True):
    """One reply of each candidate to a scenario, in the order that the page shows."""

    scenario_id: str
    replies: Annotated[tuple[Reply, ...], Meta(min_length=1)]


class Key(Record, frozen=True):
    """`page` is a random id, which the page and its votes carry too."""

    page: Text
    lineups: Annotated[tuple[Lineup, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        names = self.candidates
        if any(sorted(it.candidate for it in each.replies) != names for each in self.lineups):
            raise ValueError("every lineup must have one reply of each candidate")

    @property
    def candidates(self) -> list[str]:
        return sorted({it.candidate for it in self.lineups[0].replies})


def deal(verdict: Verdict, rounds: int = 1) -> Key:
    """Draw replies of the candidates that passed. Each round shows every scenario again."""
    results = [by_scenario(it) for it in verdict.candidates if it.passed]
    numbered = [
        pair
        for scenario in verdict.scenarios
        for pair in enumerate(_lineups([it[scenario.scenario_id] for it in results], rounds))
    ]
    numbered.sort(key=lambda pair: pair[0])
    return Key(token_hex(6), tuple(lineup for _, lineup in numbered))


def read_keys(path: File) -> list[Key]:
    """A key file holds the key of every page that was made with it."""
    try:
        return read_json(path, list[Key])
    except ConfigError as error:
        raise ConfigError(f"{error}; it should be a key from `gate compare --page`") from None


def as_heard(chunks: tuple[str, ...]) -> str:
    """One line, since nobody hears line breaks or chunks, and they would tell models apart."""
    lines = (" ".join(line.split()) for chunk in chunks for line in chunk.splitlines())
    return "".join(it + " " * it[-1].isascii() for it in lines if it).strip()


def _lineups(repeats: list[list[Result]], rounds: int) -> Iterator[Lineup]:
    """`repeats` has each candidate's results for one scenario. None is shown twice."""
    chance = SystemRandom()
    count = min(rounds, *map(len, repeats))
    for drawn in zip(*(chance.sample(it, count) for it in repeats), strict=True):
        yield Lineup(drawn[0].scenario_id, tuple(map(_reply, chance.sample(drawn, len(drawn)))))


def _reply(result: Result) -> Reply:
    action = ""
    if result.action:
        values = ", ".join(result.gate_run.read_back or ()) if result.gate_run else ""
        action = f"{result.action.status}: {result.action.name} {values}".strip()
    return Reply(result.candidate, as_heard(result.speech_chunks), action)
