"""The simulated bot's tools. They are made once, and find their call's truth in the context."""

import asyncio
from contextvars import ContextVar

from orchestrator.errors import ToolError
from orchestrator.runtime.tools import tool
from orchestrator.testing.simulation.truth import QUESTION, ToolRun, Truth

TRUTH: ContextVar[Truth] = ContextVar("truth")


@tool(read_only=True)
async def look(number: int) -> str:
    return await _run("look", number)


@tool(read_back=QUESTION)
async def book(number: int) -> str:
    return await _run("book", number)


async def _run(name: str, number: int) -> str:
    truth = TRUTH.get()
    run = ToolRun(name, number, truth.now())
    truth.tool_runs.append(run)
    await asyncio.sleep(4 * truth.random.random() ** 3)
    if truth.chance(0.1):
        run.failed = True
        raise ToolError("out of order")
    return "done"
