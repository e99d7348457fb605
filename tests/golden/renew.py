"""Show which decisions of the golden logs have changed, and record those calls again."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from orchestrator.analysis.replay import replay
from orchestrator.analysis.summary import events_of
from orchestrator.cli.render.events import describe
from orchestrator.cli.render.screen import clock, counted
from tests.golden import logs
from turn_events import Decision, Event, open_sessions, type_name

CONTEXT_EVENTS = 6


def change_in(path: Path) -> tuple[str, str] | None:
    """The first decision that today's core makes differently: in a few words, and in its place.

    What follows it says nothing, since the recorded services were answering the old decision.
    """
    for session in open_sessions(path):
        if found := replay(session).divergence:
            before = list(events_of(session))[: found.seq][-CONTEXT_EVENTS:]
            lines = [f"{path.name}, event {found.seq}: {found.problem}"]
            lines += [_line(" ", event) for event in before]
            # An input in that place means that the log has no more decisions there.
            old = found.recorded if isinstance(found.recorded, Decision) else None
            lines += [_line("-", old), _line("+", found.replayed)]
            return f"{_kind(old)} -> {_kind(found.replayed)}", "\n".join(lines)
    return None


def _kind(event: Event | None) -> str:
    reason = f" ({event.reason})" if hasattr(event, "reason") else ""
    return type_name(event) + reason if event else "nothing"


def _line(sign: str, event: Event | None) -> str:
    return f"  {sign} {clock(event.t)}  {describe(event)}" if event else f"  {sign} nothing"


def show(folder: Path) -> list[Path]:
    """Print each kind of change once, and give the logs that have one."""
    alike = defaultdict(list)
    for path in logs.paths(folder):
        if change := change_in(path):
            alike[change[0]].append((path, change[1]))
    for kind, found in sorted(alike.items(), key=lambda item: -len(item[1])):
        print(f"{kind}, in {counted(len(found), 'log')}. The first is {found[0][1]}\n")
    changed = [path for found in alike.values() for path, _ in found]
    print(f"{len(changed)} of {counted(len(logs.paths(folder)), 'golden log')} changed.")
    return changed


def renew(folder: Path, changed: list[Path], seeds: int) -> bool:
    """Record the changed calls again, and add those of the first `seeds` that show something new.

    Nothing is written if the simulator finds fault with a changed call.
    """
    before = _cases_in(folder)
    calls = [logs.record(logs.seed_of(path)) for path in changed]
    if faults := [f"{call.name}: {it.message}" for call in calls for it in call.problems]:
        print("Nothing was renewed, because these calls now go wrong:", *faults, sep="\n  ")
        return False
    for path, call in zip(changed, calls, strict=True):
        path.write_bytes(call.jsonl)
    added = list(_with_new_cases(seeds, _cases_in(folder))) if seeds else []
    for call in added:
        (folder / call.name).write_bytes(call.jsonl)
    print(f"Renewed {counted(len(calls), 'log')}, and added {len(added)}.")
    if lost := sorted(before - _cases_in(folder)):
        print("No log shows these any more (--seeds N looks for others):", *lost, sep="\n  ")
    return True


def _cases_in(folder: Path) -> set[str]:
    return {case for path in logs.paths(folder) for case in logs.cases(logs.events_in(path))}


def _with_new_cases(seeds: int, known: set[str]) -> Iterator[logs.Recorded]:
    """Few and short calls that have every case not yet `known`."""
    with ProcessPoolExecutor() as pool:
        found = pool.map(logs.record, range(seeds), chunksize=100)
        calls = [call for call in found if not call.problems and call.cases - known]
    while calls:
        best = max(calls, key=lambda call: len(call.cases - known) / len(call.jsonl))
        yield best
        known = known | best.cases
        calls = [call for call in calls if call.cases - known]


def main(arguments: list[str], folder: Path = logs.FOLDER) -> int:
    parser = argparse.ArgumentParser("tools/golden", description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--show", action="store_true", help="write nothing; exit 1 on a change")
    mode.add_argument(
        "--seeds",
        type=int,
        default=0,
        metavar="N",
        help="also add those of the first N simulated calls that show something new",
    )
    options = parser.parse_args(arguments)
    changed = show(folder)
    if options.show:
        return 1 if changed else 0
    return 0 if renew(folder, changed, options.seeds) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
