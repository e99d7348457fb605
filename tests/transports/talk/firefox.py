"""Debian's Firefox, driven over WebDriver BiDi with the few Playwright methods that a call needs.

Playwright's own BiDi driver sends commands that only the newest Firefox knows.
"""

import json
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from websockets.sync.client import connect

from tests.transports.talk.browser import PATIENCE_MS

FIREFOX = shutil.which("firefox-esr")
ENTER = "\ue007"

# It looks up no name, and has no reason to: its updates, reports and checks are all off.
_SETTINGS = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.getAddons.cache.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    "media.navigator.permission.disabled": True,
}
_VISIBLE = """[...document.querySelectorAll({})].find((it) =>
    it.getClientRects().length && !it.disabled && it.ariaDisabled !== "true")"""


def until(condition, what):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return found


class FirefoxPage:
    """`errors` collects exceptions and console errors."""

    def __init__(self, socket):
        self.errors, self._socket, self._ids = [], socket, count(1)
        self.command("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self._tab = self.command("browsingContext.create", type="tab")["context"]
        self.command("session.subscribe", events=["log.entryAdded"], contexts=[self._tab])

    def command(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(PATIENCE_MS / 1000))).get("id") != number:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def goto(self, url):
        self.command("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def reload(self):
        self.command("browsingContext.reload", context=self._tab, wait="complete")

    def evaluate(self, expression):
        return json.loads(self._value(f"JSON.stringify({expression})")["value"])

    def wait_for_selector(self, selector):
        """Until one is shown and is not disabled."""
        find = _VISIBLE.format(json.dumps(selector))
        return until(lambda: self._value(find).get("sharedId"), selector)

    def click(self, selector):
        origin = {"type": "element", "element": {"sharedId": self.wait_for_selector(selector)}}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform("pointer", [move, *press])

    def fill(self, selector, text):
        self.click(selector)
        self._keys(text)

    def press(self, selector, key):
        self._value(f"document.querySelector({json.dumps(selector)}).focus()")
        self._keys({"Enter": ENTER}[key])

    def _keys(self, text):
        strokes = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self._perform("key", strokes)

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.command("input.performActions", context=self._tab, actions=[source])
        self.command("input.releaseActions", context=self._tab)  # The next click is a first one.

    def _value(self, expression):
        target = {"context": self._tab}
        outcome = self.command(
            "script.evaluate", expression=expression, target=target, awaitPromise=False
        )
        assert outcome["type"] == "success", outcome
        return outcome["result"]


@contextmanager
def firefox_page(url, sound):
    """`sound` is the environment of a private PulseAudio. The microphone is allowed unasked."""
    assert FIREFOX, "firefox-esr is not on PATH; tools/test --full installs it"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        lines = (f'user_pref("{name}", {json.dumps(it)});\n' for name, it in _SETTINGS.items())
        Path(profile, "user.js").write_text("".join(lines))
        options = "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"
        env = sound | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}
        with subprocess.Popen([FIREFOX, *options], env=env) as process:
            try:
                announced = Path(profile, "WebDriverBiDiServer.json")
                until(lambda: announced.exists() and "}" in announced.read_text(), "Firefox")
                port = json.loads(announced.read_text())["ws_port"]
                address = f"ws://127.0.0.1:{port}/session"
                with connect(address, proxy=None, open_timeout=PATIENCE_MS / 1000) as socket:
                    page = FirefoxPage(socket)
                    page.goto(url)
                    yield page
            finally:
                process.kill()
