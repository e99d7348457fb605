"""A long cascade call in which a few things go wrong, recorded through a real session."""

import asyncio

from orchestrator import Bot, Session, ToolError, open_log, tool
from orchestrator.testing.clock import run_virtual
from tests.runtime.harness import Tts
from turn_events import Fault, SpeechEnded, SpeechStarted, ToolCall, UserText

SLOW, FAILED_TOOL, FAULT = 137, 88, 40
"""The turn that takes 2.8 s, the one whose tool fails, and the one before a fault."""


@tool(read_only=True)
async def find_order(number: int) -> str:
    """Look an order up."""
    await asyncio.sleep(0.3)
    if number == FAILED_TOOL:
        raise ToolError("the order service is down")
    return "shipped"


async def llm(request):
    number = int(next(it for it in reversed(request.messages) if it.role == "user").text[6:-1])
    await asyncio.sleep(2.5 if number == SLOW else 0.2 + number * 7 % 11 / 100)
    if number % 11 == 0 and request.messages[-1].role == "user":
        yield ToolCall(request.id, "find_order", f'{{"number":{number}}}')
    else:
        yield f"Order {number} has shipped."


def record_long_call(path, turns):
    """The caller barges in on every seventh reply."""

    async def call():
        bot = Bot(llm=llm, tts=Tts(), tools=[find_order])
        async with open_log(path) as log, Session(bot, log=log) as session:
            for number in range(1, turns + 1):
                session.append(SpeechStarted())
                await asyncio.sleep(1)
                session.append(SpeechEnded(ago_ms=200))
                session.append(UserText(f"Order {number}?", end_of_turn=True))
                await (asyncio.sleep(1.2) if number % 7 == 0 else session.idle())
                if number == FAULT:
                    session.append(Fault("asr", "the recognizer lost its connection"))
            await session.idle()

    run_virtual(call())
    return path
