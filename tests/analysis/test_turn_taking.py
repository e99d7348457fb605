"""`stats` and `tune` against calls whose true waits and talk-overs are known."""

import json
from functools import partial

import pytest

import turn_events as e
from orchestrator.analysis.stats import gather
from orchestrator.analysis.stats_waits import waits
from orchestrator.analysis.summary import summarize
from orchestrator.analysis.tune.endpoint import tradeoff
from orchestrator.testing.simulation import simulate_call
from tests.analysis.pausing import pausing_call
from tests.cli.timed import CASCADE, audio, flat, run_command, write_call
from tests.manual import sample_lines

PAUSES = [[400], [], [760, 1140], [], [1540], [940], [], [1740], [], []]


def means(call):
    return {name: part.mean for name, part in gather([call]).wait_ms.items() if part.mean}


@pytest.mark.parametrize(("report", "error"), [("ago", 1), ("place", 1), ("nothing", 70)])
def test_the_wait_runs_from_the_last_sound(report, error):
    found = means(pausing_call([[], []], report=report))
    # A detector that gives no time also has the core's wait start late.
    waited = 500 if report == "nothing" else 300
    parts = {"detector": 200, "transcript": 100, "end_of_turn": waited, "llm": 300, "tts": 100}
    assert found == pytest.approx(parts | {"whole": sum(parts.values())}, abs=error)


def test_work_done_ahead_is_not_counted_twice():
    found = means(pausing_call([[]], speculate=True, endpoint_ms=500))
    parts = {"detector": 200, "transcript": 100, "end_of_turn": 200, "llm": 100, "tts": 100}
    assert found == pytest.approx(parts | {"whole": 700}, abs=1)


def test_a_provider_that_takes_turns_is_timed_from_the_last_loud_piece(tmp_path):
    mic = [(at, e.MicAudio(3200, 16000, loud=at <= 600)) for at in range(100, 3000, 100)]
    reply = [(400, e.UserText("Hi")), *audio(1300, 2000)]
    traits = e.Traits(hears=True, starts_replies=True)
    for session, cut_at in (("soon", 1900), ("late", 2600)):
        cut = [(cut_at, e.ProviderInterrupted()), (cut_at, e.TurnComplete())]
        more = [(cut_at, e.MicAudio(3200, 16000, loud=True)), (4000, e.UserText("and one more"))]
        path = write_call(tmp_path / session, [*mic, *reply, *cut, *more], traits)
        assert means(e.open_session(path)) == {"whole": 750, "llm": 750}
        assert gather([e.open_session(path)]).talk_overs.turns == (session == "soon")


@pytest.mark.parametrize(
    ("began", "text", "talk_overs"),
    [
        (2300, e.UserText("and a dessert"), 1),
        (2300, e.UserText("Mm-hm", verdict="backchannel"), 0),
        (2300, e.UserText("", verdict="empty"), 0),
        (3100, e.UserText("No, stop"), 0),
    ],
)
def test_only_words_at_the_start_of_a_reply_are_a_talk_over(tmp_path, began, text, talk_overs):
    asked = [(0, e.SpeechStarted()), (900, e.SpeechEnded()), (1000, e.UserText("A", True, True))]
    reply = [(1500, e.SpeechChunk("Long.", 1)), *audio(2000, 4000, request=2)]
    over = [(began, e.SpeechStarted()), (began + 400, e.SpeechEnded()), (began + 500, text)]
    later = [(3900, e.SpeechStarted()), (4300, e.SpeechEnded()), (4400, e.UserText("Wait now"))]
    path = write_call(tmp_path / "c", asked + reply + over + later, **CASCADE)
    found = gather([e.open_session(path)])
    assert (found.wait_ms["whole"].count, found.talk_overs.turns) == (1, talk_overs)


def test_a_reply_that_was_dropped_unheard_is_wasted_and_no_talk_over():
    found = gather([pausing_call([[500], []], speculate=True, endpoint_ms=1200)])
    assert (found.early_requests, found.wasted_requests.turns, found.talk_overs.turns) == (3, 1, 0)


def test_the_parts_of_any_wait_add_up():
    checked = 0
    for seed in range(60):
        ledger = summarize(simulate_call(seed)[1], measure=True)
        ended = {it.reply.id: it.ended for it in ledger.sounds.all if it.reply}
        for wait in waits(ledger):
            assert min(wait.parts) >= 0
            assert (
                sum(wait.parts) == ledger.turns[wait.turn].timings.first_played - ended[wait.turn]
            )
            checked += 1
    assert checked > 30


@pytest.mark.parametrize("setting", [{}, {"speculate": True}, {"endings": True, "estimate": 0.9}])
def test_tune_foretells_what_the_same_caller_meets_under_another_value(setting):
    found = tradeoff(pausing_call(PAUSES, endpoint_ms=1000, **setting), [500, 1000, 1300, 2400])
    assert (found.turns, found.pauses) == (10, 6)
    for point in found.points:
        ledger = summarize(pausing_call(PAUSES, endpoint_ms=point.value, **setting), measure=True)
        answered = [sum(it.parts) for it in waits(ledger) if not it.talked_over]
        assert point.talk_overs == len(waits(ledger)) - 10
        assert found.mean_wait(point) == pytest.approx(sum(answered) / len(answered), rel=0.03)
    assert found.points[0].talk_overs > found.points[-1].talk_overs


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("COLUMNS", "80")
    with (tmp_path / "c.jsonl").open("wb") as file:
        e.export(pausing_call(PAUSES * 3), file)  # Masked.
    return lambda name, *rest, code=0: run_command(capsys, name, file.name, *rest, code=code)


def test_stats_prints_the_wait_and_the_talk_overs(command):
    out = flat(command("stats"))
    assert "whole wait 1000 1000" in out and "- end-of-turn wait 300" in out
    assert "9 in 39 spoken turns (23.1%)" in out
    assert json.loads(command("stats", "--json"))["talk_overs"]["turns"] == 9


def test_tune_fits_the_wait_to_a_rate(command):
    tune = partial(command, "tune")
    report = json.loads(tune("--talk-overs", "10", "--json"))
    assert report["recommended"] == {}
    fitted = {"value": 1200, "talk_overs": 3, "rate": 0.090909, "mean_wait_ms": 1600}
    assert fitted | {"rate_is_lower_bound": True} in report["endpoint"]["values"]
    out = flat(tune())
    assert "600 1000 ms 9 23.1% ############## recorded" in out
    assert "1400 1800 ms 0 >=0.0% to try" in out and "[policy]" not in out
    assert "No recommendation: 5% of talk-overs needs 1400 or more." in out
    assert flat(tune("--talk-overs", "24")).endswith("[policy] endpoint_ms = 600 # from 30 turns")
    assert json.loads(tune("--talk-overs", "30", "--json"))["recommended"] == {"endpoint_ms": 400}
    assert "every value tried talks over more than 5%" in flat(tune("--set", "endpoint_ms=300,600"))
    for bad in ("101", "nan"):
        assert "--talk-overs" in tune("--talk-overs", bad, code=2)


@pytest.mark.parametrize("name", ["stats", "tune"])
def test_the_docs_show_what_is_printed_for_this_caller(command, name):
    assert set(sample_lines(f"{name} of a pausing caller")) <= set(command(name).splitlines())


def test_no_value_is_fitted_where_the_asr_ends_every_turn(tmp_path, capsys):
    asked = [(0, e.SpeechStarted()), (900, e.SpeechEnded()), (1000, e.UserText("A", True, True))]
    reply = [(1500, e.SpeechChunk("Hi.", 1)), *audio(2000, 400, request=2)]
    out = flat(run_command(capsys, "tune", write_call(tmp_path / "c", asked + reply, **CASCADE)))
    assert out.endswith("ended 1 of these itself, which no value changes. No recommendation.")
