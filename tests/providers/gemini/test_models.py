"""What Gemini's models do differently, in whole calls against the simulator."""

import asyncio
import json

import pytest

from orchestrator import Bot, ServiceError, tool
from orchestrator.providers.gemini import GeminiCodec
from orchestrator.runtime.ports import Ask, Image, Setup, ToolAnswer
from orchestrator.testing.gemini import Reply, SimulatedGemini
from tests.providers.test_reconnecting import calling as connecting
from tests.providers.test_reconnecting import of, said
from tests.runtime.harness import calling
from turn_events import inputs as i

EXTENDED = "gemini-3.8-live-extended-thinking"
HIGH = {"generation_config": {"thinking_config": {"thinking_level": "high"}}}
LOOK = i.ToolDeclaration("look")


def parts_of(codec, text="Go"):
    (turn,) = json.loads(codec.encode(Ask(1, text))[0])["clientContent"]["turns"]
    return [next(iter(part)) for part in turn["parts"]]


async def test_a_cue_carries_a_recent_picture_once():
    codec, picture = GeminiCodec(), Image(b"jpeg", "image/jpeg")
    codec.encode(picture)
    assert [parts_of(codec), parts_of(codec)] == [["inlineData", "text"], ["text"]]
    codec.encode(picture)
    await asyncio.sleep(11)
    assert parts_of(codec) == ["text"]
    codec.encode(picture)
    codec.encode(Setup(fresh=True))
    assert parts_of(codec) == ["text"]


async def test_the_simulator_is_blind_to_video_that_comes_just_before_a_cue():
    server = SimulatedGemini()
    async with connecting(server) as call, call.connection():
        await call.do(Image(b"jpeg", "image/jpeg"), then_ms=0)
        for _ in range(2):
            await call.send(GeminiCodec().encode(Ask(1, "Go")))
            await asyncio.sleep(2)
    assert [cue.picture for cue in server.cues] == [None, b"jpeg"]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("gemini-3.1-flash-live-preview", HIGH),
        ("gemini-3.8-live", {}),
        (EXTENDED, {}),
        (EXTENDED, HIGH),
        ("gemini-4-live", {}),
        ("gemini-4-live", HIGH),
        ("gemini-live-1", {}),
    ],
)
@pytest.mark.parametrize("silent", [False, True])
async def test_speech_long_after_a_fast_tool_belongs_to_its_turn(model, options, silent):
    @tool(read_only=True, silent=silent)
    async def look() -> int:
        """Look."""
        return 7

    server = SimulatedGemini([Reply("Seven.", first_audio_ms=1800, tool=("look", {}))])
    bot = Bot(realtime=server.provider(model=model, options=options), tools=[look])
    async with calling(bot) as call:
        turn = await call.cue("Go").finished()
    assert (len(server.connections), call.all(i.Disconnected)) == (1, [])
    assert silent or (turn.outcome, turn.heard_text) == ("completed", "Seven.")


async def test_only_a_tool_that_does_not_block_can_be_silent():
    server = SimulatedGemini([Reply(tool=("look", {}))])
    for silent, words in ((frozenset({"look"}), ""), (frozenset(), "Hello there.")):
        async with connecting(server) as call:
            call.codec = GeminiCodec("gemini-3.8-live")
            async with call.connection(tools=[LOOK], silent_tools=silent):
                events = await call.do(Ask(1, "Go"))
                assert len(of(i.TurnComplete, events)) == len(silent)
                answer = ToolAnswer(of(i.ToolCall, events)[0].call, "look", "7", silent=True)
                assert said(await call.do(answer))[0] == words


def declaring(**fields):
    return {"tools": [{"functionDeclarations": [{"name": "f", **fields}]}]}


@pytest.mark.parametrize(
    ("model", "fields", "why"),
    [
        (EXTENDED, {}, "needs a thinking level"),
        ("gemini-4-live", HIGH | declaring(behavior="BLOCKING"), "no BLOCKING"),
        ("gemini-4-live", HIGH, "no scheduling"),
        ("any", declaring(parameters={"properties": {"x": {"enum": [""]}}}), "empty string"),
    ],
)
async def test_the_simulator_refuses_what_the_model_does(model, fields, why):
    answer = {"functionResponses": [{"id": "c", "scheduling": "SILENT"}]}
    with pytest.raises(ServiceError, match=f"1007.*{why}"):
        async with SimulatedGemini().provider().connect() as socket, asyncio.timeout(5):
            await socket.send(json.dumps({"setup": {"model": f"models/{model}", **fields}}))
            await socket.recv()
            await socket.send(json.dumps({"toolResponse": answer}))
            await socket.recv()


@pytest.mark.parametrize("model", ["gemini-3.1-flash-live-preview", "gemini-3.8-live"])
@pytest.mark.parametrize("tool_s", [0.7, 3])
async def test_a_result_is_spoken_after_a_drop_during_its_call(model, tool_s):
    @tool(read_only=True)
    async def look() -> int:
        """Look."""
        await asyncio.sleep(tool_s)
        return 7

    server = SimulatedGemini([Reply(tool=("look", {})), Reply("Seven.", first_audio_ms=1800)])
    async with calling(Bot(realtime=server.provider(model=model), tools=[look])) as call:
        call.cue("Go")
        await call.at(1000)
        server.drop()
        await call.at(9000)
    assert server.connections[1].resumed
    assert call.said[-1] == ("assistant", "Seven.")
    assert len(call.all(i.TurnComplete)) == 1


def test_lost_calls_are_closed_until_a_handle_covers_that():
    def closed(*frames):
        for frame in frames:
            codec.decode(json.dumps(frame))
        codec.encode(Setup())
        *sent, _ = codec.decode('{"setupComplete":{}}')
        return [it["id"] for f in sent for it in json.loads(f)["toolResponse"]["functionResponses"]]

    codec = GeminiCodec("gemini-3.8-live")
    handle = {"sessionResumptionUpdate": {"newHandle": "h", "resumable": True}}
    calls = {"toolCall": {"functionCalls": [{"id": name, "name": "f"} for name in "ab"]}}
    assert closed(handle, calls, {"toolCallCancellation": {"ids": ["b"]}}) == ["a"]
    assert closed(handle) == ["a"]
    assert closed({"serverContent": {"turnComplete": True}}, handle) == []


async def test_a_map_reaches_its_tool_whole():
    got = []

    @tool(read_only=True)
    async def order(counts: dict[str, int], more: list[dict[str, int]] | None, note: str) -> None:
        """Order."""
        got.append((counts, more, note))

    arguments = {"counts": '{"tea":2}', "more": ['{"bun":1}'], "note": "{}"}
    uses = [arguments, arguments | {"counts": "{tea"}]
    server = SimulatedGemini([Reply(tool=("order", each)) for each in uses])
    async with calling(Bot(realtime=server.provider(), tools=[order])) as call:
        for _ in uses:
            await call.cue("Go").finished()
    assert got == [({"tea": 2}, [{"bun": 1}], "{}")]
    assert [answer.failed for answer in server.tool_responses] == [False, True]


async def test_a_session_declares_its_silent_tools_as_not_blocking():
    tools = [tool(name=name, read_only=True, silent=name == "a")(lambda: 7) for name in "ab"]
    server = SimulatedGemini()
    async with calling(Bot(realtime=server.provider(model="gemini-3.8-live"), tools=tools)):
        declared = server.setups[0]["tools"][0]["functionDeclarations"]
    assert [it["behavior"] for it in declared] == ["NON_BLOCKING", "BLOCKING"]
