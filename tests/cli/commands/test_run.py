"""`run`, against servers on real loopback sockets."""

import asyncio
import json
import socket
import wave
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from websockets.asyncio.server import serve

from orchestrator.cli import stopping
from orchestrator.testing.clock import VirtualLoop
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.openai import ChatReply, SimulatedOpenAI, Transcript
from orchestrator.testing.openai_realtime import SimulatedRealtime
from orchestrator.testing.voice import voice, voices_in

GEMINI = '[realtime]\nprovider = "gemini"\nurl = "{url}"\n'
CASCADE = """
[llm]
provider = "openai"
url = "{url}"
model = "any"
[tts]
provider = "openai"
url = "{url}"
model = "any"
voice = "any"
"""
ASR = '[asr]\nprovider = "openai"\nurl = "{url}"\nmodel = "any"\n'
REALTIME = '[realtime]\nprovider = "openai"\nurl = "{url}"\nmodel = "any"\n'
KEY = "AIzaSy-this-must-not-leak"


@pytest.fixture
def run(cli, monkeypatch):
    """The command and its server share one virtual clock."""

    def run(server, bot, *lines, options=()):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            monkeypatch.setattr(
                stopping, "asyncio", SimpleNamespace(**vars(asyncio) | {"run": runner.run})
            )
            url = runner.run(server.__aenter__())
            Path("bot.toml").write_text(bot.replace("{url}", url))
            Path("sheet.jsonl").write_text("\n".join(map(json.dumps, lines)))
            try:
                return cli("run", "bot.toml", "sheet.jsonl", "--wav", "out.wav", "--json", *options)
            finally:
                runner.run(server.__aexit__(None, None, None))

    return run


def heard():
    with wave.open("out.wav") as wav:
        assert (wav.getnchannels(), wav.getsampwidth(), wav.getframerate()) == (1, 2, 24_000)
        return wav.readframes(wav.getnframes())


def outcomes(result):
    return [turn["outcome"] for turn in result.json["turns"]]


def write_wav(name, pcm, rate, channels=1):
    with wave.open(name, "wb") as wav:
        wav.setparams((channels, 2, rate, 0, "NONE", ""))
        wav.writeframes(pcm)


def test_the_wav_is_what_a_listener_heard_from_time_zero(run, cli):
    replies = [Reply("Old.", audio_ms=3000), Reply("New.", complete="early", first_audio_ms=1300)]
    result = run(
        SimulatedGemini(replies).serve(),
        GEMINI,
        {"at_ms": 900, "flush": "second half"},
        {"at_ms": 100, "cue": "one"},
        {"at_ms": 900, "cue": "two"},
    )
    assert (result.code, outcomes(result)) == (0, ["flushed", "completed"])
    silence = lambda ms: bytes(48 * ms)  # noqa: E731
    assert heard().startswith(silence(500) + voice(1, 400) + silence(1300) + voice(2, 1200))
    assert voices_in(heard()) == [(1, 400), (2, 1200)]
    assert cli("show", "calls.db", "--json").json == result.json
    assert cli("replay", "calls.db").code == 0


def test_after_a_barge_in_the_old_reply_is_gone_from_the_wav_and_from_the_next_request(run, cli):
    replies = [ChatReply("Alpha one here. Beta two here. Gamma three here."), ChatReply("Delta.")]
    server = SimulatedOpenAI(replies, mark=lambda text: ord(text[0]), duration_ms=lambda _: 1500)
    result = run(
        server.serve(), CASCADE, {"at_ms": 0, "user": "Go"}, {"at_ms": 2500, "user": "Stop"}
    )
    assert outcomes(result) == ["interrupted", "completed"]
    assert [chr(mark) for mark, _ in voices_in(heard())] == ["A", "B", "D"]
    assert [chr(mark) for mark, _ in voices_in(heard()[2500 * 48 :])] == ["D"]
    messages = [message["content"] for message in server.chats[1].body["messages"]]
    assert messages == ["Go", "Alpha one here. Beta…", "Stop"]
    cli("export", "calls.db", "-o", "masked.jsonl")
    assert cli("replay", "masked.jsonl").code == 0


def test_of_two_replies_that_return_in_reverse_only_the_new_one_is_spoken(run):
    replies = [ChatReply("Old.", first_ms=2000, keeps_going=True), ChatReply("New.")]
    server = SimulatedOpenAI(replies)
    lines = {"at_ms": 0, "user": "one"}, {"at_ms": 300, "user": "two"}, {"at_ms": 4000, "flush": ""}
    run(server.serve(), CASCADE, *lines)
    assert [speech.body["input"] for speech in server.speeches] == ["New."]


def test_an_answer_after_its_deadline_is_never_spoken(run):
    server = SimulatedOpenAI([ChatReply("Late.", first_ms=900, keeps_going=True)])
    lines = {"user": "one"}, {"at_ms": 9000, "flush": ""}
    result = run(server.serve(), CASCADE + "[policy]\nchat_ms = 500", *lines)
    assert (result.code, outcomes(result)) == (1, ["timed_out", "completed"])
    assert "Late" not in str(server.speeches)


@pytest.mark.parametrize(("rate", "channels"), [(16_000, 1), (44_100, 2)])
@pytest.mark.parametrize("kind", ["gemini", "openai", "cascade"])
def test_a_recorded_question_is_answered(run, kind, rate, channels):
    server, bot = {
        "gemini": (SimulatedGemini(heard="Hello?"), GEMINI),
        "openai": (SimulatedRealtime(heard="Hello?"), REALTIME),
        "cascade": (SimulatedOpenAI(transcripts=[Transcript("Hello?")]), CASCADE + ASR),
    }[kind]
    write_wav(
        "question.wav",
        bytes(rate // 5 * 2 * channels) + voice(3000, 600 * channels, rate),
        rate,
        channels,
    )
    [turn] = run(server.serve(), bot, {"audio": "question.wav"}).json["turns"]
    assert (turn["prompt"], turn["heard_text"]) == ("Hello?", "Hello there.")


def test_an_image_reaches_the_provider(run):
    server = SimulatedGemini()
    Path("frame.JPG").write_bytes(b"\xff\xd8\xff")
    run(server.serve(), GEMINI, {"image": "frame.JPG"}, {"cue": "What is it?"})
    assert [(image.bytes, image.mime_type) for image in server.images] == [(3, "image/jpeg")]


@asynccontextmanager
async def answering(*frames, close=None):
    async def handle(peer):
        await peer.recv()
        if close:
            return await peer.close(*close)
        await peer.send('{"setupComplete": {}}')
        await peer.recv()
        for frame in frames:
            await peer.send(frame)
        return await peer.wait_closed()

    async with serve(handle, "127.0.0.1", 0) as server:
        yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/live?key={KEY}"


def test_a_garbage_frame_is_reported_and_the_call_goes_on(run):
    result = run(
        answering(b"\xff{", "[1]", '{"serverContent": {"turnComplete": true}}'),
        GEMINI,
        {"cue": "go"},
    )
    assert (result.code, outcomes(result)) == (1, ["silent"])
    assert "frame" in result.err


def test_a_refused_key_is_a_readable_error_that_holds_no_key(run, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    server = answering(close=(1007, f"API key not valid: {KEY}"))
    result = run(server, GEMINI + 'api_key_env = "MY_KEY"', {"cue": "go"})
    assert (result.code, "check the API key" in result.err) == (1, True)
    assert KEY not in result.err + result.out
    assert not any(KEY.encode() in file.read_bytes() for file in Path().glob("calls.db*"))


@pytest.mark.parametrize("bot", [GEMINI, CASCADE])
def test_a_refused_connection_is_a_failed_call(run, bot):
    @asynccontextmanager
    async def bound_but_not_listening():
        with socket.socket() as held:
            held.bind(("127.0.0.1", 0))
            yield f"{'ws' if bot is GEMINI else 'http'}://127.0.0.1:{held.getsockname()[1]}"

    result = run(bound_but_not_listening(), bot, {"cue": "go"})
    assert (result.code, "refused" in result.err, "127.0.0.1" in result.err) == (1, True, True)
    assert result.json["pending_turns"] == 0


@pytest.mark.parametrize(
    ("bot", "sheet", "message"),
    [
        (GEMINI, '{"cue": "a"}\n\n{"cue": ', "sheet.jsonl, line 3"),
        (GEMINI, '{"cue": "a", "flush": "b"}', "exactly one of"),
        (GEMINI, '{"cew": "a"}', "unknown field `cew`"),
        (GEMINI, '{"at_ms": -1, "cue": "a"}', "at_ms"),
        (GEMINI, '{"cue": " "}', "`cue` is blank"),
        (GEMINI, '{"audio": "none.wav"}', "none.wav: No such file"),
        (GEMINI, '{"audio": "bot.toml"}', "not a WAV file that can be read"),
        (GEMINI, '{"user": "a", "purpose": "search"}', "only with `cue`"),
        (GEMINI, '{"say": "Hello"}', "needs a [tts]"),
        (GEMINI, "[" * 100_000, "line 1"),
        (GEMINI, "\n", "empty"),
        ("[realtime\n", '{"cue": "a"}', "line 1"),
        ("", '{"cue": "a"}', "needs a [realtime] or an [llm]"),
        (
            GEMINI + "vioce = 'x'",
            '{"cue": "a"}',
            "[realtime]: Object contains unknown field `vioce`",
        ),
        (GEMINI + "[policy]\nquiet = 1", '{"cue": "a"}', "unknown field `quiet`"),
        (GEMINI + "[policy]\nquiet_ms = 'soon'", '{"cue": "a"}', "policy.quiet_ms"),
        (GEMINI + f"api_key = '{KEY}'", '{"cue": "a"}', "api_key_env"),
        ('[realtime]\nprovider = "gemini"', '{"cue": "a"}', "GEMINI_API_KEY"),
        ('[llm]\nprovider = "nobody"', '{"cue": "a"}', "one of: openai"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_input_is_named_before_anything_is_made(cli, monkeypatch, bot, sheet, message):
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    monkeypatch.setattr(stopping, "asyncio", None)
    Path("bot.toml").write_text(bot.replace("{url}", "ws://unused.invalid"))
    Path("sheet.jsonl").write_text(sheet)
    result = cli("run", "bot.toml", "sheet.jsonl")
    assert (result.code, result.out, len(result.err.splitlines())) == (2, "", 1)
    assert message in result.err
    assert KEY not in result.err
    assert not Path("calls.db").exists()


def test_a_bot_with_python_services_comes_from_a_module(cli):
    Path("echo_bot.py").write_text(
        "from orchestrator import Bot\n"
        "async def llm(request):\n"
        "    yield request.messages[-1].text\n"
        "bot = Bot(llm=llm)\n"
    )
    Path("sheet.jsonl").write_bytes('\ufeff{"user": "こんにちは"}\r\n\r\n'.encode())
    assert (
        cli("run", "echo_bot:bot", "sheet.jsonl", "--json").json["turns"][0]["text"] == "こんにちは"
    )
    assert "has no attribute" in cli("run", "echo_bot:other", "sheet.jsonl").err
