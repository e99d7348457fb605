import json
import re
import sys
from functools import partial
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import turn_events as e
from orchestrator.analysis.summary import events_of, summarize
from orchestrator.cli.render.events import describe
from orchestrator.cli.render.screen import wrap
from tests.cli.timed import CASCADE, HOSTILE, audio, flat, run_command, write_call
from turn_events.reasons import MEANINGS

JAPANESE = (
    "横浜が先制しました。ゴール前で見事なパスがつながり、最後は落ち着いて流し込みました。" * 2
)


def early_turn(at, text="Kick off now."):
    reply = [(at + 100, e.TextChunk(text)), (at + 100, e.TurnComplete()), *audio(at + 1100, 1200)]
    return [(at, e.Cue("first")), *reply]


def commentary():
    """An early turnComplete, then a reply that is flushed while it arrives, over a microphone."""
    return [
        *early_turn(0),
        (3000, e.Cue("second")),
        (3400, e.TextChunk(JAPANESE)),
        *audio(3400, 4000),
        (4005, e.Flush("half time")),
        (4500, e.TurnComplete()),
        *((at, e.MicAudio(640, 16000)) for at in range(0, 6000, 20)),
    ]


@pytest.fixture
def call(tmp_path):
    def write(timed, *traits, **fields):
        path = tmp_path / "call.jsonl"
        path.unlink(missing_ok=True)
        return write_call(path, timed, *traits, **fields)

    return write


@pytest.fixture
def show(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    return partial(run_command, capsys, "show")


def seq_of(path, kind):
    return next(event.seq for event in events_of(e.open_session(path)) if type(event) is kind)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


def test_the_table_has_audio_beside_heard_and_unheard_text(show, call):
    path = call(commentary())
    out = show(path, "--no-events")
    assert "1 cue completed (quiet) 1200 ms 1200 ms 0 ms 1100 ms prompt first" in flat(out)
    assert "2 cue flushed (flush) 4000 ms 605 ms 3395 ms 400 ms" in flat(out)
    assert "turnComplete came 1000 ms before the audio" in out
    heard = summarize(e.open_session(path)).turns[2].heard_text
    assert 0 < len(heard) < len(JAPANESE)
    assert f"heard{heard}unheard{JAPANESE[len(heard) :]}note" in "".join(out.split())
    assert "is an estimate" in out
    assert "Events" not in out


def test_the_header_tells_of_faults_and_an_unfinished_log(show, call):
    path = call([(5, e.Fault("frame", "garbage"))], imported=True, estimated_times=True)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    header = show(path).split("\n\n")[0]
    for fact in ("imported, times are estimated", "live or incomplete", "fault (frame): garbage"):
        assert fact in header


def test_the_waterfall_marks_an_early_turn_complete_a_cut_and_dropped_audio(show, call):
    rows = re.findall(r"(?m)^.{6}(?:generate|deliver |play    ) (.*)", show(call(commentary())))
    generate, deliver, play, _, cut_deliver, cut_play = rows
    assert generate.index("T") == deliver.index("!")
    assert deliver.rindex("!") + 1 == deliver.index("▒") == play.index("█")
    assert cut_play.index("X") == cut_deliver.index("░")


def test_a_pause_shows_between_two_stretches_of_playback(show, call):
    speech = [(1500, e.SpeechStarted()), (1700, e.SpeechEnded())]
    assert re.search("play +█+=+█+", show(call([*early_turn(0), *speech])))


def test_turns_of_a_long_call_get_their_own_axes(show, call):
    out = show(call([it for n in range(20) for it in early_turn(n * 60_000)]), "--no-events")
    assert len(re.findall("deliver +!{20,}▒{5,}", out)) == 20
    assert "19:00.000 |+0s" in out


@pytest.mark.parametrize("columns", [40, 64, 72, 80, 132])
@pytest.mark.parametrize("options", [(), ("--whole",), ("--why", 200), ("--follow",)])
def test_no_line_is_wider_than_the_terminal(show, call, monkeypatch, columns, options):
    monkeypatch.setenv("COLUMNS", str(columns))
    out = show(call(commentary(), model="m" * 200), *options)
    assert max(map(cell_len, out.splitlines())) <= columns


@given(st.text("ab 。日本é\u0301👍"), st.integers(2, 30))
def test_wrapping_fits_and_loses_only_spaces(text, room):
    lines = list(wrap(text, room))
    assert max(map(cell_len, lines)) <= room
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize("options", [(), ("--whole",), ("--why", 2), ("--json", "--whole")])
def test_stored_text_cannot_steer_the_terminal(show, call, options):
    timed = [(0, e.Cue(HOSTILE)), (1, e.TextChunk(HOSTILE)), (2, e.ToolCall(*[HOSTILE] * 3))]
    ends = [(3, e.TurnComplete(why=HOSTILE)), (4, e.Fault("app", HOSTILE))]
    out = show(call(timed + ends, model=HOSTILE), *options)
    assert not set(out) & set("\x1b\u202e\r")
    assert "[bold]x[/bold]" in out


def test_only_a_terminal_gets_colour_and_it_adds_no_text(show, call, monkeypatch):
    path = call(commentary())
    plain = show(path)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    coloured = show(path)
    assert coloured != plain
    assert flat(re.sub("\x1b\\[\\d+m", "", coloured)) == flat(plain)
    monkeypatch.setenv("NO_COLOR", "1")
    assert show(path) == plain


def test_interleaved_streams_fold_and_every_frame_is_counted(show, call):
    out = show(call(commentary())).split("Events")[1]
    assert len(out.splitlines()) < 70
    assert "60× audio_chunk 2400 ms → play_audio (playing)" in flat(out)
    assert "39× audio_chunk 1560 ms → drop_audio (flush)" in flat(out)
    assert out.index("60× audio") < out.index("half time") < out.index("39× audio")
    assert sum(int(count or 1) for count in re.findall(r"(?:(\d+)× )?mic_audio", out)) == 300


def test_a_change_of_fate_ends_a_run(show, call):
    path = call(early_turn(0))
    lines = path.read_text().splitlines(keepends=True)
    middle = [n for n, line in enumerate(lines) if "play_audio" in line][10]
    lines[middle] = lines[middle].replace("play_audio", "drop_audio")
    path.write_text("".join(lines))
    assert re.search("10× audio_chunk.*drop_audio.*18× audio_chunk", flat(show(path)))


def test_all_lists_every_event_in_order(show, call):
    path = call(commentary())
    seqs = re.findall(r"(?m)^ {0,3}(\d+) ", show(path, "--whole").split("Events")[1])
    assert list(map(int, seqs)) == list(range(summarize(e.open_session(path)).events))


def test_unknown_and_new_events_are_described(show, call):
    class Wave(e.Input, tag="wave"):
        hand: str
        twice: bool = False

    assert describe(Wave("left\n", True)) == 'wave hand="left\\n" twice'
    assert describe(e.TurnCut(turn=2, reason="flush", cause=1)) == "turn_cut (flush) turn=2"
    path = call(commentary())
    edit(path, '"type":"turn_cut"', '"type":"turn_folded"')
    assert "2 → unknown event turn_folded" in show(path, "--turn", 2)


def test_json_is_the_ledgers_report(show, call):
    path = call(commentary())
    report = summarize(e.open_session(path)).report()
    assert json.loads(show(path, "--json")) == report
    assert json.loads(show(path, "--json", "--turn", 2)) == report | {"turns": report["turns"][1:]}
    listed = json.loads(show(path, "--json", "--whole"))
    assert listed.pop("event_list") == list(map(json.loads, path.read_text().splitlines()))
    assert listed == report


@pytest.mark.parametrize(
    ("options", "times"),
    [
        (["--type", "CUE"], [0, 3000]),
        (["--type", "turnComplete, flush", "--type", "turn-cut"], [100, 4005, 4005, 4500]),
        (["--type", "cue,flush", "--turn", "2"], [3000, 4005]),
        (["--type", "cue,flush", "--since", "3000", "--until", "4.004s"], [3000]),
        (["--type", "cue,flush", "--since", "0:03.001", "--until", "0:00:04.005"], [4005]),
        (["--since", "1:30"], []),
    ],
)
def test_filters(show, call, options, times):
    listed = json.loads(show(call(commentary()), "--json", *options))["event_list"]
    assert [event["t"] // 1000 for event in listed] == times


def test_a_selected_decision_is_shown_with_its_input(show, call):
    out = show(call(commentary()), "--type", "turn_cut", "--since", "3s")
    assert "Turns (1 of 2)" in out
    assert re.search(r'event \d+ 0:04.005 2 flush \S+ time" \d+ 2 → turn_cut \(flush\)$', flat(out))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--type", "audio_chnk"], "close ones are audio_chunk"),
        (["--since", "soon"], "--since: 'soon' is not a time"),
        (["--until", "nan"], "--until: 'nan' is not a time"),
        (["--since", "2s", "--until", "1s"], "is later than"),
        (["--turn", "9"], "no turn 9: this call has turns 1 to 2"),
        (["--why", "99999"], "no event 99999"),
        (["--why", "3", "--follow"], "no --follow"),
    ],
)
def test_bad_options_get_one_line(show, call, options, message):
    (line,) = show(call(commentary()), *options, code=2).splitlines()
    assert message in line


@pytest.mark.parametrize("interrupted", [False, True])
def test_follow_prints_events_as_they_come_and_then_the_table(
    show, call, monkeypatch, capsys, interrupted
):
    path = call(commentary())
    whole, flush = path.read_text(), seq_of(path, e.Flush)
    path.write_text("".join(whole.splitlines(keepends=True)[:flush]))
    before = []

    def wait(_):
        before.append(capsys.readouterr().out)
        if interrupted:
            raise KeyboardInterrupt
        path.write_text(whole)

    monkeypatch.setattr("orchestrator.cli.commands.show.time.sleep", wait)
    after = show(path, "--follow")
    assert 'cue "second"' in before[0]
    assert "Turns" in after
    assert ("half time" in after) != interrupted
    assert ("live or incomplete" in after) == interrupted


def test_follow_as_json_is_one_event_a_line(show, call):
    path = call(commentary())
    assert show(path, "--follow", "--json") == path.read_text()


def test_every_reason_has_a_meaning():
    assert set(MEANINGS) == set(get_args(e.Reason))


def chain(show, path, kind):
    why = json.loads(show(path, "--why", seq_of(path, kind), "--json"))
    return " ".join(link["event"]["type"] for link in why["chain"]), why


def test_why_traces_a_drop_to_its_flush_and_its_cue(show, call):
    path = call(commentary())
    types, why = chain(show, path, e.DropAudio)
    assert types == "drop_audio audio_chunk turn_cut flush send_request turn_opened cue"
    assert why["chain"][-1]["event"]["text"] == "second"
    assert (why["state"]["pending_turns"], why["state"]["stream_owner"]) == (1, 2)
    out = flat(show(path, "--why", why["seq"]))
    assert MEANINGS["flush"] in out
    assert (
        "turn 2 cut (flush), receiving output; 0 ms queued stream owner turn 2 speaker free" in out
    )


def test_why_traces_a_timer_to_the_start_of_its_wait(show, call):
    path = call(early_turn(0))
    types, why = chain(show, path, e.TurnSettled)
    assert types == "turn_settled timer audio_chunk send_request turn_opened cue"
    assert why["chain"][2]["event"]["t"] == 1_390_000
    types, why = chain(show, path, e.Played)
    assert types.startswith("played check_playback timer start_playback")
    assert why["state"]["next_deadline"] == {"t": 2_300_002, "waited_for": "playing"}


def test_why_traces_synthesized_audio_to_the_users_words(show, call):
    asked = [(0, e.UserText("hi", end_of_turn=True, typed=True)), (9, e.SpeechChunk("Hello.", 1))]
    done = [(9, e.TurnComplete(1)), *audio(20, 200, 2), (90, e.TurnComplete(2))]
    path = call(asked + done, **CASCADE)
    assert chain(show, path, e.AudioChunk)[0] == (
        "audio_chunk synthesize queue_speech speech_chunk "
        "send_request turn_opened user_joined user_text"
    )
    assert "before the audio" not in show(path)


def test_why_says_so_when_todays_core_diverges(show, call):
    path = call(commentary())
    edit(path, '"reason":"ready"', '"reason":"retry"')
    types, why = chain(show, path, e.TurnCut)
    assert (types, why["state"]) == ("turn_cut flush", None)
    assert "diverges from the log at event 4" in show(path, "--why", why["seq"])


@pytest.mark.parametrize("kind", ['"text_chunk"', '"pass_text"'])
def test_the_header_counts_decisions_that_cannot_be_read(show, call, kind):
    path = call(early_turn(0))
    assert "cannot read" not in show(path)
    decision = seq_of(path, e.PassText)
    edit(path, kind, '"rich_text"')
    header = flat(show(path).split("\n\n")[0])
    assert f"lack 1 decision that this version cannot read, from event {decision}" in header
