import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from openai import AsyncOpenAI, AuthenticationError
from openai.types.chat import ChatCompletionChunk
from openai.types.realtime import RealtimeClientEvent, RealtimeServerEvent
from openai.types.realtime.realtime_audio_input_turn_detection import SemanticVad
from pydantic import TypeAdapter

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.openai.realtime import OpenAIRealtime
from orchestrator.providers.openai.realtime.replies import BUSY
from orchestrator.runtime import ports as p
from orchestrator.testing.openai import ChatReply, SimulatedOpenAI
from orchestrator.testing.openai_realtime import Reply, SimulatedRealtime
from orchestrator.testing.voice import RATE, voice, voices_in
from turn_events import inputs as i

CLIENT, SERVER = TypeAdapter(RealtimeClientEvent), TypeAdapter(RealtimeServerEvent)


def validate(models, frame):
    """The SDK's models allow unknown fields, so a misspelt one is looked for here."""

    def unknown(value):
        if isinstance(value, list):
            return [name for each in value for name in unknown(each)]
        if not hasattr(value, "model_extra"):
            return []
        return [*value.model_extra, *unknown(list(vars(value).values()))]

    assert unknown(models.validate_json(frame)) == [], frame


class Call:
    """Drives a provider as a session does, and checks each frame against the SDK's models."""

    def __init__(self, codec, socket):
        self.codec, self.socket, self.events = codec, socket, []

    async def do(self, *commands):
        for command in commands:
            for frame in self.codec.encode(command):
                await self.send(frame)

    async def send(self, frame):
        validate(CLIENT, frame)
        await self.socket.send(frame)

    async def until(self, reached):
        async with asyncio.timeout(30):
            while not reached():
                validate(SERVER, frame := await self.socket.recv())
                for meaning in self.codec.decode(frame):
                    if isinstance(meaning, str):
                        await self.send(meaning)
                    else:
                        self.events.append(meaning)

    async def see(self, event):
        await self.until(lambda: event in self.events)

    def each(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def voices(self, request):
        return voices_in(b"".join(s.pcm for s in self.each(p.Samples) if s.request == request))


@asynccontextmanager
async def calling(provider, **setup):
    async with provider.connect() as socket:
        call = Call(provider.codec(), socket)
        await call.do(p.Setup(**setup))
        await call.see(i.Connected())
        yield call


def history(server):
    return [(item.role, item.text, item.audio_ms) for item in server.conversation.items]


@pytest.mark.parametrize(("setting", "eagerness"), [(True, "auto"), ("low", "low")])
def test_semantic_vad_is_one_setting(setting, eagerness):
    [setup] = OpenAIRealtime(api_key="k", semantic_vad=setting).codec().encode(p.Setup())
    detection = json.loads(setup)["session"]["audio"]["input"]["turn_detection"]
    assert SemanticVad.model_validate(detection) == SemanticVad(
        type="semantic_vad", eagerness=eagerness, create_response=False, interrupt_response=False
    )
    with pytest.raises(ConfigError, match="semantic_vad must be true, low, medium or high"):
        OpenAIRealtime(api_key="k", semantic_vad="quick")


async def test_a_tool_round_over_a_real_socket():
    replies = [Reply("", tools=[("weather", {"city": "Oslo"})]), Reply(["Well.", "Fog."], 400)]
    server = SimulatedRealtime(replies, api_key="Tok3n")
    semantic = {"audio": {"input": {"turn_detection": {"type": "semantic_vad"}}}}
    async with server.serve() as url:
        provider = OpenAIRealtime("m", url=url, api_key="Tok3n", voice="marin", options=semantic)
        async with calling(
            provider, instructions="Hi", tools=[i.ToolDeclaration("weather")]
        ) as call:
            await call.do(p.Image(b"png", "image/png"), p.Ask(1, "Weather?"))
            await call.see(i.TurnComplete(1))
            assert call.each(i.ToolCall) == [
                i.ToolCall("call-1-0", "weather", '{"city":"Oslo"}', 1)
            ]
            await call.do(p.ToolAnswer("call-1-0", "weather", '"fog"'), p.Ask(2))
            await call.see(i.TurnComplete(2))
        with pytest.raises(ServiceError) as refused:
            async with OpenAIRealtime("m", url=url, api_key="other").connect():
                pass
    assert refused.value.failure == "auth"
    assert call.voices(2) == [(2, 800)]
    assert "".join(chunk.text for chunk in call.each(i.TextChunk)) == "Well. Fog."
    assert [text for _, text, _ in history(server)[1:4]] == ["Weather?", '{"city":"Oslo"}', '"fog"']
    audio = server.conversation.received[0]["session"]["audio"]
    passive = {"create_response": False, "interrupt_response": False}
    assert audio["input"]["turn_detection"] == {"type": "semantic_vad", **passive}
    assert audio["output"]["voice"] == "marin"


async def test_after_a_barge_in_the_server_holds_only_what_was_heard():
    server = SimulatedRealtime([Reply(["A.", "B.", "C."], 400), Reply("New.", 200)])
    async with calling(server.provider()) as call:
        await call.do(p.Ask(1, "One"))
        await call.until(lambda: call.voices(1) == [(1, 760)])
        await call.do(p.Cancel(1), p.KeepHeard(1, 48 * 500), p.Ask(2, "Two"))
        await call.see(i.TurnComplete(2))
    assert call.voices(1) == [(1, 840)]
    assert i.ProviderInterrupted(1) in call.events
    assert server.conversation.errors == [BUSY]
    assert not call.each(i.Fault | i.RequestFailed)
    assert history(server) == [
        ("user", "One", 0),
        ("assistant", "A.", 400),
        ("assistant", "", 100),
        ("user", "Two", 0),
        ("assistant", "New.", 200),
    ]


@pytest.mark.parametrize("started", [False, True])
async def test_a_reply_cut_before_its_audio_leaves_nothing(started):
    server = SimulatedRealtime()
    async with calling(server.provider()) as call:
        await call.do(p.Ask(1, "One"))
        if started:
            await call.see(i.ReplyStarted(1))
        await call.do(p.Cancel(1), p.KeepHeard(1, 0), p.Ask(2, "Two"))
        await call.see(i.TurnComplete(2))
    assert not call.each(i.Fault | i.RequestFailed)
    assert [text for _, text, _ in history(server)] == ["One", "Two", "Hello there."]


async def test_speech_is_transcribed_and_a_backchannel_is_forgotten():
    server = SimulatedRealtime(heard=["Uh huh", None])
    silence, sound = p.Samples(bytes(48_000), RATE), p.Samples(voice(1, 300), RATE)
    async with calling(server.provider()) as call:
        await call.do(silence, sound, silence)
        await call.see(i.UserText("Uh huh", audio_ms=1000))
        assert call.events[1:-1] == [
            i.SpeechStarted(),
            i.SpeechEnded(2300),
            i.UserText("Uh", final=False, audio_ms=1000),
            i.UserText("Uh huh", final=False, audio_ms=1000),
        ]
        await call.do(p.ForgetSpeech(1000), sound)
        await call.until(lambda: len(call.each(i.SpeechStarted)) == 2)
        await call.do(p.AudioEnd())
        await call.see(i.UserText("", audio_ms=2300))
    assert len(call.each(i.SpeechEnded)) == 2
    assert history(server) == [("user", "", 300)]


@pytest.mark.parametrize(
    ("status", "ending"),
    [
        ("incomplete", i.TurnComplete(1, why="max_output_tokens")),
        ("failed", i.RequestFailed("service", "server_error", 1)),
    ],
)
async def test_a_reply_that_ends_badly(status, ending):
    async with calling(SimulatedRealtime([Reply(status=status)]).provider()) as call:
        await call.do(p.Ask(1, "One"))
        await call.see(ending)
    assert call.events[-2:] == [i.Usage(2, 30, 1), ending]


async def test_the_official_client_talks_to_the_realtime_simulator_which_refuses_bad_truncates():
    server = SimulatedRealtime([Reply(audio_ms=200)])
    async with (
        server.serve() as url,
        AsyncOpenAI(api_key="none", base_url=url.replace("ws", "http")) as client,
        client.realtime.connect(model="m", websocket_connection_options={"proxy": None}) as line,
    ):

        async def until(kind):
            return await anext(event async for event in line if event.type == kind)

        async def truncate(ms):
            await line.conversation.item.truncate(item_id=item, content_index=0, audio_end_ms=ms)

        await line.response.create()
        item = (await until("response.output_item.added")).item.id
        await truncate(0)
        assert (await until("error")).error.code == "unsupported_content_type"
        done = await until("response.done")
        assert done.response.output[0].content[0].transcript == "Hello there."
        await truncate(201)
        assert "already shorter than" in (await until("error")).error.message
        await truncate(200)
        assert (await until("conversation.item.truncated")).audio_end_ms == 200


def test_the_official_client_talks_to_the_http_simulator():
    async def talk():
        reply = ChatReply("Let me see.", tools=[("weather", {"city": "Oslo"})], first_ms=0)
        server = SimulatedOpenAI([reply], api_key="Tok3n")
        async with server.serve() as url, AsyncOpenAI(api_key="Tok3n", base_url=url) as client:
            asked = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
            usage = {"include_usage": True}
            async with client.chat.completions.stream(**asked, stream_options=usage) as stream:
                async for event in stream:
                    if event.type == "chunk":
                        ChatCompletionChunk.model_validate(event.chunk.to_dict())
                message = (await stream.get_final_completion()).choices[0].message
            assert message.content == "Let me see."
            assert json.loads(message.tool_calls[0].function.arguments) == {"city": "Oslo"}
            speech = await client.audio.speech.create(
                model="m", voice="v", input="Hello", response_format="pcm"
            )
            assert voices_in(speech.content) == [(1, 300)]
            upload = {"model": "m", "file": ("a.wav", b"RIFF\r\n\xff\n"), "languages": ["en"]}
            assert (await client.audio.transcriptions.create(**upload)).text == "Can you hear me?"
            events = await client.audio.transcriptions.create(**upload, stream=True)
            assert [event async for event in events][-1].text == "Can you hear me?"
            form = {"model": "m", "file": b"RIFF\r\n\xff\n", "languages[]": "en"}
            assert server.uploads[0].body == form
            with pytest.raises(AuthenticationError):
                await client.with_options(api_key="other").chat.completions.create(**asked)

    asyncio.run(talk())  # The client uses threads, which the virtual clock does not wait for.
