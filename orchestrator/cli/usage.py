"""Help and usage errors in one form for every command."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from orchestrator.errors import ConfigError

_UsageError: Any = typer.BadParameter.__base__  # Typer exports only this one of its kinds.


class Command(TyperCommand):
    """Its help shows no Python type and no range. A value out of range is told its limit."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (it for it in self.params if it.param_type_name == "argument")
        return ["[OPTIONS]", *map(_argument_usage, arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for kind in ("argument", "option"):
            parameters = (it for it in self.get_params(ctx) if it.param_type_name == kind)
            if rows := [help_row(it, ctx) for it in parameters]:
                with formatter.section(f"{kind.title()}s"):
                    formatter.write_dl(rows)


def _argument_usage(argument: Any) -> str:
    name = argument.metavar + "..." * (argument.nargs != 1)
    return str(name if argument.required else f"[{name}]")


def help_row(parameter: Any, ctx: Any) -> tuple[str, str]:
    is_option = parameter.param_type_name == "option"
    name = parameter.get_help_record(ctx)[0] if is_option else parameter.metavar
    notes = [f"[env: {parameter.envvar}]"] if parameter.envvar else []
    if parameter.required:
        notes += ["[required]"] * is_option
    elif getattr(parameter, "is_flag", False) is False and parameter.show_default:
        notes += [] if parameter.default is None else [f"[default: {parameter.default}]"]
    return name, " ".join([parameter.help or "", *notes])


class Group(TyperGroup):
    """With no arguments it prints its help. A usage error is bad input like any other."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _as_bad_input(ctx):
            return super().parse_args(ctx, args or ["--help"])

    def invoke(self, ctx: Any) -> Any:
        with _as_bad_input(ctx):
            return super().invoke(ctx)


@contextmanager
def _as_bad_input(group: Any) -> Iterator[None]:
    try:
        yield
    except _UsageError as error:
        command = " ".join(filter(None, [group.command_path, group.invoked_subcommand]))
        cause = error.format_message()
        stop = "" if cause.endswith((".", "?")) else "."
        raise ConfigError(f"{cause}{stop} See `{command} --help`.") from None
