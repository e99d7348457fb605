"""Commands take a URL where they take a file, and never show its password."""

from importlib import import_module
from inspect import signature
from typing import get_args

import pytest
import typer

from orchestrator.cli.app import COMMANDS
from tests.turn_events.postgres import PASSWORD
from turn_events.log.address import Address


def test_every_command_takes_its_database_as_an_address():
    found = []
    for place in COMMANDS.values():
        module, _, name = place.partition(":")
        command = getattr(import_module(f"orchestrator.cli.commands.{module}"), name)
        is_group = isinstance(command, typer.Typer)
        for each in [it.callback for it in command.registered_commands] if is_group else [command]:
            parameters = signature(each).parameters
            for key in parameters.keys() & {"db", "source", "sources"}:
                found.append((place, get_args(parameters[key].annotation)[1].parser))
    assert len(found) > 15 and [place for place, parser in found if parser is not Address] == []


@pytest.mark.full
def test_commands_work_on_a_server(cli, url, tmp_path):
    commands = [
        f"demo --db {url}",
        *(f"{name} {url}" for name in ("sessions", "show", "stats", "tune", "actions")),
        f"show {url} --html call.html",
        f"export {url} --raw -o call.jsonl",
        f"replay {url} --all --workers 2",
        f"check {url} --all",
    ]
    results = [cli(*command.split()) for command in commands]
    assert cli("show", url, "--json") == cli("show", "call.jsonl", "--json")
    results.append(cli("forget", url, "--all"))
    assert [result.code for result in results] == [0] * len(results)
    assert "Forgot 2 sessions" in results[-1].err and "may still hold" in results[-1].err
    empty = ["show", "stats", "tune", "replay --all", "actions --stop a-1", "forget --session a"]
    for command in empty:
        results.append(cli(*command.split(), url))
        assert results[-1].code == (1 if command.startswith("forget") else 2)
        assert url.replace(f":{PASSWORD}", "") in results[-1].err
    assert sorted(file.name for file in tmp_path.iterdir()) == ["call.html", "call.jsonl"]
    assert PASSWORD not in repr(results) + (tmp_path / "call.html").read_text()


@pytest.mark.parametrize(
    "command",
    ["show calls.db URL", "import URL --from gemini", "URL"],
)
def test_a_url_in_the_wrong_place_is_not_echoed(cli, command):
    code, out, err = cli(
        *command.replace("URL", f"postgresql://u:{PASSWORD}@127.0.0.1:1/x").split()
    )
    assert code == 2 and "[hidden]" in err and PASSWORD not in out + err
