"""From a long bad call to a small fixture, whose test fails with the bug and passes without."""

import asyncio
import json
import runpy
from pathlib import Path

import pytest
from msgspec.structs import replace

from orchestrator import Bot, Session
from orchestrator.analysis import shrink as shrinks
from orchestrator.analysis.check import check
from orchestrator.analysis.shrink import shrink
from orchestrator.core.attribution.by_request import ByRequest
from orchestrator.core.attribution.by_timing import ByTiming
from orchestrator.core.call import Call
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.memory_log import MemoryCall, MemoryLog
from orchestrator.testing.pytest_helper import assert_no_violation, assert_replays
from orchestrator.testing.simulation import simulate_call
from tests.runtime.harness import Llm, Tts, cascade
from tests.testing import bugs
from turn_events import Input, export, open_session

SECRET = "The secret score is two nil."
CUE_EVERY_S = 6


def record(bot, minutes, mishap):
    """A cue every six seconds over an open microphone, with one mishap four fifths through."""

    async def call():
        log, cues = MemoryLog(), minutes * 60 // CUE_EVERY_S
        async with Session(bot, log=log) as session:
            for number in range(cues):
                session.cue(SECRET)
                for frame in range(CUE_EVERY_S * 50):
                    if (number, frame) == (cues * 4 // 5, 25):
                        mishap(session)
                    session.hear(bytes(640))
                    await asyncio.sleep(0.02)
            await session.idle()
        return log.calls[session.id]

    return run_virtual(call())


def gemini(first_audio_ms=100, **more):
    return Bot(realtime=SimulatedGemini([Reply(SECRET, 3000, first_audio_ms, **more)]).provider())


def stubborn_cascade():
    return cascade(Llm([600, SECRET], stubborn=True), Tts())


def change_scene(session):
    session.interrupt()  # A flush would leave the old output behind, on the old connection.
    session.cue("New scene")


def shrunk_by(cli, call, directory, *options):
    with (directory / "call.jsonl").open("wb") as file:
        export(call, file, raw=True)
    code, out, err = cli("shrink", directory / "call.jsonl", "-o", directory, "--json", *options)
    assert (code, err) == (0, "")
    report = json.loads(out)
    (test,) = [
        it for name, it in runpy.run_path(report["test"]).items() if name.startswith("test_")
    ]
    return report, test


@pytest.mark.parametrize(
    ("bug", "bot", "kind"),
    [
        (bugs.lower_the_count_at_turn_complete, lambda: gemini(complete="early"), "stale_output"),
        (bugs.skip_the_generation_check, stubborn_cascade, "stale_output"),
        (bugs.count_unheard_text_as_heard, gemini, "unheard_in_history"),
    ],
)
def test_a_ten_minute_call_shrinks_to_15_inputs(bug, bot, kind, cli, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        bug(patch)
        call = record(bot(), 10, change_scene)
        report, test = shrunk_by(cli, call, tmp_path, "--finding", kind)
        with pytest.raises(AssertionError, match=kind):
            test()
    test()
    fixture = open_session(report["fixture"])
    inputs = sum(isinstance(event, Input) for block in fixture.blocks() for event in block)
    assert call.events[-1].t >= 600e6 and report["inputs_before"] > 5000
    assert report["inputs"] == inputs <= 15
    assert kind in {finding.kind for finding in check(fixture)}
    assert "secret" not in Path(report["fixture"]).read_text()


@pytest.mark.parametrize(
    "bug",
    [
        bugs.end_at_turn_complete,
        bugs.leave_the_speaker_playing,
        bugs.start_over_the_user,
        bugs.run_a_cut_turns_tool,
        bugs.take_any_answer_as_a_yes,
        bugs.never_truncate,
        bugs.hang_up_at_once,
    ],
)
def test_a_failed_seed_shrinks_to_a_test_of_its_bug(bug, monkeypatch):
    with monkeypatch.context() as patch:
        bug(patch)
        calls = (simulate_call(seed)[1] for seed in range(1000))
        call = next(it for it in calls if any(f.severity == "violation" for f in check(it)))
        shrunk = shrink(call)
        with pytest.raises(AssertionError, match=shrunk.kind):
            assert_no_violation(shrunk.call)
    assert_no_violation(shrunk.call)
    assert shrunk.inputs < shrunk.inputs_before


def test_a_crash_of_the_core_shrinks(monkeypatch):
    call = record(gemini(), 1, change_scene)
    with monkeypatch.context() as patch:
        patch.setattr(Call, "on_interrupt", lambda self, event: 1 / 0)
        shrunk = shrink(call)
        with pytest.raises(ZeroDivisionError):
            assert_no_violation(shrunk.call)
    assert (shrunk.kind, shrunk.inputs) == ("crash", 2)
    assert_no_violation(shrunk.call)


@pytest.mark.parametrize("bot", [lambda: gemini(first_audio_ms=900), stubborn_cascade])
def test_a_divergence_keeps_the_recorded_decisions_of_its_turn(bot, cli, tmp_path, monkeypatch):
    call = record(bot(), 2, change_scene)
    with monkeypatch.context() as patch:
        for kind in (ByRequest, ByTiming):

            def vaguer(self, request, owner=kind.owner):
                found = owner(self, request)
                return replace(found, refusal=found.refusal and "no_turn")

            patch.setattr(kind, "owner", vaguer)
        report, test = shrunk_by(cli, call, tmp_path)
        with pytest.raises(AssertionError, match="the decisions differ"):
            test()
    test()
    assert (report["kind"], report["inputs"] <= 15) == ("divergence", True)


def test_a_diagnosis_shrinks_to_a_test_that_keeps_todays_handling_of_it(monkeypatch):
    shrunk = shrink(record(gemini(complete="early"), 1, change_scene))
    assert (shrunk.kind, shrunk.expects) == ("early_turn_complete", "same_decisions")
    assert_replays(shrunk.call)
    bugs.end_at_turn_complete(monkeypatch)
    with pytest.raises(AssertionError):
        assert_replays(shrunk.call)


def test_a_search_that_runs_out_of_work_gives_what_it_has(monkeypatch):
    tried = []
    monkeypatch.setattr(shrinks, "MAX_WORK", 0)
    shows = shrinks._Search._shows
    monkeypatch.setattr(shrinks._Search, "_shows", lambda *it: tried.append(it) or shows(*it))
    shrunk = shrink(record(gemini(complete="early"), 1, change_scene))
    assert len(tried) < 20  # Each try copies the call, even one that is not run.
    assert shrunk.kind in {finding.kind for finding in check(shrunk.call)}


def test_what_cannot_be_shrunk_is_refused_in_one_line(cli, tmp_path, monkeypatch):
    def refusal(call, *options):
        with (tmp_path / "call.jsonl").open("wb") as file:
            export(call, file)
        code, out, err = cli("shrink", tmp_path / "call.jsonl", "-o", tmp_path, *options)
        assert (code, out, err.count("\n")) == (2, "", 1)
        return err

    good = record(gemini(first_audio_ms=400), 1, change_scene)
    assert "nothing to shrink" in refusal(good)
    assert "no finding called stail" in refusal(good, "--finding", "Stail")
    assert "no divergence" in refusal(good, "--finding", "divergence")
    hosted = MemoryCall([replace(good.start, host="pipecat"), *good.events[1:]])
    assert "what pipecat decided, and that logic cannot be re-run" in refusal(hosted)
    with monkeypatch.context() as patch:
        bugs.count_unheard_text_as_heard(patch)
        bad = record(gemini(), 1, change_scene)
        shrunk_by(cli, bad, tmp_path)
        assert "exists already" in refusal(bad)
    assert "today's core shows no unheard_in_history" in refusal(bad)
