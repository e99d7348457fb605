"""`stats`: latencies, outcomes and tokens over a log's calls."""

from msgspec.structs import asdict

from orchestrator.analysis.stats import combine, measured
from orchestrator.cli.arguments import AsJson, OnlySession, Source
from orchestrator.cli.batch import Batch, Dask, Workers, chosen_calls
from orchestrator.cli.output import print_json
from orchestrator.cli.render.stats import print_stats


def stats(
    source: Source,
    session: OnlySession = None,
    workers: Workers = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Report waits, talk-overs, latencies, outcomes and tokens."""
    batch, calls = Batch(workers, dask), chosen_calls(source, session, every=not session)
    found = combine(batch.calls(measured, calls))
    if as_json:
        print_json(asdict(found) | {"failed": batch.failed})
    elif found.calls:
        print_stats(found)
    batch.exit()
