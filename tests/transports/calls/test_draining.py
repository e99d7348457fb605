"""A server that is stopping, with calls open."""

import asyncio

import anyio
import pytest

from orchestrator import Bot, ServiceError
from orchestrator.analysis.summary import summarize
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.twilio import SimulatedTwilio
from orchestrator.transports import listen, serve_calls, talk_app, twilio_app
from tests.runtime.harness import assert_sound
from tests.transports.talk.bots import STORY, scripted
from tests.transports.talk.serving import TOKEN, closed, dial, on_page
from tests.transports.twilio.test_twilio import KEY, PUBLIC, SIGN


async def started(app, **options):
    """Its URL, and a function that begins to stop it and gives the task that does."""
    server = serve_calls(app, listen("127.0.0.1", 0), **options)
    return await server.__aenter__(), lambda: asyncio.create_task(
        server.__aexit__(None, None, None)
    )


def heard(log):
    [call] = log.calls.values()
    assert_sound(call)
    return [(turn.outcome, turn.heard_text) for turn in summarize(call).turns.values()]


async def test_an_open_call_goes_on_and_then_hears_a_goodbye_while_new_ones_are_refused():
    log = MemoryLog()
    url, stop = await started(talk_app(scripted(), token=TOKEN, log=log))
    async with on_page(url) as page:
        await page.send("typed", text="ferry")
        await asyncio.sleep(1)
        began, stopping = anyio.current_time(), stop()
        async with dial(url) as late:
            assert await closed(late) == "busy"
        await page.until("ended")
        await stopping
        assert page.socket.close_code == 1000
    goodbye = "Sorry, I have to end this call now. Please call again. Goodbye."
    assert heard(log) == [("completed", STORY), ("completed", goodbye)]
    assert 15 < anyio.current_time() - began < 21


async def test_it_stops_when_the_last_caller_leaves():
    url, stop = await started(talk_app(scripted(), token=TOKEN, log=MemoryLog()))
    async with on_page(url) as page:
        began, stopping = anyio.current_time(), stop()
        await asyncio.sleep(2)
        await page.send("control", control="hang_up")
        await stopping
    assert anyio.current_time() - began < 3


async def test_a_long_reply_gives_way_to_the_goodbye():
    log = MemoryLog()
    url, stop = await started(talk_app(scripted(), token=TOKEN, log=log), grace_s=1, goodbye="Bye.")
    async with on_page(url) as page:
        await page.send("typed", text="ferry")
        await stop()
    assert [outcome for outcome, _ in heard(log)] == ["interrupted", "completed"]
    assert heard(log)[1][1] == "Bye."


async def test_a_phone_call_with_no_tts_has_its_model_say_goodbye():
    log, model = MemoryLog(), SimulatedGemini([Reply("Bye.")])
    app = twilio_app(Bot(realtime=model.provider()), auth_token=KEY, public_url=PUBLIC, log=log)
    url, stop = await started(app, grace_s=2, goodbye="Bye.")
    twilio = SimulatedTwilio(url, PUBLIC, SIGN)
    async with twilio.dial() as call:
        await asyncio.sleep(1)
        stopping = stop()
        with pytest.raises(ServiceError, match="503"):
            await twilio.ring("CA2")
        await stopping
        assert call.heard
    assert heard(log) == [("completed", "Bye.")]
