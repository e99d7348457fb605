"""Calls that a team would be ashamed of, and healthy ones that look much like them.

`tests/fixtures/mishaps.jsonl.gz` holds `MISHAPS` as commit 141780b ran them. With that commit first
on `PYTHONPATH`, it was written by `python tests/analysis/mishaps.py FILE`.
"""

import asyncio
import gzip
import sys
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from orchestrator import Bot, Policy, Session, ToolError, tool
from orchestrator.testing import ScriptedLlm, ScriptedTts, run_virtual
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.pytest_helper import Call
from orchestrator.testing.speaker import TapeSpeaker
from turn_events import HangUp, SpeechEnded, SpeechStarted, ToolCall, UserText, export

LOOK = [ToolCall("l", "look", "{}")]
BOOK = [ToolCall("b", "book", "{}")]
TABLE = "I would like a table for two"
LONG = "We have a few tables free on most evenings this week."


class Crash(Exception):
    pass


def said(text, start, ms=800):
    final = UserText(text, end_of_turn=True)
    return (start, SpeechStarted()), (start + ms, SpeechEnded()), (start + ms, final)


def talk(*texts, every=6000):
    return [step for n, text in enumerate(texts) for step in said(text, n * every)]


def late(ms, answer):
    return [ms, answer] if isinstance(answer, str) else [ms, *answer]


async def run(answers, steps, *, stay=4000, work=None, crash=False, bot=None, **policy):
    """`work` is what each tool does. The user hangs up `stay` ms after the last step."""

    async def do():
        return await work(call) if work else "fine"

    @tool(read_only=True)
    async def look():
        """Look for a table."""
        return await do()

    @tool(read_back="Book it now?")
    async def book():
        """Book the table."""
        return await do()

    services = {"llm": ScriptedLlm(*answers, "Noted."), "tts": ScriptedTts(), **(bot or {})}
    made = Bot(**services, tools=[look, book], policy=Policy(**policy))
    log, speaker = MemoryLog(), TapeSpeaker(made.sample_rate)
    with suppress(Crash):
        async with Session(made, speaker=speaker, log=log) as session:
            call = Call(session, speaker, log.calls[session.id])
            for ms, event in steps:
                await call.at(ms)
                call.append(replace(event))
            await call.at(steps[-1][0] + stay)
            if crash:
                raise Crash
    return call.stored


def case(answers, steps, *found, **options):
    return partial(run, answers, steps, **options), list(found)


async def breaks(*_):
    raise KeyError("table")


async def refuses(_):
    raise ToolError("We are full.")


async def hangs(*_):
    await asyncio.sleep(3600)


async def takes_a_while(_):
    await asyncio.sleep(2.2)


async def says_a_filler(call):
    call.say("Let me have a look for you.")
    await asyncio.sleep(2.2)


ASK = talk(TABLE)
YES = [*ASK, *said("Yes", 2600, 300)]
FOUR = talk("Are you open", "Until when", "Is there parking", "And a garden")
DOWN = Crash("down")

# By name: how to make the call, and each kind that it must show with its turn.
MISHAPS = {
    "a tool raises": case([LOOK], ASK, ("tool_failed", 1), work=breaks),
    "an action raises": case([BOOK], YES, ("tool_failed", 1), work=breaks),
    "a tool says no": case([LOOK], ASK, work=refuses),
    "an action says no": case([BOOK], YES, work=refuses),
    "no such tool": case([[ToolCall("x", "fly", "{}")]], ASK, ("tool_failed", 1)),
    "a tool hangs": case([LOOK], ASK, ("tool_timed_out", 1), work=hangs, tool_ms=1500),
    "an action hangs": case([BOOK], YES, ("tool_timed_out", 1), work=hangs, tool_ms=1500),
    "the model is down": case(
        [[DOWN], [DOWN]], ASK, ("reply_failed", 1), ("ended_unanswered", 1), stay=6000
    ),
    "a retry works": case([[DOWN]], ASK),
    "the application raises": case([], ASK, ("ended_in_error", 0), crash=True),
    "a slow turn": case(["Yes.", "Ten.", late(2600, "Yes.")], FOUR, ("slow_turn", 3)),
    "a slow call": case([late(2000, "Yes.")] * 3 + [late(2600, "Yes.")], FOUR),
    "a slow tool": case(["Yes.", "Ten.", LOOK], FOUR, ("slow_turn", 3), work=takes_a_while),
    "gives up waiting": case([late(7000, "Yes.")], ASK, ("ended_unanswered", 1), stay=2500),
    "gives up on a tool": case([LOOK], ASK, ("ended_unanswered", 1), work=hangs, stay=2500),
    "hangs up at once": case([late(7000, "Yes.")], ASK, stay=500),
    "hangs up on the answer": case([LONG], ASK, stay=2500),
    "says bye and hangs up": case(["Yes.", late(7000, "Bye.")], talk(TABLE, "OK, bye"), stay=2500),
    "leaves at the read-back": case([BOOK], ASK, ("action_left_open", 1)),
    "lets it expire": case([BOOK], ASK, ("action_left_open", 1), action_expiry_ms=2500),
    "agrees": case([BOOK], YES),
    "declines": case([BOOK], [*ASK, *said("No", 2600, 300)]),
    "repeats into silence": case(
        [late(7000, "Yes.")], talk(TABLE, TABLE, every=3000), ("caller_repeated", 1)
    ),
    "repeats after an answer": case(
        ["We open at six."], talk(TABLE, f"I said, {TABLE}."), ("caller_repeated", 1)
    ),
    "yes twice": case(["Inside?", "Tonight?"], talk(TABLE, *["Yes, that would be great"] * 2)),
    "one answer to two questions": case(
        ["From when?", "And tomorrow?"], talk(TABLE, *["Ten in the morning"] * 2)
    ),
    "asks for another day": case([], talk(f"{TABLE} on Monday", f"{TABLE} on Tuesday")),
    "is cut off in a pause": case(
        [LONG], [*ASK, *said("by the window if there is one", 1400)], ("caller_cut_off", 1)
    ),
    "interrupts": case([LONG], [*ASK, *said("by the window if there is one", 2800)]),
    "goes on before the answer": case(
        [late(1500, LONG)], [*ASK, *said("by the window if there is one", 1400)]
    ),
    "is hung up on": case(
        [LONG],
        [*ASK, (1500, HangUp()), *said("Wait, I have another question", 2000)],
        ("caller_cut_off", 0),
    ),
    "thanks the bot as it hangs up": case([LONG], [*ASK, (1500, HangUp()), *said("Thanks!", 2000)]),
}

# What commit 141780b could not do.
NEWER = {
    "a tool behind its filler": case(["Yes.", "Ten.", LOOK], FOUR, work=says_a_filler),
    "a tool behind a waiting message": case(
        ["Yes.", "Ten.", LOOK], FOUR, work=takes_a_while, waiting_ms=1000
    ),
    "a slow model behind a waiting message": case(
        ["Yes.", "Ten.", late(2600, "Yes.")], FOUR, ("slow_turn", 3), waiting_ms=1000
    ),
    "the context hook raises": case([], ASK, ("context_failed", 1), bot={"context": breaks}),
    "the context hook hangs": case([], ASK, ("context_failed", 1), bot={"context": hangs}),
    "the context is shortened": case([], ASK, bot={"context": lambda *_: "menu " * 100_000}),
    "talks past max_turn_ms": case(
        [LONG],
        [(0, SpeechStarted()), (900, UserText(TABLE)), (2100, UserText("and then"))],
        ("caller_cut_off", 1),
        max_turn_ms=1000,
        stay=1000,
    ),
}


async def record(file):
    for name, (make, _) in MISHAPS.items():
        log = await make()
        log.events[0] = replace(log.start, session=name)
        export(log, file, raw=True)


if __name__ == "__main__":
    with gzip.GzipFile(sys.argv[1], "wb", mtime=0) as out:
        run_virtual(record(out))
