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
    """Step through a call's timeline, events and state.

    It needs a terminal and the `view` extra. Move with the arrow keys or j and k, PgUp, PgDn, Home
    and End. [ and ] step through the turns, and n and N through the findings. c goes to an event's
    cause, and b goes back. / searches, + and - zoom, and a unfolds every event. f follows a live
    call, s chooses another call, Tab reaches the details, and q quits.

    It reads a long call between key presses. While its header says "reading", a search covers only
    what has been read.
    """
    need_extra("view", "view", "textual")
    call = open_session(source, session)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ConfigError("view needs a terminal; for a pipe or a file, use show")
    from orchestrator.cli.view.app import Viewer

    viewer = Viewer(source, call, follow)
    viewer.run()
    sys.exit(viewer.return_code)
