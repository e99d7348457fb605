"""The official openai client, through the bridge, to a2a-sdk agents."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import openai
import pytest

from orchestrator import Bot, ConfigError
from orchestrator.analysis.summary import summarize
from orchestrator.providers.a2a import A2AAgent
from orchestrator.testing.a2a import SimulatedAgent
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.transports.bridge.app import serve_bridge
from orchestrator.transports.bridge.switchboard import Limits
from tests.providers.a2a.peers import ANSWER, SdkAgent, final_only, is_probe, logged
from tests.runtime.harness import assert_sound
from turn_events import Admitted, RequestFailed
from turn_events.inputs import ClientRequest

KEY = "bridge-key"
TROUBLE, TIMEOUT, WAITING = map(Bot().message, ("trouble", "timeout", "waiting"))
both_ways = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


async def echoes(task, text):
    """It takes five seconds over a text that begins with "long"."""
    await task.stream(["You said ", f"{text}.", *[" More."] * 48 * text.startswith("long")])


class Client:
    def __init__(self, api, log):
        self.api, self.log, self.url = api, log, str(api.base_url).removesuffix("/v1/")

    async def ask(self, text, stream=True, task=None, request=None, **headers):
        headers |= {name: it for name, it in [("X-Task-Id", task), ("X-Request-Id", request)] if it}
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
        reply = await self.api.chat.completions.create(
            model="any", messages=messages, stream=stream, extra_headers=headers
        )
        if not stream:
            assert reply.choices[0].finish_reason == "stop"
            return reply.choices[0].message.content
        async with reply:
            choices = [chunk.choices[0] async for chunk in reply]
        assert (choices[0].delta.role, choices[-1].finish_reason) == ("assistant", "stop")
        return "".join(choice.delta.content or "" for choice in choices)

    async def begin(self, *arguments, **options):
        asking = asyncio.create_task(self.ask(*arguments, **options))
        await asyncio.sleep(0.25)
        return asking

    async def http(self, method, path, **options):
        async with httpx2.AsyncClient(trust_env=False, timeout=None) as http:
            return await http.request(method, self.url + path, **options)


@asynccontextmanager
async def bridged(agent, **options):
    log = MemoryLog()
    async with (
        agent.serve() as agent_url,
        serve_bridge(A2AAgent(agent_url), KEY, log=log, **options) as url,
        httpx2.AsyncClient(trust_env=False) as http,
    ):
        api = openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0, http_client=http)
        api._platform = "Linux"  # It is looked up in a thread, which the clock does not wait for.
        yield Client(api, log)
    for call in log.calls.values():
        assert_sound(call)


@both_ways
@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_a_conversation_is_one_recorded_call(stream, version):
    agent = SdkAgent(echoes, version=version)
    texts = ["hello", "yeah", "yeah", "?", "横浜は\u2028どこ"]
    async with bridged(agent) as client:
        for text in texts:
            assert await client.ask(text, stream, task="t") == f"You said {text}."
    assert agent.heard == texts
    assert len({it.context_id for it in agent.requests[-len(texts) :]}) == 1
    turns = summarize(list(client.log.calls.values())[-1]).turns.values()
    assert [(it.prompt, it.outcome, it.voiced) for it in turns] == [
        (text, "completed", False) for text in texts
    ]


async def test_text_is_passed_on_as_it_comes():
    loop = asyncio.get_running_loop()
    async with bridged(SdkAgent()) as client:
        began, message = loop.time(), {"role": "user", "content": [{"type": "text", "text": "hi"}]}
        reply = await client.api.chat.completions.create(model="m", messages=[message], stream=True)
        times = [round(loop.time() - began, 3) async for it in reply if it.choices[0].delta.content]
    assert times == [0.1, 0.2, 0.3]


@both_ways
async def test_two_conversations_never_see_each_others_text(stream):
    agent = SdkAgent(echoes)
    async with bridged(agent) as client:
        for turn in "xy":
            asked = [(f"{turn}{n}", f"task {n}" if n < 4 else None) for n in range(8)]
            # Within its conversation, everyone uses the same request id.
            answers = [client.ask(text, stream, task, task and turn) for text, task in asked]
            assert await asyncio.gather(*answers) == [f"You said {text}." for text, _ in asked]
    contexts = {it.get_user_input(): it.context_id for it in agent.requests[-16:]}
    assert all(contexts[f"x{n}"] == contexts[f"y{n}"] for n in range(4))
    assert len(set(contexts.values())) == 4 + 8


@both_ways
async def test_a_retry_reaches_the_agent_once(stream):
    agent, task = SdkAgent(echoes), "t"
    async with bridged(agent) as client:
        first = await client.begin("long", stream, task, "r")
        second = await client.begin("long", stream, task, "r")
        first.cancel()
        second.cancel()
        await asyncio.sleep(0.1)
        during = await client.ask("long", stream, task, "r")
        after = await client.ask("long", not stream, task, **{"X-Rquest-Id": "r"})
        with pytest.raises(openai.ConflictError):
            await client.ask("something else", stream, task, "r")
    assert during == after == "You said long." + " More." * 48
    assert (agent.heard, agent.cancelled) == (["long"], [])
    (request,) = logged(client.log, ClientRequest)
    assert (request.id, request.conversation, request.stream) == ("r", task, stream)


@both_ways
async def test_a_newer_request_ends_the_older_and_cancels_its_task(stream):
    agent = SdkAgent(echoes)
    async with bridged(agent) as client:
        older = await client.begin("long", stream, "t", "r1")
        newer = asyncio.create_task(client.ask("mm-hm", stream, "t", "r2"))
        assert await older == "You said long."
        assert await client.ask("long", stream, "t", "r1") == "You said long."
        assert await newer == "You said mm-hm."
        assert (agent.heard, agent.cancelled) == (["long", "mm-hm"], ["long"])


@both_ways
@pytest.mark.parametrize("ids", [(None, None), ("t", None), ("t", "r")])
async def test_a_disconnect_cancels_the_task(stream, ids):
    agent = SdkAgent(echoes)
    async with bridged(agent) as client:
        (await client.begin("long", stream, *ids)).cancel()
        await asyncio.sleep(0.3)
        assert agent.cancelled == ["long"]
        if all(ids):
            assert (await client.ask("long", stream, *ids)).endswith(f"More. {TIMEOUT}")
    assert agent.heard == ["long"]


@pytest.mark.parametrize("header", ["Bearer wrong", f"Basic {KEY}", KEY, f"Bearer {KEY}x"])
async def test_a_wrong_key_gets_401(header):
    agent = SdkAgent()
    async with bridged(agent) as client:
        with pytest.raises(openai.AuthenticationError):
            await client.ask("hi", Authorization=header)
        assert (await client.http("POST", "/v1/chat/completions")).status_code == 401
    assert not agent.heard


@both_ways
async def test_a_failure_is_a_fixed_sentence(stream):
    async def fails(task, text):
        await task.stream(["Well", " then"] if text != "early" else [])
        if not is_probe(text):
            raise RuntimeError("password=hunter2")

    agent = SdkAgent(fails)
    async with bridged(agent, language="ja") as client:
        said = [await client.ask(text, stream) for text in ("early", "late")]
    trouble = Bot(language="ja").message("trouble")
    assert (said, agent.heard) == ([trouble, f"Well then {trouble}"], ["early", "late"])
    assert "-32603" in logged(client.log, RequestFailed)[0].detail


async def test_a_late_answer_gets_a_waiting_message_and_then_a_deadline():
    agent = SimulatedAgent()
    async with bridged(agent, limits=Limits(answer_s=4)) as client:
        agent.first_ms = 2500
        assert await client.ask("hi") == f"{WAITING} {ANSWER}"
        assert await client.ask("hi", stream=False) == ANSWER
        agent.first_ms = 5000
        assert await client.ask("hi") == f"{WAITING} {TIMEOUT}"
    assert agent.tasks[-1].cancelled


@pytest.mark.parametrize(
    ("mode", "said"), [("voice", TROUBLE), ("waiting", f"{WAITING} {ANSWER}"), ("text", ANSWER)]
)
async def test_a_text_only_agent_is_not_used_for_ordinary_voice(mode, said):
    agent = SdkAgent(final_only)
    async with bridged(agent, mode=mode) as client:
        assert [await client.ask("hi", task="t") for _ in range(2)] == [said] * 2
        health = await client.http("GET", "/health")
    usable = mode != "voice"
    assert (bool(agent.heard), health.status_code) == (usable, 200 if usable else 503)
    assert health.json() == {"ready": usable, "admission": "TEXT_ONLY", "reason": "one_piece"}


@pytest.mark.parametrize("mode", ["voice", "waiting", "text"])
async def test_a_blocked_agent_gets_no_text(mode):
    agent = SimulatedAgent(api_key="not ours")
    async with bridged(agent, mode=mode) as client:
        assert await client.ask("hi") == TROUBLE
    assert agent.calls == 1
    assert logged(client.log, Admitted)[-1].why == "refused"


@pytest.mark.parametrize(("mode", "said"), [("voice", "It is five."), ("text", "It is **five**.")])
async def test_markdown_is_only_for_text_and_reasoning_is_for_nobody(mode, said):
    agent = SimulatedAgent(answer=lambda text: ["<think>Hm.</think>It is **fi", "ve**."])
    async with bridged(agent, mode=mode) as client:
        assert await client.ask("hi") == said


async def slowly():
    yield b"{"
    await asyncio.sleep(2)


@pytest.mark.parametrize(
    ("body", "headers", "status", "code"),
    [
        (b'\xef\xbb\xbf{"messages":[{"role":"User","content":"hi"}]}', {}, 200, None),
        (b"{", {}, 400, "invalid_body"),
        (b'{"messages":[{"role":"user","content":"\\ud800"}]}', {}, 400, "invalid_body"),
        (b'{"x":' + b"[" * 50_000, {}, 400, "invalid_body"),
        (b'{"messages":[{"role":"system","content":"hi"}]}', {}, 400, "no_input"),
        (b'{"messages":[{"role":"user","content":" "}]}', {}, 400, "no_input"),
        (
            b'{"messages":[{"role":"user","content":"%b"}]}' % (b"a" * 20_001),
            {},
            413,
            "input_too_long",
        ),
        (b" " * (2**20 + 1), {}, 413, "body_too_large"),
        (slowly, {}, 408, "body_too_slow"),
        (
            b'{"messages":[{"role":"user","content":"a"}]}',
            {"X-Task-Id": "t" * 257},
            400,
            "id_too_long",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_request_is_refused(body, headers, status, code):
    async with bridged(SimulatedAgent(), limits=Limits(body_s=1)) as client:
        headers = headers | {"Authorization": f"bearer {KEY}"}
        content = body() if callable(body) else body
        reply = await client.http("POST", "/v1/chat/completions", content=content, headers=headers)
    assert (reply.status_code, reply.json().get("error", {}).get("code")) == (status, code)


@pytest.mark.parametrize("limits", [Limits(open_requests=2), Limits(conversations=2)])
async def test_too_many_at_once_get_429(limits):
    async with bridged(SdkAgent(echoes), limits=limits) as client:
        busy = [await client.begin("long", task=task) for task in "ab"]
        with pytest.raises(openai.RateLimitError):
            await client.ask("hi", task="c")
        await asyncio.gather(*busy)
        assert await client.ask("hi", task="c") == "You said hi."


@pytest.mark.parametrize(
    ("limits", "pause", "forgotten"),
    [
        (Limits(idle_s=2, remember_s=2), 1, False),
        (Limits(idle_s=2, remember_s=2), 2.1, True),
        (Limits(conversations=1, remembered_requests=1), 0, True),
    ],
)
async def test_conversations_and_request_ids_are_bounded_and_expire(limits, pause, forgotten):
    agent = SimulatedAgent()
    async with bridged(agent, limits=limits) as client:
        agent.tasks.clear()
        for task in "ab":
            await client.ask("hi", task=task, request="r")
        await asyncio.sleep(pause)
        await client.ask("hi", task="a", request="r")
        await client.ask("more", task="a")
    assert len(agent.tasks) == 3 + forgotten
    assert (agent.tasks[0].context != agent.tasks[-1].context) == forgotten


async def test_shutting_down_ends_every_answer_and_task():
    agent, log, others = SdkAgent(echoes), MemoryLog(), asyncio.all_tasks()
    async with agent.serve() as agent_url, httpx2.AsyncClient(trust_env=False) as http:
        bridge = serve_bridge(A2AAgent(agent_url), KEY, log=log, limits=Limits(shutdown_s=1))
        async with bridge as url:
            client = Client(openai.AsyncOpenAI(base_url=url, api_key=KEY, http_client=http), log)
            await client.ask("hi", task="idle")
            long = await client.begin("long")
            short = asyncio.create_task(client.ask("short"))
            await asyncio.sleep(0.05)
        assert await short == "You said short."
        assert (await long).endswith(f"More. {TROUBLE}")
        assert agent.cancelled == ["long"]
    assert all(summarize(call).ended == "closed" for call in log.calls.values())
    assert not [it for it in asyncio.all_tasks() - others if "/orchestrator/" in repr(it)]


@pytest.mark.parametrize("options", [{"key": ""}, {"key": "a b"}, {"mode": "x"}, {"port": 70_000}])
async def test_bad_settings_are_refused_before_the_agent_is_asked(options):
    agent = SimulatedAgent()
    async with agent.serve() as url:
        with pytest.raises(ConfigError, match=next(iter(options))):
            await serve_bridge(A2AAgent(url), **{"key": KEY} | options).__aenter__()
    assert not agent.calls
