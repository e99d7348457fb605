"""What `gate run` needs and the other gate commands need not import."""

import asyncio
from pathlib import Path

from orchestrator.botfile import load_bot
from orchestrator.cli.batch import progress_bar
from orchestrator.cli.output import complain
from orchestrator.errors import ConfigError
from orchestrator.gates.regression.formats import Result
from orchestrator.gates.regression.running import Suite
from orchestrator.runtime.bot import Bot
from turn_events import open_log
from turn_events.log.address import Address


def load_candidates(given: list[str], own_prompts: bool) -> dict[str, Bot]:
    """Each is named after its file, or by its whole path if two files share a name."""
    if len(set(given)) < len(given):
        raise ConfigError("a bot is given twice; use --repeats for more runs")
    names = [Path(it).name.removesuffix(".toml") for it in given]
    if len(set(names)) < len(names):
        names = given
    bots = dict(zip(names, map(load_bot, given), strict=True))
    for name, bot in bots.items():
        if not own_prompts and bot.instructions != bots[names[0]].instructions:
            complain(f"{name} gets the instructions of {names[0]}; --own-prompts keeps its own")
    return bots


def run_with_progress(suite: Suite, db: Address, concurrency: int) -> list[Result]:
    async def record() -> list[Result]:
        async with open_log(db) as log:
            with progress_bar("run", suite.runs) as advance:
                return await suite.run(log, concurrency, lambda _: advance())

    return asyncio.run(record())
