"""Real Pipecat and LiveKit bots, with scripted services, each in its framework's venv."""

import json

import pytest

import turn_events as e
from bench.processes import execute, peer_python
from orchestrator.analysis.check import check
from orchestrator.analysis.stats import gather
from orchestrator.analysis.summary import events_of, summarize

pytestmark = pytest.mark.full
both = pytest.mark.parametrize("host", ["pipecat", "livekit"])

ANSWER = "Answer {} is that your order will arrive on Tuesday."


class Played:
    """`speaker_ms` has what the host's speaker was really given, by the number in the reply."""

    def __init__(self, host, scene, db):
        worker = "-m", "bench.workers", f"tests.integrations.{host}_scenes", "play"
        given = json.loads(execute(peer_python(host), *worker, scene, db).output)
        self.speaker_ms = {int(number): size / 48 for number, size in given.items()}
        self.stored = e.open_session(db)
        self.ledger = summarize(self.stored)
        self.turns = list(self.ledger.turns.values())
        self.findings = {(found.kind, found.turn) for found in check(self.stored)}
        assert self.stored.start.host == host and self.ledger.ended
        assert (self.ledger.unreadable, self.ledger.pending_turns) == ([], 0)

    def each(self, *names):
        return [tuple(getattr(turn, name) for name in names) for turn in self.turns]


@pytest.fixture
def play(tmp_path):
    return lambda host, scene: Played(host, scene, tmp_path / "calls.db")


@both
def test_turns_and_interruptions_are_recorded(play, host):
    call = play(host, "healthy")
    assert call.each("prompt", "outcome", "reason") == [
        ("Where is my order number 1 please", "completed", "end_marked"),
        ("Where is my order number 2 please", "interrupted", "barge_in"),
        ("Where is my order number 3 please", "completed", "end_marked"),
    ]
    assert (call.ledger.ended, call.ledger.faults) == ("closed", [])
    first, cut, last = call.turns
    assert (first.heard_text, last.heard_text) == (ANSWER.format(1), ANSWER.format(3))
    assert cut.heard_text and cut.text.startswith(cut.heard_text) and cut.text != cut.heard_text
    for turn in call.turns:
        assert turn.audio_played_ms == pytest.approx(call.speaker_ms[turn.id], abs=130)
        assert turn.received_bytes == turn.played_bytes + turn.dropped_bytes
    assert call.findings <= {("caller_cut_off", 2)}  # The user speaks as the reply begins.
    assert gather([call.stored]).latency_ms["speech_to_first_audio"].count == 3


@both
def test_a_greeting_and_a_tool_are_recorded(play, host):
    call = play(host, "greeting_and_tool")
    greeting, asking, answer = call.turns[0], call.turns[1], call.turns[-1]
    assert (greeting.origin, greeting.heard_text) == ("say", "Welcome to shop number 9")
    (tool,) = asking.tools
    assert (tool.call.name, json.loads(tool.call.arguments)) == ("find_order", {"number": 1})
    assert "Tuesday" in tool.result
    assert (asking.input_tokens, asking.output_tokens) == (12, 3)
    assert (answer.answers, answer.heard_text) == (1, ANSWER.format(1))
    assert set(call.each("outcome")) == {("completed",)}
    assert call.findings == set()


@both
def test_a_failed_llm_fails_its_turn_and_leaves_no_secret(play, host):
    call = play(host, "failing_llm")
    assert call.each("outcome") == [("failed",)]
    (fault,) = call.ledger.faults
    assert fault.detail.endswith("reported PermissionError")
    assert "secret" not in repr(list(events_of(call.stored)))
    assert call.findings == {("silent_failure", 1), ("ended_unanswered", 1)}


def test_livekit_fails_the_turn_of_an_applications_own_node(play):
    call = play("livekit", "failing_node")
    assert call.each("outcome") == [("failed",)]
    assert [it.detail for it in call.ledger.faults] == ["BrokenNode reported PermissionError"]


def test_livekit_takes_speech_during_a_tool_as_a_barge_in(play):
    call = play("livekit", "speech_during_a_tool")
    assert call.each("reason") == [("barge_in",), ("end_marked",)]


def test_pipecat_keeps_the_silence_after_fixed_speech_with_that_speech(play):
    call = play("pipecat", "two_greetings_with_silence")
    assert call.each("outcome", "heard_text", "audio_played_ms") == [
        ("completed", "Welcome to shop number 9", 840),
        ("completed", "Press 9 for some help", 840),
    ]


def test_pipecat_keeps_the_space_between_korean_sentences(play):
    assert play("pipecat", "korean").each("heard_text") == [("주문 1 입니다. 화요일 1 입니다.",)]


def test_pipecat_plays_the_stale_audio_of_a_tts(play):
    call = play("pipecat", "deaf_tts")
    events = events_of(call.stored)
    assert any(isinstance(event, e.TurnCut) for event in events)
    assert sum(it.bytes for it in events if isinstance(it, e.PlayAudio)) / 48 == 1280
    assert ("stale_output", 1) in call.findings


def test_pipecat_talks_on_and_never_answers_after_an_llm_that_is_not_cancelled(play):
    call = play("pipecat", "deaf_llm")
    assert call.speaker_ms == {2: 5120, 3: 0}
    assert call.each("audio_played_ms") == [(5120,), (0,)]
    assert {("stale_output", 1), ("dead_air", 2)} <= call.findings


def test_livekit_leaves_dead_air_after_an_llm_that_is_not_cancelled(play):
    call = play("livekit", "deaf_llm")
    assert call.each("outcome") == [("interrupted",), ("completed",)]
    assert call.findings == {("dead_air", 2)}


def test_livekit_lets_nothing_through_of_a_tts_that_is_not_cancelled(play):
    call = play("livekit", "deaf_tts")
    assert call.speaker_ms[2] < 500
    assert call.each("outcome") == [("interrupted",), ("completed",)]
    assert call.findings == {("caller_cut_off", 1)}  # The user speaks as the reply begins.


def test_livekit_speculates_pauses_and_resumes(play):
    call = play("livekit", "pause_and_speculation")
    assert call.each("origin", "reason") == [
        ("speculation", "superseded"),
        ("speculation", "end_marked"),
    ]
    assert call.turns[1].prompt == "Where is my order number 2 please"
    assert len(call.turns[1].pauses) == 1
    assert call.findings == set()


def test_livekit_plays_stored_audio_and_changes_agents(play):
    call = play("livekit", "stored_greeting_and_handoff")
    assert call.each("origin", "heard_text") == [("say", "Welcome"), ("cue", ANSWER.format(1))]
    assert call.turns[0].audio_played_ms == 400
    assert call.findings == set()
