"""The provider's settings, and its frames against the official SDK's types."""

import json

import pytest
from google.genai import types

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.gemini import PATH, Gemini, GeminiCodec, explain_close
from orchestrator.providers.network import websocket
from orchestrator.runtime import ports
from orchestrator.runtime.ports import Setup
from orchestrator.testing.gemini import SimulatedGemini
from turn_events.inputs import ToolDeclaration

KEY = "Test-key_0123456789abcdefXYZ"
AS_TEXT = "A JSON object, written as a string."


@pytest.fixture
def target(monkeypatch):
    """Where a provider would connect, and with which headers. Nothing is opened."""
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    monkeypatch.setattr(websocket, "open_websocket", lambda url, headers, **_: (url, headers))
    return lambda **options: Gemini(**options).connect()


def setup_of(codec, **fields):
    return json.loads(codec.encode(Setup(**fields))[0])["setup"]


def declared(schema):
    setup = setup_of(GeminiCodec(), tools=[ToolDeclaration("f", "", json.dumps(schema))])
    types.LiveClientSetup.model_validate(setup)
    return setup["tools"][0]["functionDeclarations"][0].get("parameters")


def test_a_key_is_all_that_the_real_service_needs(target):
    assert target() == (
        "wss://generativelanguage.googleapis.com"
        "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent",
        {"x-goog-api-key": KEY},
    )
    assert setup_of(Gemini().codec()) == {
        "model": "models/gemini-3.1-flash-live-preview",
        "generationConfig": {"responseModalities": ["AUDIO"]},
        "inputAudioTranscription": {},
        "outputAudioTranscription": {},
        "contextWindowCompression": {"slidingWindow": {}},
        "sessionResumption": {},
    }


def test_another_server_gets_the_standard_path_but_not_the_key(target):
    assert target(url="ws://127.0.0.1:9/?a=b") == (f"ws://127.0.0.1:9{PATH}?a=b", {})
    assert target(url="ws://127.0.0.1:9/own") == ("ws://127.0.0.1:9/own", {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "GEMINI_API_KEY"),
        ({"url": f"https://127.0.0.1?key={KEY}"}, "must look like wss://"),
        ({"url": f"127.0.0.1:9?key={KEY}"}, "must look like wss://"),
        ({"api_key": KEY, "language": ["ja"]}, "language must be a code"),
        ({"api_key": KEY, "cue_channel": "text"}, "cue_channel"),
        ({"api_key": KEY, "options": {"tools": "search"}}, r"setup\.tools"),
        ({"api_key": KEY, "options": {"labels": object()}}, "cannot be sent as JSON"),
        ({"api_key": KEY, "options": {"session_resumption": {"handle": KEY}}}, "cannot set a res"),
    ],
)
def test_bad_settings(options, message, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    with pytest.raises(ConfigError, match=message) as raised:
        Gemini(**options)
    assert KEY not in str(raised.value)


def test_extra_setup_is_merged():
    extra = {
        "generation_config": {"temperature": 0.5},
        "contextWindowCompression": None,
        "tools": [{"google_search": {}}],
    }
    setup = setup_of(GeminiCodec(options=extra), tools=[ToolDeclaration("f")])
    assert setup["generationConfig"] == {"responseModalities": ["AUDIO"], "temperature": 0.5}
    assert "contextWindowCompression" not in setup
    assert [list(tool) for tool in setup["tools"]] == [["functionDeclarations"], ["googleSearch"]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("channel", ["client_content", "realtime_input"])
@pytest.mark.parametrize(
    "command",
    [
        Setup(instructions="Be brief.", tools=[ToolDeclaration("f", "Does it.")]),
        ports.Ask(1, "Go"),
        ports.Samples(b"\xfb\xff\xfe\x00", 16000),
        ports.AudioEnd(),
        ports.Image(b"jpeg", "image/jpeg"),
        ports.ToolAnswer("c", "f", "[1]", silent=True),
        ports.ToolAnswer("earlier", "f", "[1]"),
    ],
)
def test_the_sdk_knows_every_field_that_is_sent(channel, command):
    codec = GeminiCodec("gemini-3.8-live", voice="Kore", cue_channel=channel)
    codec.decode('{"toolCall":{"functionCalls":[{"id":"c","name":"f"}]}}')
    (frame,) = codec.encode(command)
    message = types.LiveClientMessage.model_validate_json(frame)
    again = message.model_dump_json(by_alias=True, exclude_none=True)
    assert json.loads(again.replace("-__-", "+//+")) == json.loads(frame)


def test_json_schema_becomes_the_dialect_of_the_service():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    schema = {
        "$defs": {"Node": node},
        "type": "object",
        "additionalProperties": False,
        "required": ["seat_class"],
        "properties": {
            "seat_class": {"enum": ["a", "b"], "title": "Class"},
            "count": {"enum": [1, 2]},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
            "either": {"type": ["string", "integer"]},
            "tags": {"type": "array", "items": {"const": "x"}, "uniqueItems": True},
            "node": {"allOf": [{"$ref": "#/$defs/Node"}], "description": "A list."},
        },
    }
    assert declared(schema) == {
        "type": "OBJECT",
        "required": ["seat_class"],
        "properties": {
            "seat_class": {"type": "STRING", "enum": ["a", "b"]},
            "count": {"type": "INTEGER", "description": "One of [1,2]."},
            "note": {"type": "STRING", "nullable": True},
            "either": {"anyOf": [{"type": "STRING"}, {"type": "INTEGER"}]},
            "tags": {"type": "ARRAY", "items": {"type": "STRING", "enum": ["x"]}},
            "node": {
                "type": "OBJECT",
                "description": "A list.",
                "properties": {"next": {"type": "STRING", "description": AS_TEXT}},
            },
        },
    }
    assert declared({"type": "object", "properties": {}}) is None


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (
            {
                "anyOf": [{"type": "string", "format": "date"}, {"type": "null"}],
                "description": "Day.",
            },
            {"type": "STRING", "nullable": True, "description": "Day. Format: date."},
        ),
        ({"type": "number", "exclusiveMinimum": 0}, {"type": "NUMBER", "description": "Above 0."}),
        ({"enum": ["", "a"]}, {"type": "STRING", "description": 'One of ["","a"].'}),
        (
            {"type": "array", "prefixItems": [{"type": "integer"}, *[{"type": "string"}] * 2]},
            {
                "type": "ARRAY",
                "items": {"anyOf": [{"type": "INTEGER"}, {"type": "STRING"}]},
                "description": "In order: integer, string, string.",
            },
        ),
        (
            {"type": "object", "additionalProperties": {"type": "integer"}, "default": {}},
            {"type": "STRING", "description": f'Each value is {{"type":"INTEGER"}}. {AS_TEXT}'},
        ),
    ],
)
def test_what_has_no_keyword_is_put_into_words(schema, expected):
    assert declared({"type": "object", "properties": {"x": schema}})["properties"]["x"] == expected


def test_a_schema_that_cannot_be_declared_names_its_tool():
    with pytest.raises(ConfigError, match=r"tool f: .*#/gone is not defined"):
        declared({"$ref": "#/gone"})
    doubling = {f"n{i}": {"anyOf": [{"$ref": f"#/n{i + 1}"}] * 2} for i in range(40)}
    with pytest.raises(ConfigError, match="over 10000 parts"):
        declared({"$ref": "#/n0", "n40": {}, **doubling})


@pytest.mark.parametrize(
    ("code", "reason", "failure", "hint"),
    [
        (1007, "API key not valid.", "auth", "check the API key"),
        (1007, "Invalid argument", "service", "cue_channel"),
        (1008, "models/x is not found", "service", "model's name"),
        (1011, "You exceeded your current quota", "service", "ran out"),
        (1011, "", "service", "try again"),
        (1000, "", "connection", "ended the session"),
        (4000, "", "connection", "not known"),
    ],
)
def test_close_codes(code, reason, failure, hint):
    error = explain_close(code, reason)
    assert error.failure == failure
    assert all(part in str(error) for part in (str(code), reason, hint))


async def test_a_wrong_key_is_an_auth_failure_that_does_not_show_it():
    async with SimulatedGemini(api_key="right").serve() as url:
        provider = Gemini(url=f"{url}?key={KEY}", api_key=KEY)
        with pytest.raises(ServiceError, match="check the API key") as raised:
            async with provider.connect() as socket:
                await socket.send(provider.codec().encode(Setup())[0])
                await socket.recv()
    assert raised.value.failure == "auth"
    assert KEY not in f"{raised.value!r} {provider!r}"
