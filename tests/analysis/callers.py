"""Calls in which the caller was once not heard or not answered, each beside a healthy twin.

`tests/fixtures/callers.jsonl` holds them as commit 141780b ran them, and is never made again. With
that commit first on `PYTHONPATH`, it was written by `python tests/analysis/callers.py FILE`.
"""

import asyncio
import sys
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from orchestrator import Bot, Policy, Session, tool
from orchestrator.testing import ScriptedLlm, ScriptedTts, run_virtual
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.pytest_helper import Call
from orchestrator.testing.speaker import TapeSpeaker
from turn_events import SpeechEnded, SpeechStarted, ToolCall, UserText, export

START, END = SpeechStarted(), SpeechEnded()
# Each word takes 300 ms, and the first is heard at 200 ms.
STATEMENT = "The pharmacy is on the ground floor."
CHOICE = "Is that morning or late at night?"
RENEW = [ToolCall("r", "renew", "{}")]
LOOK = [ToolCall("s", "stock", "{}")]


def said(text, start, end):
    return (start, START), (end, END), (end, UserText(text, end_of_turn=True))


def clatter(start, end):
    return [it for ms in range(start, end, 1900) for it in ((ms, START), (ms + 100, END))]


def typed(text):
    return UserText(text, end_of_turn=True, typed=True)


async def run(answers, *steps, cue=True, until=9000, tool_ms=0, says="", **policy):
    """The log of a call that begins with a cue or a typed request, and then has these inputs."""

    @tool(read_back="Renew the prescription now?")  # Heard from 100 to 1300 ms.
    async def renew():
        """Renew it."""
        await asyncio.sleep(tool_ms / 1000)

    @tool(read_only=True)
    async def stock():
        """Look in the store."""
        if says:
            call.say(says)
        await asyncio.sleep(tool_ms / 1000)
        return 4

    llm = ScriptedLlm(*answers, "Noted.")
    bot = Bot(llm=llm, tts=ScriptedTts(), tools=[renew, stock], policy=Policy(**policy))
    log, speaker = MemoryLog(), TapeSpeaker(bot.sample_rate)
    async with Session(bot, speaker=speaker, log=log) as session:
        call = Call(session, speaker, log.calls[session.id])
        if cue:
            call.cue("Begin")
        for ms, event in steps:
            await call.at(ms)
            call.append(replace(event))
        await call.at(until)
    return call.stored


def cued(reply, *steps, **options):
    return partial(run, [reply], *steps, **options)


def asked(answers, *steps, **options):
    return partial(run, answers, (0, typed("My tablets")), *steps, cue=False, **options)


def unasked(*steps, **options):
    return partial(run, [], *steps, cue=False, **options)


def two_finals(first_ends):
    between = [(900, END), (1000, UserText("Right", end_of_turn=True)), (1600, START)]
    first = between if first_ends else [(900, UserText("Right"))]
    return cued(STATEMENT, (600, START), *first, *said("knee", 0, 2000)[1:])


def partial_then(final):
    first = (0, START), (900, UserText("I am allergic to penicillin", final=False)), (1200, END)
    return unasked(*first, *said(final, 1900, 2600))


def repeated(*between):
    question = "Where is the pharmacy?"
    again = (2200, UserText(question, final=False))
    return partial(run, [STATEMENT], *said(question, 0, 1100), *between, again, cue=False)


def untimed_yes(ms):
    return asked([RENEW], (ms, UserText("Yes", end_of_turn=True)))


def yes_then(ms):
    return asked([RENEW], *said("Yes", 1600, 1900), *said("but not the inhaler", ms, ms + 1200))


# By the kind of finding: a call that had the fault, and one much like it that did not.
PAIRS = {
    "answer_set_aside": (
        cued("Is this about your knee?", *said("Yeah.", 1300, 1650)),
        cued(STATEMENT, *said("Yeah.", 900, 1250)),
    ),
    "answer_taken_for_echo": (
        cued(CHOICE, *said("Late at night.", 2500, 3300)),
        cued(CHOICE, *said("Is that morning", 400, 1200)),
    ),
    "words_perhaps_lost": (
        cued(CHOICE, *said("Late at night.", 2150, 3000)),
        cued(CHOICE, *said("Late at night", 1600, 2400)),
    ),
    "typed_text_set_aside": (
        cued(STATEMENT, (800, typed("ok"))),
        cued(STATEMENT, (800, typed("which floor"))),
    ),
    "utterance_split": (two_finals(first_ends=False), two_finals(first_ends=True)),
    "partial_lost": (
        partial_then("by the way"),
        partial_then("I'm allergic to penicillin, by the way"),
    ),
    "left_in_silence": (asked([LOOK], tool_ms=3900), asked([LOOK], tool_ms=2400)),
    "never_answered": (
        asked([LOOK, []], tool_ms=500),
        asked([LOOK, "Four boxes."], tool_ms=500),
    ),
    "result_never_told": (
        asked([LOOK], *said("Hello there?", 600, 1200), tool_ms=2800),
        asked([LOOK], *said("Hello there?", 600, 1200), tool_ms=900),
    ),
    "waiting_after_result": (
        asked([RENEW], *said("Yes", 1600, 1900), waiting_ms=1000, confirm_ms=300, tool_ms=1050),
        asked([RENEW], *said("Yes", 1600, 1900), waiting_ms=1000, confirm_ms=300, tool_ms=1900),
    ),
    "say_after_result": (
        asked([LOOK], tool_ms=2000, says="Looking."),
        asked([LOOK], tool_ms=2000),
    ),
    "held_by_noise": (
        cued(STATEMENT, *clatter(800, 14_000), until=20_000),
        cued(STATEMENT, *said("I have a long story to tell you", 800, 14_000), until=20_000),
    ),
    "held_by_noise, idle": (
        unasked(*clatter(1000, 16_000), until=22_000, idle_ms=3000, idle_prompts=1),
        unasked(*clatter(1000, 2000), until=22_000, idle_ms=3000, idle_prompts=1),
    ),
    "stale_partial": (repeated(), repeated((1700, START))),
    "too_many_words": (
        cued(STATEMENT, *said("Subtitles by the community", 800, 900)),
        cued(STATEMENT, *said("Wait", 800, 900)),
    ),
    "speech_talked_over": (
        cued(STATEMENT, *said("", 800, 1300)),
        cued(STATEMENT, *said("", 800, 900)),
    ),
    "consent_in_doubt": (untimed_yes(1450), untimed_yes(2600)),
    "consent_in_doubt, went on": (yes_then(2700), yes_then(2200)),
    "yes_not_taken": (
        asked([RENEW, RENEW], *said("Erm, that's fine", 1600, 2500)),
        asked([RENEW, RENEW], *said("Say that again", 1600, 2500)),
    ),
    "asterisk_lost": (cued("Key in *31 first."), cued("Take *31* drops.")),
    "run_on_chunk": (cued("ठीक है। कल आइए।"), cued("Fine. Come tomorrow.")),
}


async def record(file):
    for name, pair in PAIRS.items():
        for which, make in zip(("fault", "twin"), pair, strict=True):
            log = await make()
            log.events[0] = replace(log.start, session=f"{name}: {which}")
            export(log, file, raw=True)


if __name__ == "__main__":
    with Path(sys.argv[1]).open("wb") as out:
        run_virtual(record(out))
