"""A whole call in each browser, with `orchestrator talk` and a sound card of the test's own."""

import math
import socket
import ssl
from array import array
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest
import trustme

from orchestrator.analysis.summary import summarize
from tests.runtime.harness import assert_sound
from tests.transports.console.pulse import RATE, private_pulse
from tests.transports.talk.bots import STORY
from tests.transports.talk.browser import (
    PROXY_HOST,
    agree,
    chromium,
    open_page,
    press_start,
    reach,
    replies,
    talk_server,
    type_text,
    user_turns,
)
from tests.transports.talk.firefox import firefox_page
from tests.transports.talk.network import proxy
from turn_events import list_sessions, open_session

pytestmark = pytest.mark.full

BOT = "tests.transports.talk.bots:speaking"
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
def pulse():
    """Browsers do not offer a monitor as a microphone, so this makes one of it."""
    with private_pulse() as running:
        for command in (
            ("load-module", "module-remap-source", "master=mouth.monitor", "source_name=headset"),
            ("set-default-source", "headset"),
            ("set-default-sink", "room"),
        ):
            assert running.start("pactl", *command).wait() == 0
        yield running


def behind_https(stack, host, *arguments):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert(host).configure_cert(tls)
    front = stack.enter_context(proxy(tls))
    with socket.create_server(("127.0.0.1", 0)) as free:
        front.target = free.getsockname()[1]
    options = "--port", front.target, "--public-url", f"https://{host}:{front.port}"
    return stack.enter_context(talk_server(*arguments, *options))


@contextmanager
def chromium_page(url, sound, script=""):
    with chromium(sound=sound) as browser:
        yield open_page(browser, url, script=script, ignore_https_errors=True)


@pytest.mark.parametrize(
    ("opened", "host"),
    [
        pytest.param(chromium_page, None, id="Chromium"),
        pytest.param(partial(chromium_page, script=ONLY_THE_DEVICES_RATE), None, id="resampled"),
        pytest.param(chromium_page, PROXY_HOST, id="Chromium behind https"),
        pytest.param(firefox_page, None, id="Firefox"),
        pytest.param(firefox_page, "127.0.0.1", id="Firefox behind https"),
    ],
)
def test_speak_interrupt_confirm_end_and_delete(pulse, db, opened, host):
    with ExitStack() as stack:
        if host:
            url = behind_https(stack, host, BOT, "--db", db)
        else:
            url = stack.enter_context(talk_server(BOT, "--db", db))
        page = press_start(stack.enter_context(opened(url, pulse.env)))

        page.wait_for_selector("#status[data-activity=listening]")
        pulse.speak(hum(1).tobytes())
        page.wait_for_selector(".heard:not(:empty)")
        pulse.speak(hum(1).tobytes())
        page.wait_for_selector(".reply[data-outcome=completed]")
        assert user_turns(page) == ["When does the ferry leave?", "Wait, make it later."]
        cut = replies(page)[0]
        assert (cut["outcome"], cut["heard"] + cut["unheard"]) == ("interrupted", STORY)
        assert cut["unheard"]

        page.click("#mute")
        page.wait_for_selector("#status[data-activity=muted]")
        type_text(page, "A table, please.")
        page.wait_for_selector(".action ~ .reply[data-outcome]")
        page.click(".action .primary")
        page.wait_for_selector(".action[data-state=executed]")
        page.click("#end")
        reach(page, "ended")
        assert_sound(stored := open_session(db))
        assert summarize(stored).history.messages()[1].text == cut["heard"]

        page.reload()
        agree(page, "#delete")
        page.wait_for_selector("#progress[data-say=deleted]")
        assert list_sessions(db) == []
        assert not page.errors
