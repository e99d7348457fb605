"""The calls in a log, one a line."""

from collections.abc import Sequence
from itertools import pairwise

from orchestrator.cli.output import printable
from orchestrator.cli.render.screen import Screen, aligned, clock, date, fit, service
from orchestrator.text.prefix import shared_prefix
from turn_events.log.store import SessionInfo

SHORT_ID_CHARS = 8

_TITLES = ("id", "start (UTC)", "length", "events", "state", "audio")
_ALIGNMENT = "<<>><<"
_SERVICE = "provider/model"


def print_sessions(infos: Sequence[SessionInfo]) -> None:
    screen = Screen()
    id_chars = _telling_length([info.id for info in infos])
    titles, *rows = aligned([_TITLES, *(_cells(it, id_chars) for it in infos)], _ALIGNMENT, " ")
    room = max(len(_SERVICE), screen.width - len(titles) - 1)
    screen.line(screen.paint(fit(f"{titles} {_SERVICE}", screen.width), "dim"))
    for info, row in zip(infos, rows, strict=True):
        line = f"{row} {fit(service(info.provider, info.model), room)}"
        screen.line(screen.paint(fit(line, screen.width), "" if info.ended else "yellow"))


def _telling_length(ids: list[str]) -> int:
    """How much of an id `--session` needs to tell it from every other."""
    neighbours = pairwise(sorted(each.casefold() for each in set(ids)))
    shared = (len(shared_prefix(*pair)) for pair in neighbours)
    return max(SHORT_ID_CHARS, max(shared, default=0) + 1)


def _cells(info: SessionInfo, id_chars: int) -> tuple[str, ...]:
    return (
        printable(info.id[:id_chars]),
        printable(date(info.started_at)[:-3]),
        clock(info.duration_us)[:-4],
        str(info.events),
        "ended" if info.ended else "open",
        "yes" if info.has_audio else "no",
    )
