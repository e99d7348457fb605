import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
import trustme
from google import genai
from google.genai import errors, types

from orchestrator.errors import ServiceError
from orchestrator.providers.gemini import Gemini
from orchestrator.runtime.ports import Ask, AudioEnd, Image, Samples, Setup, ToolAnswer
from orchestrator.testing.gemini import ReceivedCue, Reply, SimulatedGemini
from orchestrator.testing.voice import voice, voices_in
from turn_events import inputs as ev

LOUD = Samples(voice(1, 100, 16000), 16000)
QUIET = Samples(bytes(16000), 16000)


class Client:
    def __init__(self, socket, codec):
        self.socket, self.codec, self.seen = socket, codec, []
        self.start = asyncio.get_running_loop().time()

    async def send(self, *commands, then_ms=10_000):
        for command in commands:
            await self.socket.send(self.codec.encode(command)[0])
        with suppress(TimeoutError):
            async with asyncio.timeout(then_ms / 1000):
                while True:
                    found = self.codec.decode(await self.socket.recv())
                    ms = round((asyncio.get_running_loop().time() - self.start) * 1000)
                    self.seen += [(ms, event) for event in found]

    def all(self, kind):
        return [event for _, event in self.seen if isinstance(event, kind)]

    def times(self, kind):
        return [ms for ms, event in self.seen if isinstance(event, kind)]

    def voices(self):
        return voices_in(b"".join(chunk.pcm for chunk in self.all(Samples)))


@asynccontextmanager
async def connected(provider):
    async with provider.connect() as socket:
        client = Client(socket, provider.codec())
        await socket.send(client.codec.encode(Setup())[0])
        assert await socket.recv() == b'{"setupComplete":{}}'
        yield client


@pytest.mark.parametrize(
    ("complete", "first_audio", "completions"),
    [
        ("late", 400, [1600]),
        ("prompt", 400, [690]),
        ("early", 1000, [0]),
        ("doubled", 400, [690, 740]),
        ("missing", 400, []),
    ],
)
async def test_when_turn_complete_comes(complete, first_audio, completions):
    text = "It is a goal! ゴール "
    async with connected(SimulatedGemini([Reply(text, complete=complete)]).provider()) as client:
        await client.send(Ask(1, "Go"))
    assert client.times(ev.TurnComplete) == client.times(ev.Usage) == completions
    assert client.times(Samples) == list(range(first_audio, first_audio + 300, 10))
    assert client.voices() == [(1, 1200)]
    assert "".join(chunk.text for chunk in client.all(ev.TextChunk)) == text


@pytest.mark.parametrize(
    ("mode", "complete", "second_at", "first_ms", "cuts", "completions"),
    [
        ("cut", "late", 100, 0, 1, [100, 1700]),
        ("cut", "late", 495, 400, 1, [495, 2095]),
        ("cut", "late", 1000, 1200, 1, [1000, 2600]),
        ("cut", "missing", 3000, 1200, 1, [3000, 4600]),
        ("cut", "early", 500, 1200, 0, [0, 2890]),
        ("queue", "late", 100, 1200, 0, [1600, 3200]),
        ("queue", "missing", 100, 1200, 0, [2290]),
    ],
)
async def test_a_second_cue(mode, complete, second_at, first_ms, cuts, completions):
    sim = SimulatedGemini([Reply(complete=complete), Reply()], mode)
    async with connected(sim.provider(cue_channel="realtime_input")) as client:
        await client.send(Ask(1, "One"), then_ms=second_at)
        await client.send(Ask(2, "Two"))
    assert client.voices() == [(1, first_ms)] * bool(first_ms) + [(2, 1200)]
    assert client.times(ev.ProviderInterrupted) == [second_at] * cuts
    assert client.times(ev.TurnComplete) == completions
    assert sim.cues == [ReceivedCue("One", 0), ReceivedCue("Two", pytest.approx(second_at / 1000))]


async def test_ignored_and_silent_replies_keep_their_numbers():
    sim = SimulatedGemini(lambda cue: Reply(cue, ignore=cue == "a", silent=cue == "b"))
    async with connected(sim.provider()) as client:
        for cue in "abc":
            await client.send(Ask(1, cue))
    assert [chunk.text for chunk in client.all(ev.TextChunk)] == ["b", "c"]
    assert [usage.output_tokens for usage in client.all(ev.Usage)] == [0, 30]
    assert client.voices() == [(3, 1200)]


async def test_a_tool_call_blocks_until_it_is_answered_or_withdrawn():
    sim = SimulatedGemini([Reply(tool=("look", {"order_id": 1}))])
    async with connected(sim.provider()) as client:
        await client.send(Ask(1, "One"))
        assert client.seen == [(400, ev.ToolCall("call-1", "look", '{"order_id":1}'))]
        await client.send(Ask(2, "Two"))
        await client.send(ToolAnswer("call-1", "look", "1"), ToolAnswer("call-2", "look", "2"))
    assert client.all(ev.ToolWithdrawn) == [ev.ToolWithdrawn("call-1")]
    assert client.voices() == [(2, 1200)]
    assert [answer.result for answer in sim.tool_responses] == ["1", "2"]


@pytest.mark.parametrize("ending", [QUIET, AudioEnd()], ids=["silence", "stream end"])
async def test_speech_cuts_the_reply_and_is_answered(ending):
    sim = SimulatedGemini(second_cue="queue", heard="Wait")
    async with connected(sim.provider()) as client:
        await client.send(QUIET, AudioEnd(), Image(b"abc", "image/png"), Ask(1, "Go"), then_ms=495)
        await client.send(LOUD, LOUD, then_ms=505)
        await client.send(ending)
    assert client.times(ev.ProviderInterrupted) == [495]
    assert (1000, ev.UserText("Wait")) in client.seen
    assert client.voices() == [(1, 400), (2, 1200)]
    assert sim.mic_bytes == 22400 + 16000 * (ending is QUIET)
    assert sim.images == [ev.VideoFrame(3, "image/png")]


@pytest.mark.parametrize(
    "frames",
    [
        ["garbage"],
        ['{"clientContent":{}}'],
        ['{"setup":{"model":"bare"}}'],
        ['{"setup":{"model":"models/m","' + "声" * 200 + '":1}}'],
        ['{"setup":{"model":"models/m"}}'] * 2,
    ],
)
async def test_a_bad_setup_is_closed_with_1007(frames):
    sim = SimulatedGemini()
    async with sim.serve() as url:
        for provider in (sim.provider(), Gemini(url=url)):
            async with provider.connect() as socket:
                with pytest.raises(ServiceError, match="1007: Invalid argument"):
                    for frame in frames:
                        await socket.send(frame)
                        await socket.recv()


@pytest.mark.parametrize("in_memory", [True, False])
async def test_many_connections_count_apart_and_leave_no_task(in_memory):
    async def call(provider):
        async with connected(provider) as client:
            await client.send(Ask(1, "One"))
            await client.send(Ask(2, "Two"), then_ms=100)
        return client.voices()

    sim = SimulatedGemini([Reply(audio_ms=80)], api_key="right")
    async with sim.serve() as url:
        provider = sim.provider() if in_memory else Gemini(url=url, api_key="right")
        assert await asyncio.gather(*(call(provider) for _ in range(30))) == [[(1, 80)]] * 30
    assert len(sim.cues) == 60
    assert len(asyncio.all_tasks()) == 1


@asynccontextmanager
async def sdk_session(sim, key, **settings):
    authority = trustme.CA()
    server_tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server_tls)
    client_tls = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    async with sim.serve(server_tls) as url:
        options = {
            "base_url": url.replace("wss", "https"),
            "async_client_args": {"ssl": client_tls},
        }
        client = genai.Client(vertexai=False, api_key=key, http_options=options)
        config = {
            "response_modalities": ["AUDIO"],
            "system_instruction": "Be brief.",
            "output_audio_transcription": {},
            "tools": [{"function_declarations": [{"name": "look", "behavior": "BLOCKING"}]}],
            **settings,
        }
        async with client.aio.live.connect(model="gemini-3.8-live", config=config) as session:
            yield session


async def sdk_turn(session):
    pcm, said, heard = b"", "", ""
    async for message in session.receive():
        if message.tool_call:
            (call,) = message.tool_call.function_calls
            answer = types.FunctionResponse(id=call.id, name=call.name, response=call.args)
            await session.send_tool_response(function_responses=answer)
        elif content := message.server_content:
            pcm += message.data or b""
            said += content.output_transcription.text if content.output_transcription else ""
            heard += content.input_transcription.text if content.input_transcription else ""
    assert message.usage_metadata.response_token_count == 30
    return voices_in(pcm), said, heard


async def test_the_official_sdk_takes_it_for_the_service(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    replies = [Reply("A goal."), Reply("Yes."), Reply("Found.", tool=("look", {"id": 7}))]
    sim = SimulatedGemini(replies, api_key="right")
    async with sdk_session(sim, "right") as session:
        await session.send_client_content(turns={"role": "user", "parts": [{"text": "Go"}]})
        assert await sdk_turn(session) == ([(1, 1200)], "A goal.", "")
        for sound in (LOUD, QUIET):
            blob = types.Blob(data=sound.pcm, mime_type="audio/pcm;rate=16000")
            await session.send_realtime_input(audio=blob)
        assert await sdk_turn(session) == ([(2, 1200)], "Yes.", sim.heard)
        await session.send_realtime_input(text="Look")
        assert await sdk_turn(session) == ([(3, 1200)], "Found.", "")
    assert [cue.text for cue in sim.cues] == ["Go", "Look"]
    assert sim.mic_bytes == 19200
    assert sim.tool_responses == [ev.ToolResult("call-3", '{"id":7}')]

    with pytest.raises(errors.APIError, match="API key not valid"):
        async with sdk_session(sim, "wrong"):
            pass


async def test_the_official_sdk_resumes_a_session(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sim = SimulatedGemini(lifetime_ms=600_000)
    async with sdk_session(sim, "key", session_resumption={}) as session:
        await session.send_realtime_input(text="One")
        await sdk_turn(session)
        messages = session.receive()
        update = (await anext(messages)).session_resumption_update
        assert (await anext(messages)).go_away.time_left == "60.000s"
        with pytest.raises(errors.APIError, match="1008"):
            await anext(messages)
    assert update.resumable
    resumption = {"handle": update.new_handle}
    async with sdk_session(sim, "key", session_resumption=resumption) as session:
        await session.send_realtime_input(text="Two")
        assert await sdk_turn(session) == ([(2, 1200)], "Hello there.", "")
    sim.expire_handles()
    with pytest.raises(errors.APIError, match="1007"):
        async with sdk_session(sim, "key", session_resumption=resumption):
            pass
