"""What all providers have in common: one import path, the same settings, and bot files."""

import subprocess
import sys

import pytest

from orchestrator import Bot, ConfigError, ServiceError, providers
from orchestrator.botfile import load_bot
from orchestrator.providers import (
    Cartesia,
    Deepgram,
    Gemini,
    OpenAIChat,
    OpenAIRealtime,
    OpenAISpeech,
    OpenAITranscription,
)
from orchestrator.runtime.ports import Setup
from orchestrator.testing import ScriptedLlm, calling
from orchestrator.testing.cartesia import SimulatedCartesia
from orchestrator.testing.deepgram import SimulatedDeepgram
from orchestrator.testing.gemini import SimulatedGemini
from orchestrator.testing.openai import SimulatedOpenAI
from orchestrator.testing.openai_realtime import SimulatedRealtime
from tests.providers.microphone import quiet, sound, speak
from tests.walkthrough import blocks_of
from tools.reference import DOCS
from tools.reference.source import defined, docstring

WS, HTTP = "ws://127.0.0.1:1", "http://127.0.0.1:1"
KEY = "Tok3n-of-the-test"
LLM = f'[llm]\nprovider = "openai"\nmodel = "m"\nurl = "{HTTP}"\n'

REMOTE = {
    Cartesia: {"url": WS, "voice": "v"},
    Deepgram: {"url": WS},
    Gemini: {"url": WS},
    OpenAIChat: {"url": HTTP},
    OpenAIRealtime: {"url": WS},
    OpenAISpeech: {"url": HTTP},
    OpenAITranscription: {"url": HTTP},
}


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "bot.toml").write_text(text)
        return load_bot(str(tmp_path / "bot.toml"))

    return load


def test_only_the_provider_that_is_asked_for_is_imported():
    code = "import sys; from orchestrator.providers import Gemini; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"httpx2", "numpy", "orchestrator.providers.openai.protocol"} & set(modules)


@pytest.mark.parametrize(
    "name", [*providers.__all__, "livekit.LiveKitAsr", "livekit.LiveKitLlm", "livekit.LiveKitTts"]
)
def test_each_setting_is_explained_in_its_classs_docstring(name):
    provider = defined(f"orchestrator.providers.{name}")
    settings = {it.name for it in provider.parameters} - {"self", "settings"}
    if any("Settings]" in str(it.annotation) for it in provider.parameters):
        settings.add("options")  # Its meaning differs from service to service.
    assert settings
    assert [it for it in sorted(settings) if f"`{it}`" not in docstring(provider)] == []


def test_each_shared_setting_is_explained():
    shared = defined("orchestrator.providers.network.settings.Settings")
    assert [name for name, it in shared.members.items() if not docstring(it)] == []


@pytest.mark.parametrize("page", ["index", "gemini", "openai", "deepgram", "cartesia"])
def test_a_providers_page_needs_only_keys(page, load, monkeypatch):
    """Making a provider connects to nothing."""
    for vendor in ("GEMINI", "OPENAI", "DEEPGRAM", "CARTESIA"):
        monkeypatch.setenv(f"{vendor}_API_KEY", KEY)
    blocks = list(blocks_of((DOCS / f"providers/{page}.md").read_text()))
    assert blocks[0].language == "py"
    exec(blocks[0].text, {})
    assert all(load(it.text).services for it in blocks if it.language == "toml")


@pytest.mark.parametrize("provider", REMOTE)
def test_the_shared_settings_mean_the_same_everywhere(provider):
    needed = REMOTE[provider]
    made = provider(" m ", api_key=KEY, options={"extra": 1}, **needed)
    assert made.model == "m"
    assert repr(made).startswith(f"{provider.__name__}('m', url='{needed['url']}/")
    assert made.scrub(KEY) == "[hidden]"
    with pytest.raises(ConfigError, match="no setting called apikey"):
        provider("m", apikey=KEY, **needed)
    with pytest.raises(ConfigError, match="model is empty"):
        provider(" ", **needed)
    with pytest.raises(ConfigError, match="options cannot set model"):
        provider("m", options={"model_id" if provider is Cartesia else "model": "x"}, **needed)
    with pytest.raises(ConfigError, match="options cannot be sent as JSON"):
        provider("m", options={"extra": object()}, **needed)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Deepgram(url=WS, options={"a": {"b": 1}}), "a must be a plain value"),
        (lambda: Deepgram(url=f"{WS}?sample_rate=8000"), "url cannot set sample_rate"),
        (lambda: Gemini(url=WS, options={"system_instruction": {}}), "cannot set system_instr"),
    ],
)
def test_a_setting_that_would_be_sent_wrongly_is_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


async def test_a_query_has_each_parameter_once_and_none_removes_one():
    server = SimulatedDeepgram()
    options = {"punctuate": None, "keyterm": ["a", "b"], "numerals": True}
    asr = server.provider(url=f"{WS}?language=ja", options=options)
    async with calling(Bot(llm=ScriptedLlm(), asr=asr)) as call:
        await call.at(100)
    sent = [server.queries[0].get(name) for name in ("language", *options)]
    assert sent == [["ja"], None, ["a", "b"], ["true"]]


@pytest.mark.parametrize(("language", "fillers"), [("en-GB", ["true"]), ("ja", None)])
async def test_deepgram_is_asked_for_fillers_in_the_language_that_has_them(language, fillers):
    server = SimulatedDeepgram()
    async with calling(Bot(llm=ScriptedLlm(), asr=server.provider(language=language))) as call:
        await call.at(100)
    assert server.queries[0].get("filler_words") == fillers


async def test_a_transcription_takes_options():
    server = SimulatedOpenAI()
    async with server.serve() as url:
        asr = OpenAITranscription("m", url=url, options={"prompt": "Kyoto", "temperature": 0})
        async with calling(Bot(llm=ScriptedLlm(), asr=asr)) as call:
            await speak(call, sound(500), quiet(2000))
    form = server.uploads[0].body
    assert (form["prompt"], form["temperature"]) == ("Kyoto", "0")


@pytest.mark.parametrize(
    "simulator", [SimulatedCartesia, SimulatedDeepgram, SimulatedGemini, SimulatedRealtime]
)
async def test_a_simulator_checks_the_key_in_memory_too(simulator):
    server = simulator(api_key="right")
    async with server.provider().connect():
        assert len(server.connections) == 1
    with pytest.raises(ServiceError) as raised:
        async with (provider := server.provider(api_key="wrong")).connect() as socket:
            await socket.send(provider.codec().encode(Setup())[0])
            await socket.recv()
    assert raised.value.failure == "auth"


@pytest.mark.parametrize(
    ("top", "own", "language"),
    [
        ("", "", "en"),
        ('language = "JA"', "", "ja"),
        ('language = "ja"', 'language = "fr"', "fr"),
        ('language = "es_MX"', "", "es"),
    ],
)
async def test_services_follow_the_files_language_and_rate(top, own, language, load):
    asr, tts = SimulatedDeepgram(), SimulatedCartesia()
    async with asr.serve() as asr_url, tts.serve() as tts_url:
        bot = load(
            f"{top}\nsample_rate = 16000\n{LLM}"
            f'[asr]\nprovider = "deepgram"\nurl = "{asr_url}"\n{own}\n'
            f'[tts]\nprovider = "cartesia"\nvoice = "v"\nurl = "{tts_url}"\n{own}'
        )
        async with calling(bot) as call:
            await call.say("Hello").finished()
    assert (asr.queries[0]["language"], tts.received[0]["language"]) == ([language], language)
    assert call.voices == [(1, 300)]


@pytest.mark.parametrize("name", ["gemini", "openai"])
def test_a_realtime_provider_needs_only_its_name_and_a_key(name, load, monkeypatch):
    monkeypatch.setenv(f"{name.upper()}_API_KEY", KEY)
    assert load(f'[realtime]\nprovider = "{name}"').realtime.name == name


def test_a_python_bot_is_found_by_its_path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "by_path.py").write_text("import orchestrator as o\nbot = o.Bot(instructions='x')")
    (tmp_path / "exits.py").write_text("raise SystemExit('no key')")
    assert load_bot(f"{tmp_path}/by_path.py:bot").instructions == "x"
    with pytest.raises(ConfigError, match="SystemExit: no key"):
        load_bot(f"{tmp_path}/exits.py:bot")
    with pytest.raises(ConfigError, match="no such file"):
        load_bot(f"{tmp_path}/elsewhere/by_path.py:bot")
