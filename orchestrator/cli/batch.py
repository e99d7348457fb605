"""What the commands that work through many calls share: workers, progress and failures."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Annotated, NoReturn, TypeVar

import typer

from orchestrator.analysis.executors import Executor, Failed
from orchestrator.cli.arguments import option
from orchestrator.cli.output import BAD_INPUT, FINDING, complain
from orchestrator.errors import ConfigError
from turn_events import LogError, open_session, open_sessions
from turn_events.log.address import Address
from turn_events.log.store import ListedSession

T = TypeVar("T")
R = TypeVar("R")

MAX_WORKERS = 1024

Workers = Annotated[
    int | None,
    option("N", "How many processes. [default: all cores, for a long job]", min=1, max=MAX_WORKERS),
]
Dask = Annotated[str | None, option("ADDRESS", "Use the Dask cluster with this scheduler.")]


class Batch:
    """An item that fails is reported at once, and the rest go on."""

    def __init__(self, workers: int | None, dask: str | None) -> None:
        self.failed: list[dict[str, str]] = []
        self._executor = Executor(workers, dask)

    def calls(self, work: Callable[[ListedSession], R], calls: list[ListedSession]) -> Iterator[R]:
        return self.map(work, calls, "session", lambda call: call.id)

    def map(
        self, work: Callable[[T], R], items: Sequence[T], noun: str, name: Callable[[T], str] = str
    ) -> Iterator[R]:
        """The results of the items that did not fail, in order."""
        with (
            closing(self._executor.map(work, items)) as results,
            progress_bar(noun, len(items)) as advance,
        ):
            for item, result in zip(items, results, strict=True):
                advance()
                if isinstance(result, Failed):
                    self.failed.append({noun: name(item), "error": result.error})
                    label = f"{noun} {name(item)}"
                    complain(result.error if label in result.error else f"{label}: {result.error}")
                else:
                    yield result

    def exit(self, *, finding: bool = False) -> NoReturn:
        """An item that could not be worked on outweighs a finding in the others."""
        raise typer.Exit(BAD_INPUT if self.failed else FINDING if finding else 0)


def chosen_calls(source: Address, session: str | None, every: bool) -> list[ListedSession]:
    """What `--session` and `--all` select."""
    if every and session:
        raise ConfigError("give either --all or --session")
    calls = list(open_sessions(source)) if every else [open_session(source, session)]
    if not calls:
        raise LogError(f"{source}: holds no sessions")
    return calls


@contextmanager
def progress_bar(noun: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives the way to move it on by one. It is drawn only on a terminal."""
    if total < 2 or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = f"{noun.title()}s", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    console = Console(stderr=True, soft_wrap=True)
    # Lines for the same terminal go above the bar. Those for a pipe must stay on stdout.
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as progress:
        bar = progress.add_task("", total=total)
        yield lambda: progress.advance(bar)
