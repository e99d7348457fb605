"""Logs of format 1, which every later version must open. Only their replay may differ."""

import json
import shutil
from pathlib import Path

import pytest

from orchestrator.analysis.summary import events_of
from turn_events import Unknown, list_sessions, open_session

FOLDER = Path(__file__).parent / "fixtures" / "format-1"
CALLS = json.loads((FOLDER / "expected.json").read_bytes())

each_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call["kind"])


@pytest.fixture(params=["calls.sqlite", "calls.jsonl"])
def log(request, tmp_path):
    return shutil.copy(FOLDER / request.param, tmp_path)


def within(found, expected):
    """`found`, without the keys that later versions have added."""
    if isinstance(expected, dict):
        return {key: within(found[key], value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [within(*pair) for pair in zip(found, expected, strict=True)]
    return found


def test_every_call_is_listed(log):
    listed = [(it.id, it.events, it.ended, it.has_audio) for it in list_sessions(log)]
    assert listed == [
        (call["session"], call["events"], call["kind"] != "killed", call["kind"] == "stored audio")
        for call in CALLS
    ]


@each_call
def test_every_event_is_of_a_known_type(log, call):
    events = list(events_of(open_session(log, call["session"])))
    assert [event.seq for event in events] == list(range(call["events"]))
    assert [event for event in events if isinstance(event, Unknown)] == []


@each_call
def test_show_tells_what_was_recorded(cli, log, call):
    shown = cli("show", log, "--session", call["session"], "--json")
    audio_bytes = sum(len(pcm) for _, pcm in open_session(log, call["session"]).samples())
    assert (shown.code, shown.json["unreadable"]) == (0, [])
    assert within(shown.json | {"kind": call["kind"], "audio_bytes": audio_bytes}, call) == call


def test_a_replay_that_diverges_names_the_version_that_recorded_it(cli, tmp_path):
    recorded = (FOLDER / "calls.jsonl").read_bytes()
    (path := tmp_path / "old.jsonl").write_bytes(recorded.replace(b'"speaker_free"', b'"resumed"'))
    replayed = cli("replay", path, "--all")
    assert replayed.out.count("diverges") == replayed.out.count("Version 0.1.0 recorded") > 0
