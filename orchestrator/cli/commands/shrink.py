"""`shrink`: from a bad call to a small fixture and a test."""

import re
from pathlib import Path
from typing import Annotated

from orchestrator.analysis import shrink as shrinks
from orchestrator.cli.arguments import AsJson, SessionPrefix, Source, option
from orchestrator.cli.files import check_directory
from orchestrator.cli.output import print_json, printable
from orchestrator.errors import ConfigError, blaming
from turn_events import export, open_session

_TEST = '''"""A recorded call, cut down to the inputs that show its {kind}."""

from pathlib import Path

from orchestrator.testing import {assertion}

CALL = Path(__file__).with_name("{name}.jsonl")


def test_{name}():
    {assertion}(CALL)
'''
_ASSERTIONS = {"no_violation": "assert_no_violation", "same_decisions": "assert_replays"}


def shrink(
    source: Source,
    session: SessionPrefix = None,
    finding: Annotated[
        str | None,
        option("KIND", "A kind that `check` names, crash or divergence. [default: the worst]"),
    ] = None,
    output: Annotated[
        Path, option("DIR", "Write the test and its fixture here.", "-o", "--output")
    ] = Path(),
    as_json: AsJson = False,
) -> None:
    """Turn a bad call into a pytest test.

    It keeps the fewest inputs that show the fault.
    """
    check_directory(output)
    call = open_session(source, session)
    with blaming(source):
        shrunk = shrinks.shrink(call, finding and finding.strip().lower())
    name = f"{shrunk.kind}_{re.sub(r'[^0-9A-Za-z]', '_', call.start.session[:8])}"
    fixture, test = output / f"{name}.jsonl", output / f"test_{name}.py"
    if taken := next((path for path in (fixture, test) if path.exists()), None):
        raise ConfigError(f"{taken}: exists already; delete it, or give another directory")
    with fixture.open("xb") as file:
        export(shrunk.call, file)
    assertion = _ASSERTIONS[shrunk.expects]
    test.write_text(_TEST.format(kind=shrunk.kind, name=name, assertion=assertion), "utf-8")
    if as_json:
        counts = {"inputs_before": shrunk.inputs_before, "inputs": shrunk.inputs}
        print_json({"kind": shrunk.kind, **counts, "fixture": str(fixture), "test": str(test)})
    else:
        print(f"{shrunk.kind}: {shrunk.inputs_before} inputs cut to {shrunk.inputs}")
        print(printable(str(fixture)), printable(str(test)), sep="\n")
