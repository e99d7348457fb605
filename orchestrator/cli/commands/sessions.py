"""`sessions`: the calls in a log, one a line."""

from msgspec.structs import asdict

from orchestrator.cli.arguments import AsJson, Source
from orchestrator.cli.output import print_json
from orchestrator.cli.render.sessions import print_sessions
from turn_events.log.reader import list_sessions
from turn_events.log.store import SessionInfo


def sessions(source: Source, as_json: AsJson = False) -> None:
    """List the calls in a log, oldest first.

    Each id is shortened to as much as --session needs, and --json has whole values. An "open" call
    is live, or its process died. "audio" says whether its samples are stored.
    """
    infos = list_sessions(source)
    if as_json:
        print_json({"sessions": [_report(info) for info in infos]})
    elif infos:
        print_sessions(infos)
    else:
        print("No sessions.")


def _report(info: SessionInfo) -> dict[str, object]:
    report = asdict(info)
    report["duration_ms"] = report.pop("duration_us") // 1000
    return report
