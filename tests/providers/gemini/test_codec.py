import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.providers.gemini import GeminiCodec
from orchestrator.providers.gemini.frames import Object
from orchestrator.runtime import ports
from orchestrator.runtime.ports import Ask, Samples, Setup, ToolAnswer
from turn_events import inputs as ev

PCM = b"\xfb\xff\xfe\x00"
WORD = "confidential"


def content(**fields):
    return {"serverContent": fields}


def parts(*each):
    return content(modelTurn={"parts": each})


def audio(data="+//+AA==", mime="audio/pcm;rate=24000"):
    return {"inlineData": {"data": data, "mimeType": mime}}


def decode(frame, codec=None):
    return (codec or GeminiCodec()).decode(json.dumps(frame))


def sent(frame, codec=None):
    return (codec or GeminiCodec()).read_sent(json.dumps(frame))


def called(codec):
    decode({"toolCall": {"functionCalls": [{"id": "c", "name": "f"}]}}, codec)
    return codec


def answer_fields(codec, answer):
    return json.loads(codec.encode(answer)[0])["toolResponse"]["functionResponses"][0]


@pytest.mark.parametrize(
    ("frame", "meaning"),
    [
        ({"setupComplete": {"sessionId": "s"}}, [ev.Connected()]),
        (parts(audio()), [Samples(PCM, 24000)]),
        (parts(audio("-__-AA", "Audio/PCM; rate=16000")), [Samples(PCM, 16000)]),
        (parts(audio(mime="audio/pcm")), [Samples(PCM, 24000)]),
        (parts({"text": "a"}), [ev.TextChunk("a")]),
        (parts({"text": "a", "thought": True}, {"executableCode": {}}), [ev.Thinking()] * 2),
        (content(interimInputTranscription={"text": "h"}), [ev.UserText("h", final=False)]),
        ({"voiceActivity": {"type": "ACTIVITY_START"}}, [ev.SpeechStarted()]),
        ({"voiceActivity": {"type": "ACTIVITY_END", "audioOffset": "0.2s"}}, [ev.SpeechEnded(200)]),
        ({"toolCallCancellation": {"ids": ["a"]}}, [ev.ToolWithdrawn("a")]),
        ({"goAway": {"timeLeft": "59.5s"}}, [ev.GoAway(59500)]),
        ({"goAway": {}}, [ev.GoAway(0)]),
        (
            content(turnComplete=True, interactionStatus="IN_PROGRESS", turnCompleteReason="WHY"),
            [ev.TurnComplete(in_progress=True, why="WHY")],
        ),
        ({}, []),
        (content(), []),
        (content(turnComplete=None, outputTranscription={"text": ""}), []),
        (parts(audio(""), {"text": ""}), []),
        ({"sessionResumptionUpdate": {"newHandle": "h"}, "newField": 1}, []),
    ],
)
def test_a_server_frame(frame, meaning):
    assert decode(frame) == meaning
    assert GeminiCodec().decode(json.dumps(frame).encode()) == meaning


def test_the_order_within_a_frame():
    frame = content(
        turnComplete=True,
        generationComplete=True,
        modelTurn={"parts": [audio(), {"text": "said"}]},
        interrupted=True,
        inputTranscription={"text": "heard"},
    )
    assert decode(
        frame | {"usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 2}}
    ) == [
        ev.UserText("heard"),
        ev.ProviderInterrupted(),
        ev.TextChunk("said"),
        Samples(PCM, 24000),
        ev.GenerationComplete(),
        ev.Usage(1, 2),
        ev.TurnComplete(),
    ]


def test_words_that_come_both_ways_are_kept_once():
    codec = GeminiCodec()
    transcript, text = content(outputTranscription={"text": "a"}), parts({"text": "b"})
    frames = [transcript, text, content(turnComplete=True), text, transcript]
    assert [event for frame in frames for event in decode(frame, codec)] == [
        ev.TextChunk("a"),
        ev.TurnComplete(),
        ev.TextChunk("b"),
    ]


@pytest.mark.parametrize(
    ("frame", "why"),
    [
        (WORD, "JSON is malformed"),
        ("", "truncated"),
        (f'["{WORD}"]', "Expected `object`"),
        (json.dumps(content(turnComplete=WORD)), "$.serverContent.turnComplete"),
        (json.dumps({"usageMetadata": {"promptTokenCount": -1}}), "promptTokenCount"),
        (json.dumps(parts(audio(WORD + "!"))), "base64"),
        (json.dumps(parts(audio(WORD + "é"))), "base64"),
        (json.dumps(parts(audio(mime=f"audio/{WORD}"))), "not audio/pcm"),
        (json.dumps(parts(audio(mime="audio/pcm;rate=0"))), "sample rate"),
        (json.dumps(parts(audio(mime=f"audio/pcm;rate={WORD}"))), "sample rate"),
        (json.dumps(parts(audio(mime="audio/pcm;rate=" + "9" * 5000))), "sample rate"),
        (b'{"serverContent":{"outputTranscription":{"text":"\xff"}}}', "UTF-8"),
        ('{"x":' + "[" * 10**6, "too deeply"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_garbage_is_a_fault_that_quotes_nothing(frame, why):
    (fault,) = GeminiCodec().decode(frame)
    assert fault.part == "frame"
    assert why in fault.detail
    assert WORD not in fault.detail


def test_bad_audio_does_not_lose_the_end_of_the_turn():
    fault, end = decode(content(modelTurn={"parts": [audio("!")]}, turnComplete=True))
    assert (type(fault), end) == (ev.Fault, ev.TurnComplete())


FIELDS = st.sampled_from(
    sorted({name for kind in Object.__subclasses__() for name in kind.__struct_encode_fields__})
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=2),
    max_leaves=6,
)


@given(st.binary(max_size=20) | st.dictionaries(FIELDS, JSON, max_size=2).map(json.dumps))
def test_no_frame_raises(frame):
    codec = GeminiCodec()
    codec.read_setup(frame)
    for item in codec.decode(frame) + codec.read_sent(frame):
        assert isinstance(item, ev.Input | Samples)


def test_a_call_with_no_id_is_answered_with_none():
    codec = GeminiCodec()
    first, second = decode({"toolCall": {"functionCalls": [{"name": "f"}] * 2}}, codec)
    assert first.call != second.call
    assert first.arguments == "{}"
    answer = answer_fields(codec, ToolAnswer(first.call, "f", '"no"', failed=True))
    assert answer == {"name": "f", "response": {"error": "no"}}
    recorded = {"tool_response": {"function_responses": [{"name": "f", "response": {"a_b": 1}}]}}
    assert sent(recorded, codec) == [ev.ToolResult(second.call, '{"a_b":1}')]


@pytest.mark.parametrize(
    ("model", "scheduling"),
    [
        ("gemini-3.8-live", "SILENT"),
        ("gemini-3.8-live-extended-thinking", None),
        ("gemini-3.1-flash-live-preview", None),
        ("gemini-live-2.5-flash", None),
        ("gemini-live-1", "SILENT"),
        ("models/gemini-4-live", "SILENT"),
    ],
)
def test_a_silent_answer(model, scheduling):
    fields = answer_fields(called(GeminiCodec(model)), ToolAnswer("c", "f", "1", silent=True))
    assert (fields["id"], fields.get("scheduling")) == ("c", scheduling)


@pytest.mark.parametrize(
    "command", [Ask(1), ports.Cancel(1), ports.KeepHeard(1, 2), ports.ForgetSpeech(0)]
)
def test_commands_with_no_use_send_nothing(command):
    assert GeminiCodec().encode(command) == []


@pytest.mark.parametrize("channel", ["client_content", "realtime_input"])
@pytest.mark.parametrize(
    ("command", "meaning"),
    [
        (Ask(1, '"行け"'), [ev.Cue('"行け"', sent=True)]),
        (Samples(PCM, 8000), [Samples(PCM, 8000)]),
        (ports.Image(PCM, "image/png"), [ev.VideoFrame(4, "image/png")]),
        (ToolAnswer("c", "f", "[1]", True, True), [ev.ToolResult("c", "[1]", True, True)]),
        (ports.AudioEnd(), []),
        (Setup(), []),
    ],
)
def test_our_own_frames_read_back(channel, command, meaning):
    (frame,) = called(GeminiCodec("gemini-3.8-live", cue_channel=channel)).encode(command)
    assert GeminiCodec().read_sent(frame) == meaning


def test_media_chunks_and_manual_activity():
    data = base64.urlsafe_b64encode(PCM).decode()
    chunks = [{"data": data, "mime_type": mime} for mime in ("audio/pcm", "image/jpeg")]
    frame = {"realtime_input": {"activity_start": {}, "media_chunks": chunks, "activity_end": {}}}
    assert sent(frame) == [
        ev.SpeechStarted(),
        Samples(PCM, 16000),
        ev.VideoFrame(4, "image/jpeg"),
        ev.SpeechEnded(),
    ]


def test_context_and_initial_history_are_not_cues():
    codec = GeminiCodec()
    turns = [{"role": role, "parts": [{"text": role[0]}]} for role in ("user", "model", "user")]
    setup = {"model": "models/m", "history_config": {"initial_history_in_client_content": True}}
    assert codec.read_setup(json.dumps({"setup": setup})) == ("m", Setup())
    context = {"clientContent": {"turns": turns}}
    cue = {"clientContent": {"turns": turns, "turn_complete": True}}
    assert [sent(each, codec) for each in (context, cue, cue)] == [[], [], [ev.Cue("u", sent=True)]]
    assert codec.read_setup(json.dumps(cue)) is None
