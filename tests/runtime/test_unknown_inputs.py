"""An object that is not one of the inputs is refused wherever it comes in, and the call goes on."""

import asyncio

import pytest

from orchestrator import Bot
from orchestrator.testing.gemini import Reply, SimulatedGemini
from tests.runtime.harness import Llm, Tts, calling, cascade
from turn_events import (
    Connected,
    Disconnected,
    Fault,
    Input,
    RequestFailed,
    SessionEnded,
    Thinking,
    ToolCall,
    TurnEnded,
    UserText,
)

ONE = "Reply 1 comes here."


class Novel(Input):
    pass


class MyText(UserText):
    pass


class MyCall(ToolCall):
    pass


class MyThinking(Thinking):
    pass


pytestmark = pytest.mark.parametrize(
    "stranger",
    [
        Novel(),
        MyText("hello"),
        MyCall("c", "look", "{}"),
        MyThinking(),
        Input(),
        SessionEnded("closed"),
        TurnEnded,
        {"type": "interrupt"},
    ],
    ids=lambda it: type(it).__name__,
)


def refused(source, stranger):
    given = "the class TurnEnded" if stranger is TurnEnded else f"a {type(stranger).__name__}"
    return f"{source} cannot give {given}"


async def test_from_the_application_it_raises(stranger):
    async with calling(cascade(Llm(ONE))) as call:
        with pytest.raises(TypeError, match=refused("an application", stranger)):
            call.append(stranger)
        assert (await call.cue("go").finished()).outcome == "completed"


async def test_from_a_codec_it_is_a_fault_and_the_connection_stays(stranger, caplog, monkeypatch):
    provider = SimulatedGemini([Reply(ONE)]).provider()
    codec = type(provider.codec())
    decode = codec.decode
    monkeypatch.setattr(codec, "decode", lambda self, frame: [stranger, *decode(self, frame)])
    async with calling(Bot(realtime=provider)) as call:
        assert (await call.cue("go").finished()).heard_text == ONE
    assert {(it.part, it.detail) for it in call.all(Fault)} == {
        ("frame", "the codec raised TypeError")
    }
    assert (len(call.all(Connected)), call.all(Disconnected)) == (1, [])
    assert refused("a codec", stranger) in caplog.text


async def test_from_an_asr_it_restarts_the_asr(stranger, caplog):
    results = iter([stranger, UserText("Who scored?", end_of_turn=True)])

    async def asr(microphone):
        with pytest.raises(TypeError, match=refused("an ASR", stranger)):
            microphone.emit(stranger)
        yield next(results)

    async with calling(cascade(Llm(ONE), asr=asr)) as call:
        await asyncio.sleep(10)
    assert [it.part for it in call.all(Fault)] == ["asr"]
    assert call.said[-2:] == [("user", "Who scored?"), ("assistant", ONE)]
    assert refused("an ASR", stranger) in caplog.text


@pytest.mark.parametrize("role", ["LLM", "TTS"])
async def test_from_an_llm_or_a_tts_it_fails_only_that_request(stranger, role):
    async def broken(asked):
        yield stranger

    bot = {
        "LLM": cascade(broken, fallback_llm=Llm(ONE)),
        "TTS": cascade(Llm(ONE), broken, fallback_tts=Tts()),
    }[role]
    async with calling(bot) as call:
        assert (await call.cue("go").finished()).heard_text == ONE
    assert {it.detail for it in call.all(RequestFailed)} == {f"the {role} raised TypeError"}
