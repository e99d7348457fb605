"""Whatever the application and the caller do, in any order, the call is sound and replays."""

import asyncio
from contextlib import suppress
from random import Random

import pytest

from orchestrator import Bot, ConfigError, Policy, Session, tool
from orchestrator.testing import gemini, openai_realtime
from tests.runtime.harness import Llm, Tts, calling
from turn_events import SpeechEnded, SpeechStarted, ToolCall, UserText


def make_bot(kind, random):
    @tool(confirm=random.random() < 0.3, read_only=random.random() < 0.3)
    async def step(session: Session, number: int):
        with suppress(RuntimeError):
            if random.random() < 0.5:
                session.say("Key it in.")
                await session.read_keys(2, secret=random.random() < 0.5, timeout_ms=4000)
            session.change(instructions=f"Stage {number}.")

    def use():
        return ("step", {"number": random.randrange(4)}) if random.random() < 0.35 else None

    words, policy = "Reply 1 has a few words.", Policy(idle_ms=random.choice((0, 5000)))
    if kind == "cascade":

        def answer(request):
            used = use()
            return ToolCall(request.id, "step", str(used[1]).replace("'", '"')) if used else words

        return Bot(llm=Llm([200, answer]), tts=Tts(), tools=[step], policy=policy)
    if kind == "gemini":
        said = gemini.Reply(words)
        server = gemini.SimulatedGemini(
            lambda _: gemini.Reply(tool=it, then=lambda _: said) if (it := use()) else said
        )
    else:
        told = openai_realtime.Reply(words)
        server = openai_realtime.SimulatedRealtime(
            lambda _: (
                openai_realtime.Reply("", tools=[it], then=lambda _: told)
                if (it := use())
                else told
            )
        )
    return Bot(realtime=server.provider(), tts=Tts(), tools=[step], policy=policy)


async def act(call, random, background):
    async def speak():
        if call.bot.realtime:
            call.user_said("Tell me more")
            return
        call.append(SpeechStarted())
        for number in range(random.randint(1, 4)):
            await asyncio.sleep(0.8)
            call.append(UserText(random.choice(("Yes", "Bye", f"More about {number}"))))
        call.append(SpeechEnded())

    rule = random.choice(({"interruptible": False}, {"grace_ms": 700}, {"patience_ms": 3000}))
    change = random.choice(
        (
            {"voice": f"voice-{random.randrange(9)}"},
            {"tts": Tts()},
            {"tools": random.choice(([], call.bot.tools))},
            {"policy": {"max_turn_ms": 1500}},
            {"policy": {"waiting_ms": random.choice((1000, 9000)), "barge_in": False}},
        )
    )
    acts = (
        *[speak] * 4,
        lambda: call.press(random.choice("12#")),
        lambda: call.press("1"),
        lambda: call.say("Notice 2 is a little long.", **rule),
        lambda: call.cue("Go on", **rule),
        lambda: call.change(**change),
        lambda: call.change(**change),
        random.choice((call.interrupt, call.flush_scene)),
        lambda: background.append(
            asyncio.create_task(call.hang_up("Goodbye now.", unless_interrupted=True))
        ),
    )
    with suppress(ConfigError):
        if asyncio.iscoroutine(doing := random.choice(acts)()):
            await doing


@pytest.mark.parametrize("seed", range(150))
async def test_a_random_call_comes_to_rest_sound(seed):
    random, background = Random(seed), []
    bot = make_bot(("cascade", "gemini", "openai")[seed % 3], random)
    async with calling(bot) as call, asyncio.timeout(300):
        for _ in range(10):
            await act(call, random, background)
            await asyncio.sleep(3 * random.random() ** 2)
        await call.idle()
        await asyncio.gather(*background)
    assert call.pending_turns == 0
