"""Runs one staged call to its end. The gate's scenarios and reruns of recorded calls both do."""

from collections.abc import Awaitable, Callable

from orchestrator.runtime.session import Session

OVERTIME_S = 120
"""How long a call may go on past its deadline, as when a model streams without end."""


async def conduct(session: Session, caller: Callable[[], Awaitable[object]]) -> Exception | None:
    """What went wrong is given and not raised, as the other calls are worth keeping."""
    try:
        async with session:
            await caller()
    except Exception as error:
        return error
    return None
