"""What `check` reports, and how calls are ranked by it."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from orchestrator.analysis.check.kinds import KINDS, Harm

Severity = Literal["violation", "diagnosis"]

VIOLATIONS = [name for name, kind in KINDS.items() if kind.harm == "violation"]
DIAGNOSES = [name for name, kind in KINDS.items() if kind.harm != "violation"]

POINTS: dict[Harm, int] = {"violation": 1000, "grave": 100, "noticeable": 10, "minor": 1}
# So that a long call with one small fault in every turn does not outrank a lost booking.
SCORED_REPEATS = 3


class Finding(Struct, frozen=True):
    """A violation is a broken invariant. A diagnosis is something that a listener would notice.

    `turn` is the bot's turn, or 0. `seqs` are the events that show it, in order.
    """

    kind: str
    severity: Severity
    turn: int
    seqs: tuple[int, ...]
    message: str
    remedy: str


def finding_of(kind: str, turn: int, message: str, seqs: Iterable[int]) -> Finding:
    severity: Severity = "violation" if KINDS[kind].harm == "violation" else "diagnosis"
    return Finding(kind, severity, turn, tuple(sorted(seqs)), message, KINDS[kind].remedy)


def score(findings: Iterable[Finding]) -> int:
    """How badly a call went. It is 0 only with no findings."""
    counts = Counter(finding.kind for finding in findings)
    return sum(POINTS[KINDS[kind].harm] * min(n, SCORED_REPEATS) for kind, n in counts.items())
