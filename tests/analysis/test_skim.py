"""Skimming must change no measure, whatever the call and however it was cut into blocks."""

import asyncio
import os
import pickle
import sqlite3
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest
from msgspec.structs import astuple, replace

import turn_events as e
from orchestrator.analysis.stats import measure_ledger, measured
from orchestrator.analysis.stats_skim import skim
from orchestrator.analysis.summary import events_of, summarize
from orchestrator.testing.simulation import simulate_call
from tests.analysis.pausing import pausing_call
from tests.cli.timed import CASCADE, audio, write_call
from tests.golden.logs import paths
from tests.turn_events.postgres import place, postgres, url  # noqa: F401
from turn_events.log import paging

FIXTURES = Path(__file__).parents[1] / "fixtures"


def stored(where, calls):
    """The calls in a database, in blocks of one to seven inputs."""

    async def write():
        async with e.open_log(where) as log:
            for number, call in enumerate(calls):
                events = list(events_of(call))
                events[0] = replace(events[0], session=str(number))
                starts = [at for at, it in enumerate(events) if not isinstance(it, e.Decision)]
                recording = log.record(str(number), pytest.fail)
                for count, (at, end) in enumerate(pairwise([*starts, None])):
                    recording.append(events[at], events[at + 1 : end])
                    if count % (number % 7 + 1) == 0:
                        recording.seal()
                await recording.close()

    asyncio.run(write())
    return list(e.open_sessions(where))


def sounds(ledger):
    return [astuple(replace(it, reply=it.reply and it.reply.id)) for it in ledger.sounds.all]


def assert_same(call):
    whole, skimmed = summarize(call, measure=True), skim(call)
    assert measure_ledger(skimmed) == measure_ledger(whole)
    assert sounds(skimmed) == sounds(whole)
    assert skimmed.unreadable == whole.unreadable
    return skimmed.events / whole.events


def test_golden_released_and_simulated_calls_measure_the_same(tmp_path, monkeypatch):
    files = [*paths(), FIXTURES / "callers.jsonl", FIXTURES / "format-1/calls.jsonl"]
    calls = [call for file in files for call in e.open_sessions(file)]
    calls += (simulate_call(seed)[1] for seed in range(60))
    calls += (pausing_call([[700], [], [1900]], report=it) for it in ("ago", "place", "nothing"))
    calls = stored(tmp_path / "calls.db", calls)
    for page_events in (paging.PAGE_EVENTS, 50):
        monkeypatch.setattr(paging, "PAGE_EVENTS", page_events)
        for call in calls:
            assert_same(call)


def test_most_of_a_call_is_never_decoded_in_either_store(place):  # noqa: F811
    (call,) = stored(place, [pausing_call([[], [], []], report="place")])
    assert assert_same(call) < 0.25


def test_words_that_look_like_events_stay_words(tmp_path):
    texts = ('{"type":"played"},{"type":"timer"', "]\n[", "{", '","final":false}', "\\")
    said = [(100 + at, e.UserText(text, final=False)) for at, text in enumerate(texts)]
    said += [(200, e.UserText(texts[0], end_of_turn=True))]
    said += [(300 + at, e.TextChunk(text, 1)) for at, text in enumerate(texts * 2)]
    said += [(400, e.SpeechChunk(texts[0], 1)), *audio(500, 400, request=2)]
    path = write_call(tmp_path / "c", said, **CASCADE)
    (call,) = stored(tmp_path / "calls.db", [e.open_session(path)])
    assert assert_same(call) < 1
    assert skim(call).turns[1].prompt == texts[0]


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        ("DELETE FROM blocks WHERE rowid = 9", "are missing"),
        ("UPDATE blocks SET events = substr(events, 1, 30) WHERE rowid = 9", "damaged"),
        ("UPDATE blocks SET last_seq = 'x' WHERE rowid = 9", "damaged"),
        ("DELETE FROM sessions", "forgotten"),
    ],
)
def test_damage_is_named_as_by_a_full_reading(tmp_path, harm, said):
    (call,) = stored(path := tmp_path / "calls.db", [pausing_call([[]])])
    os.utime(path, (0, 0))  # A file at rest, whose connection is kept.
    assert measured(call) == measured(pickle.loads(pickle.dumps(call)))
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(harm)
    with pytest.raises(e.LogError, match=said):
        measured(call)
