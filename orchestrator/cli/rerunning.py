"""What `rerun` and `shrink --bot` share: their options, and the loading of today's bot."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.botfile import load_bot
from orchestrator.cli.arguments import (
    option,
)
from orchestrator.cli.bots import check_bot_names
from orchestrator.cli.output import complain
from orchestrator.errors import blaming
from orchestrator.rerun import Expect, Options, keys_optional
from orchestrator.runtime.bot import Bot

ExpectFile = Annotated[
    Path | None, option("FILE", "A TOML file of your own rules for what is worse.", "--expect")
]
RecordedAnswers = Annotated[
    bool, typer.Option("--recorded", help="Serve the recorded answers, and ask no model.")
]
Stages = Annotated[
    list[str] | None,
    option(
        "BOT",
        "A bot with today's instructions and tools for a later stage of a call. It is chosen by "
        "the names of its tools. May be repeated.",
        "--stage",
    ),
]
LiveAgent = Annotated[
    bool,
    typer.Option(
        "--live-agent", help="Allow an LLM with tools of its own, such as an A2A agent. They run."
    ),
]


@dataclass(frozen=True)
class Chosen:
    """What the command line asks for. Bots are named, so that another process can load them."""

    bot: str
    stages: tuple[str, ...]
    expect: Expect
    recorded_answers: bool
    live_agent: bool
    audio: bool = False

    def load(self) -> tuple[Bot, Options]:
        check_bot_names(self.bot, *self.stages)
        options = Options(
            expect=self.expect,
            recorded_answers=self.recorded_answers,
            audio=self.audio,
            stages=[_load_bot(it)[0] for it in self.stages],
            live_agent=self.live_agent,
        )
        bot, _ = _load_bot(self.bot)
        with blaming(self.bot):
            options.check(bot)
        return bot, options

    def warn_of_missing_keys(self) -> None:
        """Which service lacks its key is not known, and most of them will not be used."""
        missing = dict.fromkeys(_load_bot(self.bot)[1])
        if missing and (self.audio or not self.recorded_answers):
            complain(f"not set: {', '.join(missing)}. A service that needs one of these will fail")


@cache
def _load_bot(name: str) -> tuple[Bot, list[str]]:
    with keys_optional() as missing:
        return load_bot(name), missing


class _Once(logging.Handler):
    """A model that fails does so in every turn of every call."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage() + (f": {record.exc_info[1]!r}" if record.exc_info else "")
        if record.exc_info and line not in self._seen and len(self._seen) < 20:
            self._seen.add(line)
            complain(line)


_ONCE = _Once()


@contextmanager
def each_error_once() -> Iterator[None]:
    logger = logging.getLogger("orchestrator")
    logger.addHandler(_ONCE)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(_ONCE)
        logger.propagate = True
