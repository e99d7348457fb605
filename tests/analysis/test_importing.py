"""What an import makes of another client's ways. This traffic is synthetic."""

import base64
import json
from pathlib import Path

import pytest

WORDS = "One two three four five six seven eight."


def received(at, kind, **fields):
    return "received", at, {"type": kind, **fields}


def sent(at, kind, **fields):
    return "sent", at, {"type": kind, **fields}


def pcm(ms):
    return base64.b64encode(b"\1\1" * 24 * ms).decode()


def part(at, name, item, text, ms):
    place = {"response_id": name, "item_id": item}
    added = {"id": item, "type": "message"}
    yield received(at, "response.output_item.added", response_id=name, item=added)
    yield received(at + 0.1, "response.output_audio_transcript.delta", delta=text, **place)
    if ms:
        yield received(at + 0.2, "response.output_audio.delta", delta=pcm(ms), **place)


def reply(at, name, text, ms):
    return received(at, "response.created", response={"id": name}), *part(at, name, name, text, ms)


def done(at, name, status="completed"):
    return received(at, "response.done", response={"id": name, "status": status})


def opening(**session):
    item = {"type": "message", "role": "user", "content": [{"text": "Count"}]}
    return (
        *(sent(0, "session.update", session=session), received(0.1, "session.updated")),
        *(sent(0.2, "conversation.item.create", item=item), sent(0.2, "response.create")),
    )


def starts(at):
    return received(at, "input_audio_buffer.speech_started", item_id="u", audio_start_ms=2000)


def stops(at):
    return received(at, "input_audio_buffer.speech_stopped", item_id="u", audio_end_ms=3000)


def transcript(at, text="And Tuesday?"):
    kind = "conversation.item.input_audio_transcription.completed"
    return received(at, kind, item_id="u", transcript=text)


def truncate(at, ms, item="a"):
    return sent(at, "conversation.item.truncate", item_id=item, content_index=0, audio_end_ms=ms)


COUNTING = *opening(), *reply(0.3, "a", WORDS, 4000)
ANSWER = *reply(3.05, "b", "Fine.", 1000), done(3.6, "b")


@pytest.fixture
def imported(cli):
    """The turns of some frames, and the kinds of their findings."""

    def run(frames, source="openai", timed=True):
        lines = (
            {"direction": way, "data": data, "at": at if timed else None}
            for way, at, data in frames
        )
        Path("frames.jsonl").write_text("\n".join(map(json.dumps, lines)))
        turns = cli("import", "frames.jsonl", "--from", source, "--json").json["turns"]
        assert cli("replay", "calls.db").code == 0
        return turns, [it["kind"] for it in cli("check", "calls.db", "--json").json["findings"]]

    return run


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    "rest",
    [
        (starts(2), done(2.01, "a", "cancelled"), truncate(2.05, 1200), stops(3), *ANSWER),
        (starts(2), sent(2.01, "response.cancel"), truncate(2.02, 1200), stops(3), *ANSWER),
        (done(1, "a"), starts(2), truncate(2.05, 1200), stops(3), *ANSWER),
        (done(1, "a"), truncate(2.05, 1200)),
        (done(1, "a"), truncate(12, 1200)),
    ],
    ids=["server cancels", "client cancels", "already done", "a stop button", "much later"],
)
def test_a_truncate_says_how_much_was_heard(imported, rest, timed):
    (turn, *_), kinds = imported([*COUNTING, *rest], timed=timed)
    assert (turn["outcome"], turn["played_bytes"], kinds) == ("interrupted", 1200 * 48, [])
    assert turn["heard_text"] == "One two"


def test_a_truncate_counts_from_the_start_of_its_own_item(imported):
    rest = *part(0.6, "a", "a2", "Nine.", 2000), done(1, "a"), truncate(5.2, 500, "a2")
    (turn,), _ = imported([*COUNTING, *rest])
    assert turn["played_bytes"] == 4500 * 48


@pytest.mark.parametrize("frame", [truncate(2, 4000), truncate(2, 9999), truncate(2, 5, "other")])
def test_a_truncate_that_takes_nothing_away_cuts_nothing(imported, frame):
    (turn,), kinds = imported([*COUNTING, done(1, "a"), frame])
    assert (turn["outcome"], turn["heard_text"], kinds) == ("completed", WORDS, [])


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ((stops(3), *ANSWER, transcript(3.7)), "And Tuesday?"),
        ((stops(3), transcript(3.02, "Okay."), *ANSWER), "Okay."),
    ],
)
def test_speech_that_the_server_answers_is_one_turn_whenever_its_words_come(imported, rest, said):
    turns, kinds = imported([*COUNTING, done(1, "a"), starts(2), *rest])
    assert [(it["outcome"], it["prompt"]) for it in turns] == [
        ("interrupted", "Count"),
        ("completed", said),
    ]
    assert kinds == []


def test_a_transcript_that_comes_after_its_reply_was_cut_is_kept(imported):
    cut = sent(3.5, "response.cancel"), done(3.6, "a", "cancelled")
    frames = *opening()[:2], starts(2), stops(3), *reply(3.05, "a", WORDS, 4000), *cut
    (turn,), _ = imported([*frames, transcript(3.8)])
    assert (turn["outcome"], turn["prompt"]) == ("interrupted", "And Tuesday?")


@pytest.mark.parametrize(
    ("session", "outcome", "kinds"),
    [
        ({"output_modalities": ["text"]}, "completed", []),
        ({"modalities": ["text"]}, "completed", []),
        ({"output_audio_format": "g711_ulaw"}, "completed", []),
        ({"modalities": ["text", "audio"]}, "silent", ["transcript_without_audio"]),
    ],
)
def test_only_a_session_with_audio_to_read_is_owed_any(imported, session, outcome, kinds):
    (turn,), found = imported([*opening(**session), *reply(0.3, "a", WORDS, 0), done(1, "a")])
    assert (turn["outcome"], found) == (outcome, kinds)


@pytest.mark.parametrize(
    ("ending", "outcome", "kinds"),
    [
        ([], "interrupted", []),
        ([("close", 0.6, {"code": 1000})], "interrupted", []),
        ([("close", 0.6, {"code": 1011})], "failed", ["provider_cut_off"]),
        ([("close", 30, {"code": 1000})], "timed_out", ["provider_cut_off"]),
    ],
)
def test_a_recording_that_stops_is_not_a_provider_that_does(imported, ending, outcome, kinds):
    (turn,), found = imported([*COUNTING, *ending])
    assert (turn["outcome"], found) == (outcome, kinds)


@pytest.mark.parametrize(
    ("modality", "tokens", "until", "kinds"),
    [
        ("TEXT", 9, 1, []),
        ("AUDIO", 9, 1, []),
        ("AUDIO", 0, 1, ["transcript_without_audio"]),
        ("AUDIO", 9, 20, ["transcript_without_audio", "dead_air"]),
    ],
)
def test_gemini_is_blamed_for_no_audio_only_if_none_can_have_come(
    imported, modality, tokens, until, kinds
):
    whole = {"turnComplete": True, "outputTranscription": {"text": "Hi."}}
    frames = [
        ("sent", 0, {"setup": {"generation_config": {"response_modalities": [modality]}}}),
        ("received", 0.1, {"setupComplete": {}}),
        ("sent", 0.2, {"realtimeInput": {"text": "Go"}}),
        (
            "received",
            0.5,
            {"serverContent": whole, "usageMetadata": {"responseTokenCount": tokens}},
        ),
        ("close", until, {"code": 1000}),
    ]
    assert imported(frames, "gemini")[1] == kinds
