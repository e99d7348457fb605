"""A realtime connection that is open but answers nothing is replaced, and a sound one is kept."""

import asyncio

import pytest

from orchestrator import Bot, Policy, tool
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.openai_realtime import SimulatedRealtime
from orchestrator.testing.servers import websocket
from orchestrator.testing.voice import voice
from tests.runtime.harness import Tts, calling
from turn_events import Disconnected, Notify

SPEECH, QUIET = voice(5, 20), bytes(960)
NOISE = b"\x00\x02" * 480

both_servers = pytest.mark.parametrize("kind", [SimulatedGemini, SimulatedRealtime])


@pytest.fixture(autouse=True)
def noise_is_no_speech_to_the_servers(monkeypatch):
    monkeypatch.setattr(websocket, "LOUD_LEVEL", 1000)


def bot_of(server, **fields):
    return Bot(realtime=server.provider(), tts=Tts(), mic_rate=24_000, **fields)


async def feed(call, frame, ms):
    for _ in range(ms // 20):
        call.hear(frame)
        await asyncio.sleep(0.02)


@both_servers
@pytest.mark.parametrize(("reconnects", "later"), [(5, "completed"), (0, "timed_out")])
async def test_only_the_cue_that_meets_a_dead_connection_times_out(kind, reconnects, later):
    server = kind()
    async with calling(bot_of(server, policy=Policy(reconnects=reconnects))) as call:
        await call.cue("first").finished()
        server.hang()
        outcomes = [(await call.cue("again").finished()).outcome for _ in range(3)]
    assert outcomes == ["timed_out", later, later]


@both_servers
async def test_speech_with_no_answer_is_answered_on_a_new_connection_each_time(kind):
    server = kind(heard="Are you there?")
    async with calling(bot_of(server)) as call:
        for count in (1, 2, 3):
            server.hang()
            await feed(call, SPEECH, 1500)
            await feed(call, QUIET, 9000)
            assert [role for role, _ in call.said] == ["user", "assistant"] * count
    assert (len(server.connections), call.all(Notify)) == (4, [])


@both_servers
@pytest.mark.parametrize(
    ("loud_ms", "quiet_ms", "most"), [(5000, 0, 0), (100, 4900, 0), (500, 4500, 6)]
)
async def test_noise_makes_no_storm_of_connections_and_no_apology(kind, loud_ms, quiet_ms, most):
    async with calling(bot_of(kind())) as call:
        for _ in range(60):
            await feed(call, NOISE, loud_ms)
            await feed(call, QUIET, quiet_ms)
        assert (await call.cue("hello").finished()).outcome == "completed"
    assert len(call.all(Disconnected)) <= most
    assert call.all(Notify) == []


async def test_noise_during_a_slow_tool_does_not_cost_its_turn():
    @tool(read_only=True)
    async def look() -> None:
        """Look."""
        await asyncio.sleep(20)

    server = SimulatedGemini([Reply("Found.", tool=("look", {}))])
    async with calling(bot_of(server, tools=[look])) as call:
        turn = call.cue("look")
        await call.at(2000)
        await feed(call, NOISE, 500)
        assert (await turn.finished()).outcome == "completed"
    assert len(server.connections) == 1


async def test_a_model_that_lets_many_cues_pass_does_not_use_up_the_reconnections():
    server = SimulatedGemini([*[Reply(ignore=True)] * 8, Reply()])
    async with calling(bot_of(server)) as call:
        outcomes = [(await call.cue("go").finished()).outcome for _ in range(9)]
    assert outcomes == ["timed_out"] * 8 + ["completed"]


async def test_a_dead_spare_costs_one_cue_and_none_of_the_history():
    server = SimulatedGemini(lambda text: Reply("Said.", 4000))
    async with calling(bot_of(server)) as call:
        call.flush_scene()
        call.cue("old")
        await call.at(1000)
        server.hang()
        call.flush_scene()
        outcomes = [(await call.cue("new").finished()).outcome for _ in range(2)]
    assert outcomes == ["timed_out", "completed"]
    assert not any(it.resumed for it in server.connections)
    assert {("user", "old"), ("user", "new")} <= set(
        server.conversations[-1].seeded + server.conversations[-2].seeded
    )


async def test_a_queue_of_cues_does_not_keep_a_dead_connection():
    server = SimulatedGemini()
    async with calling(bot_of(server)) as call:
        server.hang()
        turns = [call.cue("go") for _ in range(5)]
        outcomes = [(await turn.finished()).outcome for turn in turns]
    assert outcomes == ["timed_out"] * 3 + ["completed"] * 2
