"""The page in real Chromium, on a real server with scripted bots."""

import math
import wave
from array import array

import pytest

from orchestrator.analysis.summary import summarize
from tests.runtime.harness import assert_sound
from tests.transports.talk.bots import STORY
from tests.transports.talk.browser import (
    PHONE,
    chromium,
    open_page,
    replies,
    start_call,
    talk_server,
    type_text,
    user_turns,
)
from turn_events import forget, list_sessions, open_session

pytestmark = pytest.mark.full

RATE = 48_000
ONLY_THE_DEVICES_RATE = """
const create = AudioContext.prototype.createMediaStreamSource;
AudioContext.prototype.createMediaStreamSource = function (stream) {
  if (this.sampleRate === 16000) throw new DOMException("", "NotSupportedError");
  return create.call(this, stream);
};
"""


def hum(seconds):
    """A wavering buzz, which noise suppression lets through as it would a voice."""
    phases = (2 * math.pi * (150 + 60 * at / RATE) * at / RATE for at in range(int(seconds * RATE)))
    return array("h", (int(sum(6000 / n * math.sin(n * it) for n in (1, 2, 3))) for it in phases))


@pytest.fixture
def db(tmp_path):
    return tmp_path / "calls.db"


@pytest.fixture
def url(db):
    with talk_server("tests.transports.talk.bots:deaf", "--db", db) as link:
        yield link


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone hums at 1 s and at 4.5 s."""
    path = tmp_path_factory.mktemp("talk") / "microphone.wav"
    with wave.open(str(path), "wb") as wav:
        wav.setparams((1, 2, RATE, 0, "NONE", ""))
        for part in (bytes(2 * RATE), hum(0.5), bytes(6 * RATE), hum(0.5), bytes(2 * RATE)):
            wav.writeframes(part)
    with chromium(path) as running:
        yield running


def agree(page, button):
    page.click(button)
    page.click("#agree")


@pytest.mark.parametrize("script", ["", ONLY_THE_DEVICES_RATE], ids=["bot's rate", "device's rate"])
def test_speech_over_a_reply_stops_it(browser, db, script):
    with talk_server("tests.transports.talk.bots:speaking", "--db", db) as url:
        page = start_call(browser, url, script=script)
        page.wait_for_selector(".reply[data-outcome=completed]")
        page.click("#mute")
        page.wait_for_selector("#status[data-activity=muted]")
        page.click("#end")
    assert user_turns(page) == ["When does the ferry leave?", "Wait, make it later."]
    cut = replies(page)[0]
    assert (cut["outcome"], cut["heard"] + cut["unheard"]) == ("interrupted", STORY)
    assert cut["heard"]
    assert cut["unheard"]
    assert_sound(stored := open_session(db))
    assert summarize(stored).history.messages()[1].text == cut["heard"]
    assert not page.errors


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


def test_an_action_a_report_and_a_person(browser, url):
    page = start_call(browser, url)
    type_text(page, "A table, please.")
    page.get_by_role("button", name="Confirm").click()
    page.wait_for_selector(".action[data-state=executed]")
    page.wait_for_selector("#report:enabled")
    agree(page, "#report")
    page.click("#person")
    page.get_by_text("nobody can take over").wait_for()
    assert page.get_by_text("I'll hand you over to a person.").count() == 1
    assert not page.errors


@pytest.mark.parametrize("ended", [False, True])
def test_delete_my_history_empties_the_page_and_the_log(browser, url, db, ended):
    page = start_call(browser, url)
    assert "records the words" in page.text_content("#recording")
    type_text(page, "My street is Pomegranate Row.")
    page.wait_for_selector(".reply[data-outcome]")
    assert len(list_sessions(db)) == 1
    if ended:
        page.click("#end")
    agree(page, "#delete")
    page.get_by_text("is erased from this server").wait_for()
    assert (user_turns(page), replies(page), list_sessions(db)) == ([], [], [])
    assert not any(b"Pomegranate" in file.read_bytes() for file in db.parent.iterdir())


@pytest.mark.parametrize("fragment", ["", "#token=out-of-date", "#token=a%20b"])
def test_a_link_without_the_token_is_explained(browser, url, fragment):
    page = open_page(browser, url.partition("#")[0] + fragment)
    page.click("#start")
    page.get_by_role("alert").get_by_text("token is missing or out of date").wait_for()
    assert page.is_enabled("#start")


def test_japanese_with_no_microphone_and_a_server_that_stops(browser):
    with talk_server("tests.transports.talk.bots:japanese", "--no-log") as url:
        page = start_call(browser, url, microphone=False)
        assert "記録しません" in page.text_content("#recording")
        assert "マイクを使用できません" in page.text_content("#problem")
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
