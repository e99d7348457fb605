import asyncio
import json

import pytest
from deepgram.listen.v2 import types as sdk

from orchestrator import ServiceError
from orchestrator.providers.deepgram import Deepgram
from orchestrator.providers.deepgram.flux import FluxCodec
from orchestrator.providers.segmenter import LevelDetector
from orchestrator.testing.deepgram import SimulatedDeepgram
from tests.providers.deepgram.test_deepgram import LONG, sdk_client
from tests.providers.microphone import RATE, frames, quiet, sound, speak
from tests.runtime.harness import Llm, calling, cascade
from turn_events import Fault, SpeechEnded, SpeechStarted, TurnEstimate, UserCommitted, UserText

FLUX = "flux-general-en"
with_and_without_vad = pytest.mark.parametrize("vad", [LevelDetector, False])


def bot(server, *replies, vad=False):
    asr = server.provider(model=FLUX)
    return cascade(Llm(*replies or ["Reply 1."]), asr=asr, vad=vad, policy={"endpoint_ms": 1200})


def user_turns(call):
    return [text for role, text in call.said if role == "user"]


def info(event, text, confidence=0.1, word_s=None):
    words = [
        {"word": word} | ({"start": n * word_s, "end": (n + 1) * word_s} if word_s else {})
        for n, word in enumerate(text.split())
    ]
    fields = {"transcript": text, "words": words, "end_of_turn_confidence": confidence}
    return json.dumps({"type": "TurnInfo", "event": event, **fields})


def test_a_turn_that_resumes_gives_each_word_in_one_final():
    messages = [
        info("Update", ""),
        info("StartOfTurn", "For"),
        info("Update", "For"),
        info("EagerEndOfTurn", "For two,", 0.5),
        info("Update", "For two,", 0.6),
        info("TurnResumed", "For two, at"),
        info("EagerEndOfTurn", "For two, at six.", 0.6),
        info("EndOfTurn", "For two, at six.", 7),
        '{"type":"Warning","code":"NEW"}',
        info("EndOfTurn", "Bye.", 0.8),
    ]
    assert list(map(FluxCodec().decode, messages)) == [
        [],
        [SpeechStarted(), UserText("For", final=False)],
        [],
        [SpeechEnded(), TurnEstimate(0.5), UserText("For two,")],
        [TurnEstimate(0.6)],
        [SpeechStarted(), UserText("at", final=False)],
        [SpeechEnded(), TurnEstimate(0.6), UserText("at six.")],
        [TurnEstimate(1)],
        [],
        [SpeechStarted(), SpeechEnded(), TurnEstimate(0.8), UserText("Bye.")],
    ]


@pytest.mark.parametrize(
    ("early", "revised", "added"),
    [
        ("For four.", "For fourteen people.", "fourteen people."),
        ("For fourteen.", "For four people.", "four people."),
        ("I can.", "I can't come.", "can't come."),
        ("Yes.", "Yesterday.", "Yesterday."),
        ("To Kyoto, please.", "To Tokyo, please.", "Tokyo, please."),
        ("My e mail.", "My email is new.", "is new."),
        ("Checkout.", "check out, at ten.", "at ten."),
    ],
)
async def test_a_revision_after_an_early_end_reaches_the_model(early, revised, added):
    async def asr(microphone):
        codec = FluxCodec()
        for event, text in [
            *[("StartOfTurn", early), ("EagerEndOfTurn", early)],
            *[("TurnResumed", revised), ("EagerEndOfTurn", revised), ("EndOfTurn", revised)],
        ]:
            await asyncio.sleep(0.2)
            for heard in codec.decode(info(event, text, word_s=0.1)):
                yield heard
        await asyncio.Event().wait()

    async with calling(cascade(llm := Llm("Reply 1."), asr=asr, vad=False)) as call:
        await speak(call, quiet(5000))
    assert llm.asked[-1] == [("user", f"{early} {added}")]


def test_an_error_is_a_failure_with_its_cause():
    with pytest.raises(ServiceError, match="Deepgram failed: No credit"):
        FluxCodec().decode('{"type":"Error","code":"X","description":"No credit"}')


@with_and_without_vad
async def test_the_wait_follows_the_confidence(vad, monkeypatch):
    waits = []
    for confidence in (0.99, 0.5, 0.01):
        monkeypatch.setattr("orchestrator.testing.flux.UNFINISHED", confidence)
        async with calling(bot(SimulatedDeepgram("Dark blue"), vad=vad)) as call:
            await speak(call, sound(600), quiet(4000))
        assert (user_turns(call), call.all(TurnEstimate)[0].finished) == (["Dark blue"], confidence)
        waits.append(call.all(UserCommitted)[0].t // 1000 - 600)
    assert waits[0] < 500 < waits[1] < waits[2] <= 2500


@with_and_without_vad
async def test_pauses_inside_a_turn_lose_and_double_no_word(vad):
    server = SimulatedDeepgram(["For two,", "at", "seven or", "eight."])
    gaps = [(600, 400), (300, 300), (600, 1200), (300, 3000)]
    async with calling(bot(server, vad=vad)) as call:
        await speak(call, *(sound(ms) + quiet(gap) for ms, gap in gaps))
    assert (user_turns(call), len(call.all(UserCommitted))) == ([" ".join(server.heard)], 1)
    assert {control["type"] for control in server.controls} <= {"CloseStream"}


@with_and_without_vad
@pytest.mark.parametrize(
    ("said", "outcomes"), [("No, stop.", ["interrupted", "completed"]), ("Uh huh.", ["completed"])]
)
async def test_only_real_words_interrupt(said, outcomes, vad):
    async with calling(bot(SimulatedDeepgram(said), LONG, "Reply 2.", vad=vad)) as call:
        call.cue("Explain")
        await speak(call, quiet(1000), sound(600), quiet(8000))
    assert call.outcomes == outcomes


async def test_a_mute_ends_the_turn_and_the_connection_outlasts_it():
    server = SimulatedDeepgram(["One two three four", "Back."])
    async with calling(bot(server)) as call:
        await speak(call, sound(700))
        call.mute()
        await asyncio.sleep(60)
        call.mute(False)
        await speak(call, sound(300), quiet(3000))
    assert (user_turns(call), call.all(Fault)) == (server.heard, [])
    assert sdk.ListenV2ForceEndTurn.model_validate(server.controls[0])


async def test_the_sdk_builds_our_query_and_takes_the_simulator_for_its_server():
    server = SimulatedDeepgram(["For two,", "at six.", "And then"], api_key="secret")
    async with server.serve() as url:
        asr = Deepgram("flux-general-multi", url=url, api_key="secret", language="ja")
        async with calling(cascade(Llm("Reply 1."), asr=asr)):
            await asyncio.sleep(1)
        settings = {name: value for name, [value] in server.queries[0].items()}
        async with sdk_client(url).listen.v2.connect(**settings) as socket:
            for frame in frames((sound(600) + quiet(400)) * 2 + sound(400)):
                await socket.send_media(frame)
            for _ in range(2):
                await socket.send_force_end_turn()
            await socket.send_close_stream()
            messages = [message async for message in socket]
    assert server.queries[0] == server.queries[1]
    assert (settings["language_hint"], settings["sample_rate"]) == ("ja", str(RATE))
    assert "/v2/listen" in repr(asr)
    for message in messages:  # The SDK builds its messages without checking them.
        getattr(sdk, f"ListenV2{message.type}").model_validate(message.model_dump())
    assert [
        getattr(m, "event", m.type) for m in messages if getattr(m, "event", 0) != "Update"
    ] == [
        *("Connected", "StartOfTurn", "EagerEndOfTurn", "TurnResumed", "EagerEndOfTurn"),
        *("EndOfTurn", "StartOfTurn", "EndOfTurn", "Warning"),
    ]
