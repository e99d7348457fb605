"""The core decides as it did when the golden logs were recorded. `tools/golden` renews them."""

import shutil

import pytest

from tests.golden import logs, renew
from tests.testing import bugs
from turn_events import type_name
from turn_events.codec import EVENT_TYPES
from turn_events.reasons import MEANINGS

# No simulated call has these. Those of tests/core and tests/runtime do.
TYPES_NOT_REACHED = {
    *("context_added", "left_out", "summarized"),
    *("client_request", "thinking", "video_frame", "own_voice"),
    *("changed", "app_event", "key_pressed", "keys_wanted", "keys_entered"),
}
REASONS_NOT_REACHED = {
    *("already_sent", "answer_first", "bad_arguments", "claimed_before", "in_progress"),
    *("not_recorded", "operator", "silent_result", "speaker_stalled", "thinking"),
    *("wrong_format", "changed", "needs_no_yes", "too_long"),
}


@pytest.mark.parametrize("path", logs.paths(), ids=lambda path: path.stem)
def test_every_decision_is_made_again(path):
    if change := renew.change_in(path):
        pytest.fail(f"{change[1]}\nIf the change is meant, run tools/golden.", pytrace=False)


def test_the_logs_have_every_type_and_reason():
    events = [event for path in logs.paths() for event in logs.events_in(path)]
    reasons = {getattr(event, "reason", "") for event in events}
    assert EVENT_TYPES.keys() - {"unknown", *map(type_name, events)} == TYPES_NOT_REACHED
    assert MEANINGS.keys() - reasons == REASONS_NOT_REACHED


def test_a_seed_is_recorded_as_the_same_bytes_every_time():
    assert [logs.record(seed) for seed in range(9)] == [logs.record(seed) for seed in range(9)]


def contents(folder):
    return {path.name: path.read_bytes() for path in logs.paths(folder)}


def test_a_changed_decision_is_shown_and_then_renewed(tmp_path, capsys):
    call = logs.record(2)
    (tmp_path / call.name).write_bytes(call.jsonl.replace(b'"reason":"cue"', b'"reason":"say"'))
    old = contents(tmp_path)
    assert (renew.main(["--show"], tmp_path), contents(tmp_path)) == (1, old)
    shown = capsys.readouterr().out
    assert shown.startswith("turn_opened (say) -> turn_opened (cue), in 1 log.")
    assert "- 0:00.000  turn_opened (say)" in shown and "+ 0:00.000  turn_opened (cue)" in shown
    assert (renew.main([], tmp_path), contents(tmp_path)) == (0, {call.name: call.jsonl})
    assert renew.main(["--show"], tmp_path) == 0


def test_a_bug_that_the_simulator_finds_is_not_made_golden(tmp_path, capsys, monkeypatch):
    folder = shutil.copytree(logs.FOLDER, tmp_path / "calls")
    bugs.never_truncate(monkeypatch)
    assert (renew.main([], folder), contents(folder)) == (1, contents(logs.FOLDER))
    assert "Nothing was renewed" in capsys.readouterr().out
