import json
from dataclasses import replace
from pathlib import Path
from typing import get_args

import anyio
import pytest

from orchestrator import Bot, ConfigError, ConsentJudge, Listener, load_language, tool
from orchestrator.botfile import load_bot
from orchestrator.providers import Deepgram, Gemini, OpenAIRealtime, OpenAITranscription
from orchestrator.runtime.ports import Setup
from orchestrator.testing import (
    ScriptedLlm,
    ScriptedTts,
    SimulatedCartesia,
    SimulatedDeepgram,
    SimulatedGemini,
    SimulatedOpenAI,
    calling,
    virtual,
    voice,
)
from orchestrator.testing.openai import Transcript
from orchestrator.transports.twilio import twilio_app
from turn_events import ToolCall
from turn_events.base import Notice

SILENT = dict.fromkeys(get_args(Notice), "")
LOCAL = "ws://127.0.0.1:1"


async def mesa(personas: int, terraza: bool = False) -> str:
    """Book a table."""
    return "ok"


def booking(people):
    return [ToolCall(f"call-{people}", "mesa", json.dumps({"personas": people}))]


async def says(call, text):
    """The caller speaks once the bot has finished, and waits for what follows."""
    await call.idle()
    start = call.stored.events[-1].t // 1000 + 500
    await call.speak(text, start, start + 900)
    await anyio.sleep(2)
    await call.idle()


@pytest.mark.parametrize(
    ("language", "caller", "spoken"),
    [
        (
            "ES",
            ["Hola", "ajá", "Una mesa para tres", "Sí, pero para cuatro", "Quizá", "¡Sí, claro!"],
            [
                "Un momento, por favor.",
                "¿Sigo adelante con mesa: personas es 3, terraza es no?",
                "¿Sigo adelante con mesa: personas es 4, terraza es no?",
                "¿Sigo adelante?",
            ],
        ),
        (
            "zh-CN",
            ["你好", "嗯嗯", "订三个人的位子", "不对，四个人", "好吧", "对，谢谢"],
            [
                "请稍等。",
                "personas是3，terraza是否，确认执行mesa吗？",
                "personas是4，terraza是否，确认执行mesa吗？",
                "可以为您办理吗？",
            ],
        ),
    ],
)
@virtual
async def test_a_whole_call(language, caller, spoken):
    hello, nod, *answers = caller
    welcome = "la " * 12 + "la."
    llm = ScriptedLlm(welcome, [3500, *booking(3)], booking(4), "Ok.")
    async with calling(Bot(llm=llm, tts=ScriptedTts(), tools=[mesa], language=language)) as call:
        await call.speak(hello, 0, 500)
        await call.speak(nod, 1500, 1900)
        for answer in answers:
            assert "executed" not in [it.state for it in call.actions]
            await says(call, answer)
    assert call.outcomes[0] == "completed"
    assert [text for role, text in call.said if role == "user"] == [hello, *answers]
    heard = "".join(call.bot.tts.texts).replace(" ", "")
    assert heard == "".join([welcome, *spoken, "Ok."]).replace(" ", "")
    assert [it.state for it in call.actions] == ["cancelled", "executed"]


def italian(*answers, **settings):
    book = tool(read_back=lambda language, **_: f"Prenoto ({language})?")(mesa)
    llm = ScriptedLlm(*answers or [booking(3)], "Ok.")
    return Bot(llm=llm, tts=ScriptedTts(), tools=[book], language="it", messages=SILENT, **settings)


async def agrees_in_italian(read_back, answer):
    return (read_back, answer) == ("Prenoto (it)?", "Sì")


@pytest.mark.parametrize(
    ("consent", "answer", "runs"),
    [
        (ConsentJudge(), "Sì", False),
        (ConsentJudge(), "Yes, OK", False),
        (ConsentJudge(yes=["sì"]), "Sì", True),
        (ConsentJudge(unclear=agrees_in_italian), "Sì", True),
        (ConsentJudge(unclear=agrees_in_italian), "No", False),
    ],
)
@virtual
async def test_a_language_with_no_file_needs_words_or_a_judge_to_confirm(consent, answer, runs):
    async with calling(italian(consent=consent)) as call:
        await says(call, "Un tavolo")
        await says(call, answer)
    assert (call.actions[0].state == "executed") == runs


@virtual
async def test_an_action_is_not_repeated_without_words_to_warn_of_it():
    again = [booking(3), "Ok."]
    async with calling(italian(*again, *again, *again, consent=ConsentJudge(yes=["sì"]))) as call:
        for text in ("Un tavolo", "Sì", "Ancora", "Ancora una volta", "Sì"):
            await says(call, text)
    assert [it.state for it in call.actions] == ["executed"]
    assert "cannot be repeated" in call.all(ToolCall)[-1].problem


def test_english_is_never_spoken_in_place_of_a_missing_language():
    with pytest.raises(ConfigError, match="language it has no message for idle, timeout"):
        Bot(language="it", messages={"waiting": "Un attimo."})
    with pytest.raises(ConfigError, match=r"tool mesa: language it .*\[read_back\]"):
        Bot(language="it", messages=SILENT, tools=[mesa])
    phone = italian(asr=Deepgram(url=LOCAL), vad=False)
    with pytest.raises(ConfigError, match=r"language it .*\[disclosure\]"):
        twilio_app(phone, auth_token="t", public_url="https://a.invalid")


def test_one_judge_and_listener_serve_bots_of_several_languages():
    spanish = Bot(language="es", consent=ConsentJudge(), listener=Listener())
    german = replace(spanish, language="de")
    assert [it.consent.judge("ja") for it in (spanish, german)] == ["other", "yes"]


def test_a_bot_file_names_a_language_file_beside_it(tmp_path):
    messages = "".join(f'{notice} = "{notice} ca"\n' for notice in SILENT)
    (tmp_path / "ca.toml").write_text(
        f'code = "CA"\nalso_understands = ["es"]\n[consent]\nyes = ["d\'acord"]\n'
        f"[messages]\n{messages}"
    )
    llm = '[llm]\nprovider = "openai"\nmodel = "m"\nurl = "http://127.0.0.1:1"'
    (tmp_path / "bot.toml").write_text(f'language = "ca.toml"\n{llm}')
    for bot in (
        load_bot(str(tmp_path / "bot.toml")),
        Bot(language=load_language(tmp_path / "ca.toml")),
    ):
        assert (bot.spoken_language.code, bot.message("idle")) == ("ca", "idle ca")
        assert [bot.consent.judge(it) for it in ("D'acord", "Vale", "Yes")] == [
            "yes",
            "yes",
            "other",
        ]


@pytest.mark.parametrize(
    ("bots", "own", "sent"),
    [
        ({}, None, ("en", "en")),
        ({"language": "pt-br"}, None, ("pt-BR", "pt")),
        ({"language": "es-MX"}, None, ("es", "es")),
        ({"language": "es"}, "en", ("en", "en")),
    ],
)
@virtual
async def test_the_language_reaches_deepgram_and_cartesia(bots, own, sent):
    asr, tts = SimulatedDeepgram(), SimulatedCartesia()
    bot = Bot(
        asr=asr.provider(language=own),
        llm=ScriptedLlm(),
        tts=tts.provider(voice="v", language=own),
        vad=False,
        **bots,
    )
    async with calling(bot) as call:
        await call.say("Hola").finished()
    assert (*asr.queries[0]["language"], tts.received[0]["language"]) == sent


@pytest.mark.parametrize(
    ("bots", "own", "sent"),
    [({}, None, None), ({"language": "pt-BR"}, None, "pt"), ({"language": "es"}, "fr", "fr")],
)
async def test_the_language_reaches_openais_transcription(bots, own, sent):
    server = SimulatedOpenAI(transcripts=[Transcript("Oi")])
    async with server.serve() as url:
        asr = OpenAITranscription("m", url=url, language=own)
        async with calling(Bot(asr=asr, llm=(llm := ScriptedLlm()), vad=False, **bots)) as call:
            call.hear(voice(99, 600, 16_000) + bytes(32_000))
            with anyio.fail_after(10):
                while not llm.requests:
                    await anyio.sleep(0.02)
    assert server.uploads[0].body.get("language") == sent


@pytest.mark.parametrize(
    ("provider", "hint"),
    [(Gemini, '"languageCodes":["pt-BR"]'), (OpenAIRealtime, '"language":"pt"')],
)
def test_the_language_reaches_a_realtime_model(provider, hint):
    def setup(model, **settings):
        return Bot(realtime=model, **settings).in_language(model).codec().encode(Setup())[0]

    shared = provider(url=LOCAL)
    assert hint in setup(shared, language="pt-BR")
    assert '"language' not in setup(shared)
    assert '"language' not in setup(provider(url=LOCAL, language=""), language="pt-BR")


@virtual
async def test_a_call_connects_in_the_bots_language():
    server = SimulatedGemini()
    async with calling(Bot(realtime=server.provider(), language="ko")) as call:
        await call.at(1000)
    assert server.setups[0]["inputAudioTranscription"] == {"languageCodes": ["ko"]}


def test_a_service_that_lacks_the_language_is_refused_at_once():
    with pytest.raises(ConfigError, match="only English: for es"):
        Bot(asr=Deepgram("flux-general-en", url=LOCAL), llm=ScriptedLlm(), language="es")


@virtual
async def test_the_documented_file_makes_a_call(tmp_path):
    page = (Path(__file__).parents[2] / "docs/guides/languages.md").read_text(encoding="utf-8")
    (path := tmp_path / "it.toml").write_text(page.split("```toml")[1].split("```")[0], "utf-8")
    llm = ScriptedLlm(booking(2), "Fatto.")
    bot = Bot(llm=llm, tts=ScriptedTts(), tools=[mesa], language=load_language(path))
    async with calling(bot) as call:
        await says(call, "Un tavolo per due")
        await says(call, "Va benissimo, grazie mille")
    assert call.actions[0].call.read_back == "Procedo con mesa: personas è 2, terraza è no?"
    assert call.actions[0].state == "executed"
