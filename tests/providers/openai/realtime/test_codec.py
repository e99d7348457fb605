import json
import pickle
from base64 import b64encode

import pytest

from orchestrator.errors import ConfigError
from orchestrator.providers.openai.realtime import OpenAIRealtimeCodec, explain_close
from orchestrator.providers.openai.realtime.replies import BUSY
from orchestrator.runtime.ports import (
    Ask,
    AudioEnd,
    Cancel,
    ForgetSpeech,
    KeepHeard,
    Samples,
    Setup,
)
from tests.conftest import captures
from turn_events import inputs as i

TEAL = "Your name is Alice, and your favorite color is teal"
FOG = "It is foggy and 12 degrees in London."
ASK_NAME, ASK_WEATHER = ["What is my name and favorite color?"], ["What is the weather in London?"]
GREET = ["Say a short greeting."]
# The cues, and what each response says.
CAPTURED = {
    "gateway__gateway_openai_text_in_audio_out": (GREET, ["Hi there! Great to talk with you."]),
    "openai__audio_in_server_vad_turn": (
        [],
        ["Hello, Speaker! Great to meet you. How can I help you today?"],
    ),
    "openai__input_audio_retention_segments_three_server_vad_turns": (
        [],
        [
            "Hi Speaker! Nice to meet you.",
            "Hi Speaker! Great to meet you.",
            "Hey Speaker, nice meeting you.",
        ],
    ),
    "openai__message_history_seeding": (ASK_NAME, [TEAL + "!"]),
    "openai__text_in_audio_out_turn": (GREET, ["Hi there!"]),
    "openai__tool_call_round": (ASK_WEATHER, ["", FOG]),
    "parity__history_seeding_parity.gateway-openai": (ASK_NAME, [TEAL.replace(",", "") + "."]),
    "parity__history_seeding_parity.openai-current": (ASK_NAME, [TEAL + "."]),
    "parity__text_tool_round_parity.gateway-openai": (ASK_WEATHER, ["", FOG]),
    "parity__text_tool_round_parity.openai-current": (
        ASK_WEATHER,
        ["I’ll check the current weather in London for you.", FOG.replace("It is", "It’s")],
    ),
}


@pytest.mark.parametrize("path", captures("openai-realtime/*/*.jsonl"))
def test_each_capture_decodes(path):
    cues, texts = CAPTURED[path.stem]
    codec, events, setups = OpenAIRealtimeCodec(), [], []
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    for row in rows:
        frame = json.dumps(row["data"])
        if row["direction"] == "sent":
            setups += filter(None, [codec.read_setup(frame)])
            events += codec.read_sent(frame)
        else:
            events += codec.decode(frame)

    def each(kind):
        return [event for event in events if isinstance(event, kind)]

    def count(kind):
        return sum(row["data"]["type"] == kind for row in rows)

    requests = [-1, -2, -3][: len(texts)]
    ((model, setup),) = setups
    assert model == ("gpt-realtime-2.1" if "current" in path.name else "gpt-realtime")
    assert not each(i.Fault | i.RequestFailed | str)
    assert each(i.Connected) == events[:1]
    assert each(i.Cue) == [i.Cue(text, sent=True) for text in cues]
    assert each(i.ReplyStarted) == [i.ReplyStarted(request) for request in requests]
    assert each(i.TurnComplete) == [i.TurnComplete(request) for request in requests]
    assert [usage.request for usage in each(i.Usage) if usage.output_tokens] == requests
    assert ["".join(t.text for t in each(i.TextChunk) if t.request == r) for r in requests] == texts
    spoken = [len(samples.pcm) for samples in each(Samples) if samples.request]
    assert spoken == [33] * count("response.output_audio.delta")
    assert len(each(Samples)) - len(spoken) == count("input_audio_buffer.append")
    starts = [] if cues else [1460, 8948, 16436][: len(texts)]
    finals = [text for text in each(i.UserText) if text.final]
    assert finals == [i.UserText("Hello, my name is Speaker.", audio_ms=ms) for ms in starts]
    assert each(i.SpeechEnded) == [i.SpeechEnded(ms + 2796) for ms in starts]
    if cues == ASK_WEATHER:
        call, result = each(i.ToolCall | i.ToolResult)
        assert [tool.name for tool in setup.tools] == [call.name] == ["get_weather"]
        assert json.loads(call.arguments) == {"city": "London"}
        assert result == i.ToolResult(call.call, json.dumps(FOG))


class Peer:
    """A connected codec, fed synthetic frames. Frames that it sends come back as short tuples."""

    def __init__(self):
        self.codec = OpenAIRealtimeCodec()
        self.got("session.updated")

    def do(self, *commands):
        return [brief(frame) for command in commands for frame in self.codec.encode(command)]

    def got(self, kind, **fields):
        meaning = self.codec.decode(json.dumps({"type": kind, **fields}))
        return [brief(each) if isinstance(each, str) else each for each in meaning]

    def created(self, request):
        response = {"id": f"r{request}", "metadata": {"turn_request": str(request)}}
        return self.got("response.created", response=response)

    def done(self, request, status="completed", **details):
        response = {"id": f"r{request}", "status": status, "status_details": details}
        return self.got("response.done", response=response)

    def item(self, request, name, kind="message"):
        item = {"id": name, "type": kind, "name": "tool"}
        return self.got("response.output_item.added", response_id=f"r{request}", item=item)

    def audio(self, request, name, ms, done=False):
        place = {"response_id": f"r{request}", "item_id": name}
        self.got("response.output_audio.delta", delta=b64encode(bytes(48 * ms)).decode(), **place)
        if done:
            self.got("response.output_audio.done", **place)

    def error(self, code, event_id=None, message="No."):
        return self.got("error", error={"code": code, "event_id": event_id, "message": message})


def brief(frame):
    sent = json.loads(frame)
    named = (
        sent[key] for key in ("event_id", "response_id", "item_id", "audio_end_ms") if key in sent
    )
    return (sent["type"].rpartition(".")[2], *named)


@pytest.fixture
def peer():
    peer = Peer()
    peer.do(Ask(1))
    peer.created(1)
    return peer


@pytest.mark.parametrize(
    ("heard_ms", "expected"),
    [
        (0, [("delete", "A"), ("delete", "B"), ("delete", "C")]),
        (700, [("truncate", "A", 700), ("delete", "B"), ("delete", "C")]),
        (1200, [("delete", "B"), ("delete", "C")]),
        (1500, [("truncate", "B", 300), ("delete", "C")]),
        (57_000, [("truncate", "B", 900), ("delete", "C")]),
    ],
)
def test_every_item_is_settled_by_what_was_heard_of_it(peer, heard_ms, expected):
    for name in "ABC":
        peer.item(1, name)
    peer.item(1, "call", "function_call")
    peer.audio(1, "A", 1200, done=True)
    peer.audio(1, "B", 900)
    assert peer.do(KeepHeard(1, 48 * heard_ms + 46)) == expected
    assert peer.do(KeepHeard(1, 0), KeepHeard(99, 0)) == []
    assert peer.item(1, "D") == [("delete", "D")]
    assert peer.item(1, "call2", "function_call") == []


def test_overlapping_items_count_in_the_order_that_they_played(peer):
    for name in "ABAB":
        peer.audio(1, name, 100)
    assert peer.do(KeepHeard(1, 48 * 250)) == [("truncate", "A", 150), ("truncate", "B", 100)]


def test_a_cancel_ahead_of_the_response_still_stops_and_removes_it():
    peer = Peer()
    assert peer.do(Ask(1), Cancel(1), KeepHeard(1, 0)) == [("create", "ask-1"), ("cancel",)]
    assert peer.error("response_cancel_not_active") == []
    assert peer.created(1) == [i.ReplyStarted(1), ("cancel", "r1")]
    assert peer.item(1, "A") == [("delete", "A")]
    assert peer.done(1, "cancelled") == [i.ProviderInterrupted(1)]


def test_a_finished_response_is_not_cancelled(peer):
    peer.done(1)
    assert peer.do(Cancel(1), Cancel(99)) == []


def test_a_refused_ask_goes_again_when_the_blocker_is_done(peer):
    assert peer.do(Cancel(1), Ask(2)) == [("cancel", "r1"), ("create", "ask-2")]
    assert peer.error(BUSY, "ask-2") == []
    assert peer.done(1, "cancelled") == [i.ProviderInterrupted(1), ("create", "ask-2")]
    assert peer.created(2) == [i.ReplyStarted(2)]


def test_a_late_refusal_is_answered_at_once_but_not_for_ever(peer):
    peer.do(Ask(2))
    peer.done(1)
    answers = [peer.error(BUSY, event_id) for event_id in ("ask-2", None, "ask-2", "ask-2")]
    assert answers == [[("create", "ask-2")]] * 3 + [[i.RequestFailed("service", "No.", 2)]]


@pytest.mark.parametrize("refused_first", [False, True])
def test_a_cancelled_ask_does_not_go_again(peer, refused_first):
    steps = [lambda: peer.do(Cancel(2)), lambda: peer.error(BUSY, "ask-2")]
    peer.do(Ask(2))
    for step in steps[:: -1 if refused_first else 1]:
        step()
    assert peer.done(1) == [i.TurnComplete(1)]


def test_a_response_without_metadata_answers_the_oldest_ask():
    peer = Peer()
    peer.do(Ask(4), Ask(5), Ask(6))
    assert peer.created(5) == [i.ReplyStarted(5)]
    started = [peer.got("response.created", response={"id": name}) for name in "abc"]
    assert started == [[i.ReplyStarted(request)] for request in (4, 6, -1)]


def test_how_a_response_ends(peer):
    why = "max_output_tokens"
    assert peer.done(1, "incomplete", reason=why) == [i.TurnComplete(1, why=why)]
    failed = peer.done(1, "failed", error={"code": "insufficient_quota"})
    assert failed == [i.RequestFailed("service", "insufficient_quota", 1)]


def test_a_call_with_broken_arguments_never_runs(peer):
    peer.item(1, "F", "function_call")
    call = {"response_id": "r1", "item_id": "F", "call_id": "c", "arguments": '{"a":'}
    assert peer.got("response.function_call_arguments.done", **call) == [("delete", "F")]
    assert [(each.failure, each.request) for each in peer.done(1)] == [("malformed", 1)]


def test_beta_names_and_the_gap_between_items(peer):
    def text(kind, item, delta):
        return peer.got(kind, response_id="r1", item_id=item, delta=delta)

    assert text("response.audio.delta", "A", "AQA=") == [Samples(b"\1\0", 24_000, 1)]
    assert text("response.audio_transcript.delta", "A", "One.") == [i.TextChunk("One.", 1)]
    assert text("response.text.delta", "B", "Two.") == [i.TextChunk(" Two.", 1)]
    assert text("response.text.delta", "C", "三") == [i.TextChunk("三", 1)]


def test_errors_go_where_they_belong_and_quote_no_key(peer):
    leak = "Key sk-proj-ab***yz is over quota"
    assert peer.do(Ask(2)) == [("create", "ask-2")]
    assert peer.error("x", message=leak) == [i.Fault("provider", "Key [hidden] is over quota")]
    assert peer.error("x", "ask-2") == [i.RequestFailed("service", "No.", 2)]
    assert peer.got("session.updated") == []
    peer.codec = OpenAIRealtimeCodec()
    detail = "OpenAI refused the session: the API key is missing or wrong"
    assert peer.error("invalid_api_key", message=leak) == [i.Disconnected("auth", detail)]
    assert explain_close(3000, "invalid_request_error.invalid_api_key").failure == "auth"
    assert "sk-" not in str(explain_close(1008, leak))


@pytest.mark.parametrize(
    "frame",
    [
        "",
        "[]",
        "{}",
        b"\xff",
        "\ud800",
        '{"type":"response.audio.delta","delta":"!"}',
        '{"x":' + "[" * 50_000,
    ],
    ids=range(7),
)
def test_garbage_is_a_fault(frame):
    (fault,) = OpenAIRealtimeCodec().decode(frame)
    assert fault.part == "frame"
    assert OpenAIRealtimeCodec().read_setup(frame) is None


def test_speech_is_forgotten_once_the_server_holds_it(peer):
    peer.got("input_audio_buffer.speech_started", item_id="U", audio_start_ms=70)
    assert peer.do(ForgetSpeech(70), ForgetSpeech(5), AudioEnd()) == [("commit",)]
    assert peer.got("input_audio_buffer.committed", item_id="V") == [
        i.SpeechEnded(),
        ("delete", "V"),
    ]
    assert peer.do(ForgetSpeech(70), AudioEnd()) == []


def test_audio_at_another_rate_is_refused(peer):
    with pytest.raises(ConfigError, match="24000 Hz only, not 16000 Hz"):
        peer.do(Samples(bytes(2), 16_000))


def test_a_recorded_cancel_is_an_interrupt():
    assert OpenAIRealtimeCodec().read_sent('{"type":"response.cancel"}') == [i.Interrupt()]


def test_state_does_not_grow_with_the_call():
    peer, sizes = Peer(), []
    for request in range(1000, 1400):
        peer.got("input_audio_buffer.speech_started", item_id=f"U{request}")
        peer.do(Ask(request))
        peer.created(request)
        peer.audio(request, f"A{request}", 1)
        held = vars(peer.codec._replies) | vars(peer.codec._speech)
        sizes.append(len(pickle.dumps([each for each in held.values() if isinstance(each, dict)])))
    assert sizes[-1] == sizes[100]


def test_a_new_connection_forgets_items_but_keeps_counting(peer):
    def speech(item, ms):
        peer.got("input_audio_buffer.speech_started", item_id=item, audio_start_ms=ms)
        return peer.got("conversation.item.input_audio_transcription.completed", item_id=item)

    assert peer.got("response.created", response={"id": "a"}) == [i.ReplyStarted(-1)]
    peer.audio(1, "A", 100)
    peer.do(Samples(bytes(48 * 900), 24_000), Ask(2))
    assert speech("U", 700) == [i.UserText("", audio_ms=700)]
    peer.do(Setup())
    assert peer.got("session.updated") == [i.Connected()]
    assert peer.do(Cancel(1), Cancel(2), KeepHeard(1, 0), ForgetSpeech(700), AudioEnd()) == []
    assert peer.got("response.created", response={"id": "a"}) == [i.ReplyStarted(-2)]
    assert speech("U", 50) == [i.UserText("", audio_ms=950)]
    peer.do(Setup())
    assert peer.got("input_audio_buffer.speech_stopped", audio_end_ms=5) == [i.SpeechEnded(955)]


@pytest.mark.parametrize(
    ("name", "session"),
    [
        ("g711_ulaw", {"input_audio_format": "g711_ulaw", "output_audio_format": "g711_ulaw"}),
        (
            "audio/pcma",
            {"audio": {way: {"format": {"type": "audio/pcma"}} for way in ("input", "output")}},
        ),
    ],
)
def test_a_g711_recording_is_a_fault_and_not_noise(name, session):
    peer, pcm = Peer(), {"input_audio_format": "pcm16", "output_audio_format": "pcm16"}
    append = '{"type":"input_audio_buffer.append","audio":"AQA="}'
    assert peer.codec.read_sent(json.dumps({"type": "session.update", "session": session})) == [
        i.Fault("frame", f"the {way} audio is {name}, and is left out: only PCM16 can be read")
        for way in ("input", "output")
    ]
    assert peer.got("session.created", session=pcm) == peer.codec.read_sent(append) == []
    assert peer.got("session.updated", session=session) == []
    assert peer.got("response.audio.delta", delta="AQA=") == []
    peer.got("session.updated", session=pcm)
    assert peer.got("response.audio.delta", delta="AQA=") == peer.codec.read_sent(append) != []
