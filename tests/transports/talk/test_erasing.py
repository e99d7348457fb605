"""Erasing a call over its line, and by its receipt."""

import asyncio

import httpx2
import pytest

from orchestrator.testing.memory_log import MemoryCall, MemoryLog
from orchestrator.transports.talk.erasing import MAX_ERASURES, MAX_RECEIPTS
from tests.runtime.harness import Llm
from tests.transports.talk.bots import STORY, scripted
from tests.transports.talk.serving import TOKEN, on_page, serving


async def erase(url, receipts, token=TOKEN, origin=None):
    async with httpx2.AsyncClient(trust_env=False, timeout=60) as client:
        body, headers = {"token": token, "receipts": receipts}, {"origin": origin or url}
        return (await client.post(f"{url}/erase", json=body, headers=headers)).status_code


async def past_call(url):
    async with on_page(url) as page:
        await page.send("control", control="hang_up")
        await page.until("ended")
    return page


@pytest.mark.parametrize(
    ("control", "remembered"), [("delete_history", 1), ("withdraw_consent", 3)]
)
async def test_deleting_and_withdrawing_both_erase_the_stored_words(control, remembered):
    llm = Llm("Noted.")
    async with serving(scripted(llm=llm)) as (url, log), on_page(url) as page:
        await page.send("typed", text="My address is private.")
        await page.until("finished")
        assert await page.ask("control", control=control)
        await page.send("typed", text="Hello again.")
        await page.until("finished", turn=2)
    assert log.calls[page.session].events == []
    assert len(llm.asked[1]) == remembered


async def test_the_call_goes_on_during_a_slow_erasure_whose_failure_is_told(monkeypatch):
    async def fail_slowly(_):
        await asyncio.sleep(30)
        return False

    async with serving(scripted()) as (url, log), on_page(url) as page:
        with monkeypatch.context() as patch:
            patch.setattr(MemoryCall, "erase", fail_slowly)
            erasing = asyncio.create_task(page.ask("control", control="delete_history"))
            await page.until("forgotten")
            await page.send("typed", text="ferry")
            await page.until("finished", outcome="completed", heard=STORY)
            assert not await page.ask("control", control="withdraw_consent")
            assert not erasing.done()
            assert not await erasing
        assert await page.ask("control", control="delete_history")
    assert log.calls[page.session].events == []


async def test_a_receipt_erases_its_own_call_on_any_server_of_that_log():
    async with serving(scripted()) as (url, log):
        mine, theirs = await past_call(url), await past_call(url)
    assert mine.receipt not in str(log.calls[mine.session].events)
    async with serving(scripted(), log=log) as (url, _):
        assert await erase(url, [mine.receipt, theirs.session]) == 204
    assert log.calls[mine.session].events == []
    assert log.calls[theirs.session].events


@pytest.mark.parametrize(
    ("wrong", "status"),
    [
        ({"token": "out-of-date"}, 403),
        ({"origin": "https://other.example.test"}, 404),
        ({"receipts": []}, 400),
        ({"receipts": [""]}, 400),
        ({"receipts": "all"}, 400),
        ({"receipts": ["0" * 32] * (MAX_RECEIPTS + 1)}, 400),
        ({"token": "x" * 40_000}, 400),
    ],
)
async def test_a_wrong_request_erases_nothing(wrong, status):
    async with serving(scripted()) as (url, log):
        page = await past_call(url)
        assert await erase(url, **{"receipts": [page.receipt], **wrong}) == status
    assert log.calls[page.session].events


async def test_a_server_with_no_log_gives_no_receipt_and_claims_no_erasure():
    async with serving(scripted(), log=None) as (url, _):
        assert (await past_call(url)).receipt == ""
        assert await erase(url, ["0" * 32]) == 404


async def test_erasures_at_once_are_bounded():
    class SlowLog(MemoryLog):
        async def erase(self, sessions):
            await asyncio.sleep(10)
            return True

    async with serving(scripted(), log=SlowLog()) as (url, _):
        asked = (erase(url, ["0" * 32]) for _ in range(MAX_ERASURES + 1))
        assert sorted(await asyncio.gather(*asked)) == [204] * MAX_ERASURES + [503]


async def test_a_call_that_has_ended_holds_no_place():
    async with serving(scripted(), max_calls=1) as (url, _), on_page(url) as first:
        await first.send("control", control="hang_up")
        await first.socket.wait_closed()
        assert (await past_call(url)).session != first.session
