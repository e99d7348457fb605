import asyncio
import json

import pytest
from deepgram import AsyncDeepgramClient
from deepgram.environment import DeepgramClientEnvironment
from deepgram.listen.v1 import types as sdk

from orchestrator import ConfigError, ServiceError
from orchestrator.botfile import load_bot
from orchestrator.providers.deepgram import Deepgram
from orchestrator.providers.deepgram.codec import FINALIZE, DeepgramCodec
from orchestrator.testing.deepgram import SimulatedDeepgram
from tests.providers.microphone import RATE, frames, quiet, sound, speak
from tests.runtime.harness import Llm, calling, cascade
from turn_events import Fault, SpeechEnded, SpeechStarted, UserText

LONG = "Reply 1 goes on for a good many words before it comes to an end."
NO_MORE = UserText("")


def result(text, start, end, heard_to=None, **flags):
    words = [{"word": text, "start": start, "end": end}] if text else []
    channel = {"alternatives": [{"transcript": text, "words": words}]}
    return {"type": "Results", "start": 0, "duration": heard_to or end, "channel": channel} | flags


def utterance_end(at):
    return {"type": "UtteranceEnd", "channel": [0, 1], "last_word_end": at}


def decoded(*messages):
    codec = DeepgramCodec()
    return [codec.decode(json.dumps(message)) for message in messages]


def test_an_utterance_with_several_finals_begins_and_ends_once():
    assert decoded(
        result("", 0, 1),
        result("a", 1, 1.5),
        result("a table", 1, 1.8, is_final=True),
        result(LONG, 1.8, 2, is_final=True),
        result("for two", 2, 3, is_final=True, speech_final=True),
        utterance_end(3),
        result("", 0, 9, is_final=True, speech_final=True),
        {"type": "SomethingNew"},
    ) == [
        [],
        [SpeechStarted(), UserText("a", final=False, audio_ms=1000)],
        [UserText("a table", final=False, audio_ms=1000)],
        [UserText(f"a table {LONG}", audio_ms=1000)],
        [SpeechEnded(3000), UserText("for two", audio_ms=2000)],
        *[[]] * 3,
    ]


def test_only_the_utterance_end_of_the_latest_words_ends_speech():
    outputs = decoded(result("yes", 4, 5, is_final=True), *map(utterance_end, (-1, 3, 5, 5)))
    ending = [SpeechEnded(5000), UserText("yes", audio_ms=4000)]
    assert outputs[1:] == [[], [], ending, []]


def test_a_short_final_is_judged_with_the_words_that_follow():
    ending = result("違います", 2, 3, is_final=True, speech_final=True)
    outputs = decoded(result("はい、", 1, 2, is_final=True), ending)
    assert outputs[1][1] == UserText("はい、違います", audio_ms=1000)


def test_a_partial_that_is_left_hanging_is_finalized():
    assert decoded(
        result("yes", 1, 2),
        result("yes", 1, 2, heard_to=4),
        result("yes", 1, 2, heard_to=5),
        result("Yes.", 1, 2.1, is_final=True),
        result("no", 6, 7),
    )[1:] == [
        [UserText("yes", final=False, audio_ms=1000), SpeechEnded(2000), FINALIZE],
        [UserText("yes", final=False, audio_ms=1000)],
        [UserText("Yes.", audio_ms=1000)],
        [SpeechStarted(), UserText("no", final=False, audio_ms=6000)],
    ]


def test_a_sound_with_no_words_ends_by_itself():
    started = {"type": "SpeechStarted", "channel": [0, 1], "timestamp": 1}
    outputs = decoded(started, result("", 0, 2), result("", 0, 3))
    assert outputs == [[SpeechStarted()], [], [SpeechEnded(1000), NO_MORE]]


@pytest.mark.parametrize("frame", ["{", b"\xff", "[]", '{"type":"Results","channel":{}}'])
def test_an_unreadable_frame_is_a_failure_with_a_cause(frame):
    with pytest.raises(ServiceError, match="unreadable Deepgram frame") as raised:
        DeepgramCodec().decode(frame)
    assert raised.value.failure == "malformed"


@pytest.mark.parametrize("ending", ["speech_final", "utterance_end", "never"])
async def test_a_long_question_is_one_turn_however_it_is_ended(ending):
    question = "I would like a table for two people at seven this evening if there is one"
    llm = Llm("Reply 1.")
    async with calling(
        cascade(llm, asr=SimulatedDeepgram(question, ending=ending).provider())
    ) as c:
        await speak(c, quiet(500), sound(4000), quiet(6000))
    assert llm.asked == [[("user", question)]]
    assert c.outcomes == ["completed"]


@pytest.mark.parametrize("options", [{}, {"vad_events": True}])
@pytest.mark.parametrize(
    ("said", "outcomes"),
    [("No, stop it", ["interrupted", "completed"]), ("Uh huh", ["completed"]), ("", ["completed"])],
)
async def test_only_real_words_interrupt(said, outcomes, options):
    asr = SimulatedDeepgram(["Tell me", said]).provider(options=options)
    async with calling(cascade(Llm(LONG, "Reply 2."), asr=asr)) as call:
        await speak(call, sound(600), quiet(2000), sound(800), quiet(12_000))
    assert [turn.outcome for turn in call.turns if turn.notice != "unheard"] == outcomes


async def test_muting_ends_the_speech_and_the_connection_outlasts_it():
    server, llm = SimulatedDeepgram(["One two three four", "Back"]), Llm("Reply 1.")
    async with calling(cascade(llm, asr=server.provider())) as call:
        await speak(call, sound(700))
        call.mute()
        await asyncio.sleep(60)
        call.mute(False)
        await speak(call, sound(300), quiet(3000))
    assert [text for role, text in call.said if role == "user"] == server.heard
    assert len(server.connections) == 1


async def test_a_lost_connection_is_made_again_with_the_speech_in_between():
    server = SimulatedDeepgram("Still there?")
    async with calling(cascade(Llm("Reply 1."), asr=server.provider())) as call:
        await speak(call, quiet(1000))
        server.refuse(1)
        server.drop()
        await speak(call, quiet(100), sound(400), quiet(3000))
    assert call.said[-2:] == [("user", "Still there?"), ("assistant", "Reply 1.")]
    assert [text.audio_ms for text in call.all(UserText) if text.final] == [1100]
    assert len(call.all(Fault)) == 2


async def test_words_heard_before_a_lost_connection_are_answered():
    server, llm = SimulatedDeepgram("One two three"), Llm("Reply 1.")
    async with calling(cascade(llm, asr=server.provider())) as call:
        await speak(call, sound(600))
        server.drop()
        await speak(call, quiet(8000))
    assert llm.asked[0][0] == ("user", "One two three")


async def test_our_frames_are_those_of_the_sdk():
    server = SimulatedDeepgram(api_key="secret")
    options = {"keyterm": ["a&b", "寿司"], "smart_format": True, "vad_events": False}
    async with server.serve() as url:
        asr = Deepgram(url=url, api_key="secret", language="ja", options=options)
        async with calling(cascade(Llm("Reply 1."), asr=asr)) as call:
            await speak(call, sound(400))
            call.end_audio()
            await asyncio.sleep(9)
        settings = {name: got if got[1:] else got[0] for name, got in server.queries[0].items()}
        async with sdk_client(url).listen.v1.connect(**settings):
            pass
    assert server.queries[0] == server.queries[1]
    assert (settings["keyterm"], settings["sample_rate"]) == (["a&b", "寿司"], "16000")
    kinds = sdk.ListenV1Finalize, sdk.ListenV1KeepAlive, sdk.ListenV1CloseStream
    for kind, control in zip(kinds, server.controls, strict=True):
        assert kind.model_validate(control).type == kind.__name__.removeprefix("ListenV1")
    assert server.mic_bytes == len(sound(400))


def sdk_client(url):
    places = DeepgramClientEnvironment(base=url, production=url, agent=url, agent_rest=url)
    return AsyncDeepgramClient(api_key="secret", environment=places)


async def test_the_sdk_takes_the_simulator_for_its_server():
    settings = {"interim_results": "true", "vad_events": "true", "utterance_end_ms": 1000}
    async with (
        SimulatedDeepgram(["Hello there", "Bye"], api_key="secret").serve() as url,
        sdk_client(url).listen.v1.connect(model="nova-3", sample_rate=RATE, **settings) as socket,
    ):
        for frame in frames(sound(800) + quiet(1200) + sound(100)):
            await socket.send_media(frame)
        await socket.send_keep_alive()
        await socket.send_finalize()
        await socket.send_close_stream()
        messages = [message async for message in socket]
    for message in messages:  # The SDK builds its messages without checking them.
        getattr(sdk, f"ListenV1{message.type}").model_validate(message.model_dump())
    assert {m.type for m in messages} == {"SpeechStarted", "Results", "UtteranceEnd", "Metadata"}
    ends = [m for m in messages if m.type == "Results" and (m.speech_final or m.from_finalize)]
    assert [end.channel.alternatives[0].transcript for end in ends] == ["Hello there", "Bye"]


async def test_a_wrong_key_is_named_and_never_shown():
    async with SimulatedDeepgram(api_key="secret").serve() as url:
        asr = Deepgram(url=f"{url}?token=hidden-token", api_key="wrong-key")
        async with calling(cascade(Llm("Reply 1."), asr=asr)) as call:
            await asyncio.sleep(1)
    told = repr(asr) + call.all(Fault)[0].detail
    assert "/v1/listen: HTTP 401: the API key is missing or wrong" in told
    assert "wrong-key" not in told and "hidden-token" not in told


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("", "set the environment variable DEEPGRAM_API_KEY"),
        ('url = "https://example.invalid"', "url must look like wss://"),
        ('url = "ws://a.invalid"\nmodel = "flux-general-en"\nlanguage = "ja"', "only English"),
        ('url = "ws://a.invalid"\noptions = {encoding = "mulaw"}', "cannot set encoding"),
    ],
)
def test_a_bad_setting_is_refused_when_the_bot_is_loaded(setting, cause, tmp_path, monkeypatch):
    monkeypatch.delenv("DEEPGRAM_API_KEY", raising=False)
    llm = '[llm]\nprovider = "openai"\nmodel = "m"\nurl = "http://a.invalid"'
    (path := tmp_path / "bot.toml").write_text(f'{llm}\n[asr]\nprovider = "deepgram"\n{setting}')
    with pytest.raises(ConfigError, match=rf"\[asr\]: .*{cause}"):
        load_bot(str(path))


@pytest.mark.parametrize("at_ms", [1500, 2000, 2600])
async def test_a_yes_is_placed_by_its_own_time_though_it_is_reported_late(at_ms):
    """The question ends at 2000 ms."""
    llm = Llm(
        "Do you have any chest pain? For example a tightness when you climb the stairs.", "Oh."
    )
    async with calling(cascade(llm, asr=SimulatedDeepgram("Yeah").provider())) as call:
        call.cue("Ask")
        await speak(call, quiet(at_ms), sound(300), quiet(6000))
    assert llm.asked[-1][-1] == ("user", "Yeah")


async def test_a_connection_that_stops_answering_is_replaced_and_no_word_is_lost():
    server = SimulatedDeepgram("Still there?")
    async with calling(cascade(Llm("Reply 1."), asr=server.provider())) as call:
        await speak(call, quiet(1000))
        server.hang()
        await speak(call, sound(600), quiet(9000))
    assert call.said == [("user", "Still there?"), ("assistant", "Reply 1.")]
    assert [it.detail for it in call.all(Fault)] == ["Deepgram's connection stopped answering"]
