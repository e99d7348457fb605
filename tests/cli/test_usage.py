"""What holds for every command: its help, its usage errors, and the files that it spares."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.cli.app import COMMANDS
from tests.fleet.calls import record_calls

EVERY_COMMAND = [*COMMANDS, "gate init", "gate check", "gate run", "gate compare"]


@pytest.mark.parametrize("group", [[], ["gate"]])
def test_a_bare_group_lists_its_commands_whole_at_80_columns(group, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = cli(*group)
    commands = result.out.partition("Commands:")[2]
    assert result == cli(*group, "--help")
    assert "check" in commands and "..." not in commands


@pytest.mark.parametrize("command", EVERY_COMMAND)
def test_help_shows_no_python_type(command, cli):
    code, out, _ = cli(*command.split(), "-h")
    assert code == 0 and out.startswith(f"Usage: orchestrator {command} [OPTIONS]")
    assert re.findall(r"[<>]|\{[A-Z]|None|False", out) == []


def test_help_gives_defaults_and_what_is_required(cli):
    shown = " ".join((cli("import", "-h").out + cli("gate", "init", "-h").out).split())
    for part in ("The service. [required]", "[default: calls.db]", "init [OPTIONS] [FILE]"):
        assert part in shown


@pytest.mark.parametrize(
    ("arguments", "named", "command"),
    [
        ("shw", "shw", "orchestrator"),
        ("--bogus", "--bogus", "orchestrator"),
        ("show", "SOURCE", "orchestrator show"),
        ("show calls.db --turn x", "--turn", "orchestrator show"),
        ("show calls.db --why", "--why", "orchestrator show"),
        ("check calls.db --workers 0", "--workers", "orchestrator check"),
        ("gate rn", "rn", "orchestrator gate"),
        ("gate run s.json", "--bot", "orchestrator gate run"),
    ],
)
def test_a_usage_error_is_one_line_like_any_bad_input(arguments, named, command, cli):
    code, out, err = cli(*arguments.split())
    assert (code, out) == (2, "")
    assert re.fullmatch(f"orchestrator: .*{named}.* See `{command} --help`.\n", err)


@pytest.mark.parametrize("target", ["other", "other-wal", "calls.db-wal"])
@pytest.mark.parametrize(
    "command",
    [
        "export calls.db -o",
        "export calls.db --wav",
        "show calls.db --html",
        "run bot.toml sheet.jsonl --wav",
        "gate run s.json --bot bot.toml -o",
        "gate check s.json r.json --junit",
    ],
)
def test_no_command_writes_over_a_database(command, target, cli, tmp_path):
    record_calls("calls.db", 1)
    Path("other").write_bytes(Path("calls.db").read_bytes())
    Path("bot.toml").write_text(
        '[llm]\nprovider = "openai"\nmodel = "any"\nurl = "http://127.0.0.1:1/v1"'
    )
    Path("sheet.jsonl").write_text(json.dumps({"cue": "Go"}))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, _, err = cli(*command.split(), target)
    assert code == 2 and f"{target}: writing it would overwrite" in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(("bot", "extras"), [([], "talk,local"), (["bot.toml"], "talk")])
def test_talk_names_all_the_extras_that_it_needs_at_once(bot, extras, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert cli("talk", *bot).err.endswith(f'pip install ".[{extras}]"\n')


def test_one_simulated_call_is_counted_in_the_singular(cli):
    assert cli("simulate", "--seeds", 1).out.startswith("1 call (")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("gate check scenarios.json none.json", 141),
        ("check calls.db", 141),
        ("replay calls.db --all", 141),
        ("show calls.db", 0),
        ("export calls.db", 0),
    ],
)
def test_a_verdict_that_nobody_reads_to_the_end_is_no_pass(command, code, cli):
    record_calls("calls.db", 1)
    cli("gate", "init")
    Path("none.json").write_text('[{"candidate": "next"}]')
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        program = [sys.executable, "-m", "orchestrator", *command.split()]
        done = subprocess.run(program, stdout=closed, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (code, "")


def test_check_says_that_violations_may_come_of_an_event_that_it_cannot_read(cli):
    cli("demo")
    export = cli("export", "demo.db").out
    Path("newer.jsonl").write_text(export.replace('"reason":"playing"', '"reason":"newer"', 1))
    code, out, err = cli("check", "newer.jsonl")
    assert code == 1 and "audio_unaccounted" in out
    assert "cannot read event 17 (play_audio), so the violations may not be real" in err
    assert cli("check", "demo.db").err == ""
