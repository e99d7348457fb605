import asyncio
import json
from contextlib import aclosing, asynccontextmanager

import pytest

from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message
from orchestrator.providers.openai import llm as openai_llm
from orchestrator.providers.openai.chat import OpenAIChat
from orchestrator.runtime.ports import Request
from orchestrator.testing.openai import ChatReply, SimulatedOpenAI
from orchestrator.testing.servers.http import serve_http
from orchestrator.text.reasoning import ReasoningFilter
from tests.conftest import captures
from turn_events.inputs import Thinking, ToolCall, ToolDeclaration, Usage

BERLIN = "The current weather in Berlin (52.5200, 13.4050) is **15°C** with winds at **10 km/h**. 🌤️"
# Speech, calls, runs of reasoning, and then the usage or the failure.
CAPTURED = {
    "deepseek/reasoning-1": ("Hello there! 😊 How can I help you today?", [], 1, (6, 212)),
    "gpustack/chat-1": ("1, 2, 3.", [], 1, (15, 171)),
    "groq/error-midstream-1": ("", [], 1, "malformed: Tool call validation failed"),
    "groq/error-midstream-2": ("", [("get_something_by_name", {"name": "example"})], 1, (304, 49)),
    "groq/error-midstream-text-1": ("maybe", [], 1, "malformed: Tool choice is required"),
    "groq/error-midstream-text-2": ("", [("final_result", {"response": "no"})], 1, (343, 180)),
    "ollama/chat-1": ("1  \n2  \n3", [], 1, (17, 289)),
    "ollama/tools-1": (
        "",
        [("weather", {"latitude": "52.5200", "longitude": "13.4050"})],
        1,
        (195, 140),
    ),
    "ollama/tools-2": (BERLIN, [], 1, (377, 169)),
    "openai/chat-1": ("", [("get_capital", {"country": "UK"})], 0, (53, 15)),
    "openai/chat-2": ("The capital of the UK is London.", [], 0, (78, 9)),
    "openai/chat-moderation-1": ("Paris.", [], 0, (13, 11)),
    "openai/chat-parallel-tools-1": (
        "",
        [("get_country", {}), ("get_product_name", {})],
        0,
        (364, 40),
    ),
    "openai/chat-parallel-tools-2": ("", [("get_weather", {"city": "Mexico City"})], 0, (423, 15)),
    "openrouter/error-midstream-1": ("", [], 1, "service: Token limit reached"),
    "vllm/tools-1": ("", [("get_time", {"timezone": "UTC"})], 0, None),
}
STREAMS = [each for each in captures("chat/*/*-[0-9].*") if "transcription" not in str(each.id)]


def request(*messages, session="s", **fields):
    messages = messages or [Message("user", "Hi")]
    return Request(id="s-1", session=session, messages=messages, **{"instructions": "", **fields})


def sse(*events):
    lines = (
        e if isinstance(e, str) else "data: " + json.dumps(e, ensure_ascii=False) for e in events
    )
    return "".join(line + "\n\n" for line in lines).encode()


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def fragment(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@asynccontextmanager
async def replaying(body, kind="text/event-stream", piece=997, sent=None, finish=True):
    async def handle(exchange):
        if sent is not None:
            sent.append(json.loads(exchange.body))
        exchange.start(200, kind)
        for at in range(0, len(body), piece):
            exchange.write(body[at : at + piece])
        if finish:
            exchange.finish()

    async with serve_http(handle) as url:
        yield OpenAIChat("m", url=url)


async def outputs_of(llm, asked=None):
    outputs = []
    try:
        async for output in llm(asked or request()):
            outputs.append(output)
    except ServiceError as error:
        outputs.append(f"{error.failure}: {str(error).partition('completions: ')[2]}")
    return outputs


async def answer_to(*events, **how):
    async with replaying(sse(*events), **how) as llm:
        return await outputs_of(llm)


@pytest.mark.parametrize("path", STREAMS)
async def test_each_captured_stream_gives_its_speech_calls_or_failure(path):
    speech, calls, runs, ending = CAPTURED[f"{path.parent.name}/{path.stem}"]
    body = path.read_bytes()
    if path.suffix == ".jsonl":
        body = b"".join(b"data: %b\n\n" % line for line in body.splitlines())
    async with replaying(body) as llm:
        outputs = await outputs_of(llm)
    if isinstance(ending, str):
        assert outputs.pop().startswith(ending)
    elif ending:
        assert outputs.pop() == Usage(*ending)
    spoken = ReasoningFilter()
    text = "".join(spoken.feed(each) for each in outputs if isinstance(each, str)) + spoken.finish()
    assert text.strip() == speech
    assert [(c.name, json.loads(c.arguments)) for c in outputs if isinstance(c, ToolCall)] == calls
    assert outputs.count(Thinking()) == runs


@pytest.mark.parametrize("piece", [1, 2, 7, 4096])
async def test_framing_does_not_change_the_text(piece):
    body = sse(": ping", delta(content="一\u2028二"), delta("stop")).replace(b"\n", b"\r\n")
    async with replaying(body.rstrip(), piece=piece) as llm:
        assert await outputs_of(llm) == ["一\u2028二"]


HI, STOP = delta(content="Hi"), delta("stop")
ENDED_EARLY = "connection: the answer ended before the reply was finished"


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([HI], ["Hi", ENDED_EARLY]),
        ([fragment("pay", "{}", id="a")], [ENDED_EARLY]),
        ([HI, "data: [DONE]"], ["Hi"]),
        ([HI, delta("length")], ["Hi"]),
        (
            [
                delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]),
                delta(content=[{"type": "text", "text": "Hi"}, {"type": "reference"}]),
                STOP,
            ],
            [Thinking(), "Hi"],
        ),
        ([delta(refusal="I can't."), STOP], ["I can't."]),
        ([HI, 'error: {"code":500,"message":"no slot"}'], ["Hi", "service: no slot"]),
        ([HI, STOP, {"error": "late"}], ["Hi", "service: late"]),
        (
            [delta(reasoning="a"), delta(reasoning="b"), HI, delta(reasoning_content="c"), STOP],
            [Thinking(), "Hi", Thinking()],
        ),
        (
            [fragment("a", '{"x":', id="1"), fragment(None, "1}"), fragment("b", id="2"), STOP],
            [ToolCall("1", "a", '{"x":1}'), ToolCall("2", "b", "{}")],
        ),
        (
            [fragment("a", "{}", id="1", index=0), fragment("a", {"x": 1}, id="2", index=0), STOP],
            [ToolCall("1", "a", "{}"), ToolCall("2", "a", '{"x":1}')],
        ),
        (
            [fragment("a", "{}"), fragment("b", "{}", id=""), STOP],
            [ToolCall("s-1-0", "a", "{}"), ToolCall("s-1-1", "b", "{}")],
        ),
        (
            [
                fragment("a", "{", id="1", index=0),
                fragment("b", "{", id="2", index=1),
                fragment(None, '"x":1}', index=0),
                fragment(None, "}", index=1),
                STOP,
            ],
            [ToolCall("1", "a", '{"x":1}'), ToolCall("2", "b", "{}")],
        ),
        (
            [fragment("a", "{}", id="1"), fragment("b", '{"x":', id="2"), STOP],
            ["malformed: the arguments for b are not a JSON object"],
        ),
        (
            [fragment("pay", id="1"), delta("length")],
            ["malformed: the token limit was reached within the tool calls"],
        ),
        (
            [delta(reasoning="a"), delta("length")],
            [Thinking(), "service: the token limit was reached before the first word"],
        ),
        (
            [HI, delta("content_filter")],
            ["Hi", "service: the server stopped the reply: content_filter"],
        ),
    ],
)
async def test_dialects_and_endings(events, expected):
    assert await answer_to(*events) == expected


@pytest.mark.parametrize("line", ["{", "[]", '{"choices":3}', '{"x":' + "[" * 50_000])
async def test_unreadable_events_are_malformed(line):
    (failure,) = await answer_to(f"data: {line}")
    assert failure.startswith("malformed: unreadable answer")


async def test_a_lost_connection_fails_only_an_unfinished_reply():
    assert await answer_to(HI, STOP, finish=False) == ["Hi"]
    assert (await answer_to(HI, finish=False))[1].startswith("connection: the connection was lost")


async def test_a_server_that_does_not_stream():
    call = {"id": "1", "function": {"name": "a", "arguments": "{}"}}
    whole = {"choices": [{"message": {"content": "Hi", "tool_calls": [call]}}]}
    async with replaying(json.dumps(whole, indent=1).encode(), "application/json") as llm:
        assert await outputs_of(llm) == ["Hi", ToolCall("1", "a", "{}")]


async def test_the_request_holds_the_history_as_heard():
    server = SimulatedOpenAI()
    history = [
        Message("user", "Weather?"),
        Message("assistant", calls=(ToolCall("c", "weather", "{}"),)),
        Message("tool", '"fog"', call="c"),
        Message("assistant", "It is", cut=True),
        Message("user", "No."),
        Message("user", "Tomorrow."),
    ]
    asked = request(*history, instructions="Be brief.", tools=[ToolDeclaration("weather", "Look")])
    async with server.serve() as url:
        llm = OpenAIChat("m", url=url, options={"temperature": 0, "stream_options": None})
        assert await outputs_of(llm, asked) == ["Hello", " there."]
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    schema = {"type": "object", "properties": {}}
    tool = {"name": "weather", "description": "Look", "parameters": schema}
    assert server.chats[0].headers["x-request-id"] == "s-1"
    assert server.chats[0].body == {
        "model": "m",
        "stream": True,
        "temperature": 0,
        "tools": [{"type": "function", "function": tool}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Weather?"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "content": '"fog"', "tool_call_id": "c"},
            {"role": "assistant", "content": "It is…"},
            {"role": "user", "content": "No."},
            {"role": "user", "content": "Tomorrow."},
        ],
    }


async def test_a_signature_goes_back_to_its_own_session_until_it_is_forgotten(monkeypatch):
    monkeypatch.setattr(openai_llm, "MAX_SIGNATURES", 2)
    signature, sent = {"google": {"thought_signature": "abc"}}, []
    body = sse(fragment("a", "{}", id="1", extra_content=signature), STOP)
    async with replaying(body, sent=sent) as llm:
        calls = tuple(await outputs_of(llm))
        for session in ("s", "other", "third", "s"):
            await outputs_of(llm, request(Message("assistant", calls=calls), session=session))
    returned = [each["messages"][0]["tool_calls"][0].get("extra_content") for each in sent[1:]]
    assert returned == [signature, None, None, None]


async def test_roles_are_merged_for_a_server_that_insists_and_that_is_remembered():
    def strict(body):
        roles = [message["role"] for message in body["messages"]]
        if roles == ["user", "assistant", "user"]:
            return ChatReply("Yes.")
        return ChatReply(status=400, error="Conversation roles must alternate.")

    server = SimulatedOpenAI(strict)
    asked = request(Message("assistant", "Hello."), Message("user", "A"), Message("user", "B"))
    async with server.serve() as url:
        llm = OpenAIChat("m", url=url)
        assert [(await outputs_of(llm, asked))[0] for _ in range(2)] == ["Yes.", "Yes."]
        assert len(server.chats) == 3
        assert server.chats[2].body["messages"][2]["content"] == "A\nB"
        assert await outputs_of(llm) == ["service: HTTP 400: Conversation roles must alternate."]
        assert len(server.chats) == 4


def exchange(call):
    made = Message("assistant", calls=(ToolCall(call, "look", "{}"),))
    return made, Message("tool", "7", call=call)


SPOKEN_OVER = request(
    Message("user", "Look"),
    *exchange("a"),
    Message("user", "No, again"),
    Message("assistant", "One moment."),
    *exchange("b"),
    tools=[ToolDeclaration("look")],
)


@pytest.mark.parametrize(
    ("model", "refusals"),
    [
        ("any", 0),
        ("gpt-6-luna", 1),
        ("mistral-small", 1),
        ("deepseek-v4", 1),
        ("gemini-3-flash", 2),
    ],
)
async def test_what_a_server_insists_on_is_learnt_once(model, refusals):
    server = SimulatedOpenAI([ChatReply("Yes.")])
    async with server.serve() as url:
        llm = OpenAIChat(model, url=url)
        assert [(await outputs_of(llm, SPOKEN_OVER))[0] for _ in range(2)] == ["Yes."] * 2
        await outputs_of(llm)
    assert len(server.refused) == refusals
    assert "reasoning_effort" not in server.chats[-1].body


@pytest.mark.parametrize(
    ("model", "options", "refusals"),
    [("gpt-6-astra", {}, 2), ("gpt-6-luna", {"reasoning_effort": "low"}, 1)],
)
async def test_a_model_that_must_reason_is_sent_to_the_responses_api(model, options, refusals):
    server = SimulatedOpenAI()
    async with server.serve() as url:
        (failure,) = await outputs_of(OpenAIChat(model, url=url, options=options), SPOKEN_OVER)
    assert "use OpenAIResponses" in failure
    assert len(server.refused) == refusals


@pytest.mark.parametrize("long", [False, True])
async def test_reasoning_details_go_back_whole_with_their_calls(long):
    def thought(**fields):
        return delta(reasoning_details=[{"type": "reasoning.text", "index": 0, **fields}])

    sealed, sent = {"type": "reasoning.encrypted", "data": "x" * 70_000 * long}, []
    thoughts = thought(text="a", signature=None), thought(text="b"), thought(signature="s")
    body = sse(*thoughts, delta(reasoning_details=[sealed]), fragment("a", "{}", id="1"), STOP)
    async with replaying(body, sent=sent) as llm:
        await outputs_of(llm, request(Message("assistant", calls=tuple(await outputs_of(llm)))))
    whole = {"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}
    assert sent[1]["messages"][0].get("reasoning_details") == (None if long else [whole, sealed])


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (ChatReply(status=429, error="Slow down."), "service: HTTP 429: Slow down."),
        (ChatReply(ending="error", error="Broke."), "service: Broke."),
        (ChatReply(ending="eof"), ENDED_EARLY),
        (ChatReply(ending="cut"), "connection: the connection was lost"),
        (ChatReply(first_ms=500_000), "timeout: the server was silent for 120 s"),
    ],
)
async def test_a_failure_is_not_retried(reply, failure):
    server = SimulatedOpenAI([reply, ChatReply()])
    asked = request(Message("user", "A"), Message("user", "B"))
    async with server.serve() as url:
        assert (await outputs_of(OpenAIChat("m", url=url), asked))[-1].startswith(failure)
    assert len(server.chats) == 1


@pytest.mark.parametrize("keeps_going", [False, True])
async def test_leaving_the_stream_hangs_up(keeps_going):
    server = SimulatedOpenAI([ChatReply("a b c d", token_ms=100, keeps_going=keeps_going)])
    async with server.serve() as url, OpenAIChat("m", url=url) as llm:
        async with aclosing(llm(request())) as stream:
            assert await anext(stream) == "a"
        await asyncio.sleep(1)
    assert (server.chats[0].abandoned, server.chats[0].finished) == (True, keeps_going)
