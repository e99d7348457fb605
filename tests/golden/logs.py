"""The golden logs: simulated calls whose every decision the core must make again."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from orchestrator.analysis.summary import events_of
from orchestrator.testing.simulation import Problem, simulate_sessions
from turn_events import Decision, Event, export, open_sessions, type_name

FOLDER = Path(__file__).parent / "calls"

# The fields whose text comes from a closed list, and so tells one rule from another.
_CLOSED = (
    *("outcome", "state", "notice", "route", "waited_for"),
    *("verdict", "control", "answer", "claim", "admission", "part"),
)


class Recorded(Struct):
    name: str
    jsonl: bytes
    cases: set[str]
    problems: tuple[Problem, ...]


def paths(folder: Path = FOLDER) -> list[Path]:
    return sorted(folder.glob("*.jsonl"))


def seed_of(path: Path) -> int:
    return int(path.stem.rpartition("-")[2])


def events_in(path: Path) -> list[Event]:
    return [event for session in open_sessions(path) for event in events_of(session)]


def record(seed: int) -> Recorded:
    """A simulated call, without the two fields that do not follow from its seed."""
    result, logs = simulate_sessions(seed)
    out = BytesIO()
    for log in logs:
        log.events[0] = replace(log.start, started_at="2000-01-01T00:00:00.000+00:00", version="0")
        export(log, out, raw=True)
    found = {case for log in logs for case in cases(log.events)}
    return Recorded(f"{result.kind}-{seed}.jsonl", out.getvalue(), found, result.problems)


def cases(events: Iterable[Event]) -> Iterator[str]:
    """What a call exercises: each kind of event, and which inputs lead to which decisions."""
    cause = ""
    for event in events:
        name, fields = type_name(event), asdict(event)
        marks = [f"{key}={it}" for key, it in fields.items() if key in _CLOSED or it is True]
        yield " ".join([name, *marks])
        if isinstance(event, Decision):
            yield f"{name} ({event.reason})"
            yield f"{cause} -> {name}"
            yield f"{cause} -> ({event.reason})"
        else:
            cause = name
