import json
from functools import partial

import pytest

import turn_events as e
from orchestrator.analysis.stats_turns import measure_call
from orchestrator.testing.memory_log import MemoryCall
from tests.cli.timed import CASCADE, audio, flat, run_command, write_call
from tests.fleet.calls import damage, record_calls


@pytest.fixture
def stats(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    return partial(run_command, capsys, "stats")


@pytest.fixture
def measured(tmp_path):
    def run(timed, **fields):
        return measure_call(e.open_session(write_call(tmp_path / "c", timed, **fields)))

    return run


def ms(turn):
    return {name: latency / 1000 for name, latency in turn.latencies.items()}


def question():
    final = e.UserText("Why?", end_of_turn=True)
    return [(100, e.SpeechStarted()), (1000, e.SpeechEnded()), (1150, final)]


def test_a_cascade_turn_is_timed_stage_by_stage(measured):
    text = [(1400, e.TextChunk("Be", 1)), (1430, e.TextChunk("cause.", 1))]
    speech = [(1450, e.SpeechChunk("Because.", 1)), *audio(1600, 2000, request=2)]
    late = [(1800, e.Interrupt()), (2300, e.TextChunk(" And", 1))]
    (turn,) = measured([*question(), *text, *speech, *late], **CASCADE)
    assert ms(turn) == {
        "speech_to_first_event": 400,
        "speech_to_first_chunk": 450,
        "speech_to_first_audio": 600,
        "request_to_first_event": 250,
        "request_to_first_chunk": 300,
        "request_to_first_audio": 450,
        "first_to_second_event": 30,
        "interrupt_to_last_stale_event": 500,
    }
    assert (turn.outcome, turn.late_stages) == ("interrupted", [])


def test_without_a_detector_speech_ends_at_its_last_loud_frame(measured):
    mic = [(at, e.MicAudio(640, 16000, loud=at <= 600)) for at in range(0, 2000, 20)]
    reply = [(1100, e.UserText("Hi")), *audio(1300, 200), (1500, e.TurnComplete())]
    cue = [(5000, e.Cue("go")), *audio(5400, 200), (5600, e.TurnComplete())]
    spoken, cued = measured(mic + reply + cue, traits=e.Traits(hears=True, starts_replies=True))
    assert ms(spoken)["speech_to_first_audio"] == 700
    assert "speech_to_first_audio" not in ms(cued)
    assert ms(cued)["request_to_first_audio"] == 400


@pytest.mark.parametrize(
    ("timed", "stages"),
    [
        (question(), ["first_output"]),
        ([(0, e.Cue("a")), (100, e.SpeechChunk("Hi.", 1)), (200, e.TurnComplete(1))], ["audio"]),
        ([(0, e.Cue("a")), (100, e.RequestFailed("timeout", "", 1))], ["service"]),
        ([(0, e.Cue("a")), (100, e.RequestFailed("auth", "", 1))], []),
        ([(0, e.UserText("Wh", final=False)), (2100, e.Interrupt())], ["transcript"]),
    ],
)
def test_the_late_stage_is_named(measured, timed, stages):
    assert measured(timed, **CASCADE)[0].late_stages == stages


def test_a_turn_has_the_admission_in_force(measured):
    first = [(0, e.Admitted("BLOCKED")), (10, e.Cue("a"))]
    second = [(1000, e.Admitted("VOICE_READY")), (1010, e.Cue("b")), (1100, e.TurnComplete(1))]
    assert [turn.admission for turn in measured(first + second, **CASCADE)] == [
        "BLOCKED",
        "VOICE_READY",
    ]


def test_a_log_with_few_kinds_of_event_gives_what_it_can():
    events = [
        e.SessionStarted(1, "other", "", "0", {}, e.Traits(has_ids=True), 24000, t=0),
        e.SpeechEnded(t=1000_000),
        e.TurnOpened(1, turn=1, reason="user_turn", t=1200_000),
        e.AudioChunk(960, 24000, t=1800_000),
        e.PlayAudio(960, turn=1, reason="playing", t=1800_000),
        e.TurnEnded("timed_out", 0, 0, 0, turn=1, reason="deadline", t=1900_000),
        e.TurnEnded("completed", 0, 0, 0, turn=7, reason="drained", t=1900_000),
    ]
    (turn,) = measure_call(MemoryCall(events))
    assert ms(turn) == {"speech_to_first_event": 800, "speech_to_first_audio": 800}
    assert turn.late_stages == ["unknown"]


@pytest.fixture
def log(tmp_path):
    """First audio after 10, 20 ... 1000 ms, and in another call a silent turn."""
    timed = []
    for n in range(1, 101):
        at = n * 5000
        timed += [(at, e.Cue("go")), *audio(at + n * 10, 40), (at + 1100, e.Usage(7, 3))]
        timed += [(at + 1100, e.TurnComplete())]
    path = write_call(tmp_path / "c", timed, session="long")
    return write_call(path, [(0, e.Cue("go")), (50, e.TurnComplete())], session="short")


def test_all_calls_are_summed_with_nearest_rank_percentiles(stats, log):
    report = json.loads(stats(log, "--json"))
    spread = {"count": 100, "p50": 500, "p95": 950, "p99": 990, "max": 1000}
    assert report["latency_ms"]["request_to_first_audio"] == spread
    assert report["latency_ms"]["speech_to_first_audio"]["p50"] is None
    assert report["outcomes"]["silent"] == {"turns": 1, "share": pytest.approx(1 / 101, abs=1e-6)}
    assert (report["calls"], report["input_tokens"], report["output_tokens"]) == (2, 700, 300)
    out = flat(stats(log))
    assert "request to first audio 100 500 950 990 1000" in out
    assert "completed 100 99.0%" in out
    assert "Missed deadlines turns share audio 1 1.0%" in out


def test_estimated_times_give_no_latencies(stats, log):
    write_call(log, [(0, e.Cue("go")), *audio(5000, 40)], session="guess", estimated_times=True)
    out = flat(stats(log))
    assert "request to first audio 100 500 950 990 1000" in out
    assert "leaves out 1 call whose times are estimates" in out


def test_one_session_can_be_chosen(stats, log):
    assert stats(log, "--session", "sh").startswith("1 call, 1 turn\n")
    assert "no session id begins with 'x'" in stats(log, "--session", "x", code=2)


def test_a_damaged_call_hides_no_other_in_any_number_of_processes(cli):
    ids = record_calls("calls.db", 3)
    damage("calls.db", ids[1])
    one, two = (cli("stats", "calls.db", "--json", "--workers", count) for count in (1, 2))
    assert one == two and (one.code, one.json["calls"], one.json["turns"]) == (2, 2, 2)
    assert [it["session"] for it in one.json["failed"]] == [ids[1]]
