"""The command, as a process on the real clock."""

import asyncio
import json

import pytest

from orchestrator.testing import SimulatedOpenAI
from tests.cli.commands.test_probe_and_bridge import run

KEY = "sk-Right-0123456789"

BOT = """
import asyncio, time
from orchestrator import Bot

async def raises(request):
    print("a debugging line")
    raise RuntimeError("sk-Right-0123456789")
    yield

async def works(request):
    yield "Ready."

async def blocks(request):
    await asyncio.sleep(0.3)
    time.sleep(600)
    yield

async def waits_for_a_thread(request):
    yield await asyncio.to_thread(time.sleep, 600)

bot = Bot(llm={}, fallback_llm=works)
"""


def test_a_bot_file_with_the_right_key_and_a_wrong_one(tmp_path):
    bot = tmp_path / "bot.toml"

    async def main():
        async with SimulatedOpenAI(api_key=KEY, duration_ms=lambda text: 200).serve() as url:
            table = f'provider = "openai"\nmodel = "m"\nurl = "{url}"\napi_key_env = "THE_KEY"\n'
            bot.write_text(f'[asr]\n{table}[llm]\n{table}[tts]\n{table}voice = "v"')
            return [
                await run("doctor", bot, "--json", THE_KEY=KEY),
                await run("doctor", bot, THE_KEY="sk-Wrong-9876543210"),
            ]

    right, wrong = asyncio.run(main())
    report = json.loads(right[1])
    assert (right[0], right[2], report["ok"]) == (0, "", True)
    assert [(it["role"], it["latency_ms"] >= 200) for it in report["services"]] == [
        (role, True) for role in ("asr", "llm", "tts")
    ]
    assert (wrong[0], wrong[2], wrong[1].count("FAILED  auth: ")) == (1, "", 3)
    assert "sk-" not in right[1] + wrong[1]


@pytest.mark.parametrize(
    ("llm", "words"),
    [("raises", "RuntimeError"), ("blocks", "bot.py:15"), ("waits_for_a_thread", "within 1 s")],
)
def test_no_python_bot_hangs_it_or_shows_a_key(tmp_path, llm, words):
    (bot := tmp_path / "bot.py").write_text(BOT.format(llm))
    code, out, err = asyncio.run(run("doctor", f"{bot}:bot", "--json", "--timeout-ms", 1000))
    first, fallback = json.loads(out)["services"]
    assert (code, first["status"], fallback["status"]) == (1, "failed", "ok")
    assert words in first["detail"] and KEY not in out + err


def test_a_missing_key_is_bad_input(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    (tmp_path / "bot.toml").write_text('[realtime]\nprovider = "gemini"')
    code, out, err = cli("doctor", "bot.toml")
    assert (code, out) == (2, "") and "GEMINI_API_KEY" in err
