"""A history that outgrows the model loses its oldest turns, and the call goes on."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import ServiceError, tool
from orchestrator.ledger.history import Message
from orchestrator.providers import OpenAIChat
from orchestrator.providers.seeding import recent
from orchestrator.runtime.context_window import ContextWindow
from orchestrator.runtime.ports import Request
from orchestrator.testing import ChatReply, SimulatedOpenAI, run_virtual
from tests.runtime.harness import calling, cascade
from turn_events import RequestFailed, ToolCall

TOO_LONG = "This model's maximum context length is 100 tokens."


class Small:
    """An LLM that takes so many characters. `asked` has each history, and whether it fitted."""

    def __init__(self, chars, error=None):
        self.chars, self.error, self.asked = chars, error or ServiceError("service", TOO_LONG), []

    async def __call__(self, request):
        fits = sum(len(message.text) for message in request.messages) <= self.chars
        self.asked.append((request.messages, fits))
        if not fits:
            raise self.error
        yield "Yes."


def talk(turns):
    return [Message(role, "x" * 50) for _ in range(turns) for role in ("user", "assistant")][:-1]


async def ask(llm, messages):
    return [
        it async for it in llm(Request(id="1", session="s", instructions="", messages=messages))
    ]


async def test_a_long_call_with_tools_pays_for_one_refusal():
    @tool(read_only=True)
    async def look() -> str:
        """Look."""
        return "It is in stock"

    def model(body):
        if sum(len(it["content"] or "") for it in body["messages"]) > 600:
            refused.append(body)
            return ChatReply(status=400, error=TOO_LONG)
        asked = body["messages"][-1]["role"] == "user"
        return ChatReply("", tools=[("look", {})]) if asked else ChatReply("We have it.")

    server, refused = SimulatedOpenAI(model), []
    async with (
        server.serve() as url,
        calling(cascade(OpenAIChat("m", url=url), tools=[look], instructions="Sell.")) as call,
    ):
        for number in range(30):
            call.user_said(f"Do you have item number {number}")
            await call.idle()
    assert call.said.count(("assistant", "We have it.")) == 30
    assert (len(refused), server.refused, call.all(RequestFailed)) == (1, [], [])
    starts = [chat.body["messages"][:2] for chat in server.chats]
    assert {(first["role"], second["role"]) for first, second in starts} == {("system", "user")}
    assert 1 < len({second["content"] for _, second in starts}) < 10


async def test_a_fallback_has_a_window_of_its_own():
    small, large = Small(0), Small(10_000)
    bot = cascade(small, fallback_llm=large)
    async with calling(bot) as call:
        for _ in range(3):
            call.user_said("Tell me more")
            await call.idle()
    assert [len(messages) for messages, _ in large.asked] == [1, 3, 5]


@pytest.mark.parametrize(
    "message",
    [
        "Your input exceeds the context window of this model.",
        "Error code: 400 - context_length_exceeded",
        "request (5000 tokens) exceeds the available context size (4096 tokens)",
        "Context size has been exceeded.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "The input token count (9) exceeds the maximum number of tokens allowed (8).",
        "The prompt is longer than the maximum model length of 8.",
        "HTTP 413: Payload Too Large",
    ],
)
async def test_any_error_that_says_so_counts(message):
    llm = Small(500, RuntimeError(message))
    assert await ask(ContextWindow(llm), talk(200)) == ["Yes."]
    assert len(llm.asked) <= 7


@pytest.mark.parametrize(
    "error",
    [
        ServiceError("service", "HTTP 429: Too many tokens per minute"),
        ServiceError("timeout", "context deadline exceeded"),
        ServiceError("service", TOO_LONG, final=True),
    ],
)
async def test_other_errors_drop_nothing(error):
    llm = Small(100, error)
    with pytest.raises(ServiceError):
        await ask(ContextWindow(llm), talk(5))
    assert len(llm.asked) == 1


async def test_a_reply_that_has_begun_is_not_asked_again():
    async def llm(request):
        asked.append(request)
        yield "Well"
        raise ServiceError("service", TOO_LONG)

    asked = []
    with pytest.raises(ServiceError):
        await ask(ContextWindow(llm), talk(5))
    assert len(asked) == 1


async def test_a_turn_that_is_too_long_by_itself_fails_and_spoils_no_other():
    llm = Small(1000)
    window, history = ContextWindow(llm), [*talk(3), Message("user", "x" * 5000)]
    with pytest.raises(ServiceError, match="maximum context"):
        await ask(window, history)
    assert await ask(window, [*history, *talk(4)]) == ["Yes."]
    assert llm.asked[-1] == (talk(4), True)


@given(st.lists(st.tuples(st.sampled_from("uat"), st.integers(0, 300))), st.integers(10, 1000))
def test_what_is_kept_is_whole_turns_up_to_the_last(kinds, chars):
    history = []
    for kind, size in [*kinds, ("u", 10)]:
        if kind == "t":
            history.append(Message("assistant", calls=(ToolCall("c", "f", "{}"),)))
        history.append(Message({"u": "user", "a": "assistant", "t": "tool"}[kind], "x" * size))
    llm = Small(chars)
    assert run_virtual(ask(ContextWindow(llm), history)) == ["Yes."]
    for kept, _ in llm.asked[1:]:
        assert kept[0].role == "user"
        for message, whole in zip(kept, history[-len(kept) :], strict=True):
            assert message == whole or message.role == whole.role == "tool"


@pytest.mark.parametrize("chars", [5000, 500_000])
async def test_an_oversized_tool_result_is_shortened_before_any_turn_is_lost(chars):
    call = Message("assistant", calls=(ToolCall("c", "f", "{}"),))
    history = [*talk(2), call, Message("tool", json.dumps(["x" * chars]), call="c")]
    llm = Small(1500)
    window = ContextWindow(llm)
    for later in [], talk(1):
        assert await ask(window, history + later) == ["Yes."]
        kept, _ = llm.asked[-1]
        assert kept[:4] + kept[5:] == history[:4] + later
        result = json.loads(kept[4].text)
        assert "too long" in result["note"] and result["start"].startswith('["xxx')
    assert recent(history)[:4] == history[:4]
    assert len(history[4].text) > chars
