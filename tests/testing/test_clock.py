import asyncio
import threading
import warnings

from orchestrator.testing.clock import run_virtual


def test_leaving_waits_for_a_thread_without_a_warning():
    released, finished = threading.Event(), []

    async def main():
        loop = asyncio.get_running_loop()
        loop.run_in_executor(None, lambda: finished.append(released.wait(5)))
        threading.Timer(0.02, released.set).start()

    with warnings.catch_warnings(action="error"):
        run_virtual(main())
    assert finished == [True]
