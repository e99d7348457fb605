import asyncio
import threading
import time
import warnings

import pytest

from orchestrator import Bot, Session, open_log, tool
from orchestrator.testing.clock import run_virtual
from turn_events import ToolCall


def test_leaving_waits_for_a_thread_without_a_warning():
    released, finished = threading.Event(), []

    async def main():
        loop = asyncio.get_running_loop()
        loop.run_in_executor(None, lambda: finished.append(released.wait(5)))
        threading.Timer(0.02, released.set).start()

    with warnings.catch_warnings(action="error"):
        run_virtual(main())
    assert finished == [True]


@pytest.mark.parametrize("plain", [False, True])
async def test_a_confirmed_action_runs_with_a_log_on_disk(tmp_path, plain):
    def book():
        time.sleep(0.02)

    async def book_async():
        pass

    async def llm(request):
        yield ToolCall("c", "book", "{}") if len(request.messages) == 1 else "Done."

    bot = Bot(llm=llm, tools=[tool(name="book")(book if plain else book_async)])
    async with open_log(tmp_path / "calls.db") as log, Session(bot, log=log) as session:
        session.user_said("Book it")
        await asyncio.sleep(1)
        session.confirm(1)
        await asyncio.sleep(0.001)
        assert [action.state for action in session.actions] == ["executed"]
