import asyncio

import msgspec
import pytest
from a2a.types import Part

from orchestrator import ConfigError
from orchestrator.gates.evidence import read_sample
from orchestrator.gates.probe import probe
from orchestrator.gates.readiness import PROFILES, Evidence, Manifest, ProbeSettings, decide
from orchestrator.providers.a2a import A2AAgent
from orchestrator.providers.openai.chat import OpenAIChat
from orchestrator.testing.a2a import SimulatedAgent
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.openai import ChatReply, SimulatedOpenAI
from orchestrator.testing.servers.http import serve_http
from tests.providers.a2a.peers import ANSWER, SdkAgent, final_only, incremental, logged
from tests.runtime.harness import assert_sound
from turn_events import Admitted, TextChunk


async def bursts(task, text):
    await task.stream(gap=0)


async def reports_progress(task, text):
    await task.working("Got it.")
    await asyncio.sleep(0.1)
    await task.working("Still looking.")
    await final_only(task, text)


async def reports_progress_then_closes(task, text):
    await task.working("Got it.")
    await asyncio.sleep(0.1)
    await task.complete(task.message(ANSWER))
    return True


async def signs_off(task, text):
    await final_only(task, text)
    await asyncio.sleep(0.1)
    await task.complete(task.message("Task done."))
    return True


async def repeats(task, text):
    await task.working(ANSWER)
    for name in ("answer", "answer", "copy"):
        await asyncio.sleep(0.1)
        await task.add_artifact([Part(text=ANSWER)], name)


async def streams_in_status(task, text):
    for piece in ("Hello there. ", "How can I help?"):
        await asyncio.sleep(0.1)
        await task.working(piece)
    await task.add_artifact([Part(text=ANSWER)], "answer")


async def says_nothing(task, text):
    await task.add_artifact([Part(text="…")])


async def wants_a_login(task, text):
    await task.requires_auth(task.message("Log in first."))
    return True


async def fails_late(task, text):
    await task.stream()
    raise RuntimeError


@pytest.mark.parametrize("version", ["1.0", "0.3"])
@pytest.mark.parametrize(
    ("script", "admission", "reason"),
    [
        (incremental, "VOICE_READY", "ready"),
        (streams_in_status, "VOICE_READY", "ready"),
        (final_only, "TEXT_ONLY", "one_piece"),
        (reports_progress, "TEXT_ONLY", "one_piece"),
        (reports_progress_then_closes, "TEXT_ONLY", "one_piece"),
        (signs_off, "TEXT_ONLY", "one_piece"),
        (repeats, "TEXT_ONLY", "one_piece"),
        (bursts, "TEXT_ONLY", "burst"),
        (lambda task, text: task.stream(first=0.9), "TEXT_ONLY", "first_text_late"),
        (lambda task, text: task.stream(gap=0.9), "TEXT_ONLY", "second_text_late"),
        (lambda task, text: task.stream(first=6), "BLOCKED", "first_event_timeout"),
        (lambda task, text: task.stream(gap=6), "BLOCKED", "stalled"),
        (says_nothing, "BLOCKED", "no_text"),
        (wants_a_login, "BLOCKED", "refused"),
        (fails_late, "BLOCKED", "failed"),
    ],
)
async def test_the_verdict_on_an_sdk_agent(script, version, admission, reason):
    log = MemoryLog()
    async with SdkAgent(script, version=version).serve() as url:
        report = await probe(A2AAgent(url), log=log)
    assert (report.admission, report.reason) == (admission, reason)
    assert [(it.admission, it.why) for it in logged(log, Admitted)] == [(admission, reason)] * len(
        log.calls
    )
    for call in log.calls.values():
        assert_sound(call)


async def test_an_agent_that_does_not_declare_streaming_is_text_only():
    async with SdkAgent(streaming=False).serve() as url:
        report = await probe(A2AAgent(url))
    assert (report.admission, report.reason) == ("TEXT_ONLY", "streaming_not_declared")


@pytest.mark.parametrize("which", [0, -1], ids=["cached", "shared between overlapping requests"])
async def test_an_sdk_agent_that_answers_another_request_is_blocked(which):
    prompts = []

    async def mixes_up(task, text):
        prompts.append(text)
        await asyncio.sleep(0.1)
        await task.stream(["You said: ", prompts[which].upper()])

    async with SdkAgent(mixes_up).serve() as url:
        report = await probe(A2AAgent(url))
    assert (report.admission, report.reason) == ("BLOCKED", "miscorrelated")
    assert report.evidence.reachable and not report.evidence.correlated


async def test_the_evidence_is_what_the_log_shows():
    log = MemoryLog()
    async with SdkAgent(lambda task, text: task.stream(["You said: ", text])).serve() as url:
        report = await probe(A2AAgent(url), ProbeSettings(environment="staging"), log)
    evidence = report.evidence
    assert report.manifest == Manifest(
        agent_id="demo", declared_streaming=True, environment="staging", protocol="a2a 1.0"
    )
    assert (evidence.first_event_ms, evidence.first_text_ms, evidence.second_text_ms) == (
        0,
        100,
        200,
    )
    assert evidence.stopped_on_cancel and evidence.correlated and len(evidence.samples) == 3
    for sample in evidence.samples:
        assert read_sample(sample.session, log.calls[sample.session].events) == sample


async def test_an_agent_that_keeps_sending_has_not_stopped():
    agent = SimulatedAgent(answer=lambda text: ["More. "] * 8, ignores_cancel=True)
    async with agent.serve() as url:
        report = await probe(A2AAgent(url))
    assert (report.admission, report.evidence.stopped_on_cancel) == ("VOICE_READY", False)


@pytest.mark.parametrize("agent", [{"first_ms": 60_000}, {"answer": lambda text: ["On. "] * 9999}])
async def test_the_probe_ends_and_leaves_no_task_running(agent):
    agent = SimulatedAgent(**agent)
    async with agent.serve() as url:
        await probe(A2AAgent(url), ProbeSettings(timeout_ms=300, samples=2))
    assert agent.tasks and all(task.cancelled for task in agent.tasks)


async def test_a_card_that_never_comes_is_a_timeout():
    async with serve_http(lambda exchange: exchange.client_left.wait()) as url:
        report = await probe(A2AAgent(url))
    assert (report.admission, report.evidence.error) == ("BLOCKED", "first_event_timeout")


async def test_a_closed_port_is_blocked_and_recorded():
    async with SimulatedAgent().serve() as url:
        log = MemoryLog()
    report = await probe(A2AAgent(url), log=log)
    assert (report.reason, report.evidence.reachable) == ("unreachable", False)
    assert "cannot connect" in str(report)
    [call] = log.calls.values()
    assert_sound(call)


@pytest.mark.parametrize(
    ("replies", "purpose", "reason"),
    [
        ([ChatReply(text=ANSWER)], "chat", "ready"),
        ([ChatReply(text=ANSWER, first_ms=2000), ChatReply(text=ANSWER)], "chat", "ready"),
        ([ChatReply(text=ANSWER), ChatReply(text=ANSWER, token_ms=0)], "chat", "burst"),
        ([ChatReply(text=ANSWER, first_ms=1500)], "chat", "first_text_late"),
        ([ChatReply(text=ANSWER, first_ms=1500)], "search", "ready"),
        ([ChatReply(text=ANSWER, reasoning="Hm. " * 100)], "chat", "first_text_late"),
        ([ChatReply(status=401)], "chat", "refused"),
    ],
)
async def test_an_openai_endpoint(replies, purpose, reason):
    async with SimulatedOpenAI(replies).serve() as url:
        report = await probe(OpenAIChat("m", url=url), ProbeSettings(purpose=purpose))
    assert (report.reason, report.manifest.agent_id) == (reason, "m")


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [(800, 1600, "ready"), (800.1, 900, "first_text_late"), (1, 801.1, "second_text_late")],
)
def test_a_budget_includes_its_limit(first, second, reason):
    good = Evidence(reachable=True, correlated=True, observed_incremental=True)
    evidence = msgspec.structs.replace(good, first_text_ms=first, second_text_ms=second)
    manifest = Manifest(agent_id="a", declared_streaming=True)
    assert decide(manifest, evidence, PROFILES["chat"])[1] == reason


@pytest.mark.parametrize(
    "setting", [{"samples": 0}, {"samples": 11}, {"first_ms": 0}, {"prompt": " "}, {"purpose": "x"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        ProbeSettings(**setting)


@pytest.mark.parametrize(("count", "gap_us", "second_ms"), [(250, 700, None), (20, 10_000, 430)])
def test_a_burst_that_takes_a_while_to_send_is_still_a_burst(count, gap_us, second_ms):
    pieces = [TextChunk("word ", t=400_000 + number * gap_us) for number in range(count)]
    assert read_sample("session", pieces).second_text_ms == second_ms
