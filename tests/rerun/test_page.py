"""The page of `rerun --html`, in Chromium."""

import pytest

from orchestrator import Bot
from orchestrator.cli.render.rerun import Report
from orchestrator.rerun import Options
from orchestrator.rerun.runner import rerun
from orchestrator.testing import ScriptedLlm, ScriptedTts, calling, run_virtual
from tests.transports.talk.browser import chromium

MARKUP = "<img src=x onerror=alert(1)>" + "x" * 200


def bot(*answers):
    return Bot(llm=ScriptedLlm(*answers), tts=ScriptedTts())


async def report():
    async with calling(bot("Which day?", "Fine.")) as call:
        for words in (MARKUP, "Friday"):
            call.user_said(words)
            await call.idle()
    made = Report("<b>bot</b>")
    for today in (bot("Which day?", "Fine."), bot("Which day then?", "Fine."), bot([OSError()])):
        result, _ = await rerun(call.stored, today, Options())
        result.session = result.today_session
        made.add(result)
    return made


@pytest.mark.full
def test_the_worst_call_is_open_and_text_stays_text_on_a_phone(tmp_path):
    (path := tmp_path / "page.html").write_text(run_virtual(report()).page([]), "utf-8")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.goto(path.as_uri())
        worse, changed = page.locator("details").all()
        assert "<b>bot</b> · 3 calls: 1 same, 1 changed, 1 worse" in page.inner_text("body")
        assert "worse, from turn 1" in worse.inner_text() and MARKUP in worse.inner_text()
        assert worse.locator(".misfit").is_visible() and not page.locator("img").count()
        assert not changed.locator("table").is_visible()
        changed.locator("summary").press("Enter")
        assert changed.locator("ins").all_inner_texts() == ["day then?"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
