"""Records calls with the demo's booking bot, and holds that bot for `rerun` to load."""

from orchestrator.testing.booking import book_by_phone, booking_bot
from orchestrator.testing.clock import run_virtual
from turn_events import open_log

bot = booking_bot([])


def record(db: str, first: str, end: str, seconds: str) -> None:
    """One call for each caller from `first` up to `end`."""

    async def main() -> None:
        async with open_log(db) as log:
            for caller in range(int(first), int(end)):
                await book_by_phone(bot, log, caller, int(seconds))

    run_virtual(main())
