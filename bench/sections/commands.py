"""The commands that `cli` leaves out, at a usual size and at ten times that."""

from collections.abc import Iterator
from itertools import cycle

import msgspec

from bench.processes import PROGRAM, execute, run_worker, server_process
from bench.trial import Row, Trial
from orchestrator.gates.regression.starter import starter_suite

MINUTES = 3
CALLS = 100
CUES = 100
SEEDS = 10
SCENARIOS = 70

Commands = dict[str, tuple[object, ...]]


def measure(trial: Trial) -> Iterator[Row]:
    runs: dict[str, dict[str, float | None]] = {}
    with server_process("bench.sections.bridge") as agent:
        for size, times in (("Usual", 1), ("Ten times", 10)):
            commands = _on_one_call(trial, times) | _on_many(trial, times) | _making(trial, times)
            commands |= _shrinking(trial, times) | _gating(trial, times)
            probing = "--prompt", "{nonce}", "--samples", times
            commands["`probe`"] = ("probe", agent, *probing)
            for title, arguments in commands.items():
                runs.setdefault(title, {})[size] = execute(PROGRAM, *arguments).seconds
    for command in ("demo", "schema"):
        options = ("--db", trial.new_file()) if command == "demo" else ()
        runs[f"`{command}`"] = {"Usual": execute(PROGRAM, command, *options).seconds}
    return (Row(f"{title}, s", seconds) for title, seconds in runs.items())


def _on_one_call(trial: Trial, times: int) -> Commands:
    db, out = trial.new_file(), trial.new_file(".out")
    run_worker("ours", "long_call", "stretches", "gemini", db, MINUTES * times, 1, "audio")
    return {
        "`check`": ("check", db),
        "`stats`": ("stats", db),
        "`tune`": ("tune", db),
        "`replay --set`": ("replay", db, "--set", "max_turns=100"),
        "`show --why`": ("show", db, "--why", 1000 * times),
        "`show --html`, with audio": ("show", db, "--html", out),
        "`export --raw`, with audio": ("export", db, "--raw", "-o", out),
        "`export --wav`": ("export", db, "--wav", out),
        "`forget --audio-only`": ("forget", db, "--all", "--audio-only"),
    }


def _on_many(trial: Trial, times: int) -> Commands:
    db = trial.new_file()
    run_worker("ours", "long_call", "short_calls", db, CALLS * times)
    commands = ("check --all", "replay --all", "stats", "tune", "actions", "show", "forget --all")
    return {f"`{command}`, many calls": (*command.split(), db) for command in commands}


def _making(trial: Trial, times: int) -> Commands:
    sheet = trial.new_file(".jsonl")
    sheet.write_text('{"at_ms": 0, "cue": "Go on"}\n' * CUES * times)
    bot = "bench.workers.long_call:PROMPT_BOT"
    return {
        "`run`, cues waiting at once": ("run", bot, sheet, "--db", trial.new_file()),
        "`simulate`": ("simulate", "--seeds", SEEDS * times, "-o", sheet.parent),
    }


def _shrinking(trial: Trial, times: int) -> Commands:
    db, folder = trial.new_file(), trial.new_file("")
    folder.mkdir()
    run_worker("ours", "long_call", "faulty_call", db, MINUTES * times)
    return {"`shrink`": ("shrink", db, "-o", folder, "--finding", "early_turn_complete")}


def _gating(trial: Trial, times: int) -> Commands:
    """A scenario with a late result waits in real time, so it is left out."""
    usual = cycle(it for it in starter_suite() if it.inject_fault != "late_result")
    suite = [
        msgspec.structs.replace(it, scenario_id=f"{it.scenario_id}-{number}")
        for number, it in zip(range(SCENARIOS * times), usual, strict=False)
    ]
    file = trial.new_file(".json")
    file.write_bytes(msgspec.json.encode(suite))
    bot = "--bot", "bench.workers.long_call:PASSING_BOT"
    options = "--repeats", 5, "--max-first-chunk-ready-ms", 60_000, "--db", trial.new_file()
    return {"`gate run`": ("gate", "run", file, *bot, *options, "-o", trial.new_file(".json"))}
