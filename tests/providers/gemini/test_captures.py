"""Real recordings, against the traces that their README lists."""

import base64
import json
import re

import pytest

from orchestrator.providers.gemini import GeminiCodec, explain_close
from orchestrator.runtime.ports import Samples
from tests.conftest import CAPTURES, captures
from turn_events import inputs as ev

# Transcript frames can be empty, so their words are compared and not their count.
TOKENS = {
    "SETUP": ev.Connected,
    "A": Samples,
    "GC": ev.GenerationComplete,
    "TC": ev.TurnComplete,
    "INT": ev.ProviderInterrupted,
    "CALL": ev.ToolCall,
    "CANCEL": ev.ToolWithdrawn,
    "it": ev.UserText,
    "thought": ev.Thinking,
    "executableCode": ev.Thinking,
    "u": ev.Usage,
    ">CUE": ev.Cue,
    ">rt.text": ev.Cue,
    ">rt.audio": Samples,
    ">rt.mediaChunks": Samples,
    ">rt.video": ev.VideoFrame,
    ">rt.activityStart": ev.SpeechStarted,
    ">rt.activityEnd": ev.SpeechEnded,
    ">toolresponse": ev.ToolResult,
}


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def events(path, directions=("sent", "received")):
    codec = GeminiCodec()
    read = {"sent": codec.read_sent, "received": codec.decode}
    chosen = [row for row in rows(path) if row["direction"] in directions]
    return [event for row in chosen for event in read[row["direction"]](json.dumps(row["data"]))]


def traced(path):
    readme = (CAPTURES / "README.md").read_text(encoding="utf-8")
    for step in re.search(rf"/{re.escape(path.name)} \|.*`(.*)` \|", readme)[1].split():
        frame, _, times = step.partition("*")
        kinds = [TOKENS[token] for token in reversed(frame.split("+")) if token in TOKENS]
        yield from kinds * int(times or 1)


def of(kind, found):
    return [event for event in found if isinstance(event, kind)]


@pytest.mark.parametrize("path", captures("gemini-live/*/*.jsonl"))
def test_a_capture_decodes_to_its_trace(path):
    assert [type(e) for e in events(path) if type(e) is not ev.TextChunk] == list(traced(path))
    model, _ = GeminiCodec().read_setup(json.dumps(rows(path)[0]["data"]))
    assert re.fullmatch(r"gemini-[\w.-]+", model)


@pytest.mark.parametrize("path", captures("gemini-live/*/*.jsonl"))
def test_no_word_or_byte_of_a_capture_is_lost(path):
    text, pcm = "", b""
    for row in rows(path):
        content = row["data"].get("serverContent", {})
        text += content.get("outputTranscription", {}).get("text", "")
        for part in content.get("modelTurn", {}).get("parts", ()):
            text += "" if part.get("thought") else part.get("text", "")
            pcm += base64.b64decode(part.get("inlineData", {}).get("data", ""))
    found = events(path, ["received"])
    assert "".join(chunk.text for chunk in of(ev.TextChunk, found)) == text
    assert b"".join(chunk.pcm for chunk in of(Samples, found)) == pcm


@pytest.mark.parametrize("path", captures("gemini-live/*/g31_second_cue_cancels*"))
def test_a_cancelled_tool_call(path):
    found = events(path)
    withdrawn, answered = "fc_15705932938145417435", "fc_15750791025775122602"
    assert of(ev.ToolCall, found)[0] == ev.ToolCall(withdrawn, "lookup", '{"order":"4411"}')
    assert of(ev.ToolWithdrawn, found) == [ev.ToolWithdrawn(withdrawn)]
    assert [result.call for result in of(ev.ToolResult, found)] == [answered]
    assert of(ev.Usage, found)[0] == ev.Usage(216, 13)
    assert of(ev.TextChunk, found)[0].text == "Order 4411"
    _, setup = GeminiCodec().read_setup(json.dumps(rows(path)[0]["data"]))
    assert setup.instructions.startswith("Keep replies to one short sentence.")
    assert [tool.name for tool in setup.tools] == ["lookup"]


@pytest.mark.parametrize("path", captures("gemini-live/*/g38_thinking*"))
def test_a_turn_complete_with_more_to_follow(path):
    assert [end.in_progress for end in of(ev.TurnComplete, events(path))] == [True, False]


@pytest.mark.parametrize("path", captures("gemini-live/*/g25_setup_rejected*"))
def test_a_rejected_setup(path):
    error = explain_close(**rows(path)[-1]["data"])
    assert error.failure == "service"
    assert "1007: Requested voice api_name 'alloy'" in str(error)
