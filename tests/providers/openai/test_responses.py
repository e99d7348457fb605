import json

import pytest
from openai import AsyncOpenAI
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from orchestrator import ConfigError, ServiceError, tool
from orchestrator.botfile import load_bot
from orchestrator.ledger.history import Message
from orchestrator.providers import OpenAIResponses
from orchestrator.testing import ChatReply, SimulatedOpenAI
from orchestrator.testing.servers.http import serve_http
from tests.providers.openai.test_chat import ENDED_EARLY, SPOKEN_OVER, exchange, request, sse
from tests.runtime.harness import calling, cascade
from turn_events.inputs import Thinking, ToolCall, Usage

LOOKING = ChatReply("One moment.", reasoning="I must look.", tools=[("look", {"n": 1})])


async def outputs_of(llm, asked=None):
    outputs = []
    try:
        async for output in llm(asked or request()):
            outputs.append(output)
    except ServiceError as error:
        outputs.append(f"{error.failure}: {str(error).partition('responses: ')[2]}")
    return outputs


async def answer_to(body, kind="text/event-stream"):
    async def handle(exchange):
        exchange.respond(200, kind, body)

    async with serve_http(handle) as url:
        return await outputs_of(OpenAIResponses("m", url=url))


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def done(**item):
    return event("output_item.done", item=item)


def incomplete(reason):
    response = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return event("incomplete", response=response)


async def test_a_call_with_a_tool_round_sends_only_what_the_sdk_knows():
    @tool(read_only=True)
    async def look(n: int, near: str = "") -> int:
        """Look."""
        return n + 6

    server = SimulatedOpenAI([LOOKING, ChatReply("Seven.")])
    async with server.serve() as url:
        llm = OpenAIResponses("gpt-6-astra", url=url, options={"reasoning": {"effort": "low"}})
        async with calling(cascade(llm, tools=[look], instructions="Be brief.")) as call:
            for cue in ("Look", "Again"):
                await call.cue(cue).finished()
    assert call.outcomes == ["completed"] * 2
    body = server.chats[2].body
    assert (body["store"], body["instructions"], body["tools"][0]["strict"]) == (
        False,
        "Be brief.",
        False,
    )
    assert body["input"] == [
        {"type": "message", "role": "developer", "content": "Look"},
        {"type": "message", "role": "assistant", "content": "One moment.", "phase": "commentary"},
        {"type": "reasoning", "id": "rs_1", "encrypted_content": "sealed-1", "summary": []},
        {"type": "function_call", "call_id": "call-1-0", "name": "look", "arguments": '{"n":1}'},
        {"type": "function_call_output", "call_id": "call-1-0", "output": "7"},
        {"type": "message", "role": "assistant", "content": "Seven.", "phase": "final_answer"},
        {"type": "message", "role": "developer", "content": "Again"},
    ]
    adapter = TypeAdapter(ResponseCreateParamsStreaming)
    known = adapter.validate_python(body)  # It drops unknown fields, and checks lists lazily.
    assert json.loads(json.dumps(known, default=list)) == body


async def test_the_sdk_takes_the_simulator_for_its_server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = SimulatedOpenAI([LOOKING, LOOKING, ChatReply(ending="error")], api_key="key")
    async with server.serve() as url, AsyncOpenAI(api_key="key", base_url=url) as client:
        async with client.responses.stream(model="m", input="Hi") as stream:
            response = await stream.get_final_response()
        events = []
        for _ in range(2):
            stream = await client.responses.create(model="m", input="Hi", stream=True)
            events += [each async for each in stream]
    assert response.output_text == "One moment."
    assert [item.type for item in response.output] == ["reasoning", "message", "function_call"]
    for each in events:  # The SDK builds its events without checking them.
        TypeAdapter(ResponseStreamEvent).validate_python(each.to_dict())
    assert {"response.failed", "response.completed"} < {each.type for each in events}


HI, END = event("output_text.delta", delta="Hi"), event("completed", response={})
SAID = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
CALL = {"type": "function_call", "call_id": "c", "name": "f", "arguments": ""}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([HI], ["Hi", ENDED_EARLY]),
        ([done(**CALL), "data: [DONE]"], [ENDED_EARLY]),
        ([HI, done(**SAID), HI, done(**SAID), END], ["Hi", " Hi"]),
        ([done(**SAID), done(**CALL), END], ["Hi", ToolCall("c", "f", "{}")]),
        (
            [HI, event("completed", response={"output": [SAID, CALL]})],
            ["Hi", ToolCall("c", "f", "{}")],
        ),
        ([event("refusal.delta", delta="No."), event("new", delta={}), END], ["No."]),
        ([event("output_item.added", item={"type": "reasoning"}), HI, END], [Thinking(), "Hi"]),
        ([HI, incomplete("max_output_tokens")], ["Hi"]),
        (
            [done(**CALL), incomplete("max_output_tokens")],
            ["malformed: the token limit was reached within the tool calls"],
        ),
        (
            [incomplete("max_output_tokens")],
            ["service: the token limit was reached before the first word"],
        ),
        ([incomplete("content_filter")], ["service: the server stopped the reply: content_filter"]),
        ([done(**CALL), event("failed")], ["service: the server stopped the reply: failed"]),
        ([HI, {"type": "error", "message": "sk-abc broke"}], ["Hi", "service: [hidden] broke"]),
        ([{"type": "error", "error": {"message": "Broke"}}], ["service: Broke"]),
        (
            [done(**CALL | {"arguments": "{"}), END],
            ["malformed: the arguments for f are not a JSON object"],
        ),
        (
            [done(**CALL)] * 129,
            ["malformed: the reply has over 128 tool calls or 1048576 characters of arguments"],
        ),
    ],
)
async def test_events_and_endings(events, expected):
    assert await answer_to(sse(*events)) == expected


async def test_a_server_that_does_not_stream():
    usage = {"input_tokens": 1, "output_tokens": 2}
    whole = {"status": "completed", "error": None, "output": [SAID, CALL], "usage": usage}
    outputs = await answer_to(json.dumps(whole).encode(), "application/json")
    assert outputs == ["Hi", ToolCall("c", "f", "{}"), Usage(1, 2)]


@pytest.mark.parametrize(
    ("field", "error"),
    [
        ("encrypted_content", "The encrypted content could not be verified."),
        ("phase", "Unknown parameter: 'input[2].phase'."),
    ],
)
async def test_what_a_server_will_not_take_back_is_left_out(field, error):
    def model(body):
        refused = any(field in item for item in body["input"])
        return ChatReply(status=400, error=error) if refused else LOOKING

    server = SimulatedOpenAI(model)
    async with server.serve() as url:
        llm = OpenAIResponses("m", url=url)
        await outputs_of(llm)
        history = Message("user", "Hi"), Message("assistant", "Wait."), *exchange("call-1-0")
        for _ in range(2):
            assert "One" in await outputs_of(llm, request(*history))
    assert len(server.chats) == 4


async def test_the_simulator_refuses_half_a_tool_exchange():
    async with SimulatedOpenAI().serve() as url:
        (failure,) = await outputs_of(
            OpenAIResponses("m", url=url), request(*SPOKEN_OVER.messages[2:])
        )
    assert failure == "service: HTTP 400: Each tool call must be followed by its result."


async def test_a_context_that_overflows_within_the_stream_loses_its_oldest_turns():
    full = ChatReply("", ending="error", error="Your input exceeds the context window.")
    server = SimulatedOpenAI(lambda body: full if len(body["input"]) > 6 else ChatReply())
    async with server.serve() as url, calling(cascade(OpenAIResponses("m", url=url))) as call:
        for _ in range(8):
            await call.cue("Go on").finished()
    assert (call.outcomes, len(server.chats)) == (["completed"] * 8, 9)


def test_a_bot_file_can_name_it(tmp_path):
    table = '[llm]\nprovider = "openai_responses"\nmodel = "m"\nurl = "http://127.0.0.1:1/v1"\n'
    (path := tmp_path / "bot.toml").write_text(table)
    assert str(load_bot(str(path)).llm.url) == "http://127.0.0.1:1/v1/responses"
    path.write_text(table + 'options = {previous_response_id = "r"}')
    with pytest.raises(ConfigError, match="cannot set previous_response_id"):
        load_bot(str(path))
