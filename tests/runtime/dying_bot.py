"""A process that books a table, and is killed at the point that its first argument names."""

import asyncio
import os
import signal
import sys
from pathlib import Path

from orchestrator import Bot, Policy, Session, open_log, open_session, tool
from turn_events import ActionChanged, ToolCall

point, folder = sys.argv[1], Path(sys.argv[2])


def reach(here):
    if here == point:
        os.kill(os.getpid(), signal.SIGKILL)


@tool
async def book(people: int):
    reach("before the effect")
    with (folder / "bookings").open("a") as bookings:
        bookings.write("booked\n")
    reach("after the effect")


async def llm(request):
    """It proposes the booking whenever the user speaks, however often it has been made."""
    yield ToolCall("c", "book", '{"people": 3}') if request.messages[-1].text == "book" else "OK."


def watch(events):
    for event in events:
        if isinstance(event, ActionChanged):
            reach(event.state)


async def main():
    db = folder / "calls.db"
    earlier = open_session(db) if point == "resume" else None
    bot = Bot(llm=llm, tools=[book], policy=Policy(confirm_ms=0))
    async with open_log(db) as log, Session(bot, log=log, resume=earlier) as session:
        session.subscribe(watch)
        for words in ("hello", "book", "yes"):
            session.user_said(words)
            await session.idle()
            await session._call.recording.sync()
            reach(f"{words}, stored")


asyncio.run(main())
