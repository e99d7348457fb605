"""The page in real Chromium, on a real server with scripted bots."""

import pytest

from tests.transports.talk.browser import (
    PHONE,
    open_page,
    replies,
    start_call,
    talk_server,
    type_text,
    user_turns,
)
from turn_events import forget

pytestmark = pytest.mark.full


@pytest.fixture
def url(db):
    with talk_server("tests.transports.talk.bots:deaf", "--db", db) as link:
        yield link


def test_markup_stays_text_and_the_token_stays_out_of_every_url(browser, url):
    page = open_page(browser, url, viewport=PHONE)
    seen = []
    page.on("request", lambda request: seen.append(f"{request.url} {request.headers}"))
    page.on("websocket", lambda socket: seen.append(socket.url))
    page.reload()
    page.click("#start")
    type_text(page, "markup <i>" + "w" * 200)
    page.wait_for_selector(".reply[data-outcome]")
    assert user_turns(page)[0].startswith("markup <i>")
    assert "<img src=x" in replies(page)[0]["heard"]
    assert page.locator("#transcript :is(img, b, i)").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert any(it.startswith("ws:") for it in seen)
    assert url.partition("=")[2] not in str([page.url, *seen])
    assert not page.errors


def test_japanese_with_no_microphone_and_a_server_that_stops(browser):
    with talk_server("tests.transports.talk.bots:japanese", "--no-log") as url:
        page = start_call(browser, url, microphone=False)
        assert "記録しません" in page.text_content("#recording")
        assert "マイクを使用できません" in page.text_content("#problem:not(:empty)")
        type_text(page, "明日の天気は？")
        page.wait_for_selector(".reply[data-outcome=completed]")
        page.get_by_role("button", name="English").click()
    page.get_by_text("The connection was lost.").wait_for()
    assert page.get_attribute("html", "lang") == "en"
    assert replies(page)[0]["heard"].startswith("明日の横浜は晴れ")


def test_the_id_that_the_page_shows_finds_this_browsers_calls(browser, url, db):
    page = open_page(browser, url)
    user = page.inner_text("#user")
    for _ in range(2):
        page.reload()
        page.click("#start")
        type_text(page, "Hello")
        page.wait_for_selector(".reply[data-outcome]")
    assert len(forget(db, user=user, dry_run=True)) == 2
