"""What a request says of itself: its id, its purpose and its agent."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from itertools import count

import httpx2
import openai
import pytest

from orchestrator import ConfigError
from orchestrator.analysis.summary import summarize
from orchestrator.gates import ProbeSettings
from orchestrator.providers.a2a import A2AAgent
from orchestrator.testing.a2a import SimulatedAgent
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.transports.bridge.app import serve_bridge
from tests.providers.a2a.peers import ANSWER, SdkAgent, final_only
from tests.runtime.harness import assert_sound
from tests.transports.bridge.test_bridge import (
    KEY,
    TIMEOUT,
    TROUBLE,
    Client,
    both_ways,
    bridged,
    echoes,
)


@asynccontextmanager
async def routed(purpose="chat", **agents):
    log, probe = MemoryLog(), ProbeSettings(purpose=purpose)
    async with AsyncExitStack() as stack:
        urls = {name: await stack.enter_async_context(it.serve()) for name, it in agents.items()}
        llms = {name: A2AAgent(url, probe=probe) for name, url in urls.items()}
        url = await stack.enter_async_context(serve_bridge(llms, KEY, log=log))
        http = await stack.enter_async_context(httpx2.AsyncClient(trust_env=False))
        api = openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0, http_client=http)
        api._platform = "Linux"
        yield Client(api, log)
    for call in log.calls.values():
        assert_sound(call)


def post(client, headers=(), **body):
    body = {"messages": [{"role": "user", "content": "hi"}]} | body
    headers = {"Authorization": f"Bearer {KEY}", **dict(headers)}
    return client.http("POST", "/v1/chat/completions", json=body, headers=headers)


def to(agent):
    return {"X-Agent-Id": agent}


@both_ways
@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_the_agent_is_told_the_id_the_purpose_and_the_deadlines(stream, version):
    agent = SdkAgent(version=version)
    async with bridged(agent) as client:
        before = datetime.now(UTC)
        reply = await post(client, {"X-Rquest-Id": "r 1", "X-Purpose": "Search"}, stream=stream)
        after = datetime.now(UTC)
        plain = await post(client)
    context, told = agent.requests[-2].call_context, agent.requests[-2].metadata
    assert reply.headers["X-Request-Id"] == context.state["headers"]["x-request-id"] == "r 1"
    assert (told["clientRequestId"], told["purpose"]) == ("r 1", "search")
    for name, seconds in [("firstTextDeadlineAt", 15), ("deadlineAt", 120)]:
        at = datetime.fromisoformat(told[name])
        assert (at - after).total_seconds() <= seconds <= (at - before).total_seconds() + 0.01
    assert "X-Request-Id" not in plain.headers
    assert "clientRequestId" not in agent.requests[-1].metadata


@pytest.mark.parametrize(
    ("headers", "status", "echoed"),
    [
        ({"X-Request-Id": "r", "Authorization": "Bearer wrong"}, 401, "r"),
        ({"X-Request-Id": "r", "X-Purpose": "gossip"}, 400, "r"),
        ({"X-Request-Id": "横浜".encode()}, 200, None),
    ],
)
async def test_an_id_is_echoed_on_errors_and_only_as_a_sound_header(headers, status, echoed):
    async with bridged(SimulatedAgent()) as client:
        reply = await post(client, headers)
    assert (reply.status_code, reply.headers.get("X-Request-Id")) == (status, echoed)
    assert (ANSWER in reply.text) == (status == 200)


@pytest.mark.parametrize(
    ("default", "headers", "metadata", "seconds"),
    [
        ("chat", {}, None, 8),
        ("search", {}, None, 15),
        ("search", {"X-Purpose": "chat"}, None, 8),
        ("chat", {"X-Purpose": "action"}, {"purpose": "search"}, 20),
        ("chat", {}, {"purpose": "search"}, 15),
        ("chat", {}, {"purpose": ["the client's own"]}, 8),
        ("chat", {}, "the client's own", 8),
    ],
)
async def test_a_turns_purpose_sets_its_deadline(default, headers, metadata, seconds):
    agent, loop = SimulatedAgent(), asyncio.get_running_loop()
    headers = headers | {"X-Task-Id": "t"}
    async with routed(default, a=agent) as client:
        agent.first_ms = seconds * 1000 - 100
        assert ANSWER in (await post(client, headers, model="a", metadata=metadata)).text
        agent.first_ms, began = 60_000, loop.time()
        reply = await post(client, headers, model="a", metadata=metadata)
        assert round(loop.time() - began, 1) == seconds
    assert reply.json()["choices"][0]["message"]["content"] == TIMEOUT
    assert agent.tasks[-1].cancelled
    turns = summarize(list(client.log.calls.values())[-1]).turns.values()
    assert [turn.outcome for turn in turns] == ["completed", "timed_out"]


async def test_a_text_only_agent_has_the_longest_deadline():
    agent = SdkAgent(final_only)
    async with bridged(agent, mode="text") as client:
        agent.script = lambda task, text: task.stream([ANSWER], first=19)
        assert await client.ask("hi") == ANSWER


async def test_an_llm_of_ones_own_is_told_too():
    requests = []

    async def llm(request):
        requests.append(request)
        yield "Hello."

    async with serve_bridge(llm, KEY, mode="text") as url, httpx2.AsyncClient() as http:
        client = Client(openai.AsyncOpenAI(base_url=url, api_key=KEY, http_client=http), None)
        await post(client, {"X-Request-Id": "r", "X-Purpose": "action"}, model=7)
    told = requests[-1]
    assert (told.client_request_id, told.purpose) == ("r", "action")
    assert told.finish_by - told.first_text_by == pytest.approx(100)


async def test_each_agent_hears_only_its_own_part_of_a_conversation():
    a, b = SdkAgent(echoes), SdkAgent(echoes)
    async with routed(a=a, b=b) as client:
        await client.ask("one", task="t", request="r", **to("a"))
        older = await client.begin("long", task="t", **to("b"))
        assert await client.ask("two", task="t", **to("a")) == "You said two."
        assert await older == "You said long."
        assert (await post(client, model="b")).json()["model"] == "b"
        with pytest.raises(openai.ConflictError):
            await client.ask("one", task="t", request="r", **to("b"))
        with pytest.raises(openai.NotFoundError, match="one of a, b"):
            await client.ask("lost")
    assert (a.heard, b.heard, b.cancelled) == (["one", "two"], ["long", "hi"], ["long"])
    assert a.requests[-1].context_id == a.requests[-2].context_id


async def test_one_agents_outage_leaves_the_others_in_use():
    a, b, loop = SimulatedAgent(hung=True), SimulatedAgent(), asyncio.get_running_loop()
    async with routed(a=a, b=b, c=SimulatedAgent(hung=True)) as client:
        assert loop.time() < 10, "their first probes run together"
        assert [await client.ask("hi", **to(it)) for it in "ab"] == [TROUBLE, ANSWER]
        replies = [await client.http("GET", f"/health{it}") for it in ("", "/a", "/b", "/z")]
        b.down = True
        await asyncio.sleep(20)
        replies.append(await client.http("GET", "/health"))
    assert [reply.status_code for reply in replies] == [200, 503, 200, 404, 503]
    assert [it["ready"] for it in replies[0].json()["agents"].values()] == [False, True, False]


@pytest.mark.parametrize("names", [[], [""], ["a b"], [".."], [1]])
async def test_bad_ids_are_refused(names):
    with pytest.raises(ConfigError, match="an id"):
        await serve_bridge(dict.fromkeys(names, echoes), KEY).__aenter__()


@pytest.mark.parametrize(
    ("task", "users"),
    [({}, ["ann", "bob", "cy"]), ({}, ["", "", ""]), ({"X-Task-Id": "t"}, ["ann", "bob", "cy"])],
)
async def test_strangers_with_one_request_id_get_answers_of_their_own(task, users):
    agent, numbers = SimulatedAgent(), count(1)
    async with routed(only=agent) as client:
        agent.answer = lambda text: [f"Answer {next(numbers)}."]
        for number, (user, text) in enumerate(zip(users, ["Mine?", "Mine?", "Hi"], strict=True), 1):
            headers = {"X-Request-Id": "1", "X-User-Id": user, **to("only"), **task}
            reply = await post(client, headers, messages=[{"role": "user", "content": text}])
            assert f"Answer {number}." in reply.text
