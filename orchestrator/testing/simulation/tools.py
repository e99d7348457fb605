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
    prompt = truth.tool_calls[number].prompt
    slow = (prompt is not None and prompt.wants == "look") or truth.chance(0.1)
    seconds = truth.random.uniform(2, 10) if slow else 4 * truth.random.random() ** 3
    try:
        if truth.has_tts and truth.chance(0.4 if slow else 0.1):
            await asyncio.sleep(before := seconds * truth.random.random() ** 3)
            seconds -= before
            speech = truth.fixed_speech()
            speech.aside, speech.words = True, truth.random.randint(1, 3)
            truth.say(speech.text)
        await asyncio.sleep(seconds)
    finally:
        run.ended = truth.now()
    if truth.chance(0.1):
        run.failed = True
        raise ToolError("out of order")
    run.result = f"done-{len(truth.tool_runs)}-{truth.random.randrange(10**6)}."
    return run.result
