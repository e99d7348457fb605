"""The commands, from the same declarations as their `--help`."""

from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from orchestrator.cli.app import CUT_SHORT, INTERRUPTED, build_app
from orchestrator.cli.output import BAD_INPUT, FINDING
from orchestrator.cli.usage import help_row
from tools.reference.markdown import fenced, prose, table

INTRO = """\
`orchestrator COMMAND --help` prints a command's part of this page, and `orchestrator --version`
prints the version. Data goes to stdout and errors go to stderr. No command lets an output file take
the place of a database, or of a file that it reads.

## Common arguments

`SOURCE` is where recorded calls are: a SQLite file, a PostgreSQL URL, or a `.jsonl` file that
`export` wrote. Commands do not change their `SOURCE`. `--session` picks a call by the start of its
id. `DB` is a SQLite file or a PostgreSQL URL.

`BOT` is a [bot file](../guides/bot-files.md) in TOML, or a `Bot` in Python, named as
`module:attribute` or `path.py:attribute`.

## Exit codes"""
EXIT_CODES = {
    0: "All is well.",
    FINDING: "A finding, such as a violation, a divergence, a failed call or a failed service.",
    BAD_INPUT: "Bad input. One line on stderr says what is wrong.",
    INTERRUPTED: "Ctrl-C stopped the command before it had finished.",
    CUT_SHORT: "A command whose exit code is a verdict lost its reader, as with `| head`.",
}


def page() -> Iterator[str]:
    yield from ("# Command line", "", INTRO)
    yield from table(("Code", "Meaning"), ((str(code), it) for code, it in EXIT_CODES.items()))
    root: Any = get_command(build_app([]))
    yield from _commands(root.context_class(root, info_name="orchestrator"), "##")


def _commands(group: Any, level: str) -> Iterator[str]:
    for name, command in group.command.commands.items():
        if command.hidden:
            continue
        context = command.context_class(command, info_name=name, parent=group)
        yield from ("", f"{level} `{context.command_path.removeprefix('orchestrator ')}`")
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        yield from fenced("text", usage)
        yield from prose(command.help or "")
        for kind in ("argument", "option"):
            shown = (it for it in command.params if it.param_type_name == kind and not it.hidden)
            yield from table((kind.title(), "Meaning"), (_row(it, context) for it in shown))
        if hasattr(command, "commands"):
            yield from _commands(context, level + "#")


def _row(parameter: Any, context: Any) -> tuple[str, str]:
    name, meaning = help_row(parameter, context)
    ranged = getattr(parameter, "type", parameter)  # Typer has moved the bounds.
    bounds = ((end, getattr(ranged, end, None)) for end in ("min", "max"))
    notes = (f"[{end}: {bound:,}]" for end, bound in bounds if bound is not None)
    return f"`{name}`", " ".join([meaning, *notes])
