import pytest

from orchestrator.testing import run_virtual
from orchestrator.testing.booking import book_by_phone, booking_bot
from turn_events import open_log


def _record(path, calls):
    async def main():
        async with open_log(path) as log:
            for caller in range(calls):
                await book_by_phone(booking_bot([]), log, caller)

    run_virtual(main())
    return path


@pytest.fixture(scope="session")
def fifty(tmp_path_factory):
    return _record(tmp_path_factory.mktemp("rerun") / "fifty.db", 50)


@pytest.fixture(scope="session")
def four(tmp_path_factory):
    return _record(tmp_path_factory.mktemp("rerun") / "four.db", 4)
