"""Real captures, through `import` and through the live provider."""

import asyncio
import base64
import json
from pathlib import Path

import pytest
from websockets.asyncio.server import serve

from orchestrator import Bot, ServiceError
from orchestrator.providers.gemini import Gemini
from tests.conftest import captures
from tests.runtime.harness import calling

# What each trace comes to. A recording that stops in mid-turn leaves that turn interrupted.
OUTCOMES = {
    "g25_second_cue": ["completed", "interrupted", "interrupted"],
    "g25_setup_rejected": [],
    "g31_second_cue_cancels": ["interrupted", "completed"],
    "g31_second_cue_interrupts": ["interrupted", "silent"],
    "asap_enqueue": ["completed"] * 2,
    "history_seeding_parity.google-current": ["silent"],
    "ML_Dev_should_send_text": ["silent"],
    "ML_Dev_should_send_content": ["silent"],
    "live_": ["interrupted"],
    "": ["completed"],
}


def frames_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def contents(path):
    received = (frame["data"] for frame in frames_of(path) if frame["direction"] == "received")
    return [data.get("serverContent", {}) for data in received]


def audio_bytes(path):
    parts = [part for it in contents(path) for part in it.get("modelTurn", {}).get("parts", [])]
    return sum(
        len(base64.b64decode(it["inlineData"]["data"])) for it in parts if "inlineData" in it
    )


def transcript(path):
    said = (it.get("outputTranscription", {}).get("text", "") for it in contents(path))
    return "".join("".join(said).split())


@pytest.mark.parametrize("path", captures("gemini-live/*/*.jsonl"))
def test_a_gemini_capture_imports_to_the_turns_of_its_trace(cli, path):
    assert cli("import", path, "--from", "gemini").code == 0
    report = cli("show", "calls.db", "--json").json
    turns = report["turns"]
    expected = next(outcomes for name, outcomes in OUTCOMES.items() if name in path.name)
    assert ([turn["outcome"] for turn in turns], report["pending_turns"]) == (expected, 0)
    assert sum(turn["received_bytes"] for turn in turns) == audio_bytes(path)
    assert transcript(path) in "".join("".join(turn["text"] for turn in turns).split())
    assert cli("replay", "calls.db").code == 0


@pytest.mark.parametrize("path", captures("gemini-live/*/*.jsonl"))
async def test_a_gemini_capture_plays_through_the_live_provider(path):
    async def play(peer):
        await peer.recv()
        for frame in frames_of(path):
            await asyncio.sleep((frame.get("at") or 0) - asyncio.get_running_loop().time())
            if frame["direction"] == "close":
                await peer.close(**frame["data"])
            elif frame["direction"] == "received":
                await peer.send(json.dumps(frame["data"]).encode())
            await asyncio.sleep(0.3 if "turnComplete" in json.dumps(frame["data"]) else 0.01)
        played.set()
        await peer.wait_closed()

    played = asyncio.Event()
    async with serve(play, "127.0.0.1", 0) as server:
        bot = Bot(realtime=Gemini(url=f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"))
        if "rejected" in path.name:
            with pytest.raises(ServiceError, match=r"1007.*voice"):
                await calling(bot).__aenter__()
            return
        async with calling(bot) as call:
            call.cue("go")
            await played.wait()
            await call.idle()
    assert sum(turn.received_bytes for turn in call.turns) == audio_bytes(path)
    assert transcript(path) in "".join("".join(turn.text for turn in call.turns).split())
    if "second_cue" not in path.name:
        assert len(call.speaker.heard) >= audio_bytes(path) - len(call.turns)


@pytest.mark.parametrize("path", captures("openai-realtime/*/*.jsonl"))
def test_an_openai_capture_imports_and_replays(cli, path):
    turns = cli("import", path, "--from", "openai", "--json").json["turns"]
    done = [it["data"] for it in frames_of(path) if it["data"].get("type", "").endswith("done")]
    said = [it.get("transcript") or it.get("text") for it in done if "content_index" in it]
    assert " ".join(turn["text"] for turn in turns) == " ".join(filter(None, said))
    assert len(turns) == (3 if "three" in path.name else 1)
    assert all(turn["prompt"] and turn["outcome"] == "completed" for turn in turns)
    assert cli("replay", "calls.db").code == 0


FRAMES = [
    ("send", 0.0, {"setup": {"model": "models/any"}}),
    ("receive", 0.1, {"setupComplete": {}}),
    ("send", 0.2, {"realtimeInput": {"text": "Go"}}),
    (
        "receive",
        0.5,
        {"serverContent": {"turnComplete": True, "outputTranscription": {"text": "Hi."}}},
    ),
    (
        "receive",
        1.5,
        {
            "serverContent": {
                "modelTurn": {
                    "parts": [{"inlineData": {"mimeType": "audio/pcm", "data": "AQEB" * 160}}]
                }
            }
        },
    ),
]


def test_a_browsers_har_file_imports_with_its_times_and_without_its_key(cli):
    def message(kind, at, frame):
        text = json.dumps(frame)
        if kind == "send":
            return {"type": kind, "time": 1.7e9 + at, "opcode": 1, "data": text}
        return {
            "type": kind,
            "time": 1.7e9 + at,
            "opcode": 2,
            "data": base64.b64encode(text.encode()).decode(),
        }

    call = {
        "request": {"url": "wss://host/ws?key=SECRET"},
        "_webSocketMessages": [message(*it) for it in FRAMES],
    }
    other = {"_webSocketMessages": [message("send", 0, {"ping": 1})]}
    Path("saved.HAR").write_text("\ufeff" + json.dumps({"log": {"entries": [{}, other, call]}}))
    report = cli("import", "saved.HAR", "--from", "Gemini", "--json").json
    [turn] = report["turns"]
    assert (turn["heard_text"], turn["timings_ms"]["first_audio"], len(report["sessions"])) == (
        "Hi.",
        1500,
        1,
    )
    assert b"SECRET" not in Path("calls.db").read_bytes()


@pytest.mark.parametrize(
    ("content", "source", "message"),
    [
        ('{"direction": "sent", "data": {"setup": {}}}\n{"direction"', "gemini", "line 2"),
        ('{"direction": "sideways", "data": {}}', "gemini", "line 1"),
        ('{"direction": "received", "data": {"setupComplete": {}}}', "openai", "check --from"),
        ("", "gemini", "holds no"),
        ("", "other", "gemini, openai"),
    ],
)
def test_a_bad_file_is_named_and_stores_nothing(cli, content, source, message):
    Path("frames.jsonl").write_text(content)
    result = cli("import", "frames.jsonl", "--from", source)
    assert (result.code, message in result.err, Path("calls.db").exists()) == (2, True, False)
