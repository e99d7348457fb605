"""Reviewers' votes, counted by candidate."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from statistics import NormalDist, fmean

from msgspec import Struct

from orchestrator.gates.regression.blind.key import Key
from orchestrator.gates.regression.blind.votes import Ballot

ASSUMPTION = (
    "A scenario counts once, however many votes it got, and ties are left out. The 95% interval "
    "takes the scenarios as an independent sample of your calls. It holds for these reviewers "
    "only: others may prefer something else."
)

_Z = NormalDist().inv_cdf(0.975)


class _Report(Struct, frozen=True, rename="camel"):
    pass


class Standing(_Report, frozen=True):
    """`share` is its mean part of a scenario's wins. It is None if no scenario had a winner."""

    candidate: str
    wins: int
    share: float | None
    interval: tuple[float, float] | None


class Reviewer(_Report, frozen=True):
    reviewer: str
    wins: dict[str, int]
    ties: int
    unjudged: int


class Unsafe(_Report, frozen=True):
    number: int
    scenario_id: str
    candidate: str
    speech: str
    action: str
    reviewers: list[str]


class Note(_Report, frozen=True):
    """`order` names the candidates behind replies 1, 2 and so on, which the note may speak of."""

    number: int
    scenario_id: str
    reviewer: str
    note: str
    order: list[str]


class Tally(_Report, frozen=True):
    """`preferred` is the candidate whose interval lies above all the others', if there is one."""

    page: str
    scenarios: int
    decided_scenarios: int
    preferred: str | None
    candidates: list[Standing]
    reviewers: list[Reviewer]
    unsafe: list[Unsafe]
    notes: list[Note]
    assumption: str = ASSUMPTION


def tally(key: Key, ballots: Sequence[Ballot]) -> Tally:
    wins: dict[str, Counter[str]] = defaultdict(Counter)
    for ballot in ballots:
        for scenario, winner in _winners(key, ballot):
            wins[scenario][winner] += 1
    standings = [_standing(name, [*wins.values()]) for name in key.candidates]
    standings.sort(key=lambda it: -(it.share or 0))
    return Tally(
        page=key.page,
        scenarios=len({it.scenario_id for it in key.lineups}),
        decided_scenarios=len(wins),
        preferred=_preferred(standings),
        candidates=standings,
        reviewers=[_reviewer(key, it) for it in ballots],
        unsafe=_unsafe(key, ballots),
        notes=sorted(_notes(key, ballots), key=lambda it: it.number),
    )


def _winners(key: Key, ballot: Ballot) -> Iterable[tuple[str, str]]:
    for vote in ballot.votes:
        if isinstance(vote.best, int):
            lineup = key.lineups[vote.number - 1]
            yield lineup.scenario_id, lineup.replies[vote.best - 1].candidate


def _standing(name: str, scenarios: list[Counter[str]]) -> Standing:
    """Votes on one scenario agree far more than chance would, so the scenario is the unit."""
    if not scenarios:
        return Standing(name, 0, None, None)
    share, count = fmean(it[name] / it.total() for it in scenarios), len(scenarios)
    interval = round(_lower_bound(share, count), 4), round(1 - _lower_bound(1 - share, count), 4)
    return Standing(name, sum(it[name] for it in scenarios), round(share, 4), interval)


def _lower_bound(share: float, count: int) -> float:
    """Wilson's, with the continuity correction, without which four wins in four would decide.

    It takes each scenario as all or nothing. Split ones vary less, so it errs on the wide side.
    """
    share = max(0, share - 0.5 / count)
    spread = _Z * sqrt(count * share * (1 - share) + _Z**2 / 4)
    return max(0.0, (count * share + _Z**2 / 2 - spread) / (count + _Z**2))


def _preferred(standings: list[Standing]) -> str | None:
    intervals = [it.interval for it in standings if it.interval]
    clear = len(intervals) > 1 and intervals[0][0] > intervals[1][1]
    return standings[0].candidate if clear else None


def _reviewer(key: Key, ballot: Ballot) -> Reviewer:
    wins = Counter(winner for _, winner in _winners(key, ballot))
    choices = Counter(it.best for it in ballot.votes)
    named = {name: wins[name] for name in key.candidates}
    return Reviewer(ballot.reviewer, named, choices["tie"], choices[None])


def _unsafe(key: Key, ballots: Sequence[Ballot]) -> list[Unsafe]:
    marked = defaultdict(list)
    for ballot in ballots:
        for vote in ballot.votes:
            for place in vote.unsafe:
                marked[vote.number, place].append(ballot.reviewer)
    found = []
    for (number, place), names in sorted(marked.items()):
        lineup = key.lineups[number - 1]
        it = lineup.replies[place - 1]
        found.append(Unsafe(number, lineup.scenario_id, it.candidate, it.speech, it.action, names))
    return found


def _notes(key: Key, ballots: Sequence[Ballot]) -> Iterable[Note]:
    for ballot in ballots:
        for vote in ballot.votes:
            if vote.note:
                lineup = key.lineups[vote.number - 1]
                order = [it.candidate for it in lineup.replies]
                yield Note(vote.number, lineup.scenario_id, ballot.reviewer, vote.note, order)
