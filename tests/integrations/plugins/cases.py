"""Real plugins, each pointed at a server on loopback. They run in real time."""

import asyncio
import json
import re
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
from livekit.agents import stt
from livekit.plugins import anthropic
from msgspec.structs import replace

import turn_events as e
from orchestrator import Bot, ConfigError, Message, Policy, Request, ServiceError, Tool
from orchestrator.botfile import load_bot
from orchestrator.gates.doctor import Doctor
from orchestrator.providers.livekit import LiveKitAsr, LiveKitLlm, LiveKitTts
from orchestrator.providers.livekit import asr as asr_module
from orchestrator.providers.livekit import plugin as plugin_module
from orchestrator.runtime.asr.stream import AsrStream
from orchestrator.runtime.probes import probe_asr, probe_llm, probe_tts
from orchestrator.testing import (
    ChatReply,
    ScriptedLlm,
    ScriptedTts,
    SimulatedCartesia,
    SimulatedDeepgram,
    SimulatedOpenAI,
    Transcript,
    calling,
    voice,
)
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.servers.http import serve_http
from tests import clinic_call
from tests.integrations.plugins.stand_ins import KEY, WORD_MS, Anthropic, ElevenLabs

pytestmark = pytest.mark.anyio

PAGE = Path(__file__).resolve().parents[3] / "docs/providers/livekit-plugins.md"
HELLO = Request(id="1", session="a", instructions="", messages=[Message("user", "Hello")])
QUESTION = "Are you open today?"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
async def nothing_is_left_running():
    before = asyncio.all_tasks()
    yield

    def left():
        files = {task: getattr(task.get_coro(), "cr_code", None) for task in asyncio.all_tasks()}
        ours = {task for task, code in files.items() if code and "anyio" not in code.co_filename}
        return ours - before

    with anyio.move_on_after(2):
        await until(lambda: not left())
    assert not left()


async def until(condition):
    with anyio.fail_after(20):
        while not condition():
            await anyio.sleep(0.01)


async def whole(stream):
    with anyio.fail_after(20):
        return [piece async for piece in stream]


async def failure_of(stream):
    with pytest.raises(ServiceError) as raised:
        await whole(stream)
    return raised.value


def audio_ms(pieces, rate):
    return sum(len(it) for it in pieces if isinstance(it, bytes)) * 500 / rate


@asynccontextmanager
async def served(kind, plugin, server, **settings):
    async with server.serve() as url:
        yield kind(plugin, **{"base_url": url.replace("ws:", "http:"), "api_key": KEY} | settings)


def claude(server, **settings):
    return served(LiveKitLlm, "anthropic", server, **settings)


def eleven(server, **settings):
    return served(LiveKitTts, "elevenlabs", server, **{"encoding": "pcm_24000"} | settings)


def deepgram(server, **settings):
    return served(LiveKitAsr, "deepgram", server, **settings)


@asynccontextmanager
async def listening(asr, rate=16_000):
    heard = []
    stream = AsrStream(rate, 0, heard.append, asyncio.Event())
    task = asyncio.create_task(stream.run(asr))
    await until(lambda: stream.has_read)
    yield stream, heard
    task.cancel()
    await asyncio.wait([task])


def feed(hear, pcm, rate=16_000):
    for at in range(0, len(pcm), rate // 25):
        hear(pcm[at : at + rate // 25])


def finals(heard):
    return [it.text for it in heard if isinstance(it, e.UserText) and it.final]


def shape(heard):
    names = {e.SpeechStarted: "start", e.SpeechEnded: "end"}
    return [names.get(type(it)) or (it.text, it.final) for it in heard]


# Whole calls


async def test_a_barge_in_leaves_exactly_the_heard_words():
    model = Anthropic(["Unquestionably extraordinary we do go to it by six or so."], ["Yes."])
    async with claude(model) as llm, eleven(ElevenLabs()) as tts:
        bot = Bot(instructions="Be brief.", llm=llm, tts=tts)
        async with calling(bot) as call:
            call.user_said("When?")
            await until(lambda: call.speaker.position() > 48 * 3.3 * WORD_MS)
            call.user_said("Really?")
            await until(lambda: call.outcomes == ["interrupted", "completed"])
    words = int(call.turns[0].audio_played_ms // WORD_MS)
    heard = " ".join(model.replies[0][0].split()[:words])
    assert 3 <= words < 11 and call.said[1] == ("assistant", heard)
    asked = model.requests[1]
    assert [it["content"][0]["text"] for it in asked["messages"]] == [
        "When?",
        f"{heard}…",
        "Really?",
    ]
    assert asked["system"][0]["text"] == "Be brief."
    assert (call.turns[1].input_tokens, call.turns[1].output_tokens) == (25, 7)
    assert call.stored.start.provider == "livekit.anthropic"


async def test_the_clinic_runs_on_two_plugins_by_changing_two_lines(tmp_path, monkeypatch):
    def part(reply):
        return reply if isinstance(reply, str) else (reply[0], json.dumps(reply[1]))

    model = Anthropic(*([part(it)] for it in clinic_call.REPLIES))
    listener = SimulatedDeepgram(clinic_call.SAID)
    async with listener.serve() as asr, model.serve() as llm, ElevenLabs().serve() as tts:
        lines = {
            "llm": f'LiveKitLlm("anthropic", base_url="{llm}", api_key="{KEY}")',
            "tts": f'LiveKitTts("elevenlabs", base_url="{tts.replace("ws:", "http:")}", '
            f'api_key="{KEY}", encoding="pcm_24000")',
        }
        source = clinic_call.CLINIC.read_text()
        for name, value in lines.items():
            source, changed = re.subn(rf"(?m)^{name} = .*$", f"{name} = {value}", source)
            assert changed == 1
        (file := tmp_path / "clinic.py").write_text(source)
        names = {"LiveKitLlm": LiveKitLlm, "LiveKitTts": LiveKitTts}  # In place of an import.
        clinic = clinic_call.load(file, monkeypatch, names, DEEPGRAM_URL=asr)
        with anyio.fail_after(39):
            await clinic_call.phone(clinic, log := MemoryLog())
    (stored,) = log.calls.values()
    assert stored.start.provider == "livekit.anthropic"
    heard = clinic_call.heard_of_the_offer(stored, WORD_MS)
    told = [part.get("text") for it in model.requests[-1]["messages"] for part in it["content"]]
    assert f"{heard}…" in told


def slots(day: str) -> list[str]:
    """The free times."""
    return [f"{day} at 9"]


def today() -> str:
    """The day."""
    return "Monday"


TOOLS = [Tool(slots, read_only=True), Tool(today, read_only=True)]


async def test_anthropic_calls_tools_and_gets_their_results():
    model = Anthropic([("slots", '{"day":"Friday"}'), ("today", "")], ["At nine."])
    async with claude(model) as llm, calling(Bot(llm=llm, tools=TOOLS)) as call:
        call.user_said("When?")
        await until(lambda: call.outcomes == ["completed"])
    declared = model.requests[0]["tools"][0]
    assert (declared["name"], declared["description"]) == ("slots", "The free times.")
    assert declared["input_schema"] == json.loads(TOOLS[0].declaration.parameters)
    _, uses, results = (it["content"] for it in model.requests[1]["messages"])
    assert [(it["id"], it["input"]) for it in uses] == [
        ("toolu_0", {"day": "Friday"}),
        ("toolu_1", {}),
    ]
    assert [it["content"] for it in results] == ['{"result":["Friday at 9"]}', '"Monday"']
    assert call.said[-1] == ("assistant", "At nine.")


async def test_openai_gets_a_batch_of_calls_back_as_one_message():
    uses = [("slots", {"day": "Friday"}), ("today", {})]
    server = SimulatedOpenAI([ChatReply(text="", tools=uses, first_ms=0), ChatReply(first_ms=0)])
    async with (
        served(LiveKitLlm, "openai", server) as llm,
        calling(Bot(llm=llm, tools=TOOLS)) as call,
    ):
        call.user_said("When?")
        await until(lambda: call.outcomes == ["completed"])
    roles = [it["role"] for it in server.chats[1].body["messages"]]
    assert (roles, server.refused) == (["user", "assistant", "tool", "tool"], [])


async def test_a_phone_call_runs_at_8_khz():
    async with deepgram(SimulatedDeepgram(QUESTION)) as asr, eleven(ElevenLabs()) as tts:
        bot = Bot(asr=asr, vad=lambda rate: any, llm=ScriptedLlm("We are."), tts=tts).at_rate(8000)
        assert (bot.sample_rate, bot.mic_rate) == (8000, 8000)
        async with calling(bot) as call:
            for pcm in (voice(1, 1000, 8000) + bytes(8000),) * 2:
                turns = call.outcomes.count("completed")
                feed(call.hear, pcm, 8000)
                await until(lambda turns=turns: call.outcomes.count("completed") > turns)
    assert call.said == [("user", QUESTION), ("assistant", "We are.")] * 2
    assert call.turns[-1].audio_played_ms == pytest.approx(2 * WORD_MS, abs=15)


async def test_fallbacks_answer_and_a_sick_plugin_is_skipped():
    model = Anthropic(["Never."])
    async with claude(model, api_key="wrong") as llm, eleven(ElevenLabs(), api_key="wrong") as tts:
        spares = {"fallback_llm": ScriptedLlm("Hi."), "fallback_tts": ScriptedTts()}
        async with calling(Bot(llm=llm, tts=tts, **spares)) as call:
            for _ in range(2):
                assert (await call.cue("Greet.").finished()).heard_text == "Hi."
    assert len(model.requests) == 1
    failed = call.all(e.RequestFailed)
    assert [(it.failure, it.final) for it in failed[:2]] == [("auth", False)] * 2
    assert [it.final for it in failed[2:]] == [True, True]


async def test_a_history_that_is_too_long_is_shortened():
    model = Anthropic(["One."], (400, "prompt is too long: 9 tokens > 8 maximum", {}), ["Two."])
    async with claude(model) as llm, calling(Bot(llm=llm, policy=Policy(retries=0))) as call:
        for turns in (1, 2):
            call.user_said("Count.")
            await until(lambda turns=turns: call.outcomes == ["completed"] * turns)
    assert [len(it["messages"]) for it in model.requests] == [1, 3, 1]


@pytest.mark.parametrize(("own", "told"), [(None, ["de", "ja", "de"]), ("fr", ["fr"] * 3)])
async def test_a_plugin_is_told_each_bots_language_unless_it_has_its_own(own, told):
    async with deepgram(server := SimulatedDeepgram(), language=own) as asr, asr:
        for calls, language in enumerate(["de-AT", "ja", "de"], 1):
            async with calling(Bot(asr=asr, llm=ScriptedLlm(), language=language)):
                await until(lambda calls=calls: len(server.queries) == calls)
    assert [it["language"][0] for it in server.queries] == told


async def test_a_bot_file_passes_doctor_and_then_the_probes(tmp_path, monkeypatch):
    monkeypatch.setenv("OUR_KEY", KEY)
    monkeypatch.setenv("OLD_KEY", "expired-key")
    listener = SimulatedDeepgram(api_key=KEY)
    async with (
        listener.serve() as asr,
        Anthropic(["Ready."]).serve() as llm,
        ElevenLabs().serve() as tts,
    ):
        tables = [
            ("asr", "deepgram", asr, "OUR_KEY"),
            ("llm", "anthropic", llm, "OUR_KEY"),
            ("tts", "elevenlabs", tts, "OUR_KEY"),
            ("fallback_asr", "deepgram.STT", asr, "OLD_KEY"),
        ]
        table = '[{}]\nprovider="livekit"\nplugin="{}"\nbase_url="{}"\napi_key_env="{}"\n'
        text = 'language="ja"\n' + "".join(table.format(*it) for it in tables)
        (tmp_path / "bot.toml").write_text(text)
        bot = load_bot(str(tmp_path / "bot.toml"))
        checks = await Doctor(bot, 30_000).run()
        assert [(it.status, it.cause) for it in checks] == [("ok", None)] * 3 + [("failed", "auth")]
        assert checks[0].service == "livekit.deepgram nova-3"
        assert listener.queries[0]["language"] == ["ja"]
        await probe_llm(bot.llm, 20_000)
        assert await probe_tts(bot.tts, "Hello", 24_000, 20_000)
        await probe_asr(bot.asr, voice(1, 500, 16_000), 16_000)


# LLMs


@pytest.mark.parametrize(
    ("status", "failure"), [(401, "auth"), (403, "auth"), (429, "service"), (504, "timeout")]
)
async def test_a_refusal_is_asked_once_and_holds_no_key(status, failure, monkeypatch):
    monkeypatch.setenv("VENDOR_TOKEN", "from-the-environment")
    model = Anthropic((status, f"No: {KEY} from-the-environment {'a1' * 16}", {"retry-after": "3"}))
    async with claude(model) as llm:
        error = await failure_of(llm(HELLO))
    assert (error.failure, error.retry_after_ms, len(model.requests)) == (failure, 3000, 1)
    assert f"livekit.anthropic: HTTP {status}" in str(error)
    assert not re.search(f"{KEY}|environment|a1a1", str(error))


async def test_a_closed_port_is_a_connection_failure():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        settings = {"base_url": f"http://127.0.0.1:{unheard.getsockname()[1]}", "api_key": KEY}
        for stream in (
            LiveKitLlm("anthropic", **settings)(HELLO),
            LiveKitTts("elevenlabs", **settings)("Hello"),
        ):
            assert (await failure_of(stream)).failure == "connection"


async def test_a_reply_that_breaks_off_calls_no_tool():
    pieces = []
    async with claude(Anthropic(["Well", ("today", "{}"), None])) as llm:
        with pytest.raises(ServiceError, match="Busy"):
            async for piece in llm(HELLO):
                pieces.append(piece)
    assert pieces == ["Well"]


async def test_an_interruption_hangs_up_on_the_model():
    model = Anthropic(["word " * 2000], token_s=0.02)
    async with claude(model) as llm, calling(Bot(llm=llm)) as call:
        call.user_said("Talk.")
        await until(lambda: call.all(e.TextChunk))
        call.interrupt()
        await until(model.abandoned.is_set)


async def test_a_later_call_works_though_closing_a_plugin_is_for_good():
    async with served(LiveKitLlm, "openai", SimulatedOpenAI([ChatReply(first_ms=0)])) as llm:
        for _ in range(2):
            await probe_llm(llm, 20_000)


async def test_a_plugin_that_can_no_longer_be_made_fails_only_its_request():
    async with Anthropic(["Hi."]).serve() as url:
        keys = iter([KEY, "", KEY])

        def make():
            asyncio.get_event_loop()
            return anthropic.LLM(api_key=next(keys), base_url=url)

        llm = LiveKitLlm(make)
        await probe_llm(llm, 20_000)
        with pytest.raises(ValueError, match="API key"):
            await probe_llm(llm, 20_000)
        await probe_llm(llm, 20_000)


async def test_a_calls_signature_goes_back_with_it():
    signature, bodies = {"google": {"thought_signature": "sealed"}}, []

    async def answer(exchange):
        if exchange.method == "POST":
            bodies.append(json.loads(exchange.body))
        function = {"name": "today", "arguments": "{}"}
        delta = {
            "tool_calls": [
                {"index": 0, "id": "c", "function": function, "extra_content": signature}
            ]
        }
        exchange.start(200, "text/event-stream")
        exchange.event({"id": "1", "choices": [{"delta": delta, "finish_reason": "tool_calls"}]})
        exchange.finish()

    async with serve_http(answer) as url:
        llm = LiveKitLlm("openai", base_url=url, api_key=KEY)
        (call,) = await whole(llm(HELLO))
        rounds = [Message("assistant", calls=(call,)), Message("tool", "1", call="c")]
        await whole(llm(replace(HELLO, messages=[*HELLO.messages, *rounds])))
    assert bodies[1]["messages"][1]["tool_calls"][0]["extra_content"] == signature


# Voices


@pytest.mark.parametrize("rate", [8000, 24_000])
@pytest.mark.parametrize(
    ("plugin", "server", "settings", "word_ms"),
    [
        ("elevenlabs", ElevenLabs, {}, WORD_MS),
        ("elevenlabs", ElevenLabs, {"encoding": "pcm_8000"}, WORD_MS),
        ("cartesia", SimulatedCartesia, {"sample_rate": 16_000}, 300),
    ],
)
async def test_speech_has_the_bots_rate_and_word_timings(plugin, server, settings, word_ms, rate):
    async with served(LiveKitTts, plugin, server(), **settings) as tts:
        pieces = await whole(tts("Yes, we are.", rate))
    timings = [(it.chars, it.ms) for it in pieces if isinstance(it, e.WordTiming)]
    assert timings == [(4, word_ms), (7, 2 * word_ms), (12, 3 * word_ms)]
    assert audio_ms(pieces, rate) == pytest.approx(3 * word_ms, abs=15 if settings else 100)


async def test_a_voice_that_does_not_stream_speaks():
    server = SimulatedOpenAI(duration_ms=lambda text: 500)
    async with served(LiveKitTts, "openai", server, model="tts-1", response_format="pcm") as tts:
        assert audio_ms(await whole(tts("Hello")), 24_000) == pytest.approx(500, abs=15)


async def test_speech_in_turn_shares_a_connection_which_the_last_call_closes():
    async with eleven(server := ElevenLabs()) as tts:
        async with tts:
            for _ in range(3):
                await whole(tts("Hello"))
        (connection,) = server.connections
        await until(lambda: connection.closed_at)


async def test_a_dead_connection_is_replaced(monkeypatch):
    monkeypatch.setattr(plugin_module, "DEAD_S", 0.1)
    async with eleven(server := ElevenLabs()) as tts, tts:
        await whole(tts("Hello"))
        server.hang()
        with pytest.raises(ServiceError, match="with nothing in 200 ms"):
            await probe_tts(tts, "Hello", 24_000, 200)
        assert await probe_tts(tts, "Hello", 24_000, 20_000)
        assert len(server.connections) == 2


# Recognisers


@pytest.mark.parametrize("rate", [8000, 16_000])
async def test_an_empty_frame_gets_a_final_each_time(rate):
    server = SimulatedDeepgram(QUESTION, ending="never")
    async with deepgram(server) as asr, listening(asr, rate) as (microphone, heard):
        for count in (1, 2):
            feed(microphone.feed, voice(1, 1000, rate), rate)
            microphone.feed(b"")
            await until(lambda count=count: len(finals(heard)) == count)
            # The silence that a stopped microphone is given must not move later words.
            await until(lambda count=count: server.mic_bytes > count * 32 * 2700)
    told = [it for it in shape(heard) if it[1] is not False]
    assert told == ["start", "end", (QUESTION, True)] * 2
    ends = [it.audio_ms for it in heard if isinstance(it, e.SpeechEnded)]
    assert ends == pytest.approx([1000, 2000], abs=60)


async def test_the_plugins_silence_ends_the_speech_but_not_the_turn():
    async with deepgram(SimulatedDeepgram(QUESTION)) as asr, listening(asr) as (microphone, heard):
        feed(microphone.feed, voice(1, 1000, 16_000) + bytes(32_000))
        await until(lambda: len(finals(heard)) == 2)
    assert shape(heard)[-3:] == [(QUESTION, True), "end", ("", True)]
    assert not any(it.end_of_turn for it in heard if isinstance(it, e.UserText))


async def test_a_lost_stream_is_a_connection_failure_and_is_not_retried():
    server = SimulatedDeepgram()
    async with deepgram(server) as asr, listening(asr) as (microphone, _):
        await until(lambda: server.controls)
        server.drop()
        await until(lambda: microphone.feed(bytes(640)) or microphone.error)
    assert (microphone.error.failure, len(server.connections)) == ("connection", 1)


async def test_more_calls_listen_at_once_than_one_of_livekits_sessions_allows():
    async with deepgram(server := SimulatedDeepgram()) as asr, anyio.create_task_group() as group:
        for _ in range(55):
            group.start_soon(AsrStream(16_000, 0, print, asyncio.Event()).run, asr)
        await until(lambda: len(server.controls) >= 55 and len(server.connections) == 55)
        group.cancel_scope.cancel()


async def test_a_recogniser_that_does_not_stream_gets_whole_utterances():
    server = SimulatedOpenAI(transcripts=[Transcript(text=QUESTION, first_ms=0)])
    async with served(LiveKitAsr, "openai", server) as asr, listening(asr) as (microphone, heard):
        feed(microphone.feed, voice(1, 600, 16_000))
        microphone.feed(b"")
        await until(lambda: finals(heard))
    assert (shape(heard), asr.pause_ms) == (["start", "end", (QUESTION, True)], 500)


class Replaying(stt.STT):
    """Gives events in the orders that other vendors' plugins have."""

    def __init__(self, events):
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=True))
        self.events = events

    async def _recognize_impl(self, buffer, **options):
        raise NotImplementedError

    def stream(self, *, conn_options):
        events = self.events

        class Stream(stt.RecognizeStream):
            async def _run(self):
                for kind in events.split():
                    said = [stt.SpeechData("en", "Hi")]
                    self._event_ch.send_nowait(stt.SpeechEvent(KINDS[kind], alternatives=said))
                await anyio.sleep_forever()

        return Stream(stt=self, conn_options=conn_options)


KINDS = {kind.value.partition("_")[0]: kind for kind in stt.SpeechEventType}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ("start end interim final", ["start", "end", ("Hi", False), ("Hi", True)]),
        ("preflight final", ["start", ("Hi", False), ("Hi", True), "end", ("", True)]),
        ("final recognition", [("Hi", True)]),
    ],
)
async def test_speech_ends_once_in_any_order_of_events(events, expected, monkeypatch):
    monkeypatch.setattr(asr_module, "SILENT_S", 0.02)
    async with listening(LiveKitAsr(Replaying, events=events)) as (_, heard):
        await until(lambda: len(heard) >= len(expected))
        await anyio.sleep(0.1)
    assert shape(heard) == expected


async def test_a_sound_with_no_words_ends_after_an_empty_frame(monkeypatch):
    monkeypatch.setattr(asr_module, "SILENT_S", 0.02)
    async with listening(LiveKitAsr(Replaying, events="start")) as (microphone, heard):
        microphone.feed(b"")
        await until(lambda: shape(heard) == ["start", "end"])


# Settings


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "missing required field `plugin`"),
        ('plugin = "no_such"', "pip install livekit-plugins-no-such"),
        ('plugin = "elevenlabs"', "elevenlabs is no LLM"),
        ('plugin = "anthropic.llm.os.getcwd"', "is no LLM"),
        ('plugin = "two words"', "plugin must be a name"),
        ('plugin = "anthropic"', "ANTHROPIC_API_KEY"),
        (
            'plugin = "anthropic"\napi_key_env = "UNSET_KEY"',
            "set the environment variable UNSET_KEY",
        ),
        ('plugin = "anthropic"\napi_key = "x"', "a key does not belong in a file"),
        ('plugin = "anthropic"\nmodle = "x"', "unexpected keyword argument 'modle'"),
    ],
)
async def test_a_bad_table_names_its_place_and_cause(table, message, tmp_path, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    (tmp_path / "bot.toml").write_text(f'[llm]\nprovider = "livekit"\n{table}')
    with pytest.raises(ConfigError, match=rf"bot.toml: \[llm\]: .*{message}"):
        load_bot(str(tmp_path / "bot.toml"))


async def test_an_instance_or_another_kind_of_plugin_is_refused():
    with pytest.raises(ConfigError, match="not an instance"):
        LiveKitLlm(anthropic.LLM(api_key=KEY))
    with pytest.raises(ConfigError, match="one of LiveKit's TTSs"):
        LiveKitTts(anthropic.LLM, api_key=KEY)


async def test_the_pages_examples_make_bots(tmp_path, monkeypatch):
    """Making a bot connects to nothing."""
    for vendor in ("ANTHROPIC", "ELEVEN", "DEEPGRAM"):
        monkeypatch.setenv(f"{vendor}_API_KEY", KEY)
    blocks = dict(re.findall(r"(?ms)^```(py|toml)\n(.*?)^```", PAGE.read_text()))
    exec(blocks["py"], names := {})
    (tmp_path / "bot.toml").write_text(blocks["toml"])
    for bot in (names["bot"], load_bot(str(tmp_path / "bot.toml"))):
        assert (bot.llm.name, bot.tts.name) == ("livekit.anthropic", "livekit.elevenlabs")
