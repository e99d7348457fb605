"""The page in Chromium, when its link, its server or its network lets it down."""

import pytest

from orchestrator import tool
from tests.runtime.harness import Tts
from tests.transports.talk.bots import STORY, Gate, typist
from tests.transports.talk.browser import (
    chat,
    open_page,
    press_start,
    reach,
    replies,
    see,
    start_call,
    talk_server,
    type_text,
    user_turns,
)
from turn_events import list_sessions

pytestmark = pytest.mark.full

BOT = "tests.transports.talk.bots:deaf"
NO_STORAGE = """
Object.defineProperty(window, "localStorage", {
  get() { throw new DOMException("Site data is blocked.", "SecurityError"); },
});
"""


def port_of(url):
    return url.split("/")[2].partition(":")[2]


@pytest.mark.parametrize("fragment", ["", "#token=out-of-date", "#token=a%20b"])
def test_a_link_without_the_token_is_explained(browser, serve, fragment):
    page = open_page(browser, serve(typist()).partition("#")[0] + fragment)
    page.click("#start")
    page.get_by_role("alert").get_by_text("token is missing or out of date").wait_for()
    page.click("#start", trial=True)


def test_the_address_works_in_a_second_tab(browser, serve):
    page = open_page(browser, serve(typist()))
    assert "#" not in page.url
    second = page.context.new_page()
    second.goto(page.url)
    chat(press_start(second), "Hello.")


def test_a_browser_that_keeps_no_site_data_can_still_call(browser, serve):
    page = start_call(browser, serve(typist()), script=NO_STORAGE)
    chat(page, "Hello.")
    assert not page.errors


def test_a_server_that_is_down_is_named_as_the_cause(browser):
    with talk_server(BOT, "--no-log") as url:
        page = open_page(browser, url)
    page.click("#start")
    assert "server cannot be reached" in page.text_content("#problem:not(:empty)")


def test_an_open_page_outlasts_a_restart(browser):
    with talk_server(BOT, "--no-log") as url:
        page = start_call(browser, url)
    see(page, "The connection was lost.")
    with talk_server(BOT, "--no-log", "--port", port_of(url)):
        chat(press_start(page), "Hello.")


def test_a_page_with_an_old_recording_notice_starts_no_call(browser, db):
    with talk_server(BOT, "--no-log") as url:
        page = open_page(browser, url)
    with talk_server(BOT, "--db", db, "--port", port_of(url)):
        page.click("#start")
        see(page, "Reload")
        assert list_sessions(db) == []
        page.reload()
        assert "records the words" in press_start(page).text_content("#recording")


def test_a_stall_is_shown_and_what_was_typed_meanwhile_arrives(browser, serve, network):
    page = open_page(browser, serve(typist()))
    page.clock.install()
    press_start(page)
    network.stall()
    type_text(page, "Hello?")
    page.clock.run_for(6000)
    see(page, "No answer from the server")
    assert page.inner_text(".unsent").split() == ["Hello?", "Sending…"]
    assert user_turns(page) == []
    network.recover()
    see(page, "Right, 7 it is.")
    reach(page, "active")
    assert (user_turns(page), page.locator(".unsent").count()) == (["Hello?"], 0)


def test_a_stall_that_lasts_ends_the_call_and_gives_back_what_was_typed(browser, serve, network):
    page = open_page(browser, serve(typist()))
    page.clock.install()
    press_start(page)
    network.stall()
    type_text(page, "Hello?")
    page.clock.run_for(25_000)
    see(page, "The connection was lost.")
    see(page, "May not have been sent")
    assert page.input_value("#text") == "Hello?"
    page.click("#start", trial=True)
    page.keyboard.type("Are you there?")  # A space must not press Start.
    assert page.get_attribute("body", "data-phase") == "lost"


def test_a_stall_before_the_call_is_not_waited_out_for_ever(browser, serve, network):
    page = open_page(browser, serve(typist()))
    page.clock.install()
    network.stall()
    page.click("#start")
    page.clock.run_for(35_000)
    see(page, "server cannot be reached")


def test_end_is_called_done_only_when_the_server_says_so(browser, serve, network):
    page = start_call(browser, serve(typist()))
    page.click("#end", trial=True)
    network.stall()
    page.click("#end")
    assert page.text_content("#activity") == "Ending…"
    network.recover()
    see(page, "Call ended")


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_drop_leaves_no_card_open(browser, serve, network, confirmed):
    done = Gate()

    @tool(read_back="A table for {guests} at {time}?")
    async def book(guests: int, time: str) -> str:
        """Book a table."""
        await done.passed()
        return "booked"

    page = start_call(browser, serve(typist(tools=[book])))
    type_text(page, "A table, please.")
    see(page, "Needs your confirmation")
    if confirmed:
        page.click(".action .primary")
        see(page, "Running…")
    network.drop()
    see(page, "The connection was lost.")
    done.set()
    assert "may or may not have been done" in page.inner_text(".action")
    assert not page.locator(".action button:visible").count()


def test_a_drop_marks_the_reply_that_it_cut(browser, serve, network):
    async def llm(request):
        yield f"{STORY} " * 10

    page = start_call(browser, serve(typist(llm=llm, tts=Tts(first_ms=10, gap_ms=1))))
    type_text(page, "The ferry?")
    page.wait_for_selector(".heard:not(:empty)")
    network.drop()
    see(page, "The connection was lost.")
    [cut] = replies(page)
    assert (cut["outcome"], page.inner_text(".outcome")) == ("lost", "Connection lost")
    assert cut["unheard"]
