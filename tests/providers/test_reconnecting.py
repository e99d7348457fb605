"""One codec through several connections, in memory and over loopback."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import pytest
from google.genai import types
from openai.types.realtime import RealtimeClientEvent
from pydantic import TypeAdapter

from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message
from orchestrator.providers.gemini import Gemini, GeminiCodec
from orchestrator.providers.openai.realtime import OpenAIRealtime
from orchestrator.providers.seeding import MAX_SEEDED_CHARS, recent
from orchestrator.runtime.ports import Ask, Samples, Setup, ToolAnswer
from orchestrator.testing import gemini, openai_realtime
from orchestrator.testing.gemini import SimulatedGemini
from orchestrator.testing.openai_realtime import SimulatedRealtime
from orchestrator.testing.voice import RATE, voice, voices_in
from turn_events import inputs as i

HISTORY = [
    Message("user", "Book it"),
    Message("assistant", calls=(i.ToolCall("c", "book", '{"n":2}'),)),
    Message("tool", '"done"', call="c"),
    Message("assistant", "It is", cut=True),
]
SEEDED = [
    ("user", "Book it"),
    ("user", '[Tool call c: book {"n":2}]'),
    ("user", '[Result of tool call c, book: "done"]'),
    ("model", "It is…"),
]
SPEECH = Samples(voice(1, 100), RATE), Samples(bytes(RATE), RATE)

both_ways = pytest.mark.parametrize("in_memory", [True, False], ids=["memory", "loopback"])
both_servers = pytest.mark.parametrize("server", [SimulatedGemini, SimulatedRealtime])


class Call:
    """Checks each frame that it sends against the official SDK's models."""

    def __init__(self, provider):
        self.provider, self.codec = provider, provider.codec()
        self.model = TypeAdapter(
            types.LiveClientMessage if isinstance(provider, Gemini) else RealtimeClientEvent
        )

    @asynccontextmanager
    async def connection(self, **setup):
        async with self.provider.connect() as self.socket:
            self.opening = await self.do(Setup(**setup))
            yield

    async def do(self, *commands, then_ms=5000):
        """What comes of these commands within the time."""
        for command in commands:
            await self.send(self.codec.encode(command))
        events = []
        with suppress(TimeoutError):
            async with asyncio.timeout(then_ms / 1000):
                while True:
                    found = self.codec.decode(await self.socket.recv())
                    await self.send([each for each in found if isinstance(each, str)])
                    events += [each for each in found if not isinstance(each, str)]
        return events

    async def send(self, frames):
        for frame in frames:
            self.model.validate_json(frame)
            await self.socket.send(frame)


@asynccontextmanager
async def calling(sim, in_memory=True):
    if in_memory:
        yield Call(sim.provider())
    else:
        async with sim.serve() as url:
            is_gemini = isinstance(sim, SimulatedGemini)
            yield Call(Gemini(url=url) if is_gemini else OpenAIRealtime("m", url=url))
    assert len(asyncio.all_tasks()) == 1


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


def said(events):
    text = "".join(chunk.text for chunk in of(i.TextChunk, events))
    return text, voices_in(b"".join(chunk.pcm for chunk in of(Samples, events)))


def reply_for(server, *text, tool=None, **fields):
    if server is SimulatedGemini:
        return gemini.Reply(*text, tool=tool, **fields)
    return openai_realtime.Reply(*text, tools=[tool] if tool else [], **fields)


@both_ways
async def test_gemini_resumes_by_handle_and_sends_no_history(in_memory):
    sim = SimulatedGemini()
    async with calling(sim, in_memory) as call:
        async with call.connection():
            await call.do(Ask(1, "One"))
            await call.do(Ask(2, "Two"), then_ms=450)
            sim.drop()
        async with call.connection(history=HISTORY):
            assert call.opening == [i.Connected(resumed=True)]
            assert said(await call.do(Ask(3, "Three"))) == ("Hello there.", [(3, 1200)])
    assert [setup["sessionResumption"] for setup in sim.setups] == [
        {},
        {"handle": "simulated-handle-2"},
    ]
    (conversation,) = sim.conversations
    assert conversation.seeded == []
    assert [text[:3] for _, text in conversation.turns] == ["One", "Hel", "Two", "Thr", "Hel"]
    assert [connection.resumed for connection in sim.connections] == [False, True]


@both_ways
async def test_gemini_is_seeded_once_its_handle_is_refused(in_memory):
    sim = SimulatedGemini()
    async with calling(sim, in_memory) as call:
        async with call.connection():
            sim.expire_handles()
        with pytest.raises(ServiceError, match=r"1007.*could not be resumed") as refusal:
            async with call.connection(history=HISTORY):
                pass
        async with call.connection(history=HISTORY, fresh=True):
            assert call.opening == [i.Connected(resumed=False)]
    assert "simulated-handle" not in f"{refusal.value!r} {vars(call.codec)}"
    assert sim.conversation.seeded == SEEDED


def test_only_a_resumable_handle_is_kept_and_fresh_drops_it():
    def resumption(codec, *updates, **setup):
        for handle, resumable in updates:
            update = {"newHandle": handle, "resumable": resumable}
            assert codec.decode(json.dumps({"sessionResumptionUpdate": update})) == []
        return json.loads(codec.encode(Setup(**setup))[0])["setup"].get("sessionResumption")

    codec = GeminiCodec(options={"sessionResumption": {"handle": None}})
    assert resumption(codec) == {}
    assert resumption(codec, ("a", True), ("b", True), ("c", False), ("", True)) == {"handle": "b"}
    assert resumption(codec) == {"handle": "b"}
    assert resumption(codec, fresh=True) == resumption(codec) == {}
    assert resumption(GeminiCodec(options={"sessionResumption": None}), ("a", True)) is None


@pytest.mark.parametrize("turn", [("user", "One"), ("model", "Anything")])
async def test_history_closes_a_resumed_gemini_session(turn):
    content = {"turns": [{"role": turn[0], "parts": [{"text": turn[1]}]}]}
    async with calling(SimulatedGemini()) as call:
        async with call.connection():
            await call.do(Ask(1, "One"))
        async with call.connection():
            await call.send([json.dumps({"clientContent": content})])
            with pytest.raises(ServiceError, match=r"1007.*history was sent"):
                await call.do()


@both_ways
async def test_gemini_warns_and_then_closes(in_memory):
    sim = SimulatedGemini(lifetime_ms=600_000, go_away_ms=60_000)
    async with calling(sim, in_memory) as call, call.connection():
        assert await call.do(then_ms=534_000) == []
        assert await call.do(then_ms=2000) == [i.GoAway(60_000)]
        with pytest.raises(ServiceError, match="time limit") as closed:
            await call.do(then_ms=60_000)
    assert closed.value.failure == "connection"
    assert sim.connections[0].closed_at == pytest.approx(600)


@both_ways
async def test_openai_is_seeded_with_items(in_memory):
    sim = SimulatedRealtime()
    async with calling(sim, in_memory) as call, call.connection(history=HISTORY):
        assert call.opening == [i.Connected()]
        assert i.TurnComplete(1) in await call.do(Ask(1, "Go on"))
    assert [(item.role, item.text, item.call) for item in sim.conversation.seeded] == [
        ("user", "Book it", ""),
        ("call", '{"n":2}', "c"),
        ("output", '"done"', "c"),
        ("assistant", "It is…", ""),
    ]
    assert sim.conversation.errors == []


@both_ways
@both_servers
async def test_an_outage(server, in_memory):
    sim = server()
    async with calling(sim, in_memory) as call:
        async with call.connection():
            await call.do(Ask(1, "One"), then_ms=450)
            sim.drop()
            sim.refuse(2)
            with pytest.raises(ServiceError, match="1006"):
                await call.do()
        for _ in range(2):
            with pytest.raises(ServiceError, match="HTTP 503"):
                async with call.connection():
                    pass
        async with call.connection():
            assert [type(event) for event in call.opening] == [i.Connected]
    assert (len(sim.connections), len(sim.refused)) == (2, 2)


@both_servers
@pytest.mark.parametrize("fresh", [False, True])
async def test_a_result_that_outlives_its_connection_is_told_in_words(server, fresh):
    def model(text):
        return reply_for(server, "", tool=("book", {})) if text == "Go" else reply_for(server, text)

    async with calling(server(model)) as call:
        async with call.connection():
            (first,) = of(i.ToolCall, await call.do(Ask(1, "Go")))
        async with call.connection(fresh=fresh):
            assert said(await call.do(ToolAnswer(first.call, "book", "7"))) == ("", [])
            assert said(await call.do(Ask(2)))[0] == f"[Result of tool call {first.call}, book: 7]"
        async with call.connection(fresh=True):
            (second,) = of(i.ToolCall, await call.do(Ask(3, "Go")))
    assert second.call != first.call


@both_servers
async def test_a_result_that_came_with_the_history_is_not_sent_again(server):
    async with calling(server()) as call, call.connection(history=HISTORY):
        assert call.codec.encode(ToolAnswer("c", "book", '"done"')) == []
        assert said(await call.do(Ask(1)))[0] == "Hello there."


@both_servers
async def test_a_reply_can_follow_from_a_result_and_choose_its_mark(server):
    def read_back(result):
        return reply_for(server, json.loads(result)["say"], mark=40)

    def again(result):
        return reply_for(server, "", tool=("book", {"n": json.loads(result)}), then=read_back)

    script = [reply_for(server, "", tool=("look", {}), then=again), reply_for(server, "Bye.")]
    async with calling(server(script)) as call, call.connection():
        (look,) = of(i.ToolCall, await call.do(Ask(1, "Go")))
        (book,) = of(i.ToolCall, await call.do(ToolAnswer(look.call, "look", "2"), Ask(2)))
        assert (book.name, book.arguments) == ("book", '{"n":2}')
        events = await call.do(ToolAnswer(book.call, "book", '{"say":"Two?"}'), Ask(3))
        assert said(events) == ("Two?", [(40, 1200)])
        assert said(await call.do(Ask(4, "Next")))[0] == "Bye."


@both_servers
async def test_transcripts_come_in_turn(server):
    async with calling(server(heard=["Book it", "Yes"])) as call, call.connection():
        texts = [text for _ in range(3) for text in of(i.UserText, await call.do(*SPEECH))]
    assert [text.text for text in texts if text.final] == ["Book it", "Yes", "Yes"]


@pytest.mark.parametrize(("spare", "kept"), [(25, 4), (24, 3), (18, 3), (17, 1), (4, 0)])
def test_a_long_history_is_cut_where_no_result_loses_its_call(spare, kept):
    last = Message("user", "x" * (MAX_SEEDED_CHARS - spare))
    assert recent([*HISTORY, last]) == [*HISTORY[4 - kept :], last]
