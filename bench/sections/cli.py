"""The commands that read or write a whole call, from the start of the process to its end."""

from collections.abc import Iterator

from bench.processes import PROGRAM, Finished, execute, run_worker
from bench.terminal import watch
from bench.trial import RecordedCall, Row, Trial

MANY_CALLS = 10_000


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

    viewed = {length: _view(call) for length, call in calls.items()}
    yield Row("`view`, first screen, s", {n: run.first_screen_s for n, run in viewed.items()})
    yield Row("`view`, all read, s", {length: run.seconds for length, run in viewed.items()})
    yield Row("`view`, peak MiB", {length: run.peak_mib for length, run in viewed.items()})
    yield _list_many(trial)


def _view(call: RecordedCall) -> Finished:
    """Its first screen lists events, and its header counts findings once all is read."""
    return watch(PROGRAM, "view", call.db, first=b"send_request", last=b" finding", leave=b"q")


def _list_many(trial: Trial) -> Row:
    count, db = MANY_CALLS // (100 if trial.quick else 1), trial.new_file()
    run_worker("ours", "record", "record_many", db, count)
    seconds = execute(PROGRAM, "sessions", db).first_screen_s
    return Row("`sessions`, first screen, s", {f"{count:,} calls": seconds})


def _run(trial: Trial, command: str, call: RecordedCall) -> Finished:
    special: dict[str, list[object]] = {
        "export": [call.db, "-o", trial.new_file(".jsonl")],
        "import": [call.frame_log, "--from", "gemini", "--db", trial.new_file()],
    }
    return execute(PROGRAM, command, *special.get(command, [call.db]))
