"""Ctrl-C and SIGTERM, for the commands that run an event loop."""

import asyncio
import signal
from contextlib import suppress


def cancel_on_signals(*numbers: signal.Signals) -> None:
    """Have them cancel the current task, which then leaves its sessions and its log properly."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    for number in numbers or (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # On Windows, asyncio cancels on Ctrl+C by itself.
            loop.add_signal_handler(number, task.cancel)
