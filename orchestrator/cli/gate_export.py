"""`export --scenario`: a recorded turn as a scenario, and an account of the words that it keeps."""

import sys
from pathlib import Path

from orchestrator.cli.files import replacing
from orchestrator.cli.output import printable
from orchestrator.errors import ConfigError
from orchestrator.gates.regression.files import to_json
from orchestrator.gates.regression.recorded import scenario_of
from orchestrator.text.redaction import Redactor
from turn_events.log.store import StoredSession


def export_scenario(call: StoredSession, output: Path, turn: int | None, names: list[str]) -> None:
    if output.is_file():
        raise ConfigError(f"{output}: it exists already, and may hold scenarios; name another file")
    redactor = Redactor(names)
    scenario = scenario_of(call, turn, redactor)
    with replacing(output) as file:
        file.write(to_json([scenario]))
    replaced = ", ".join(f"{count} [{kind}]" for kind, count in redactor.replaced.items())
    lines = [
        f"Replaced: {replaced or 'nothing'}. Read what was kept before you share it:",
        *(f"  {it.role}: {it.text}" for it in scenario.heard_history),
        f"  user: {scenario.user_text}",
        *(f"  tool {it.name}: {it.description}" for it in scenario.tool_declarations or ()),
        "Fill in `expected`: until then any answer passes.",
    ]
    print("\n".join(map(printable, lines)), file=sys.stderr)
