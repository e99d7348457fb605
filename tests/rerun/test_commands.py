"""`rerun`, `shrink --bot`, and the functions for pytest."""

import asyncio
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from orchestrator import Bot, ConfigError, LogError
from orchestrator.rerun import assert_not_worse, rerun_call
from orchestrator.testing import ScriptedLlm, ScriptedTts, calling, run_virtual
from tests.rerun import bots
from turn_events import list_sessions, open_log

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def rerun(cli, four):
    return lambda bot, *more: cli("rerun", four, "--bot", f"tests.rerun.bots:{bot}", *more)


def greeting(path, llm):
    async def main():
        async with open_log(path) as log, calling(Bot(llm=llm, tts=ScriptedTts()), log=log) as call:
            for words in ("Hello", "More", "Yet more", "Bye"):
                call.user_said(words)
                await call.idle()

    run_virtual(main())
    return path


def test_the_exit_code_is_the_verdict(rerun, four):
    assert rerun("same", "--all")[:2] == (0, "4 calls: 4 same, 0 changed, 0 worse\n")
    assert rerun("reworded", "--all", "--json").json["changed"] == 4
    result = rerun("raising", "--all", "--workers", 2)
    assert result.code == 1
    assert all(f"{it.id[:8]}: worse, from turn" in result.out for it in list_sessions(four))
    assert bots.bookings == []


def test_reports(rerun, cli):
    result = rerun("books_wrongly", "--all", "--junit", "r.xml", "--html", "r.html", "--db", "t.db")
    suite = ElementTree.parse("r.xml").getroot()[0]
    assert (result.code, suite.get("tests"), suite.get("failures")) == (1, "4", "4")
    assert "different_action" in suite[0][0].get("message")
    assert Path("r.html").read_text().count("<details") == 4
    assert "Sunday" in cli("show", "t.db").out
    assert cli("replay", "t.db", "--all").code == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("slower = 1", "unknown field `slower`"),
        ("ignore_findings = ['dead air']", "no finding called dead air"),
        ("ignore_arguments = ['day']", "tool.argument"),
        ("[[replies]]\nwhen_asked = ['x']", "must_mention_any"),
        ("[[replies]]\nmust_mention_any = 'x'", "Expected `array`"),
        ("slower_ms =", "line 1"),
    ],
)
def test_bad_expectations_name_the_file_and_the_cause(rerun, text, cause):
    Path("e.toml").write_text(text + "\n")
    result = rerun("same", "--expect", "e.toml")
    assert (result.code, "e.toml" in result.err, cause in result.err) == (2, True, True), result


def test_nothing_is_overwritten_and_a_masked_call_is_no_pass(rerun, cli, four):
    assert [rerun("same", it, four).code for it in ("--db", "--html", "--junit")] == [2, 2, 2]
    cli("export", four, "-o", "masked.jsonl")
    result = cli("rerun", "masked.jsonl", "--bot", "tests.rerun.bots:same", "--junit", "r.xml")
    assert (result.code, "masked" in result.err) == (2, True)
    assert 'errors="1"' in Path("r.xml").read_text()


def test_the_functions_for_pytest(four, tmp_path):
    assert [it.verdict for it in assert_not_worse(four, bots.raising, recorded_answers=True)] == [
        "same"
    ] * 4
    with pytest.raises(AssertionError, match=r"(?s)4 of 4 calls went worse.*turn \d+: failure"):
        assert_not_worse(four, bots.raising)
    with pytest.raises(LogError):
        assert_not_worse(tmp_path / "absent.db", bots.same)


def test_a_wrong_use_from_python_names_its_remedy(four):
    async def in_a_loop():
        rerun_call(four, bots.same)

    with pytest.raises(ConfigError, match="plain function"):
        run_virtual(in_a_loop())
    with pytest.raises(ConfigError, match="load_bot"):
        rerun_call(four, "bot.py:bot")
    with pytest.raises(ConfigError, match="load_expectations"):
        rerun_call(four, bots.same, expect="rules.toml")


@pytest.mark.parametrize("way", ["thread", "blocking", "socket"])
def test_time_does_not_skip_while_a_real_service_works(tmp_path, way):
    async def llm(request):
        loop = asyncio.get_running_loop()
        if way == "blocking":
            time.sleep(0.05)
        elif way == "thread":
            done = asyncio.Event()
            threading.Timer(0.05, loop.call_soon_threadsafe, [done.set]).start()
            await done.wait()
        else:
            await (await asyncio.create_subprocess_exec("sleep", "0.05", stdout=-1)).communicate()
        yield "Hi."

    db = greeting(tmp_path / "c.db", ScriptedLlm("Hi.", first_ms=0))
    result = rerun_call(db, replace(bots.same, llm=llm))
    assert not any(it.today.failure for it in result.pairs)
    assert min(it.today.wait_ms - it.recorded.wait_ms for it in result.pairs) >= 49


BOT = """
from orchestrator import Bot
from orchestrator.testing import ScriptedTts

async def llm(request):
    if request.messages[-1].text == "More":
        {}
    yield "Hi."

bot = Bot(llm=llm, tts=ScriptedTts())
"""


@pytest.mark.parametrize("fault", ["new", "recorded", "wording"])
def test_a_shrunk_test_fails_until_the_bot_is_fixed(fault, tmp_path):
    def run(*arguments):
        paths = {"PYTHONPATH": f"{ROOT}:{ROOT / 'events'}", "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-m", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=paths, capture_output=True, text=True)

    second = [[RuntimeError()]] * 2 if fault == "recorded" else []
    greeting(tmp_path / "c.db", ScriptedLlm("Hi.", *second, "Hi."))
    broken = "yield 'Go away. '" if fault == "wording" else "raise RuntimeError"
    (tmp_path / "bot.py").write_text(BOT.format(broken))
    (tmp_path / "e.toml").write_text("[[replies]]\nmust_not_mention_any = ['go away']")
    (tmp_path / "tests").mkdir()
    more = ["--expect", "e.toml"] * (fault == "wording")
    shrunk = run("orchestrator", "shrink", "c.db", "--bot", "bot.py:bot", "-o", "tests", *more)
    assert "4 exchanges cut to 2" in shrunk.stdout, shrunk
    assert "1 failed" in run("pytest", "tests").stdout
    (tmp_path / "bot.py").write_text(BOT.format("pass"))
    assert "1 passed" in run("pytest", "tests").stdout
    assert run("orchestrator", "shrink", "c.db", "--bot", "bot.py:bot", *more).returncode == 2


def test_recorded_answers_need_no_key(cli, tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "DEEPGRAM_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    tables = "[asr]\nprovider='deepgram'\n[llm]\nprovider='openai'\nmodel='m'\n"
    (bot := tmp_path / "bot.toml").write_text(
        tables + "[tts]\nprovider='openai'\nmodel='m'\nvoice='v'"
    )
    db = greeting(tmp_path / "c.db", ScriptedLlm("Hi."))
    assert cli("rerun", db, "--bot", bot, "--recorded", "--json").json["same"] == 1
    assert "no API key" in cli("run", bot, "sheet.jsonl").err
