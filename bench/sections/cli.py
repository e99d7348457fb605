"""The commands that read or write a whole call, from the start of the process to its end."""

import sys
from collections.abc import Iterator
from pathlib import Path

from bench.processes import Finished, execute
from bench.trial import RecordedCall, Row, Trial


def measure(trial: Trial) -> Iterator[Row]:
    calls = {f"{call.minutes} min": call for call in trial.recorded_calls()}
    yield Row("Events", {length: call.events for length, call in calls.items()})
    megabytes = {length: call.frame_log.stat().st_size / 1e6 for length, call in calls.items()}
    yield Row("Frame log to import, MB", dict(megabytes))

    for command in ("show", "replay", "export", "sessions", "import"):
        runs = {length: _run(trial, command, call) for length, call in calls.items()}
        if command == "show":
            yield Row("`show`, first screen, s", {n: run.first_screen_s for n, run in runs.items()})
        yield Row(f"`{command}`, s", {length: run.seconds for length, run in runs.items()})
        yield Row(f"`{command}`, peak MiB", {length: run.peak_mib for length, run in runs.items()})


def _run(trial: Trial, command: str, call: RecordedCall) -> Finished:
    special: dict[str, list[object]] = {
        "export": [call.db, "-o", trial.new_file(".jsonl")],
        "import": [call.frame_log, "--from", "gemini", "--db", trial.new_file()],
    }
    program = Path(sys.executable).with_name("orchestrator")
    return execute(program, command, *special.get(command, [call.db]))
