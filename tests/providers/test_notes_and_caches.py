"""What each adapter makes of the application's words, and of a count of cached tokens."""

import json

import pytest

from orchestrator.providers import Gemini, OpenAIChat, OpenAIRealtime, OpenAIResponses
from orchestrator.providers.openai.completion import Completion
from orchestrator.providers.openai.responses import _Reader
from orchestrator.providers.seeding import marked
from orchestrator.runtime.ports import Ask
from orchestrator.testing import ChatReply, SimulatedOpenAI
from tests.runtime.harness import calling, cascade
from turn_events import Usage

URL = "ws://127.0.0.1:1"


@pytest.mark.parametrize(
    ("kind", "model", "sent"),
    [
        (OpenAIChat, "gpt-5-mini", ("system", "Greet")),
        (OpenAIResponses, "gpt-5-mini", ("developer", "Greet")),
        (OpenAIChat, "mistral-small", ("user", marked("Greet"))),
        (OpenAIChat, "qwen3.5", ("user", marked("Greet"))),
        (OpenAIResponses, "gpt-oss-20b", ("user", marked("Greet"))),
    ],
)
async def test_a_cue_is_not_the_users(kind, model, sent):
    server = SimulatedOpenAI()
    async with server.serve() as url, calling(cascade(kind(model, url=url))) as call:
        call.user_said("Hello")
        await call.cue("Greet").finished()
    body = server.chats[-1].body
    last = (body.get("messages") or body["input"])[-1]
    assert ((last["role"], last["content"]), server.refused) == (sent, [])
    assert ("system", "Greet") in call.said


async def test_a_server_that_refuses_a_late_system_message_gets_a_marking():
    def model(body):
        if body["messages"][-1]["role"] == "system":
            return ChatReply(status=400, error="System message must be at the beginning.")
        return ChatReply("Hello.")

    async with (
        SimulatedOpenAI(model).serve() as url,
        calling(cascade(OpenAIChat("gpt-4", url=url))) as call,
    ):
        assert (await call.cue("Greet").finished()).heard_text == "Hello."


def test_a_note_beside_typed_words_is_told_apart():
    ask = Ask(1, "Paid\nThanks", note_chars=4)
    assert json.dumps(marked("Paid") + "\nThanks") in Gemini("m", url=URL).codec().encode(ask)[0]
    frames = OpenAIRealtime("m", url=URL).codec().encode(ask)
    items = [json.loads(frame)["item"] for frame in frames[:2]]
    assert [(it["role"], it["content"][0]["text"]) for it in items] == [
        ("system", "Paid"),
        ("user", "Thanks"),
    ]


def test_cached_tokens_are_reported():
    def streamed(reader, document):
        return reader.read(json.dumps(document).encode()) + reader.close()

    def framed(provider, frame):
        return provider("m", url=URL).codec().decode(json.dumps(frame))

    cached, done = {"cached_tokens": 7}, [{"delta": {}, "finish_reason": "stop"}]
    outputs = [
        *streamed(Completion("1"), {"choices": done, "usage": {"prompt_tokens_details": cached}}),
        *streamed(Completion("1"), {"choices": done, "usage": {"prompt_cache_hit_tokens": 7}}),
        *streamed(
            _Reader("1"),
            {"type": "response.completed", "response": {"usage": {"input_tokens_details": cached}}},
        ),
        *framed(
            OpenAIRealtime,
            {
                "type": "response.done",
                "response": {"id": "r", "usage": {"input_token_details": cached}},
            },
        ),
        *framed(Gemini, {"usageMetadata": {"cachedContentTokenCount": 7}}),
    ]
    assert [it.cached_tokens for it in outputs if isinstance(it, Usage)] == [7] * 5
