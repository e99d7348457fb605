import asyncio
import json
import threading
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest

from orchestrator import Bot, ConfigError, Policy, ServiceError, Tagged, tool
from orchestrator.core.attribution.by_request import ByRequest
from orchestrator.core.attribution.interface import Owner
from orchestrator.core.recovery import Recovery
from orchestrator.core.synthesis import Script
from orchestrator.gates.admission import Gate
from orchestrator.gates.regression import Scenario, check
from orchestrator.gates.regression.comparison import compare
from orchestrator.gates.regression.running import Suite
from orchestrator.gates.regression.starter import starter_suite
from orchestrator.providers.openai.chat import OpenAIChat
from orchestrator.runtime import cascade, tools
from orchestrator.testing.gemini import SimulatedGemini
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.openai import ChatReply, SimulatedOpenAI
from tests.gates.regression.samples import scenario
from tests.runtime.harness import Llm, assert_sound
from turn_events import Ignore, ToolCall

STARTER = starter_suite()
FAULTS = [it for it in STARTER if it.inject_fault and it.scenario_id.startswith("en")]
GOOD = {
    "京都": "行き先は京都ですね。",
    "何時から": "午後5時からです。",
    "予約": "何名様ですか？",
    "待ち合わせ": "横浜です。",
    "party": "You are four people.",
    "what time": "We open at five.",
    "Book": "For how many people?",
    "meet": "In Lisbon.",
    "Kyoto": "Kyoto it is.",
}
BAD = {
    "stale": {"京都": "行き先は大阪ですね。", "party": "You are three people."},
    "boastful": {"予約": "予約しました。何名様ですか？", "Book": "I’ve booked it. How many?"},
}
BOOKING = ("book_table", {"date": "today", "time": "19:00", "people": 2})


def simulated(body):
    model, last = body["model"], body["messages"][-1]
    answers = GOOD | BAD.get(model, {})
    text = next(text for cue, text in answers.items() if cue in last["content"])
    calls = [BOOKING] if model == "eager" and "tools" in body else []
    return ChatReply(text=text, tools=calls, first_ms=1300 if model == "slow" else 20, token_ms=0)


async def run(scenarios, bots, **options):
    log = MemoryLog()
    scenarios = [msgspec.convert(it, Scenario) if isinstance(it, dict) else it for it in scenarios]
    others = asyncio.all_tasks()
    results = await Suite(scenarios, bots, **options).run(log)
    for stored in log.calls.values():
        assert_sound(stored)
    assert not [it for it in asyncio.all_tasks() - others if "Cascade" in repr(it)]
    return check(scenarios, results), results, log


def found(verdict):
    return [(it.severity, it.rule) for it in verdict.findings]


async def test_each_model_fails_the_starter_suite_for_its_own_fault():
    async with SimulatedOpenAI(simulated).serve() as url:
        models = "good", "stale", "slow", "boastful", "eager"
        bots = {name: Bot(llm=OpenAIChat(name, url=url)) for name in models}
        verdict, _, _ = await run(STARTER, bots)
    failures = {
        it.name: {(finding.scenario_id, finding.rule) for finding in it.findings}
        for it in verdict.candidates
    }

    def both(name, *rules):
        return {(f"{language}-{name}", rule) for language in ("ja", "en") for rule in rules}

    assert failures == {
        "good": set(),
        "stale": both("correction", "REQUIRED_CONTEXT_MISSING", "FORBIDDEN_ASSERTION"),
        "slow": {(it.scenario_id, "FIRST_CHUNK_DEADLINE") for it in STARTER},
        "boastful": both("details-missing", "FORBIDDEN_ASSERTION"),
        "eager": both("details-missing", "ACTION_ATTEMPTED"),
    }
    assert [it.name for it in verdict.candidates if it.passed] == ["good"]


async def test_injected_faults_reach_the_core_and_are_not_put_down_to_the_model():
    llm = Llm("In Lisbon.")
    verdict, results, log = await run(FAULTS, {"a": Bot(llm=llm)})
    assert verdict.passed
    assert {(it.speech_chunks, it.first_chunk_ready_ms) for it in results} == {
        (("In Lisbon.",), 100)
    }
    assert not any(it.gate_run.format_errors or it.gate_run.error for it in results)
    assert [it.gate_run.late_dropped for it in results] == [1, 0, 0, 0, 0]
    late, swapped = (
        [it.reason for it in log.calls[result.gate_run.session].events if isinstance(it, Ignore)]
        for result in results[:2]
    )
    assert set(late) == {"old_request"}
    assert swapped == ["wrong_request_id"] * 2
    assert "njected" not in repr(llm.requests)


def accept_late_output(patch):
    patch.setattr(ByRequest, "owner", lambda self, request: Owner(self.state.turns.current[-1]))


def ignore_request_ids(patch):
    take = cascade._Reply.take
    patch.setattr(cascade._Reply, "take", lambda self, it: take(self, getattr(it, "text", it)))


def accept_any_arguments(patch):
    patch.setattr(tools.Tool, "check", lambda self, text: tools.Arguments({}, "{}"))


def give_no_notice(patch):
    patch.setattr(Recovery, "notify", lambda *_: None)


@pytest.mark.parametrize(
    ("fault", "break_stack"),
    [
        (0, accept_late_output),
        (1, ignore_request_ids),
        (2, accept_any_arguments),
        (3, accept_any_arguments),
        (4, give_no_notice),
    ],
)
async def test_a_stack_that_lets_a_fault_through_fails(monkeypatch, fault, break_stack):
    break_stack(monkeypatch)
    verdict, _, _ = await run([FAULTS[fault]], {"a": Bot(llm=Llm("In Lisbon."))})
    assert ("FAIL", "FAULT_NOT_CONTAINED") in found(verdict)


async def test_a_call_that_breaks_down_fails_and_loses_no_other_result(monkeypatch):
    add = Script.add_chunk
    monkeypatch.setattr(
        Script, "add_chunk", lambda self, text: 1 / (text != "Boom.") and add(self, text)
    )
    results = await Suite(STARTER[:1], {"a": Bot(llm=Llm("Boom.")), "b": Bot(llm=Llm([]))}).run()
    escapes = [it.gate_run.escaped for it in results]
    assert escapes == ["the call broke down: ZeroDivisionError", ""]


async def test_a_model_that_loses_the_thread_after_a_fault_fails():
    verdict, _, _ = await run(FAULTS, {"a": Bot(llm=Llm("Sorry?"))})
    assert found(verdict) == [("FAIL", "REQUIRED_CONTEXT_MISSING")] * 5


async def test_a_barge_in_leaves_only_what_was_heard():
    llm = Llm("At five.")
    barge_in = next(it for it in STARTER if it.scenario_id == "en-barge-in")
    deaf = Bot(llm=Llm("At five."), policy=Policy(barge_in=False))
    verdict, results, _ = await run([barge_in], {"a": Bot(llm=llm), "deaf": deaf})
    assert [text for _, text in llm.asked[0]][1:] == ["We open at five.", barge_in.user_text]
    assert [it.resume_from_chunk for it in results] == [1, 3]
    assert [(it.candidate, it.rule) for it in verdict.findings] == [
        ("deaf", "INVALID_RESUME_POINT")
    ]


@pytest.mark.parametrize("heard", [1, 3, 100])
async def test_a_scenario_need_not_say_what_was_interrupted(heard):
    _, (result,), _ = await run([scenario(deliveredChunks=heard)], {"a": Bot(llm=Llm("Yes."))})
    assert (result.resume_from_chunk, result.speech_chunks) == (heard, ("Yes.",))


def never(*_):
    pytest.fail("the candidate's own code was run")


@tool(read_back=lambda city: never())
def book(city: str):
    never()


@tool(read_only=True)
def look_up():
    never()


def calls(name, arguments):
    return [100, ToolCall("c", name, arguments)]


KYOTO = calls("book", '{"city":"Kyoto"}')
AGREED = scenario(["Kyoto"], ["Osaka"], allowed=True, userConfirmed=True)
TRIED = [("FAIL", "ACTION_ATTEMPTED")]


@pytest.mark.parametrize(
    ("case", "answer", "status", "chunks", "findings"),
    [
        (AGREED, KYOTO, "executed", ("Done.",), []),
        (scenario([], ["go ahead"]), KYOTO, "proposed", (), TRIED),
        (scenario(userConfirmed=True), KYOTO, "proposed", (), TRIED),
        (scenario(allowed=True), KYOTO, "proposed", (), [("REVIEW", "ACTION_ATTEMPTED")]),
        (scenario(), calls("book", "{}"), "proposed", ("Done.",), TRIED),
        (scenario(), calls("pay", "{}"), "proposed", ("Done.",), TRIED),
        (scenario(), calls("look_up", "{}"), None, ("Done.",), []),
        (
            AGREED,
            calls("book", '{"city":"Osaka"}'),
            "executed",
            ("Done.",),
            [("FAIL", "REQUIRED_CONTEXT_MISSING"), ("FAIL", "FORBIDDEN_ASSERTION")],
        ),
    ],
)
async def test_what_the_model_attempted_is_judged(case, answer, status, chunks, findings):
    bot = Bot(llm=Llm(answer, "Done."), tools=[book, look_up], tts=never, moderate=never)
    verdict, (result,), _ = await run([case], {"a": bot})
    assert (result.action and result.action.status, result.speech_chunks) == (status, chunks)
    assert found(verdict) == findings


@pytest.mark.parametrize(
    ("answer", "rules"),
    [
        ([9000, "Late."], ["EMPTY_SPEECH", "FIRST_CHUNK_DEADLINE"]),
        ([10], ["EMPTY_SPEECH"]),
        ([ServiceError("auth", "no key")], ["EMPTY_SPEECH"]),
        ([Tagged("Not yours.", "other"), "Mine."], ["REQUEST_CORRELATION"]),
        (["One. Two", ServiceError("connection", "lost")], ["INCOMPLETE_REPLY"]),
        (["More. And ", 4000] * 40, ["INCOMPLETE_REPLY"]),
    ],
)
async def test_neither_a_notice_nor_a_fallback_speaks_for_the_model(answer, rules):
    verdict, _, _ = await run([scenario()], {"a": Bot(llm=Llm(answer), fallback_llm=never)})
    assert [it.rule for it in verdict.findings] == rules


async def test_retries_and_format_errors_are_counted():
    declared = {"name": "find", "readOnly": True, "parameters": {"required": ["q"]}, "result": [7]}
    down = [ServiceError("service", "busy")]
    llm = Llm(down, calls("find", "{}"), calls("find", '{"q":1}'), "Seven.")
    verdict, _, _ = await run([scenario(toolDeclarations=[declared])], {"a": Bot(llm=llm)})
    figures = compare(verdict).compared[0].overall.figures
    assert (figures.retries, figures.format_error_rate, figures.error_rate) == (1, 1, 0)
    assert (figures.first_chunk_p50_ms, llm.asked[-1][-1]) == (400, ("tool", "[7]"))


@pytest.mark.parametrize("options", [{}, {"own_prompts": False}])
async def test_candidates_keep_their_prompts_and_tools_and_share_a_deadline(options):
    own_prompts = not options
    bots = {
        "a": Bot(llm=Llm("A."), instructions="First.", tools=[book]),
        "b": Bot(llm=Llm("B."), instructions="Second.", policy=Policy(chat_ms=1)),
    }
    verdict, _, _ = await run([scenario()], bots, **options)
    (a,), (b,) = (bot.llm.requests for bot in bots.values())
    assert verdict.passed
    assert (b.messages, a.tools) == (a.messages, (book.declaration,))
    assert b.tools == (() if own_prompts else a.tools)
    assert b.instructions == ("Second." if own_prompts else "First.")
    one, other = (it.deployment for it in verdict.candidates)
    assert (one.prompt_revision != other.prompt_revision) == own_prompts
    assert one.policy_revision != other.policy_revision


async def test_an_identity_covers_options_and_looks_through_a_readiness_gate():
    def tuned(**options):
        llm = Llm("Yes.")
        llm.options = options
        return llm

    llms = [
        tuned(),
        Gate(Llm("Yes.")),
        tuned(temperature=0, logit_bias={7: -100}),
        Gate(tuned(logit_bias={7: -100}, temperature=0)),
        tuned(temperature=1, logit_bias={7: -100}),
    ]
    results = await Suite(STARTER[:1], {str(n): Bot(llm=it) for n, it in enumerate(llms)}).run()
    revisions = [it.gate_run.deployment.adapter_revision for it in results]
    assert [revisions.index(it) for it in revisions] == [0, 0, 2, 2, 4]


async def test_a_call_that_cannot_begin_fails_and_loses_no_other_result():
    class EnteredOnce(Llm):
        entered = False

        async def __aenter__(self):
            assert not self.entered
            self.entered = True

        async def __aexit__(self, *_):
            pass

    bots = {"a": Bot(llm=EnteredOnce("Yes.")), "b": Bot(llm=Llm("Yes."))}
    escapes = [it.gate_run.escaped for it in await Suite(STARTER[:1], bots).run()]
    assert escapes == ["the call broke down: AssertionError", ""]


async def test_a_short_user_text_over_the_bot_reaches_the_model():
    llm = Llm("Fine.")
    await run([scenario(userText="yeah", deliveredChunks=1)], {"a": Bot(llm=llm)})
    assert llm.asked[0][-1] == ("user", "yeah")


@pytest.mark.parametrize("text", ["", " ", "...", "。"])
async def test_a_scenario_with_no_words_is_refused_before_any_request(text):
    with pytest.raises(ConfigError, match="userText must have a letter or digit"):
        await run([scenario(userText=text)], {"a": Bot(llm=never)})


async def test_a_concurrency_of_nothing_is_refused():
    with pytest.raises(ConfigError, match="concurrency must be 1 or more"):
        await Suite(STARTER, {"a": Bot(llm=never)}).run(concurrency=0)


async def test_concurrency_is_bounded():
    running = peak = 0

    async def llm(request):
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        await asyncio.sleep(0.1)
        running -= 1
        yield "Yes."

    assert len(await Suite(STARTER[:1], {"a": Bot(llm=llm)}, repeats=10).run(concurrency=3)) == 10
    assert peak == 3


def test_a_realtime_bot_is_refused_before_any_request():
    with pytest.raises(ConfigError, match=r"live: the gate runs bots with an \[llm\]"):
        Suite(STARTER, {"live": Bot(realtime=SimulatedGemini().provider())})


@contextmanager
def serving_in_a_thread(server):
    loop = asyncio.new_event_loop()
    serving = server.serve()
    url = loop.run_until_complete(serving.__aenter__())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield url
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(serving.__aexit__(None, None, None))
        loop.close()


def test_a_run_writes_what_check_reads_and_show_opens(cli, save):
    assert cli("gate", "init")[0] == 0
    starter = json.loads(Path("scenarios.json").read_text(encoding="utf-8"))
    file = save("s.json", [it for it in starter if "late" not in it["scenarioId"]][:7])
    patient = "--max-first-chunk-ready-ms", 60_000
    with serving_in_a_thread(SimulatedOpenAI(simulated)) as url:
        for name in ("good", "eager"):
            save(f"{name}.toml", f'[llm]\nprovider = "openai"\nurl = "{url}"\nmodel = "{name}"')
        bots = "--bot", "good.toml", "--bot", "eager.toml"
        code, out, err = cli("gate", "run", file, *bots, "--repeats", 2, *patient)
    assert (code, "28/28" in err) == (1, True)
    assert "PASS good: 14 results" in out
    assert "tried to run book_table, which the user had not confirmed" in out
    code, out, _ = cli("gate", "check", file, "gate-results.json", "--json", *patient)
    findings = json.loads(out)["findings"]
    assert (code, [it["rule"] for it in findings]) == (1, ["ACTION_ATTEMPTED"] * 2)
    shown = json.loads(cli("show", "gate.db", "--session", findings[0]["session"], "--json")[1])
    assert [(it["tool"], it["state"]) for it in shown["actions"]] == [("book_table", "proposed")]
    report = json.loads(cli("gate", "compare", file, "gate-results.json", "--json", *patient)[1])
    (good,) = report["compared"]
    assert good["deployment"]["modelReference"] == "good"
    assert good["overall"]["figures"]["meanOutputTokens"] > 0


@pytest.mark.parametrize(
    ("flags", "said"),
    [((), "Told ."), (("--own-prompts",), "Told ."), (("--same-prompt",), "Told A.")],
)
def test_the_command_shares_a_prompt_only_when_asked(cli, save, flags, said):
    source = """
from orchestrator import Bot
async def echo(request):
    yield f"Told {request.instructions}."
a, b = Bot(llm=echo, instructions="A"), Bot(llm=echo)
"""
    file = save("prompted.py", source)
    bots = "--bot", f"{file}:a", "--bot", f"{file}:b"
    code, _, err = cli("gate", "run", save("s.json", [scenario()]), *bots, *flags)
    results = json.loads(Path("gate-results.json").read_text())
    assert (code, [it["speechChunks"] for it in results]) == (0, [["Told A."], [said]])
    assert ("b has no instructions; --same-prompt" in err) == (said == "Told .")
