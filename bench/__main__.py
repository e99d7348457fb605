"""Measure this project beside its peers. The exit code is 1 if a run of ours went wrong."""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from bench import talk
from bench.processes import ROOT, BenchError, progress, versions
from bench.report import markdown, summarize
from bench.sections import (
    bridge,
    cli,
    commands,
    gate,
    imports,
    ladder,
    latency,
    load,
    log,
    long_calls,
    memory,
    phone,
    recorders,
    rerun,
    sockets,
    transports,
)
from bench.trial import Row, Trial

SECTIONS: dict[str, Callable[[Trial], Iterator[Row]]] = {
    "phone.replies": phone.replies,
    "phone.pauses": phone.pauses,
    "log": log.measure,
    "cli": cli.measure,
    "gate": gate.measure,
    "rerun": rerun.measure,
    "bridge": bridge.measure,
    "talk": talk.measure,
    "paths.commands": commands.measure,
    "paths.long": long_calls.measure,
    "paths.sockets": sockets.measure,
    "paths.transports": transports.measure,
    "recorders": recorders.measure,
    "calls.load": load.measure,
    "calls.latency": latency.measure,
    "calls.memory": memory.measure,
    "calls.import": imports.measure,
    "calls.ladder": ladder.measure,
}
DEFAULT = ("log", "calls")
"""The sections that give ratios and need no data."""


def main() -> int:
    options = _options()
    # pip compiles the peers, so our source must not be compiled anew in every process.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    trials: list[dict[str, list[Row]]] = []
    failures: list[str] = []
    # Not the system's temporary folder, which may be in memory.
    scratch = ROOT / ".bench"
    scratch.mkdir(exist_ok=True)
    busy = os.getloadavg()[0]
    for _ in range(options.repeat):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            trial = Trial(Path(folder), quick=options.quick)
            trials.append({name: _measure(name, trial) for name in options.sections})
            failures += trial.failures
    report = summarize(trials, failures, _conditions(options, busy))
    print(msgspec.json.encode(report).decode() if options.json else markdown(report))
    return 1 if failures else 0


def _measure(name: str, trial: Trial) -> list[Row]:
    progress(name)
    return list(SECTIONS[name](trial))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/bench", description=__doc__)
    known = f"{', '.join(SECTIONS)}, phone, calls or paths for all of those, or all"
    by_default = f"default: {' '.join(DEFAULT)}"
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{known} ({by_default})")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--quick", action="store_true", help="shorter runs, with rougher figures")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="do it all N times")
    options = parser.parse_args()
    if options.repeat < 1:
        parser.error("--repeat must be 1 or more")
    wanted = set(options.sections or DEFAULT)
    names = {name: {name, name.partition(".")[0], "all"} for name in SECTIONS}
    if unknown := wanted.difference(*names.values()):
        parser.error(f"there is no section {min(unknown)!r}; choose from {known}")
    options.sections = [name for name in SECTIONS if names[name] & wanted]
    return options


def _conditions(options: argparse.Namespace, busy: float) -> str:
    software = {"Python": platform.python_version(), **versions}
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"load average {busy:.1f} at the start. "
        f"{', '.join(f'{name} {version}' for name, version in software.items())}. "
        f"{'Quick' if options.quick else 'Full'} runs: {options.repeat}."
    )


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(f"tools/bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
