import asyncio
import json

import pytest
from a2a.types import Part

from orchestrator import Bot, ConfigError, Policy, ServiceError, Session, Tagged
from orchestrator.providers import a2a
from orchestrator.providers.a2a import A2AAgent
from orchestrator.providers.a2a import reply as a2a_reply
from orchestrator.providers.a2a.reply import Reply
from orchestrator.providers.seeding import marked
from orchestrator.testing.a2a import SimulatedAgent
from orchestrator.testing.servers.http import serve_http
from tests.providers.a2a.peers import ANSWER, SdkAgent, request, say

KEY = "s3cret-Key-0123456789"
every_way = pytest.mark.parametrize(
    "way",
    [{"version": v, "streaming": s} for v in ("1.0", "0.3") for s in (True, False)],
    ids=str,
)


@every_way
async def test_a_conversation_keeps_its_context_to_itself(way):
    agent = SdkAgent(**way)
    async with agent.serve() as url, A2AAgent(url).ungated as client:
        assert [await say(client, "hi", session) for session in "aba"] == [ANSWER] * 3
        assert (await client.manifest()).protocol == f"a2a {way['version']}"
    first, other, second = agent.requests
    assert first.context_id == second.context_id != other.context_id
    assert first.task_id != second.task_id


@every_way
async def test_an_answer_to_a_question_continues_the_task(way):
    async def books(task, text):
        if text == "book":
            await task.add_artifact([Part(text="Certainly. ")], "first")
            await task.requires_input(task.message("For how many?"))
            return True
        await task.stream(["Booked ", f"for {text}."])
        return False

    agent = SdkAgent(books, **way)
    async with agent.serve() as url, A2AAgent(url) as llm, Session(Bot(llm=llm)) as session:
        agent.requests.clear()
        for text in ("book", "two", "ten"):
            session.user_said(text)
            await session.idle()
    said = [it.text for it in session.history if it.role == "assistant"]
    assert said == ["Certainly. For how many?", "Booked for two.", "Booked for ten."]
    asked, answered, later = (it.task_id for it in agent.requests)
    assert asked == answered != later


@every_way
async def test_leaving_cancels_the_task_before_the_client_closes(way):
    agent = SdkAgent(lambda task, text: task.stream(["More. "] * 50), **way)
    async with agent.serve() as url:
        async with Session(Bot(llm=A2AAgent(url).ungated)) as session:
            session.user_said("go on")
            await asyncio.sleep(0.35)
        assert agent.cancelled == ["go on"]


async def test_a_task_is_cancelled_even_if_it_was_not_named_yet():
    agent = SimulatedAgent()

    async def slow_to_begin(exchange):
        await asyncio.sleep(0.5 if b"SendStreaming" in exchange.body else 0)
        await agent.handle(exchange)

    async with serve_http(slow_to_begin) as url, A2AAgent(url).ungated as client:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(say(client), 0.2)
    assert [(task.cancelled, task.sent) for task in agent.tasks] == [(True, 0)]


async def test_thoughts_and_progress_are_not_spoken():
    async def chatty(task, text):
        await task.working("Looking it up.")
        await task.add_artifact([Part(text="Hmm.", metadata={"adk_thought": True})], "mind")
        await task.stream()

    async with SdkAgent(chatty).serve() as url:
        assert await say(A2AAgent(url).ungated) == f"Looking it up. {ANSWER}"
        async with A2AAgent(url, status_text=False).ungated as client:
            assert await say(client) == ANSWER


async def test_a_message_that_may_have_had_its_effect_is_not_sent_again():
    async def breaks(task, text):
        raise RuntimeError("after the transfer")

    agent = SdkAgent(breaks)
    async with agent.serve() as url:
        bot = Bot(llm=A2AAgent(url).ungated, policy=Policy(retries=3))
        async with Session(bot) as session:
            turn = await session.cue("pay").finished()
            assert (turn.outcome, agent.heard) == ("failed", [marked("pay")])
            await session.cue("pay").finished()
    assert agent.heard == [marked("pay")] * 2


async def test_a_message_that_could_not_connect_may_be_sent_again():
    async with SimulatedAgent().serve() as url:
        client = A2AAgent(url).ungated
        await client.manifest()
    asked = request()
    async with client:
        with pytest.raises(ServiceError, match="cannot connect"):
            await anext(client(asked))
        agent = SimulatedAgent()
        async with serve_http(agent.handle) as url:
            client._endpoint.url = client._endpoint.url.join(url)
            await client.manifest()
            assert "Hello there. " in [output async for output in client(asked)]


async def test_an_answer_to_a_task_that_is_gone_begins_a_new_one():
    agent, sent = SimulatedAgent(), []

    async def forgetful(exchange):
        call = json.loads(exchange.body or "{}")
        sent.extend([call["params"]["message"].get("taskId")] if call else [])
        question = {"state": "TASK_STATE_INPUT_REQUIRED", "message": {"parts": [{"text": "Who?"}]}}
        scripted = {1: {"result": {"task": {"id": "t", "status": question}}}}
        scripted[2] = {"error": {"code": -32001, "message": "Task not found"}}
        if answer := scripted.get(len(sent)):
            exchange.respond(200, "application/json", json.dumps(answer).encode())
        else:
            await agent.handle(exchange)

    async with serve_http(forgetful) as url, Session(Bot(llm=A2AAgent(url).ungated)) as session:
        assert [(await session.cue(text).finished()).text for text in "ab"] == ["Who?", ANSWER]
    assert sent == [None, "t", None]


def with_card(card, seen, card_path="/.well-known/agent-card.json"):
    agent = SimulatedAgent()

    async def handle(exchange):
        seen.append(exchange)
        if exchange.method == "POST":
            await agent.handle(exchange)
        else:
            found = exchange.target.partition("?")[0] == card_path
            exchange.respond(200 if found else 404, "application/json", json.dumps(card).encode())

    return serve_http(handle)


def card_for(url="/rpc", scheme=None, **interface):
    interface |= {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    card = {"name": "a", "capabilities": {"streaming": True}, "supportedInterfaces": [interface]}
    return card | {"securitySchemes": {"only": scheme} if scheme else {}}


@pytest.mark.parametrize(
    ("scheme", "header", "expected"),
    [
        (None, None, {"authorization": f"Bearer {KEY}"}),
        (
            {"httpAuthSecurityScheme": {"scheme": "bearer"}},
            None,
            {"authorization": f"Bearer {KEY}"},
        ),
        (None, "X-Mine", {"x-mine": KEY}),
        ({"apiKeySecurityScheme": {"location": "header", "name": "X-K"}}, None, {"x-k": KEY}),
        ({"type": "apiKey", "in": "header", "name": "X-K"}, None, {"x-k": KEY}),
        ({"type": "apiKey", "in": "cookie", "name": "k"}, None, {"cookie": f"k={KEY}"}),
        ({"type": "apiKey", "in": "query", "name": "k"}, None, {"target": f"/rpc?k={KEY}"}),
    ],
)
async def test_the_key_goes_where_it_is_asked_for(scheme, header, expected):
    seen = []
    async with with_card(card_for(scheme=scheme), seen) as url:
        await say(A2AAgent(url, api_key=KEY, api_key_header=header).ungated)
    sent = seen[-1].headers | {"target": seen[-1].target}
    assert {name: value for name, value in sent.items() if KEY in value} == expected


async def test_nothing_goes_to_another_origin_that_the_card_names():
    elsewhere, here = [], []
    async with with_card({}, elsewhere) as other, with_card(card_for(f"{other}/rpc"), here) as url:
        assert await say(A2AAgent(url, api_key=KEY).ungated) == ANSWER
    assert (elsewhere, here[-1].target) == ([], "/rpc")


@pytest.mark.parametrize(
    ("given", "card_path", "target"),
    [
        ("/", "/.well-known/agent-card.json", "/rpc"),
        ("", "/.well-known/agent.json", "/rpc"),
        ("/rpc", "/.well-known/agent-card.json", "/rpc"),
        ("/shop/", "/shop/.well-known/agent-card.json", "/shop/rpc"),
        ("/shop/.well-known/agent.json?v=2", "/shop/.well-known/agent.json", "/shop/rpc?v=2"),
    ],
)
async def test_the_card_is_found(given, card_path, target):
    seen = []
    async with (
        with_card({}, []) as inner,
        with_card(card_for(f"{inner}/rpc", tenant="t1"), seen, card_path) as url,
    ):
        assert await say(A2AAgent(url + given).ungated) == ANSWER
    assert (seen[-1].target, json.loads(seen[-1].body)["params"]["tenant"]) == (target, "t1")


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ([], "unreadable agent card"),
        ({"name": "a", "url": "/", "preferredTransport": "GRPC"}, "no JSON-RPC interface"),
        (card_for("http://127.0.0.1:port/"), "URL is not valid"),
    ],
)
async def test_a_bad_card_is_explained(card, cause):
    async with with_card(card, []) as url:
        with pytest.raises(ServiceError, match=cause):
            await say(A2AAgent(url).ungated)


async def test_a_key_that_the_agent_quotes_is_hidden():
    async def quotes(task, text):
        await task.failed(task.message(f"bad key {KEY}"))
        return True

    async with SdkAgent(quotes).serve() as url:
        agent = A2AAgent(f"{url}?token={KEY}x", api_key=KEY)
        with pytest.raises(ServiceError, match=r"failed: bad key \[hidden\]$"):
            await say(agent.ungated)
    assert repr(agent) == f"A2AAgent('{url}')"


@pytest.mark.parametrize("options", [{"url": "agent"}, {"api_key_header": "X Key"}])
def test_bad_settings_are_refused(options):
    with pytest.raises(ConfigError):
        A2AAgent(**{"url": "http://127.0.0.1"} | options)


OURS, OTHERS = "a" * 32 + "-1", "b" * 32 + "-1"


@pytest.mark.parametrize(
    ("echo", "foreign"),
    [
        ({"metadata": {"requestId": OTHERS}}, True),
        ({"metadata": {"adk_custom_metadata": json.dumps({"requestId": OTHERS})}}, True),
        ({"history": [{"messageId": OTHERS}]}, True),
        ({"history": [{"messageId": OTHERS}, {"messageId": OURS}]}, False),
        ({"metadata": {"requestId": "its-own-trace-id"}}, False),
    ],
)
def test_an_echo_of_another_request_is_a_mismatch(echo, foreign):
    task = {"id": "t", "artifacts": [{"parts": [{"text": "Hi."}]}]} | echo
    outputs = Reply(OURS, status_text=True).read(json.dumps({"result": {"task": task}}).encode())
    assert outputs == [Tagged("", OTHERS) if foreign else "Hi."]


async def test_an_endless_reply_is_refused_and_cancelled(monkeypatch):
    monkeypatch.setattr(a2a_reply, "MAX_EVENTS", 3)
    agent = SimulatedAgent(answer=lambda text: ["More. "] * 50)
    async with agent.serve() as url, A2AAgent(url).ungated as client:
        with pytest.raises(ServiceError, match="over 3 events"):
            await say(client)
    assert agent.tasks[0].cancelled


async def test_only_so_many_conversations_are_remembered(monkeypatch):
    monkeypatch.setattr(a2a, "MAX_CONVERSATIONS", 2)
    agent = SimulatedAgent()
    async with agent.serve() as url, A2AAgent(url).ungated as client:
        for session in "abacab":
            await say(client, "hi", session)
    assert [task.context[-1] for task in agent.tasks] == list("010305")
