"""The `orchestrator` command."""

import io
import logging
import os
import sys
from importlib import import_module

import typer

from orchestrator.cli.output import BAD_INPUT, FINDING, complain
from orchestrator.cli.usage import Command, Group
from orchestrator.errors import ConfigError, ServiceError
from orchestrator.version import VERSION
from turn_events.log.store import LogError

INTERRUPTED = 130
CUT_SHORT = 141  # What a shell reports for SIGPIPE.

# Their exit code is a verdict, so one that is cut short must not read as a pass.
_JUDGES = {
    "demo",
    "doctor",
    "run",
    "actions",
    "replay",
    "check",
    "rerun",
    "simulate",
    "gate",
    "probe",
}

# Each command's module and its function or group. Only the one that is run is imported.
COMMANDS = {
    "demo": "demo:demo",
    "doctor": "doctor:doctor",
    "run": "run:run",
    "talk": "talk:talk",
    "sessions": "sessions:sessions",
    "show": "show:show",
    "view": "view:view",
    "stats": "stats:stats",
    "actions": "actions:actions",
    "replay": "replay:replay",
    "check": "check:check",
    "rerun": "rerun:rerun",
    "tune": "tune:tune",
    "shrink": "shrink:shrink",
    "simulate": "simulate:simulate",
    "import": "exchange:import_frames",
    "export": "exchange:export",
    "forget": "forget:forget",
    "schema": "exchange:schema",
    "gate": "gate:gate",
    "probe": "probe:probe",
    "bridge": "bridge:bridge",
}


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        cls=Group,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback(invoke_without_command=True)
    def root(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        """Record, replay and inspect the turns of a voice bot."""
        if version:
            print(VERSION)
            raise typer.Exit

    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        module, _, attribute = COMMANDS[name].partition(":")
        command = getattr(import_module(f"orchestrator.cli.commands.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=Command)(command)
    return app


class _OneLine(logging.Handler):
    """The library's warnings, without their tracebacks."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]!r}" if record.exc_info else ""
        complain(record.getMessage() + cause)


def _reader_left(arguments: list[str]) -> None:
    """As with `| head`: nothing more can be written, and there is nothing to complain of."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if _JUDGES.intersection(arguments[:1]):
        sys.exit(CUT_SHORT)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    logging.basicConfig(handlers=[_OneLine()], level=logging.WARNING)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        try:
            build_app(arguments)(arguments, prog_name="orchestrator")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        _reader_left(arguments)
    except SystemExit as stop:
        if not isinstance(stop.__context__, BrokenPipeError):  # Typer makes that an exit 1.
            raise
        _reader_left(arguments)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except ServiceError as error:
        complain(error)
        sys.exit(FINDING)
    except (ConfigError, LogError) as error:
        complain(error)
        sys.exit(BAD_INPUT)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error)
        sys.exit(BAD_INPUT)
