"""`check` on calls in which the caller was not heard or not answered."""

from pathlib import Path

import pytest

from orchestrator.analysis.check import Checker, check
from orchestrator.analysis.summary import events_of
from orchestrator.testing.memory_log import MemoryCall
from tests.analysis.callers import PAIRS
from turn_events import masked, open_sessions

RECORDED = Path(__file__).parents[1] / "fixtures" / "callers.jsonl"
WHEN_MASKED = {
    "answer_set_aside": ["words_perhaps_lost"],
    "answer_taken_for_echo": ["words_perhaps_lost"],
    "partial_lost": ["words_perhaps_lost"],
    "yes_not_taken": [],
    "asterisk_lost": [],
    "run_on_chunk": [],
}

# Some of these calls stop at a read-back, and in one the user speaks again as the answer begins.
BY_THE_WAY = {
    "consent_in_doubt": "action_left_open",
    "consent_in_doubt, went on": "action_left_open",
    "yes_not_taken": "action_left_open",
    "stale_partial": "caller_cut_off",
}


@pytest.fixture(scope="module")
def released():
    return {it.start.session: list(events_of(it)) for it in open_sessions(RECORDED)}


def kinds(name, findings):
    return [found.kind for found in findings if found.kind != BY_THE_WAY.get(name)]


@pytest.mark.parametrize("name", PAIRS)
def test_a_fault_in_a_released_log_is_found_with_or_without_its_words(name, released):
    events, kind = released[f"{name}: fault"], name.partition(",")[0]
    assert kinds(name, check(MemoryCall(events))) == [kind]
    hidden = MemoryCall(list(map(masked, events)))
    assert kinds(name, check(hidden)) == WHEN_MASKED.get(kind, [kind])


@pytest.mark.parametrize("name", PAIRS)
def test_its_healthy_twin_is_not_blamed_at_any_point(name, released):
    for events in (released[f"{name}: twin"], list(map(masked, released[f"{name}: twin"]))):
        checker = Checker(events[0])
        for event in events:
            checker.feed([event])
            assert kinds(name, checker.findings()) == []


@pytest.mark.parametrize("name", PAIRS)
async def test_the_same_calls_are_now_clean(name):
    for make in PAIRS[name]:
        assert kinds(name, check(await make())) == []
