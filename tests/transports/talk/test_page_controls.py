"""The page's buttons and cards, in Chromium."""

import json

import pytest

from orchestrator import tool
from orchestrator.analysis.summary import summarize
from tests.transports.talk.bots import PATIENT, Gate, scripted, typist
from tests.transports.talk.browser import (
    PHONE,
    agree,
    chat,
    open_page,
    reach,
    replies,
    see,
    start_call,
    type_text,
    user_turns,
)
from turn_events import ToolCall, list_sessions, open_session

pytestmark = pytest.mark.full

# The microphone's prompt stays open until the test calls `allow()`.
UNANSWERED_PROMPT = """
const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
const answered = new Promise((resolve) => (window.allow = resolve));
navigator.mediaDevices.getUserMedia = async (wanted) => {
  await answered;
  return (window.stream = await ask(wanted));
};
"""


def click(page, selector, *, count=1):
    """Click there, whatever it is. A `count` of 2 is the second half of a double click."""
    page.locator(selector).scroll_into_view_if_needed()
    box = page.locator(selector).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.down(click_count=count)
    page.mouse.up(click_count=count)


def second_click(page, selector, how, first):
    """Do `first`, and click what it brings up. A double tap may come as two single clicks."""
    if how == "double tap":
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 600)
    first()
    page.wait_for_selector(selector)
    if how == "double click":
        page.click(selector, trial=True)
    click(page, selector, count=2 if how == "double click" else 1)
    page.clock.resume()


def with_clock(browser, url):
    page = open_page(browser, url)
    page.clock.install()
    return page


twice = pytest.mark.parametrize("how", ["double click", "double tap"])


@twice
def test_a_second_click_on_start_does_not_end_the_call(browser, serve, how):
    page = with_clock(browser, serve(typist()))
    second_click(page, "#end", how, lambda: page.click("#start"))
    chat(page, "Hello.")
    assert page.get_attribute("body", "data-phase") == "active"


@twice
def test_a_second_click_on_end_starts_no_call_so_delete_finds_the_right_one(
    browser, serve, db, how
):
    page = with_clock(browser, serve(typist()))
    page.click("#start")
    chat(page, "Hello.")
    page.click("#end", trial=True)
    second_click(page, "#start", how, lambda: page.click("#end"))
    assert (page.get_attribute("body", "data-phase"), user_turns(page)) == ("ended", ["Hello."])
    agree(page, "#delete")
    see(page, "Your history was deleted.")
    assert list_sessions(db) == []


def test_a_key_that_is_held_down_on_end_starts_no_call(browser, serve):
    page = start_call(browser, serve(typist()))
    page.click("#end", trial=True)
    page.focus("#end")
    page.keyboard.down("Enter")
    page.click("#start", trial=True)
    page.wait_for_selector("#start:focus")
    page.keyboard.down("Enter")  # It repeats.
    assert page.get_attribute("body", "data-phase") == "ended"


def greeter(*names):
    """Proposes to greet each name as soon as it has greeted the one before."""
    greeted = []

    @tool(read_back="Greet {name}?")
    async def greet(name: str) -> str:
        """Greet someone."""
        greeted.append(name)
        return "greeted"

    async def llm(request):
        if len(greeted) < len(names):
            yield ToolCall(request.id, "greet", json.dumps({"name": names[len(greeted)]}))
        else:
            yield "All done."

    return typist(llm=llm, tools=[greet]), greeted


@twice
def test_a_second_click_on_confirm_does_not_confirm_the_next_proposal(browser, serve, how):
    bot, greeted = greeter("Ann", "Bo")
    page = with_clock(browser, serve(bot))
    page.click("#start")
    type_text(page, "Greet them.")
    page.click(".action .primary", trial=True)
    next_card = ".action:has-text('Bo')"
    second_click(page, f"{next_card} .primary", how, lambda: page.click(".action .primary"))
    assert page.get_attribute(next_card, "data-state") == "proposed"
    page.locator(next_card).get_by_text("Decline").click()
    page.wait_for_selector(".action[data-state=declined]")
    assert greeted == ["Ann"]


def test_a_card_shows_letters_and_not_their_escapes(browser, serve):
    page = start_call(browser, serve(greeter("山田")[0]))
    type_text(page, "Greet her.")
    assert page.text_content(".action code") == 'greet {"name": "山田"}'


def test_the_keyboard_keeps_its_place_after_confirm(browser, serve):
    page = start_call(browser, serve(typist()))
    type_text(page, "A table, please.")
    page.click(".action .primary", trial=True)
    page.press(".action .primary", "Enter")
    page.wait_for_selector(".action[data-state=executed]")
    page.wait_for_selector("#text:focus")


def test_a_proposal_that_the_call_ends_on_is_not_left_waiting(browser, serve):
    page = start_call(browser, serve(typist()))
    type_text(page, "A table, please.")
    see(page, "Needs your confirmation")
    page.click("#end")
    see(page, "Cancelled: not done")


def test_a_bot_with_no_voice_is_shown_as_it_writes_and_keeps_what_was_shown(browser, serve, db):
    async def llm(request):
        if len(request.messages) == 1:
            yield "We open at nine. We close at five. On Sun"
            await Gate().passed()
        yield "Fine."

    page = start_call(browser, serve(typist(llm=llm)))
    type_text(page, "When?")
    see(page, "We open at nine. We close at five.")
    type_text(page, "Stop.")
    see(page, "Fine.")
    page.click("#end")
    reach(page, "ended")
    kept = summarize(open_session(db)).history.messages()[1].text
    assert replies(page)[0] == {"heard": kept, "unheard": "", "outcome": "interrupted"}


@pytest.mark.parametrize("recorded", [True, False])
def test_a_report_reaches_the_operator(browser, serve, caplog, recorded):
    page = start_call(browser, serve(typist(), recorded=recorded))
    chat(page, "How many?")
    page.click("#report")
    told = page.text_content("#dialog-text")
    page.fill("#comment", "It is eight.")
    page.click("#agree")
    see(page, "The reply was reported.")
    assert "reported a reply" in caplog.text
    assert ("It is eight." in caplog.text) == ("Right, 7 it is." in caplog.text) == (not recorded)
    assert ("is not recorded" in told) == (not recorded)


@pytest.mark.parametrize("attended", [True, False])
def test_a_person_is_promised_only_where_one_can_take_over(browser, serve, attended):
    async def attend(session):
        pass

    page = start_call(browser, serve(typist(), on_call=attend if attended else None))
    page.click("#person")
    page.wait_for_selector(".note")
    chat(page, "Hello?")
    [note] = page.locator(".note").all_text_contents()
    assert ("hand you over" if attended else "nobody is available") in note


def test_an_unanswered_microphone_prompt_leaves_typing_free(browser, serve):
    page = start_call(browser, serve(scripted(policy=PATIENT)), script=UNANSWERED_PROMPT)
    see(page, "Allow the microphone")
    type_text(page, "Hello.")
    see(page, "Right, 7 it is.")
    assert page.is_hidden("#mute")
    page.evaluate("allow()")
    page.wait_for_selector("#mute")
    assert not page.errors


def test_a_microphone_that_is_allowed_after_the_call_is_let_go(browser, serve):
    page = start_call(browser, serve(scripted(policy=PATIENT)), script=UNANSWERED_PROMPT)
    page.click("#end")
    reach(page, "ended")
    page.evaluate("allow()")
    page.wait_for_function("() => window.stream?.active === false")


def test_the_language_outlasts_a_reload(browser, serve):
    page = open_page(browser, serve(typist()))
    page.get_by_role("button", name="日本語").click()
    page.reload()
    assert (page.get_attribute("html", "lang"), page.inner_text("#start")) == ("ja", "通話を開始")


@pytest.mark.parametrize("language", ["en", "ja"])
def test_every_button_is_large_enough_for_a_thumb(browser, serve, language):
    bot = scripted(policy=PATIENT, language=language)
    page = start_call(browser, serve(bot), viewport=PHONE)
    type_text(page, "A table, please.")
    page.wait_for_selector(".action .primary")
    page.wait_for_selector("#mute")
    boxes = [button.bounding_box() for button in page.locator("button:visible").all()]
    assert len(boxes) == 10
    assert min(min(box["width"], box["height"]) for box in boxes) >= 44
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
