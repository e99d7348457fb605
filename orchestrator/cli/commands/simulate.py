"""`simulate`: seeded calls with faults, judged against what really happened."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from orchestrator.cli.arguments import AsJson, option
from orchestrator.cli.batch import Batch, Dask, Workers
from orchestrator.cli.files import check_directory, replacing
from orchestrator.cli.output import print_json, printable
from orchestrator.cli.render.screen import counted
from orchestrator.testing.simulation import Result, simulate_call, simulate_one
from orchestrator.testing.simulation.meanings import meaning_of
from turn_events import export

MAX_SAVED = 10
MAX_SEEDS = 10**9


def simulate(
    seeds: Annotated[int, option("N", "How many calls.", min=1, max=MAX_SEEDS)] = 1000,
    start: Annotated[int, option("SEED", "The first seed.", min=0)] = 0,
    output: Annotated[
        Path, option("DIR", "Write failed calls' logs here.", "-o", "--output")
    ] = Path(),
    workers: Workers = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Run simulated calls of every kind of bot, with faults.

    Exit 1 if any goes wrong.
    """
    check_directory(output)
    kinds, past_limit, harmed = Counter[str](), Counter[str](), Counter[str]()
    failed: list[Result] = []
    logs: dict[int, str] = {}
    batch = Batch(workers, dask)
    for result in batch.map(simulate_one, range(start, start + seeds), "seed"):
        kinds[result.kind] += 1
        if result.past_limit:
            past_limit[result.past_limit] += 1
            harmed[result.past_limit] += bool(result.excused)
        if result.problems:
            failed.append(result)
        if result.problems and len(logs) < MAX_SAVED:
            logs[result.seed] = str(path := output / f"seed-{result.seed}.jsonl")
            with replacing(path) as file:
                export(simulate_call(result.seed)[1], file, raw=True)
    limits = {name: {"calls": past_limit[name], "harmed": harmed[name]} for name in sorted(harmed)}
    if as_json:
        counts = {"seeds": seeds, "start": start, "kinds": kinds, "known_limits": limits}
        print_json({"ok": not (failed or batch.failed), **counts, "failed": failed, "logs": logs})
    else:
        for result in failed[:MAX_SAVED]:
            print(f"seed {result.seed} ({result.kind}), saved as {printable(logs[result.seed])}")
            for problem in result.problems:
                print(f"  {problem.kind}: {printable(problem.message)}")
        found = {it.kind: meaning_of(it) for result in failed for it in result.problems}
        for kind, meaning in sorted(found.items()):
            print(f"{kind} means: {meaning}")
        shares = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        print(f"{counted(kinds.total(), 'call')} ({shares}): {len(failed)} failed")
        for name in limits:
            calls = counted(past_limit[name], "call")
            print(f"known limit {name}: {calls} went past it, {harmed[name]} harmed")
    batch.exit(finding=bool(failed))
