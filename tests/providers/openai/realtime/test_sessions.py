"""How a Realtime session is signed, hinted, seeded and left."""

import json

import pytest
from google.genai import types

from orchestrator import Bot
from orchestrator.botfile import load_bot
from orchestrator.ledger.history import Message
from orchestrator.providers import OpenAIRealtime
from orchestrator.providers.network import websocket
from orchestrator.runtime.ports import Setup
from orchestrator.testing.openai_realtime import Reply, SimulatedRealtime
from tests.providers.test_reconnecting import calling as connecting
from tests.runtime.harness import calling
from turn_events import inputs as i


@pytest.mark.parametrize(
    ("host", "key", "headers"),
    [
        ("mine.openai.azure.com", "key", {"api-key": "key"}),
        ("mine.openai.azure.com", "eyJa.b.c", {"Authorization": "Bearer eyJa.b.c"}),
        ("azure.com.invalid", "key", {"Authorization": "Bearer key"}),
    ],
)
def test_azure_gets_a_key_in_its_own_header(host, key, headers, monkeypatch):
    monkeypatch.setattr(websocket, "open_websocket", lambda url, headers, **_: (url, headers))
    asked = OpenAIRealtime("d", url=f"wss://{host}/openai/v1", api_key=key).connect()
    assert asked == (f"wss://{host}/openai/v1/realtime?model=d", headers)


def first_frame(tmp_path, provider, more=""):
    table = f'[realtime]\nprovider = "{provider}"\nurl = "ws://127.0.0.1:1"\n{more}'
    (path := tmp_path / "bot.toml").write_text(f'language = "ja"\n{table}')
    bot = load_bot(str(path))
    return json.loads(bot.in_language(bot.realtime).codec().encode(Setup())[0])


@pytest.mark.parametrize(
    ("more", "hint"),
    [
        ("", {"language": "ja"}),
        ('language = ""', {}),
        ('transcription_model = "gpt-transcribe"', {"languages": ["ja"]}),
        ('options.audio.input.transcription.languages = ["fr"]', {"languages": ["fr"]}),
    ],
)
def test_a_bot_files_language_is_a_hint_for_transcription(more, hint, tmp_path):
    heard = first_frame(tmp_path, "openai", more)["session"]["audio"]["input"]["transcription"]
    assert {key: value for key, value in heard.items() if key != "model"} == hint


def test_gemini_gets_that_hint_too(tmp_path):
    setup = types.LiveClientMessage.model_validate(first_frame(tmp_path, "gemini")).setup
    assert setup.input_audio_transcription.language_codes == ["ja"]


async def test_long_call_ids_are_shortened_for_seeding():
    names = ["x" * 40 + end for end in "ab"]
    history = [Message("assistant", calls=tuple(i.ToolCall(name, "f", "{}") for name in names))]
    history += [Message("tool", "1", call=name) for name in names]
    server = SimulatedRealtime()
    async with connecting(server) as call, call.connection(history=history):
        assert call.opening == [i.Connected()]
    first, second, *results = (item.call for item in server.conversation.seeded)
    assert first != second
    assert results == [first, second]


async def test_a_session_is_left_between_turns_before_it_expires():
    server = SimulatedRealtime([Reply(audio_ms=5000, speed=1)], lifetime_ms=900_000)
    async with calling(Bot(realtime=server.provider())) as call:
        for at_s in (500, 700, 898):
            await call.at(at_s * 1000)
            await call.cue("Go").finished()
    assert (call.outcomes, call.all(i.Disconnected)) == (["completed"] * 3, [])
    assert 705 <= server.connections[0].closed_at < 710
