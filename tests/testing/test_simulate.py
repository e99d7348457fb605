"""The simulator finds nothing wrong with the core, and does find each bug that is put into it."""

import gc
import json
import pickle
import re
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from orchestrator import Bot, Session
from orchestrator.testing.clock import VirtualLoop
from orchestrator.testing.simulation import cascade, model, simulate_call, simulate_one
from orchestrator.testing.simulation.caller import Caller
from orchestrator.testing.simulation.driver import Driver
from orchestrator.testing.simulation.meanings import MEANINGS
from tests.testing import bugs
from turn_events import Admitted, Decision, WordTiming, type_name

# What each bug must be caught as: by the samples, history and tools, and by `check` on the log.
CAUGHT = {
    bugs.end_at_turn_complete: {"stale_audio", "settled_early"},
    bugs.lower_the_count_at_turn_complete: {"stale_audio", "pending_miscounted"},
    bugs.skip_the_generation_check: {"stale_audio", "stale_output"},
    bugs.count_unheard_text_as_heard: {"unheard_text", "unheard_in_history"},
    bugs.store_unheard_text: {"unheard_text"},
    bugs.leave_the_speaker_playing: {"stale_audio", "speaker_not_cleared"},
    bugs.send_a_cue_while_the_old_turn_has_the_stream: {"stale_audio"},
    bugs.start_over_the_user: {"started_over_user"},
    bugs.run_a_cut_turns_tool: {"stale_tool", "tool_run_wrongly"},
    bugs.run_a_repeated_call_again: {"tool_repeated", "tool_run_wrongly"},
    bugs.take_any_answer_as_a_yes: {"action_unconfirmed", "tool_run_wrongly"},
    bugs.never_truncate: {"history_not_truncated"},
    bugs.wait_for_ever_for_turn_complete: {"stuck", "endless_wait"},
    bugs.hang_up_at_once: {"hung_up_early"},
}
# Invariants 14 to 16. The caller keeps to the one habit that shows the bug, which saves time.
CAUGHT_BY_THE_CALLER = {
    bugs.take_an_answer_for_a_backchannel: (Caller.answer_early, {"lost_words"}),
    bugs.drop_an_ok_after_the_bot_has_finished: (Caller.acknowledge, {"lost_words"}),
    bugs.judge_each_final_by_itself: (Caller.dictate, {"lost_words"}),
    bugs.let_new_speech_replace_a_lost_final: (Caller.correct, {"lost_words"}),
    bugs.take_any_of_the_bots_words_for_an_echo: (Caller.repeat_the_bot, {"lost_words"}),
    bugs.take_an_echo_for_words: (Caller.echo, {"false_words", "lost_audio"}),
    bugs.believe_a_stale_partial: (Caller.ask, {"repeated_words"}),
    bugs.believe_words_that_cannot_fit: (Caller.knock, {"false_words", "lost_audio"}),
    bugs.talk_over_speech_with_no_transcript: (Caller.go_unheard, {"talked_over"}),
    bugs.ask_to_wait_only_once: (Caller.speak_during_a_tool, {"dead_air"}),
    bugs.owe_nothing_for_a_users_turn: (Caller.ask, {"dead_air"}),
    bugs.keep_a_late_result_quiet: (Caller.speak_during_a_tool, {"lost_result"}),
    bugs.ask_to_wait_after_the_result: (Caller.speak_during_a_tool, {"late_waiting"}),
    bugs.say_a_tools_words_after_its_turn: (Caller.speak_during_a_tool, {"held_back"}),
    bugs.keep_the_history_in_the_order_asked: (Caller.speak_during_a_tool, {"wrong_order"}),
    bugs.renew_the_budget_at_every_sound: (Caller.sit_in_noise, {"dead_air", "held_back"}),
    bugs.never_end_an_unbroken_sound: (Caller.sit_in_noise, {"dead_air"}),
    bugs.take_noise_for_activity: (Caller.ask, {"held_back"}),
}


def assert_caught(*kinds):
    missing = set(kinds)
    for seed in range(2000):
        missing -= {problem.kind for problem in simulate_one(seed).problems}
        if not missing:
            break
    assert not missing


@pytest.mark.parametrize("bug", CAUGHT, ids=lambda bug: bug.__name__)
def test_each_deliberate_bug_is_caught(bug, monkeypatch):
    bug(monkeypatch)
    assert_caught(*CAUGHT[bug])


@pytest.mark.parametrize("bug", CAUGHT_BY_THE_CALLER, ids=lambda bug: bug.__name__)
def test_each_bug_that_fails_the_caller_is_caught(bug, monkeypatch):
    habit, kinds = CAUGHT_BY_THE_CALLER[bug]
    monkeypatch.setattr(Driver, "_acts", lambda self: [partial(habit, self._caller)])
    bug(monkeypatch)
    assert_caught(*kinds)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(22899, id="a dry turn ends after an aside was heard"),
        pytest.param(64321, id="a murmur follows the answer to a question"),
        pytest.param(9857, id="a waiting message stalls and is cut for the answer"),
        pytest.param(53417, id="the microphone stalls on a closing call"),
    ],
)
def test_a_sound_call_is_not_blamed(seed):
    assert not simulate_one(seed).problems


def says_it_all_again(session, cut):
    return session.say("".join(cut.record.chunks))


@pytest.mark.parametrize(
    ("method", "instead", "problem"),
    [
        ("mute", lambda session, muted: None, "muted_speech"),
        ("delete_history", Session.interrupt, "not_forgotten"),
        ("ask_for_person", Session.interrupt, "no_notice"),
        ("report", Session.interrupt, "lost_audio"),
        ("report", lambda session, report=Session.report: report(session, 99), "wrong_report"),
        ("decline", Session.confirm, "action_unconfirmed"),
        ("resume", says_it_all_again, "repeated_audio"),
    ],
)
def test_a_control_that_does_the_wrong_thing_is_caught(method, instead, problem, monkeypatch):
    monkeypatch.setattr(Session, method, instead)
    assert_caught(problem)


@pytest.mark.parametrize(
    ("field", "value", "problem"),
    [
        ("idle_ms", 0, "no_notice"),
        ("idle_ms", 500, "wrong_prompt"),
        ("idle_prompts", 9, "wrong_prompt"),
        ("on_connection", "person", "wrong_route"),
        ("retries", 0, "never_asked"),
        ("retries", 9, "past_bound"),
        ("waiting_mode", True, "spoken_text"),
        ("waiting_mode", False, "lost_audio"),
        ("mic_stall_ms", 9000, "floor_held"),
        ("hang_up_ms", 30_000, "stale_audio"),
        ("tool_rounds", 5, "past_bound"),
        ("max_turns", 1000, "past_bound"),
        ("max_queued_ms", 600_000, "past_bound"),
        ("max_reply_chars", 100_000, "past_bound"),
    ],
)
def test_a_policy_that_is_not_kept_is_caught(field, value, problem, monkeypatch):
    first_event = Bot.first_event

    def with_another_policy(*arguments, **options):
        start = first_event(*arguments, **options)
        start.policy[field] = value
        return start

    monkeypatch.setattr(Bot, "first_event", with_another_policy)
    assert_caught(problem)


def test_a_verdict_that_is_not_enforced_is_caught(monkeypatch):
    monkeypatch.setattr(cascade, "Admitted", lambda verdict: Admitted("VOICE_READY"))
    assert_caught("not_admitted", "spoken_text")


@pytest.mark.parametrize(("shift_ms", "problem"), [(-150, "unheard_text"), (150, "lost_text")])
def test_a_history_that_strays_from_the_word_timings_is_caught(shift_ms, problem, monkeypatch):
    monkeypatch.setattr(model, "WordTiming", lambda chars, ms: WordTiming(chars, ms + shift_ms))
    assert_caught(problem)


def test_a_session_that_resumes_nothing_is_caught(monkeypatch):
    init = Session.__init__
    monkeypatch.setattr(Session, "__init__", lambda *given, resume, **rest: init(*given, **rest))
    assert_caught("lost_history")


def test_a_slice_of_seeds_goes_well_and_meets_every_kind_of_fault():
    seen = Counter()
    for seed in range(600):
        result, call = simulate_call(seed)
        assert (seed, result.problems) == (seed, ())
        seen.update([result.kind, result.past_limit, "excused" * bool(result.excused)])
        seen.update(type_name(event) for event in call.events)
        seen.update(event.reason for event in call.events if isinstance(event, Decision))
        seen.update(getattr(event, "state", "") for event in call.events)
    expected = (
        "gemini openai cascade quiet_ms reply_ms guard_ms stall disconnected go_away flush "
        "interrupt barge_in backchannel repeated wrong_request_id ignored_cue no_turn_complete "
        "retry fallback turn_cancelled executed declined speculation last_partial close_call "
        "mute muted user_control not_admitted word_timing remembered restored unknown fault "
        "mic_stalled idle overflow too_many_rounds tool_timeout expired already_done "
        "echo noise too_many_words switch_failed turn_estimate unanswered unsure_yes late_reply"
    )
    assert [name for name in expected.split() if not seen[name]] == []
    assert seen["excused"] < 15


def test_a_seed_gives_the_same_call_every_time():
    for seed in range(30):
        (result, first), (again, second) = simulate_call(seed), simulate_call(seed)
        assert first.events[1:] == second.events[1:]
        assert pickle.loads(pickle.dumps(result)) == again


def test_calls_that_are_over_are_not_kept_in_memory():
    def loops():
        gc.collect()
        return sum(type(it) is VirtualLoop for it in gc.get_objects())

    before = loops()
    for seed in range(30):
        simulate_one(seed)
    assert loops() <= before + 1


def test_a_limit_excuses_no_broken_invariant(monkeypatch):
    seed = next(seed for seed in range(0, 3000, 3) if simulate_one(seed).past_limit == "guard_ms")
    bugs.end_at_turn_complete(monkeypatch)
    result = simulate_one(seed)
    assert result.past_limit and "settled_early" in {problem.kind for problem in result.problems}


def test_the_command_reports_the_calls_and_saves_nothing_when_all_is_well(cli, tmp_path):
    code, out, _ = cli("simulate", "--seeds", 6, "--start", 3, "-o", tmp_path)
    assert (code, list(tmp_path.iterdir())) == (0, [])
    assert out.startswith("6 calls (2 gemini, 2 openai, 2 cascade): 0 failed\n")


def test_a_failed_seed_is_named_and_its_log_can_be_checked(cli, tmp_path, monkeypatch):
    bugs.never_truncate(monkeypatch)
    code, out, _ = cli("simulate", "--seeds", 30, "-o", tmp_path, "--json")
    report = json.loads(out)
    seed = report["failed"][0]["seed"]
    assert (code, report["ok"]) == (1, False)
    code, out, _ = cli("simulate", "--seeds", 1, "--start", seed, "-o", tmp_path)
    assert (code, out.split()[:3]) == (1, ["seed", str(seed), "(openai),"])
    assert "history_not_truncated means: `orchestrator check` finds" in out
    code, out, _ = cli("check", report["logs"][str(seed)])
    assert code == 1 and "history_not_truncated" in out


def test_the_command_says_what_a_problem_means(cli, tmp_path, monkeypatch):
    bugs.store_unheard_text(monkeypatch)
    _, out, _ = cli("simulate", "--seeds", 30, "-o", tmp_path)
    assert f"unheard_text means: {MEANINGS['unheard_text']}" in out


def test_every_kind_of_problem_has_a_meaning():
    source = "".join(it.read_text() for it in Path(model.__file__).parent.glob("*.py"))
    assert set(re.findall(r'(?:Problem\(\s*|append\(\(\s*)"(\w+)"', source)) == MEANINGS.keys()


@pytest.mark.parametrize("bad", [("--seeds", 0), ("--start", -1), ("-o", "no/such/place")])
def test_bad_arguments(cli, bad):
    assert cli("simulate", *bad)[0] == 2
