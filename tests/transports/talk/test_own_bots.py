"""A bot and data that are made for each call from the page."""

import asyncio

import pytest

from orchestrator.analysis.summary import summarize
from tests.runtime.harness import Tts
from tests.transports.talk.bots import scripted
from tests.transports.talk.serving import closed, dial, on_page, serving


@pytest.mark.parametrize("rate", [8000, 22_050, 24_000, 48_000])
async def test_a_calls_own_bot_is_heard_whole_at_the_pages_rate(rate):
    async def bot(connection):
        return scripted(tts=Tts(sample_rate=rate), sample_rate=rate)

    async def greet(session):
        await session.hang_up(f"You came by {session.data}")

    options = {"data": lambda connection: connection.url.path, "on_call": greet}
    async with serving(bot, **options) as (url, log), on_page(url) as page:
        await page.until("ended")
        assert len(page.speaker.heard) / 48 == pytest.approx(1200, abs=1)
    (turn,) = summarize(*log.calls.values()).turns.values()
    assert (turn.outcome, turn.heard_text) == ("completed", "You came by /call")


@pytest.mark.parametrize("bot", [lambda _: 1 / 0, lambda _: None, lambda _: asyncio.sleep(1000)])
async def test_the_page_is_told_when_no_bot_could_be_made(bot):
    async with serving(bot) as (url, _), dial(url) as socket:
        assert await asyncio.wait_for(closed(socket), 6) == "service"
