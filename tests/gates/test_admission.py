"""The five injected faults, through the probe and through a call, and the verdict's life."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from orchestrator import Bot, ConfigError, Policy, ServiceError, Session
from orchestrator.botfile import load_bot
from orchestrator.gates.admission import Gate
from orchestrator.gates.probe import probe
from orchestrator.gates.readiness import ProbeSettings
from orchestrator.providers.a2a import A2AAgent
from orchestrator.testing.a2a import SimulatedAgent
from orchestrator.testing.memory_log import MemoryLog
from tests.providers.a2a.peers import ANSWER, SdkAgent, final_only, is_probe, logged, say
from tests.runtime.harness import Call, Llm, Tts, assert_sound
from turn_events import Admitted, Ignore, Miscorrelated, RequestFailed

TROUBLE = Bot().message("trouble")


@asynccontextmanager
async def calling(bot):
    log = MemoryLog()
    async with Session(bot, log=log) as session:
        yield Call(session, None, log.calls[session.id])
    assert_sound(log.calls[session.id])


async def one_turn(llm, **policy):
    tts = Tts()
    async with calling(Bot(llm=llm, tts=tts, policy=Policy(**policy))) as call:
        call.user_said("my secret")
        await call.idle()
    return call, " ".join(tts.texts)


def verdicts(call):
    return [(event.admission, event.why) for event in call.all(Admitted)]


async def test_a_ready_agent_is_spoken():
    async with SdkAgent().serve() as url:
        call, spoken = await one_turn(A2AAgent(url))
    assert (verdicts(call), spoken) == ([("VOICE_READY", "ready")], ANSWER)


async def test_invalid_credentials(caplog):
    agent, log = SimulatedAgent(api_key="right"), MemoryLog()
    async with agent.serve() as url:
        report = await probe(A2AAgent(url, api_key="wrong"), log=log)
        call, spoken = await one_turn(A2AAgent(url, api_key="wrong"))
    assert (report.admission, report.reason) == ("BLOCKED", "refused")
    assert "HTTP 401" in logged(log, RequestFailed)[0].detail
    assert (verdicts(call), spoken) == ([("BLOCKED", "refused")], TROUBLE)
    assert agent.calls == 2, "one for each probe, and none with the user's text"
    assert "HTTP 401" in caplog.text


async def test_declares_streaming_but_sends_only_a_final_answer():
    async with SdkAgent(final_only).serve() as url:
        report = await probe(A2AAgent(url))
        call, spoken = await one_turn(A2AAgent(url))
        _, spoken_when_waiting = await one_turn(A2AAgent(url), waiting_mode=True)
    assert report.manifest.declared_streaming and report.admission == "TEXT_ONLY"
    assert (call.turns[0].text, call.turns[0].voiced) == (ANSWER, False)
    assert spoken == Bot().message("text")
    assert spoken_when_waiting == f"{Bot().message('waiting')} {ANSWER}"


@pytest.mark.parametrize("wrong_id", ["request", "task", "context"])
async def test_answers_with_another_requests_id(wrong_id):
    agent = SimulatedAgent(wrong_id=wrong_id)
    async with agent.serve() as url:
        report = await probe(A2AAgent(url))
        call, spoken = await one_turn(A2AAgent(url))
    assert (report.admission, report.reason) == ("BLOCKED", "miscorrelated")
    assert (verdicts(call), spoken) == ([("BLOCKED", "miscorrelated")], TROUBLE)
    assert all(is_probe(task.text) for task in agent.tasks)


@pytest.mark.parametrize("wrong_id", ["request", "task", "context"])
async def test_an_admitted_agent_that_begins_to_mix_up_ids_is_blocked_at_once(wrong_id):
    agent = SimulatedAgent()
    async with agent.serve() as url, A2AAgent(url) as llm:
        agent.wrong_id = wrong_id
        call, spoken = await one_turn(llm)
        assert llm.admitted() == Admitted("BLOCKED", "miscorrelated")
    assert spoken == Bot().message("rephrase")
    assert len(call.all(Miscorrelated)) == call.reasons(Ignore).count("wrong_request_id") == 3


async def test_a_new_utterance_in_mid_answer():
    def answer(text):
        return [f"{'Old' if text == 'first' else 'New'} part {n}. " for n in range(9)]

    agent, tts = SimulatedAgent(answer=answer, ignores_cancel=True), Tts(first_ms=1, gap_ms=1)
    async with agent.serve() as url, A2AAgent(url) as llm:
        assert llm.report.evidence.stopped_on_cancel is False
        async with calling(Bot(llm=llm, tts=tts)) as call:
            call.user_said("first")
            await call.at(350)
            before = list(tts.texts)
            call.user_said("second")
            await call.idle()
    old = next(task for task in agent.tasks if task.text == "first")
    assert (old.cancelled, old.sent) == (True, 9)
    assert before == ["Old part 0.", "Old part 1."]
    assert tts.texts == before + [text.strip() for text in answer("second")]


async def test_the_card_is_served_but_the_endpoint_is_down():
    agent = SimulatedAgent(down=True)
    async with agent.serve() as url:
        report = await probe(A2AAgent(url))
        assert (report.admission, report.manifest.agent_id, agent.calls) == (
            "BLOCKED",
            "simulated",
            1,
        )
        async with A2AAgent(url) as llm:
            call, spoken = await one_turn(llm)
            assert (verdicts(call), spoken, agent.calls) == ([("BLOCKED", "failed")], TROUBLE, 2)
            await asyncio.sleep(3600)
            assert agent.calls == 2 + 10, "after 10, 20, 40 ... 640 s, and then every 720"
            agent.down = False
            await asyncio.sleep(720)
            assert llm.admitted().admission == "VOICE_READY"


STREAM = [100, "One. ", 100, "Two."]
ONE_SAMPLE = ProbeSettings(samples=1, valid_ms=100_000)


async def test_without_a_verdict_nothing_is_sent():
    llm = Llm(STREAM)
    gate = Gate(llm)
    assert gate.admitted() == Admitted("BLOCKED", "not_probed")
    with pytest.raises(ServiceError, match="BLOCKED"):
        await say(gate)
    assert not llm.requests


async def test_the_verdict_is_renewed_before_it_expires():
    llm, log = Llm(STREAM), MemoryLog()
    async with Gate(llm, ONE_SAMPLE, log=log) as gate:
        for _ in range(2500):
            assert gate.admitted().admission == "VOICE_READY"
            await asyncio.sleep(0.1)
    assert len(llm.requests) == len(log.calls) == 4


async def test_an_expired_verdict_admits_no_voice_and_no_call_waits_for_the_next():
    gate, loop = Gate(Llm(STREAM), ONE_SAMPLE), asyncio.get_running_loop()
    await one_turn(gate)
    await asyncio.sleep(100)
    began = loop.time()
    async with calling(Bot(llm=gate, tts=Tts())) as call:
        assert loop.time() == began
        early = await call.cue("a").finished()
        await call.at(300)
        late = await call.cue("b").finished()
    assert verdicts(call) == [("TEXT_ONLY", "expired"), ("VOICE_READY", "ready")]
    assert (early.voiced, late.voiced) == (False, True)


async def test_a_change_of_settings_is_probed():
    async with Gate(Llm(STREAM), ONE_SAMPLE) as gate:
        gate.reconfigure(ProbeSettings(samples=1, first_ms=500))
        await asyncio.sleep(0.1)
        gate.reconfigure(ProbeSettings(samples=1, first_ms=50))
        for expected in ("expired", "first_text_late"):
            await asyncio.sleep(0.16)
            assert gate.admitted() == Admitted("TEXT_ONLY", expected)


async def test_a_refusal_in_a_call_brings_the_next_probe_forward():
    async with Gate(Llm(STREAM, [ServiceError("auth", "revoked")]), ONE_SAMPLE) as gate:
        with pytest.raises(ServiceError, match="revoked"):
            await say(gate)
        await asyncio.sleep(11)
        assert gate.admitted() == Admitted("BLOCKED", "refused")


async def test_calls_that_begin_together_share_one_probe_and_may_be_cancelled():
    llm, others = Llm(STREAM), asyncio.all_tasks()
    gate = Gate(llm, ONE_SAMPLE)

    async def begin():
        async with gate:
            return gate.admitted().admission

    quitter, *calls = (asyncio.create_task(begin()) for _ in range(3))
    await asyncio.sleep(0.05)
    quitter.cancel()
    assert await asyncio.gather(*calls) == ["VOICE_READY"] * 2
    assert len(llm.requests) == 1
    assert asyncio.all_tasks() == others


def bot_from(tmp_path, text):
    path = tmp_path / "bot.toml"
    path.write_text(f'[llm]\nurl = "http://127.0.0.1"\n{text}')
    return load_bot(str(path))


@pytest.mark.parametrize(
    ("text", "first_ms"),
    [
        ('provider = "a2a"', 800),
        ('provider = "a2a"\n[llm.probe]\npurpose = "search"', 2000),
        ('provider = "openai"\nmodel = "m"\n[llm.probe]', 800),
        ('provider = "openai"\nmodel = "m"\n[llm.probe]\nfirst_ms = 5', 5),
        ('provider = "openai"\nmodel = "m"', None),
    ],
)
def test_a_bot_file_gates_an_agent_always_and_an_endpoint_on_request(tmp_path, text, first_ms):
    llm = bot_from(tmp_path, text).llm
    assert (llm.settings.budgets.first_ms if isinstance(llm, Gate) else None) == first_ms


@pytest.mark.parametrize("provider", ['"a2a"', '"openai"\nmodel = "m"'])
@pytest.mark.parametrize("setting", ["samples = 0", "smaples = 1"])
def test_a_bad_probe_setting_in_a_bot_file_is_named(tmp_path, provider, setting):
    with pytest.raises(ConfigError, match=rf"\[llm\].*{setting[:7]}"):
        bot_from(tmp_path, f"provider = {provider}\n[llm.probe]\n{setting}")


@pytest.mark.parametrize("acts_alone", [False, True, None])
async def test_a_gate_says_what_its_llm_says_of_acting_alone(acts_alone):
    async def llm(_):
        yield "Hello."

    if acts_alone is not None:
        llm.acts_alone = acts_alone
    bot = Bot(llm=Gate(llm), tts=Tts())
    assert bot.llm.acts_alone is acts_alone
    assert bot.logged_policy["speculate"] is (acts_alone is False)
