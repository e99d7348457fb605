"""Real Chromium on a real `orchestrator talk`, for tests and for the benchmark.

@pytest.mark.full
def test_it(tmp_path):
    with talk_server("bot.toml", "--db", tmp_path / "calls.db") as url:
        with chromium(microphone=tmp_path / "question.wav") as browser:
            page = start_call(browser, url)
            page.wait_for_selector(".reply[data-outcome]")
            assert replies(page)[0]["outcome"] == "completed"
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PHONE = {"width": 375, "height": 720}
DESKTOP = {"width": 1280, "height": 800}
PROXY_HOST = "voice.example.test"
PATIENCE_MS = 90_000

_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {PROXY_HOST} 127.0.0.1, MAP * ~NOTFOUND, "
    "EXCLUDE 127.0.0.1, EXCLUDE localhost",
)


@contextmanager
def talk_server(
    *arguments: object,
    cwd: Path = ROOT,
    env: dict[str, str] | None = None,
    stderr: Any = None,
    start_s: float = 120,
) -> Iterator[str]:
    """Run the command on a free port, and give the page's link. Leaving stops it with Ctrl+C."""
    command = [sys.executable, "-m", "orchestrator", "talk", "--port", "0", *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    options: Any = {"stdout": subprocess.PIPE, "stderr": stderr, "text": True}
    with subprocess.Popen(command, cwd=cwd, env=environment, **options) as server:
        assert server.stdout is not None
        deadline = threading.Timer(start_s, server.kill)
        deadline.start()
        try:
            line = server.stdout.readline()
            deadline.cancel()
            assert line.startswith("Open "), "talk did not start"
            yield line.split()[1]
            server.send_signal(signal.SIGINT)
            assert server.wait(40) == 0
        finally:
            deadline.cancel()
            server.kill()


@contextmanager
def chromium(microphone: Path | None = None, sound: dict[str, str] | None = None) -> Iterator[Any]:
    """Each call's microphone plays the 16-bit WAV file `microphone` once, or else a beep.

    With `sound`, the environment of a private PulseAudio, it uses that one's devices instead.
    """
    from playwright.sync_api import sync_playwright

    assert CHROMIUM, "Chromium is not on PATH (on Debian: apt-get install chromium)"
    recording = [f"--use-file-for-fake-audio-capture={microphone}%noloop"] if microphone else []
    flags = [*_FLAGS, *recording, *["--use-fake-device-for-media-stream"] * (not sound)]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=flags, env=sound) as browser,
    ):
        yield browser


def open_page(
    browser: Any, url: str, *, microphone: bool = True, script: str = "", **context: Any
) -> Any:
    """`page.errors` collects exceptions and console errors, which include breaches of the CSP."""
    permissions = ["microphone"] if microphone else []
    page = browser.new_context(permissions=permissions, **context).new_page()
    page.context.set_default_timeout(PATIENCE_MS)
    page.errors = []
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    if script:
        page.add_init_script(script)
    page.goto(url)
    return page


def start_call(browser: Any, url: str, **options: Any) -> Any:
    return press_start(open_page(browser, url, **options))


def press_start(page: Any) -> Any:
    page.click("#start")
    reach(page, "active")
    return page


def reach(page: Any, phase: str) -> None:
    page.wait_for_selector(f"body[data-phase={phase}]")


def see(page: Any, text: str) -> None:
    page.get_by_text(text).filter(visible=True).first.wait_for()


def agree(page: Any, button: str) -> None:
    page.click(button)
    page.click("#agree")


def chat(page: Any, text: str) -> None:
    """Type, and wait for the end of the reply."""
    earlier = page.locator(".reply[data-outcome]").count()
    type_text(page, text)
    page.locator(".reply[data-outcome]").nth(earlier).wait_for()


def type_text(page: Any, text: str) -> None:
    page.fill("#text", text)
    page.press("#text", "Enter")


def user_turns(page: Any) -> Any:
    return page.evaluate(
        '[...document.querySelectorAll("#transcript .user .said")].map(it => it.textContent)'
    )


def replies(page: Any) -> Any:
    """Each reply on the page. Its outcome is None while it plays."""
    return page.evaluate(
        """[...document.querySelectorAll(".reply")].map(it => ({
            heard: it.querySelector(".heard").textContent,
            unheard: it.querySelector(".unheard").textContent,
            outcome: it.dataset.outcome ?? null,
        }))"""
    )
