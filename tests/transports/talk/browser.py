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

_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--use-fake-device-for-media-stream",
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
def chromium(microphone: Path | None = None) -> Iterator[Any]:
    """Each call's microphone plays the 16-bit WAV file `microphone` once, or else a beep."""
    from playwright.sync_api import sync_playwright

    assert CHROMIUM, "Chromium is not on PATH (on Debian: apt-get install chromium)"
    recording = [f"--use-file-for-fake-audio-capture={microphone}%noloop"] if microphone else []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*_FLAGS, *recording])
        try:
            yield browser
        finally:
            browser.close()


def open_page(
    browser: Any, url: str, *, microphone: bool = True, script: str = "", **context: Any
) -> Any:
    """`page.errors` collects exceptions and console errors, which include breaches of the CSP."""
    permissions = ["microphone"] if microphone else []
    page = browser.new_context(permissions=permissions, **context).new_page()
    page.errors = []
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    if script:
        page.add_init_script(script)
    page.goto(url)
    return page


def start_call(browser: Any, url: str, **options: Any) -> Any:
    page = open_page(browser, url, **options)
    page.click("#start")
    page.wait_for_selector("body[data-phase=active]")
    return page


def type_text(page: Any, text: str) -> None:
    page.fill("#text", text)
    page.press("#text", "Enter")


def user_turns(page: Any) -> Any:
    return page.locator("#transcript .user .said").all_text_contents()


def replies(page: Any) -> Any:
    """Each reply on the page. Its outcome is None while it plays."""
    return page.locator(".reply").evaluate_all(
        """all => all.map(it => ({
            heard: it.querySelector(".heard").textContent,
            unheard: it.querySelector(".unheard").textContent,
            outcome: it.dataset.outcome ?? null,
        }))"""
    )
