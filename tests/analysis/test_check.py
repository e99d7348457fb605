"""`check` on logs that any host may have written."""

import json

import pytest
from msgspec.structs import replace

from orchestrator import Bot
from orchestrator.analysis.check import Checker, check
from orchestrator.analysis.check.findings import VIOLATIONS
from orchestrator.analysis.check.kinds import KINDS
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.memory_log import MemoryCall
from orchestrator.testing.simulation import simulate_call
from tests.analysis.callers import PAIRS
from tests.analysis.mishaps import MISHAPS, NEWER
from tests.conftest import captures
from tests.runtime.harness import calling
from turn_events import Decision, Input, Traits, Unknown, export, masked
from turn_events import decisions as d
from turn_events import inputs as i

SECOND = 48_000
END = i.SessionEnded("closed")


def log(*items, **start):
    """Events in order. A number sets the time of those after it, in milliseconds."""
    events, now, cause = [replace(Bot().first_event(), seq=0, t=0, **start)], 0, 0
    for item in items:
        if isinstance(item, int):
            now = item * 1000
            continue
        cause = len(events) if isinstance(item, Input) else cause
        more = {"cause": cause} if isinstance(item, Decision) else {}
        events.append(replace(item, seq=len(events), t=now, **more))
    return MemoryCall(events)


def cue(turn=1, pending=1):
    opened = d.TurnOpened(pending, turn=turn, reason="cue")
    return i.Cue("go"), opened, d.SendRequest(turn, turn=turn, reason="ready")


def asked(turn=1):
    return (
        i.UserText("hello"),
        d.UserJoined(1, reason="words"),
        d.UserCommitted(1, reason="end_of_turn"),
        d.TurnOpened(1, answers=1, turn=turn, reason="user_turn"),
    )


def audio(seconds=1, turn=1, request=0, kind=d.PlayAudio):
    size = seconds * SECOND
    return i.AudioChunk(size, 24_000, request), kind(size, turn=turn, reason="playing")


def text(words, turn=1):
    return i.TextChunk(words), d.PassText(turn=turn, reason="owns_wire")


def ended(outcome="completed", played=0, unplayed=0, chars=0, turn=1):
    sizes = played * SECOND, unplayed * SECOND
    return i.Timer("x"), d.TurnEnded(outcome, *sizes, chars, turn=turn, reason="quiet")


CUT = i.Interrupt(), d.TurnCut(turn=1, reason="interrupt")
CLEAR = d.ClearSpeaker(turn=1, reason="interrupt")
COMPLETE = i.TurnComplete(), d.Note(turn=1, reason="turn_complete")
SETTLE = i.Timer("quiet"), d.TurnSettled(0, turn=1, reason="quiet")
CALL = i.ToolCall("c", "look", "{}")
RUN = d.RunTool("c", turn=1, reason="tool_call")
ANSWER = d.AnswerTool("c", turn=1, reason="tool_result")
AFTER_TOOL = *cue(), CALL, RUN, ANSWER, *COMPLETE, 900, *audio()
PLAYS_ON = *cue(), *audio(5), *CUT, 5000
GUARD = audio()[0], d.DropAudio(SECOND, True, turn=1, reason="within_guard")
FLUSHED = *cue(), *CUT, *ended("flushed"), *cue(2, 2)
IDS = Traits(has_ids=True, can_truncate=True)
WAIT = i.Timer("late_reply"), d.Notify("waiting", reason="late_reply")
KEPT_WAITING = [it for n in range(1, 25) for it in (3000 * n, *WAIT)]
NOTICE = i.Say(("Wait.",), "waiting"), d.TurnOpened(2, turn=2, reason="notice")
UNPLAYED_NOTICE = *NOTICE, *audio(turn=2, kind=d.QueueAudio)
TRANSCRIPT = i.UserText("hello"), asked()[3], d.UserJoined(1, turn=1, reason="words")
CONFIRMED = d.ActionChanged(1, "confirmed", reason="user_said_yes")
READ_BACK = (
    d.ActionChanged(1, "proposed", reason="tool_call"),
    *(i.Say(("Send it?",), action=1), d.TurnOpened(1, turn=1, reason="say"), *audio(2)),
)
HEARD = 2000, *ended(played=2)


def yes(**fields):
    joined = i.UserText("yes", **fields), d.UserJoined(1, reason="words")
    return *joined, d.JudgeAnswer(1, 1, reason="user_turn"), i.Consent(1, "yes")


def microphone(ms, loud=False):
    return i.MicAudio(32 * ms, 16_000, loud)


CASES = [
    ("left_in_silence", log(*TRANSCRIPT, 3900, *audio())),
    ("left_in_silence", log(*asked(), 3000, *WAIT, 6900, *WAIT)),
    ("left_in_silence", log(*asked(), 3000, *WAIT, *UNPLAYED_NOTICE, 6000, *WAIT, 9000, *WAIT)),
    ("left_in_silence", log(*READ_BACK, *HEARD, 3000, *yes(), 9000, i.Timer("x"))),
    ("never_answered", log(*asked(), *KEPT_WAITING)),
    (
        "action_without_consent",
        log(*READ_BACK, 1500, i.SpeechStarted(), *HEARD, 2400, i.SpeechEnded(), *yes(), CONFIRMED),
    ),
    (
        "action_without_consent",
        log(*READ_BACK, *HEARD, 3000, microphone(3000), *yes(audio_ms=1500), CONFIRMED),
    ),
    (
        "action_without_consent",
        log(
            *(*READ_BACK, *HEARD, 2500, i.SpeechStarted(), 3000, i.SpeechEnded(), *yes()),
            *(
                CONFIRMED,
                3300,
                i.SpeechStarted(),
                i.UserText("but"),
                d.UserJoined(1, reason="words"),
            ),
        ),
    ),
    (
        "consent_in_doubt",
        log(*READ_BACK, 1500, microphone(100, loud=True), *HEARD, 3000, *yes(), CONFIRMED),
    ),
    ("stale_output", log(*cue(), *CUT, *audio())),
    ("stale_output", log(*cue(), i.Flush(), *text("old"))),
    ("stale_output", log(*cue(), *CUT, *ended("completed"))),
    ("stale_output", log(*cue(), *cue(2, 2), *audio(turn=2, request=1))),
    ("stale_output", log(*cue(), d.CancelRequest(1, reason="retry"), *audio(request=1))),
    ("speaker_not_cleared", log(*cue(), *audio(5), *CUT, 900, i.Timer("x"), CLEAR)),
    ("speaker_not_cleared", log(*cue(), *audio(5), *CUT, *ended("interrupted", 0, 5))),
    ("speaker_not_cleared", log(*PLAYS_ON, i.Played(1, 5 * SECOND), *ended("interrupted", 5))),
    ("speaker_not_cleared", log(*PLAYS_ON, i.Played(1, 5 * SECOND), CLEAR)),
    ("speaker_not_cleared", log(*PLAYS_ON, i.Played(1, 4 * SECOND, cleared=True))),
    ("two_turns_audible", log(*cue(), *audio(), 500, *cue(2, 2), *audio(turn=2))),
    ("started_over_user", log(*cue(), i.SpeechStarted(), *audio())),
    (
        "unheard_in_history",
        log(*cue(), *text("Hi."), *audio(2), *CUT, CLEAR, *ended("interrupted", 1, 1, 3)),
    ),
    ("history_not_settled", log(*cue(), *audio(), *CUT, CLEAR, *cue(2, 2))),
    (
        "history_not_truncated",
        log(*cue(), *audio(), *CUT, CLEAR, *ended("interrupted", 0, 1), traits=IDS),
    ),
    ("turn_not_ended_once", log(*cue(), END)),
    ("turn_not_ended_once", log(*cue(), *ended(), *ended())),
    ("turn_not_ended_once", log(*ended())),
    ("endless_wait", log(*cue(), 40_000, i.MicAudio(2, 16_000), 70_000, i.MicAudio(2, 16_000))),
    ("user_not_answered_once", log(*asked()[:3], 9000, *asked()[:3], policy={})),
    (
        "user_not_answered_once",
        log(*asked(), *audio(), 1000, *SETTLE, *asked(2), *audio(turn=2), policy={}),
    ),
    ("silent_failure", log(*asked(), *ended("failed"))),
    ("final_not_placed_once", log(i.UserText("hello"), END)),
    ("tool_run_wrongly", log(*cue(), CALL, RUN, CALL, RUN)),
    ("tool_run_wrongly", log(*cue(), *CUT, CALL, RUN)),
    ("tool_run_wrongly", log(*cue(), CALL, replace(RUN, action=1))),
    ("tool_not_answered_once", log(CALL, END)),
    ("tool_not_answered_once", log(*cue(), CALL, ANSWER, ANSWER)),
    ("live_audio_dropped", log(*cue(), *audio(kind=d.DropAudio))),
    ("live_audio_dropped", log(*cue(), *audio(2), *ended("completed", 1, 1))),
    ("settled_early", log(*cue(), *COMPLETE, *SETTLE)),
    ("pending_miscounted", log(*cue(), *COMPLETE, *cue(2, 1))),
    ("audio_unaccounted", log(*cue(), audio()[0], i.Timer("x"))),
    ("audio_unaccounted", log(*cue(), *audio(2), *ended("completed", 1))),
    ("request_not_sent_once", log(*cue(), cue()[2])),
    ("request_not_sent_once", log(i.Disconnected("connection", ""), *cue())),
    ("hung_up_early", log(*cue(), i.HangUp(), d.CloseCall(reason="drained"))),
    ("action_left_open", log(*READ_BACK, *HEARD, 3000, *yes(), CONFIRMED, END)),
    ("transcript_without_audio", log(*cue(), *text("Hi."), *ended("silent"))),
    ("early_turn_complete", log(*cue(), *COMPLETE, 900, *audio())),
    (
        "audio_after_settling",
        log(*cue(), *SETTLE, 900, *audio(request=1, kind=d.DropAudio), traits=IDS),
    ),
    ("clipped_by_guard", log(*FLUSHED, *GUARD, *text("Hi.", 2), *ended("silent", turn=2))),
    (
        "clipped_by_guard",
        log(*FLUSHED, *text("It is", 2), *GUARD, *audio(turn=2), *ended(played=1, turn=2)),
    ),
    ("provider_cut_off", log(*cue(), *text("It goes to the"), *audio(), *ended(played=1))),
    (
        "provider_cut_off",
        log(
            *(*cue(), *text("It is late"), *audio()),
            *(i.TurnComplete(why="max_output_tokens"), COMPLETE[1], *ended(played=1)),
        ),
    ),
    ("early_turn_complete", log(*AFTER_TOOL, 3000, *SETTLE)),
    ("dead_air", log(*asked(), 4500, *audio(), policy={})),
    ("dead_air", log(*cue(), *audio(), 5500, *audio())),
    ("dead_air", log(*cue(), 8000, *ended("timed_out"))),
    ("talking_over_user", log(*cue(), *audio(5), i.SpeechStarted(), 1500, i.SpeechEnded())),
    ("wrong_request_id", log(i.Miscorrelated("x", 1), d.Ignore(reason="wrong_request_id"))),
]


@pytest.mark.parametrize(("kind", "call"), CASES, ids=[kind for kind, _ in CASES])
def test_each_fault_is_found_and_nothing_else(kind, call):
    (finding,) = check(call)
    assert (finding.kind, finding.severity == "violation") == (kind, kind in VIOLATIONS)
    assert finding.seqs and set(finding.seqs) <= set(range(len(call.events)))
    assert finding.message and finding.remedy


def test_every_kind_has_a_case():
    recorded = {name.partition(",")[0] for name in PAIRS}
    recorded |= {kind for _, found in (MISHAPS | NEWER).values() for kind, _ in found}
    assert {kind for kind, _ in CASES} | recorded == set(KINDS)


def test_another_host_may_stop_a_moment_later_and_end_at_turn_complete_if_nothing_is_lost():
    stop = i.Interrupt(), 40, i.Timer("x"), CUT[1], CLEAR, *ended("interrupted", 0, 5), END
    assert check(log(*cue(), *audio(5), *stop, policy={})) == []
    whole = *audio(), *COMPLETE, *SETTLE, 1000, *ended(played=1), END
    assert check(log(*cue(), *whole, policy={})) == []


def test_a_turn_complete_that_ends_the_round_of_a_tool_call_is_not_early():
    assert check(log(*AFTER_TOOL, *COMPLETE, 3000, *SETTLE)) == []


def test_a_cut_turn_whose_audio_had_all_but_run_out_needed_no_clearing():
    reported_late = 4900, *CUT, 7000, i.Played(1, 5 * SECOND), *ended("interrupted", 5)
    assert check(log(*cue(), *audio(5), *reported_late)) == []


def test_a_tail_that_is_dropped_before_the_next_reply_begins_clips_nothing():
    reply = *text("Hi.", 2), *audio(turn=2), *ended(played=1, turn=2)
    assert check(log(*FLUSHED, *GUARD, *reply)) == []


@pytest.mark.parametrize(
    ("first_audio_ms", "audio_ms", "lost"),
    [(100, 200, "0.20"), (100, 2000, "0.44"), (400, 200, "")],
)
async def test_a_quick_reply_that_the_guard_clips_is_not_blamed_on_the_service(
    first_audio_ms, audio_ms, lost
):
    server = SimulatedGemini([Reply("Old.", 4000), Reply("New.", audio_ms, first_audio_ms)])
    async with calling(Bot(realtime=server.provider())) as call:
        call.cue("old")
        await call.at(600)
        server.refuse(100)
        call.flush_scene()
        await call.cue("new").finished()
    found = [(it.kind, it.message[:4]) for it in check(call.stored) if it.kind != "dead_air"]
    assert found == ([("clipped_by_guard", lost)] if lost else [])


@pytest.mark.parametrize(
    "meanwhile",
    [
        (3000, *WAIT),
        (1000, i.Interrupt()),
        (1000, i.Stall(2_000_000)),
        (1000, i.Timer("x"), d.Notify("trouble", "service", "retry", reason="request_failed")),
        (1000, i.SpeechStarted(), 3000, i.SpeechEnded()),
        (2000, microphone(100, loud=True)),
    ],
)
def test_a_wait_that_is_explained_or_called_off_is_not_dead_air(meanwhile):
    assert [it.kind for it in check(log(*asked(), 5900, i.Timer("x")))] == ["left_in_silence"]
    found = check(log(*asked(), *meanwhile, 5900, i.Timer("x")))
    assert {it.kind for it in found} <= {"reply_failed"}


@pytest.mark.parametrize(("loud_at", "kinds"), [(900, []), (500, ["left_in_silence"])])
def test_a_transcript_that_comes_while_the_user_still_speaks_starts_no_silence(loud_at, kinds):
    policy = {**Bot().first_event().policy, "waiting_ms": 300}
    events = loud_at, microphone(100, loud=True), 1000, *TRANSCRIPT, 2200, *audio()
    assert [it.kind for it in check(log(*events, policy=policy))] == kinds


def test_a_new_connection_is_given_time_for_sound_that_had_no_transcript():
    policy = {**Bot().first_event().policy, "waiting_ms": 300}
    before = *TRANSCRIPT, 100, microphone(100, loud=True), 2000
    for meanwhile, kinds in ((i.Connected(), []), (i.Timer("x"), ["left_in_silence"])):
        call = log(
            *before, meanwhile, 4000, *audio(), policy=policy, traits=Traits(starts_replies=True)
        )
        assert [it.kind for it in check(call)] == kinds


@pytest.mark.parametrize(
    ("control", "kinds"), [("delete_history", []), ("person", []), ("report", ["partial_lost"])]
)
def test_a_partial_that_the_user_drops_is_not_lost(control, kinds):
    partial = i.SpeechStarted(), i.UserText("I am allergic to nuts", final=False), i.SpeechEnded()
    later = 3000, i.SpeechStarted(), i.SpeechEnded(), *asked()
    assert [it.kind for it in check(log(*partial, i.UserControl(control), *later))] == kinds


def test_a_fault_that_repeats_is_one_finding_with_a_few_events():
    (finding,) = check(log(*cue(), *CUT, *audio() * 500))
    assert (finding.turn, finding.seqs[:2], len(finding.seqs)) == (1, (5, 7), 8)


def test_an_event_of_a_later_version_raises_no_alarm():
    assert check(log(i.UserText("hello"), Unknown("user_parked", "{}"), END)) == []


@pytest.mark.parametrize("seed", range(12))
def test_a_log_cut_off_anywhere_or_masked_raises_no_false_alarm(seed):
    call = simulate_call(seed)[1]
    checker = Checker(call.start)
    for event in call.events:
        checker.feed([masked(event)])
        assert [it for it in checker.findings() if it.severity == "violation"] == []
    needs_words = {"provider_cut_off", "words_perhaps_lost", "yes_not_taken"}
    needs_words |= {"caller_repeated", "caller_cut_off", "ended_unanswered"}
    kinds = [
        [it.kind for it in found if it.kind not in needs_words]
        for found in (check(call), checker.findings())
    ]
    assert kinds[0] == kinds[1]


REAL_FINDINGS = {
    # The service sent a transcript, and counted no tokens of audio.
    "g31_second_cue_interrupts_then_silent_turn": ["transcript_without_audio"],
    "parity__history_seeding_parity.google-current": ["transcript_without_audio"],
    # It has real times, but each chunk of its audio was shortened to 33 bytes.
    "g25_second_cue_queued_async_tool_first_half": ["dead_air"],
}


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        pytest.param(provider, *found.values, id=found.id, marks=found.marks)
        for provider, place in (("gemini", "gemini-live"), ("openai", "openai-realtime"))
        for found in captures(f"{place}/**/*.jsonl")
    ],
)
def test_real_traffic_is_blamed_only_for_what_its_frames_show(provider, path, cli, tmp_path):
    assert cli("import", path, "--from", provider, "--db", tmp_path / "calls.db")[0] == 0
    findings = cli("check", tmp_path / "calls.db", "--json").json["findings"]
    assert [it["kind"] for it in findings] == REAL_FINDINGS.get(path.stem, [])


def saved(path, *calls):
    with path.open("wb") as file:
        for call in calls:
            export(call, file)
    return path


def test_the_command_exits_1_on_a_violation_and_0_on_a_diagnosis(cli, tmp_path):
    stale = log(*cue(), *CUT, *audio(), session="a\x1b[2J")
    slow = log(*asked(), 4500, *audio(), session="b", policy={})
    path = saved(tmp_path / "calls.jsonl", stale, slow)
    assert cli("check", path)[:2] == (
        0,
        "b: violations: 0, diagnoses: 1\n"
        "  diagnosis dead_air (turn 1, events 4 6)\n"
        "    Nothing was heard for 4.50 s while it was due.\n"
        f"    Remedy: {KINDS['dead_air'].remedy}\n",
    )
    code, out, _ = cli("check", path, "--session", "a")
    assert (code, "\x1b" in out, "violation stale_output" in out) == (1, False, True)
    code, out, _ = cli("check", path, "--all", "--json")
    report = json.loads(out)
    assert (code, report["ok"], [it["ok"] for it in report["sessions"]]) == (
        1,
        False,
        [False, True],
    )
    assert report["sessions"][0]["findings"][0]["seqs"] == [5, 7]


def test_bad_input_is_one_line(cli, tmp_path):
    (tmp_path / "junk.jsonl").write_text("not a log\n")
    for arguments in (["junk.jsonl"], ["missing.db"], ["junk.jsonl", "--all", "--session", "a"]):
        code, out, err = cli("check", tmp_path / arguments[0], *arguments[1:])
        assert (code, out, err.count("\n")) == (2, "", 1)
