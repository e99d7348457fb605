"""Fifty varied callers, against bots that are the same, changed and worse."""

from collections import Counter

import pytest

from orchestrator.analysis.summary import summarize
from orchestrator.rerun import Expect, Options, Reply
from orchestrator.rerun.runner import rerun
from orchestrator.testing import run_virtual
from tests.rerun import bots
from turn_events import SetAside, open_sessions


def results(db, bot, **options):
    calls = list(open_sessions(db))
    found = [run_virtual(rerun(call, bot, Options(**options)))[0] for call in calls]
    assert bots.bookings == []
    return list(zip(map(summarize, calls), found, strict=True))


def first_turn_with(ledger, tool):
    uses = ((turn.id, it) for turn in ledger.turns.values() for it in turn.tools)
    return next(n for n, it in uses if it.call.name == tool and it.answer != "turn_cancelled")


def test_the_callers_are_varied(fifty):
    seen = Counter()
    for call in open_sessions(fifty):
        ledger = summarize(call)
        seen.update({it.reason for it in ledger.turns.values()})
        seen.update({it.state for it in ledger.tools.actions.values()})
        seen.update({it.reason for block in call.blocks() for it in block if type(it) is SetAside})
    for kind in ("barge_in", "superseded", "backchannel", "executed", "declined", "cancelled"):
        assert seen[kind] >= 3, seen


@pytest.mark.parametrize("recorded_answers", [False, True])
def test_the_same_bot_is_the_same_fifty_times(fifty, recorded_answers):
    found = results(fifty, bots.same, recorded_answers=recorded_answers)
    assert [it.describe() for _, it in found if it.verdict != "same"] == []
    assert not any(it.misfit or it.unanswered or it.notes for _, it in found)
    waits = [(p.recorded.wait_ms, p.today.wait_ms) for _, it in found for p in it.pairs]
    assert max(abs(was - now) for was, now in waits if was is not None) < 50


def test_recorded_answers_ask_no_model(four):
    assert {it.verdict for _, it in results(four, bots.raising, recorded_answers=True)} == {"same"}


def test_a_rewording_is_changed_and_the_caller_still_fits(fifty):
    found = results(fifty, bots.reworded)
    assert [it.describe() for _, it in found if it.verdict != "changed" or it.misfit] == []


def test_a_faster_bot_is_no_worse(fifty):
    assert [it.describe() for _, it in results(fifty, bots.fast) if it.problems] == []


@pytest.mark.parametrize(("bot", "kind"), [(bots.raising, "failure"), (bots.slow, "slower")])
def test_a_fault_of_every_reply_is_found_in_the_first(fifty, bot, kind):
    for ledger, result in results(fifty, bot):
        first = next(it for it in ledger.turns.values() if it.heard_text and not it.fixed)
        assert (result.verdict, result.first_difference) == ("worse", first.id)
        assert (result.problems[0].kind, result.problems[0].turn) == (kind, first.id)


@pytest.mark.parametrize(
    ("bot", "tool", "kind"),
    [
        (bots.never_looks, "free_times", "lost_tool_call"),
        (bots.looks_wrongly, "free_times", "different_tool_call"),
        (bots.books_wrongly, "book", "different_action"),
    ],
)
def test_a_lost_or_wrong_tool_call_is_found_in_its_turn(fifty, bot, tool, kind):
    for ledger, result in results(fifty, bot):
        turn = first_turn_with(ledger, tool)
        assert (result.verdict, result.first_difference) == ("worse", turn)
        assert (kind, turn) in [(it.kind, it.turn) for it in result.problems]


def test_a_lost_action_is_worse_where_it_had_run_and_the_caller_no_longer_fits(fifty):
    for ledger, result in results(fifty, bots.never_books):
        booked = any(it.state == "executed" for it in ledger.tools.actions.values())
        assert ("lost_action" in [it.kind for it in result.problems]) == booked
        assert result.misfit.turn == result.first_difference == first_turn_with(ledger, "book")


def test_a_call_that_the_recording_cannot_answer_is_reported(four):
    for _, result in results(four, bots.looks_wrongly):
        assert 'no result of free_times({"day":"Sunday"})' in result.unanswered[0].message


def test_an_ignored_argument_may_differ(four):
    expect = Expect(ignore_arguments=("free_times.day",))
    assert {it.verdict for _, it in results(four, bots.looks_wrongly, expect=expect)} == {"same"}


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        (
            Expect(replies=(Reply(must_not_mention_any=("ＢＹＥ",)),)),
            'said "ＢＹＥ"',
        ),
        (Expect(replies=(Reply(when_asked=("bye",), must_mention_any=("soon",)),)), "said none of"),
        (Expect(max_wait_ms=300), "over 300"),
    ],
)
def test_a_broken_expectation_is_worse_though_nothing_has_changed(four, expect, message):
    for _, result in results(four, bots.same, expect=expect):
        assert result.verdict == "worse"
        assert all(it.kind == "expectation" and message in it.message for it in result.problems)


def test_a_kept_expectation_is_not(four):
    expect = Expect(replies=(Reply(when_asked=("bye",), must_mention_any=("thank you",)),))
    assert {it.verdict for _, it in results(four, bots.same, expect=expect)} == {"same"}
