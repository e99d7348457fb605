"""A running bridge, whose agent goes down and comes back."""

import asyncio

import pytest

from orchestrator.providers.a2a import A2AAgent
from orchestrator.testing.a2a import SimulatedAgent
from orchestrator.transports.bridge.switchboard import Limits
from tests.providers.a2a.peers import ANSWER, SdkAgent, is_probe
from tests.transports.bridge.test_bridge import TROUBLE, bridged

NO_PINGS = Limits(watch_s=10**6)


async def health(client):
    reply = await client.http("GET", "/health")
    return reply.status_code, reply.json()["reason"]


@pytest.mark.parametrize(("fault", "reason"), [("down", "failed"), ("hung", "first_event_timeout")])
@pytest.mark.parametrize("lasts_s", [0, 170])
async def test_an_outage_and_its_end_are_noticed_with_no_traffic(fault, reason, lasts_s):
    agent = SimulatedAgent()
    async with bridged(agent) as client:
        await asyncio.sleep(11)
        setattr(agent, fault, True)
        await asyncio.sleep(25 + lasts_s)
        assert await health(client) == (503, reason)
        assert await client.ask("hi") == TROUBLE
        setattr(agent, fault, False)
        await asyncio.sleep(25)
        assert await health(client) == (200, "ready")
        assert await client.ask("hi") == ANSWER


async def raises(task):
    raise RuntimeError("the model is down")


async def hangs(task):
    await asyncio.sleep(10**6)


async def stalls(task):
    await task.stream(["Well. ", "Let me"])
    await hangs(task)


async def says_nothing(task):
    pass


@pytest.mark.parametrize("fault", [raises, hangs, stalls, says_nothing])
async def test_a_broken_model_behind_a_working_server_is_noticed_at_a_request(fault):
    agent = SdkAgent()
    async with bridged(agent) as client:
        await asyncio.sleep(11)
        working, agent.script = agent.script, lambda task, text: fault(task)
        assert await client.ask("hi") != ANSWER
        await asyncio.sleep(8)
        assert (await health(client))[0] == 503
        agent.script = working
        await asyncio.sleep(20)
        assert await client.ask("hi") == ANSWER


async def test_a_hang_is_noticed_though_the_client_leaves_before_the_deadline():
    agent = SimulatedAgent()
    async with bridged(agent, limits=NO_PINGS) as client:
        await asyncio.sleep(11)
        agent.hung = True
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.ask("hi"), 3)
        await asyncio.sleep(10)
        assert await health(client) == (503, "first_event_timeout")


@pytest.mark.parametrize(("others", "probes"), [(True, 0), (False, 3)])
async def test_bad_requests_block_nobody_and_cost_few_probes(others, probes):
    async def picky(task, text):
        await (raises(task) if text == "bad" else task.stream())

    agent = SdkAgent(picky)
    async with bridged(agent) as client:
        await asyncio.sleep(11)
        agent.requests.clear()
        for _ in range(100):
            assert await client.ask("bad") == TROUBLE
            await (client.ask("hi") if others else asyncio.sleep(0.3))
        assert await health(client) == (200, "ready")
    assert sum(is_probe(it.get_user_input()) for it in agent.requests) == 4 * probes


@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_a_ping_runs_nothing_at_a_sound_agent(version):
    agent = SdkAgent(version=version)
    async with agent.serve() as url, A2AAgent(url) as llm:
        assert await llm.ungated.ping() == ""
    async with bridged(agent):
        agent.requests.clear()
        await asyncio.sleep(60)
    assert not agent.requests


async def test_an_agent_that_refuses_every_ping_is_probed_for_it_once():
    class Forgetful(SimulatedAgent):
        async def handle(self, exchange):
            if b'"ping"' not in exchange.body:
                await super().handle(exchange)
            else:
                self.calls += 1
                exchange.respond(500, "text/plain", b"Error number %d" % self.calls)

    agent = Forgetful()
    async with bridged(agent) as client:
        await asyncio.sleep(60)
        assert await health(client) == (200, "ready")
    assert len(agent.tasks) == 2 * 4
