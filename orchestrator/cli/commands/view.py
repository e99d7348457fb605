"""`view`: browse a log in the terminal. Textual is imported only once it is needed."""

import sys
from typing import Annotated

import typer

from orchestrator.cli.arguments import SessionPrefix, Source
from orchestrator.errors import ConfigError
from orchestrator.runtime.extras import need_extra
from turn_events.log.reader import open_session


def view(
    source: Source,
    session: SessionPrefix = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep to the end of a live call.")
    ] = False,
) -> None:
    """Step through a call's timeline, events and state."""
    need_extra("view", "view", "textual")
    call = open_session(source, session)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ConfigError("view needs a terminal; for a pipe or a file, use show")
    from orchestrator.cli.view.app import Viewer

    viewer = Viewer(source, call, follow)
    viewer.run()
    sys.exit(viewer.return_code)
