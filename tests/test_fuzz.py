"""Damaged input gets a result or a clear error: no traceback, broken call or unreadable log.

`FUZZ_SEEDS=5000 pytest tests/test_fuzz.py` searches further. No address is ever dialled here.
"""

import asyncio
import json
import os
import wave
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random

import httpx2
import pytest

from orchestrator import Bot, ConfigError, ServiceError, Session
from orchestrator.analysis.summary import events_of
from orchestrator.botfile import load_bot
from orchestrator.providers.a2a import reply as a2a_reply
from orchestrator.providers.a2a.messages import CARDS
from orchestrator.providers.cartesia import Cartesia
from orchestrator.providers.deepgram.codec import DeepgramCodec
from orchestrator.providers.network.http import read_documents
from orchestrator.providers.network.messages import decoded
from orchestrator.providers.openai.completion import Completion
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.text.chunker import Chunker
from orchestrator.transports.calls.draining import Drain
from orchestrator.transports.calls.line import Line
from orchestrator.transports.sheet import read_sheet
from orchestrator.transports.talk.page import PageCall, PageSpeaker
from orchestrator.transports.twilio import stream as twilio_stream
from tests.fixtures import traffic
from tests.fixtures.mutation import changed, encoded, mutated, spliced
from tests.fixtures.peers import Caller, playing
from tests.fixtures.recorded import FOLDERS, exports, frame_logs, pick, streams
from tests.gates.regression.samples import result, scenario
from tests.runtime.harness import Llm, assert_sound, calling, cascade
from tests.transports.talk.bots import scripted
from turn_events import SpeechEnded, ToolCall, Unknown, Usage, UserText, WordTiming, open_sessions
from turn_events.base import MAX_COUNT
from turn_events.codec import decode_block, encode

SEEDS = range(int(os.environ.get("FUZZ_SEEDS", "12")))
TARGETS = {}


def target(*variants):
    def register(function):
        for variant in variants or [None]:
            name = f"{function.__name__} {variant or ''}".strip()
            TARGETS[name] = partial(function, variant) if variant else function

    return register


# Live calls


async def assert_survives(bot, act):
    log = MemoryLog()
    with suppress(ServiceError):
        async with asyncio.timeout(10_000), Session(bot, log=log) as session:
            await act(session)
    assert_kept(log)


def assert_kept(log):
    for call in log.calls.values():
        assert decode_block(encode(call.events)) == call.events
        assert_sound(call)


async def ask(session):
    await session.cue("How is Kyoto?").finished()


async def listen(session):
    await asyncio.sleep(30)


async def documents(random, events):
    body = b"".join(b"data: %b\n\n" % event for event in mutated(random, events))
    response = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=body)
    return [document async for document in read_documents(response)]


@target(*FOLDERS)
def realtime(name, random, cli):
    lines = pick(random, traffic.frame_log(name), frame_logs(name))
    frames = mutated(random, [it["data"] for it in lines if it["direction"] != "sent"] or [{}])
    provider = traffic.realtime_provider(name)
    provider.connect = lambda: playing(frames)
    return assert_survives(Bot(realtime=provider, tools=[traffic.look]), traffic.converse)


@target()
async def chat(random, cli):
    completion, outputs = Completion("r"), []
    try:
        for document in await documents(random, pick(random, traffic.CHAT, streams("chat"))):
            outputs += completion.read(document)
        outputs += completion.close()
    except ServiceError as error:
        outputs.append(error)
    await assert_survives(cascade(Llm(outputs, "Done."), tools=[traffic.look]), ask)


@target()
async def a2a(random, cli):
    events = pick(random, traffic.A2A, streams("a2a"))
    reply, outputs = a2a_reply.Reply(str(events[0].get("id")), status_text=True), []
    try:
        for document in await documents(random, events):
            outputs += [] if reply.over else reply.read(document)
        card = decoded(CARDS, mutated(random, [traffic.CARD])[0], "a card")
        assert card.interface()[0].url
    except ServiceError as error:
        outputs.append(error)
    await assert_survives(cascade(Llm(outputs)), ask)


@target()
async def deepgram(random, cli):
    codec, heard = DeepgramCodec(), []
    with suppress(ServiceError):
        for frame in mutated(random, traffic.DEEPGRAM):
            heard += [it for it in codec.decode(frame) if not isinstance(it, str)]

    async def asr(microphone):
        for event in (*heard, *codec.close()):
            await asyncio.sleep(0.2)
            yield event

    await assert_survives(cascade(Llm("It is sunny."), asr=asr), listen)


@target()
async def cartesia(random, cli):
    async def answers(far):
        named = {"context_id": json.loads(await far.recv())["context_id"]}
        return mutated(random, [message | named for message in traffic.CARTESIA])

    tts = Cartesia(url="ws://simulated.invalid", voice="simulated")
    tts.connect = lambda: playing(answers)
    await assert_survives(cascade(Llm("It is sunny.", first_ms=0), tts), ask)


@target()
async def page(random, cli):
    line, log = Line(Caller(mutated(random, traffic.PAGE))), MemoryLog()
    speaker = PageSpeaker(24_000, 24_000, line)
    session = Session(scripted("Hello"), speaker=speaker, log=log)
    await line.run(PageCall(session, speaker, line, 16_000, True).run(None, Drain()))
    assert_kept(log)


@target()
async def twilio(random, cli):
    async def call():
        start = await twilio_stream.read_start(line)
        speaker = twilio_stream.TwilioSpeaker(24_000, line, start.stream_sid)
        async with Session(scripted("Hello"), speaker=speaker, log=log) as session:
            session.say("Good morning to you.")
            await twilio_stream.listen(line, session, speaker)

    line, log = Line(Caller(mutated(random, traffic.TWILIO))), MemoryLog()
    await line.run(call())
    assert_kept(log)


# Files


def written(name, lines):
    Path(name).write_bytes(b"\n".join(lines))
    return name


def assert_answers(outcome):
    assert outcome.code in (0, 1) or (outcome.code == 2 and 0 < outcome.err.count("\n") <= 2)


@target("gemini", "openai", "gemini har", "openai har")
def importing(variant, random, cli):
    name, _, har = variant.partition(" ")
    lines = pick(random, traffic.frame_log(name), frame_logs(name))
    if har:
        kinds = {"sent": "send"}
        messages = [
            {"type": kinds.get(it["direction"], "receive"), "time": it.get("at"), "opcode": 1}
            | {"data": json.dumps(it["data"])}
            for it in lines
        ]
        listed = b",".join(mutated(random, messages))
        file = written("in.har", [b'{"log":{"entries":[{"_webSocketMessages":[%b]}]}}' % listed])
    else:
        file = written("in.jsonl", mutated(random, lines))
    db = f"{random.random()}.db"
    assert_answers(outcome := cli("import", file, "--from", name, "--db", db))
    if outcome.code == 0:
        assert cli("replay", db).code == cli("show", db).code == 0
        assert not any(type(it) is Unknown for call in open_sessions(db) for it in events_of(call))


@target("show", "show --json", "replay", "check", "stats", "tune", "export", "export --wav x.wav")
def exported(command, random, cli):
    name, *options = command.split()
    file = written("in.jsonl", mutated(random, random.choice(exports())))
    assert_answers(cli(name, file, *options))


@target("check", "compare")
def gate(command, random, cli):
    action = {"name": "book", "status": "executed"}
    files = [[scenario(["Kyoto"], ["Osaka"])], [result(), result(candidate="b", action=action)]]
    damaged = random.randrange(2)
    for number, entries in enumerate(files):
        listed = (
            mutated(random, entries) if number == damaged else [json.dumps(entries)[1:-1].encode()]
        )
        written(f"{number}.json", [b"[%b]" % b",".join(listed)])
    options = ["--junit", "out.xml"] if command == "check" else []
    assert_answers(cli("gate", command, "0.json", "1.json", *options))


@target()
def sheet(random, cli):
    with wave.open("question.wav", "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(16))
    if random.random() < 0.3:
        written("question.wav", [spliced(random, Path("question.wav").read_bytes())])
    written("frame.jpg", [b"picture"])
    bot = Bot(realtime=traffic.realtime_provider("openai"))
    with suppress(ConfigError):
        assert read_sheet(Path(written("in.jsonl", mutated(random, traffic.SHEET))), bot)[1]


def toml(value, between=", "):
    if isinstance(value, dict):
        pairs = between.join(f"{json.dumps(key)} = {toml(it)}" for key, it in value.items())
        return pairs if between == "\n" else f"{{{pairs}}}"
    if value is None:
        return "1979-05-27"
    return json.dumps(value).replace("NaN", "nan").replace("Infinity", "inf")


@target()
def bot_file(random, cli):
    text = toml(changed(random, *random.sample(traffic.BOTS, 2)), "\n").encode()
    with suppress(ConfigError):
        bot = load_bot(
            written("bot.toml", [spliced(random, text) if random.random() < 0.1 else text])
        )
        start = bot.first_event()
        assert encode(decode_block(encode([start]))) == encode([start])


PIECES = ["*", "**", "_", "`", "```", "~~", "# ", "- ", "1. ", "> ", "[", "](", ")", "!", "|", "\\"]
PIECES += [
    "\n",
    "\r",
    " ",
    ". ",
    "。",
    "「",
    "」",
    '"',
    "Dr.",
    "3.5",
    "word",
    "晴れ",
    "😀",
    "\u0301",
    ",",
]


@target()
def chunker(random, cli):
    pieces = [it * random.choice((1, 1, 1, 2, 90)) for it in random.choices(PIECES, k=40)]
    text, whole, split = "".join(pieces), Chunker(), Chunker()
    chunks = [chunk for piece in random.choice((pieces, text)) for chunk in split.feed(piece)]
    assert chunks + split.finish() == whole.feed(text) + whole.finish()


def attempt(name, seed, cli):
    if work := TARGETS[name](Random(f"{name} {seed}"), cli):
        run_virtual(work)


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input(name, cli, caplog):
    for seed in SEEDS:
        try:
            attempt(name, seed, cli)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert [record.getMessage() for record in caplog.records if record.exc_info] == []


# Faults that were found


@pytest.mark.parametrize("number", [-1, 1.5, 10**400])
async def test_a_services_numbers_and_ids_cannot_spoil_the_log(number):
    async def asr(microphone):
        yield UserText("How is Kyoto?", end_of_turn=True, audio_ms=number)

    async def tts(text):
        yield WordTiming(number, number)
        yield bytes(4800)

    call = ToolCall("\ud800", "look", '{"city":"Kyoto"}')
    llm = Llm([call, Usage(number, number)], "It is sunny.")
    async with calling(cascade(llm, tts, asr=asr, tools=[traffic.look])) as live:
        await listen(live)
    assert live.outcomes == ["completed"]
    assert decode_block(encode(live.stored.events)) == live.stored.events


def test_a_huge_offset_from_openai_is_stored_as_the_largest_count():
    frame = json.dumps({"type": "input_audio_buffer.speech_stopped", "audio_end_ms": 10**400})
    assert traffic.realtime_provider("openai").codec().decode(frame) == [SpeechEnded(MAX_COUNT)]


@pytest.mark.parametrize("field", ["t", "seq", "turn", "played_bytes"])
def test_a_huge_number_in_an_export_is_refused_by_name(cli, field):
    events = [it | {field: 10**400} if it["type"] == "turn_ended" else it for it in exports()[0]]
    outcome = cli("stats", written("in.jsonl", map(encoded, events)))
    assert outcome.code == 2
    assert f"`{field}` is over" in outcome.err


def test_a_tool_result_whose_run_is_missing_is_unreadable(cli):
    events = [it for it in exports()[1] if it["type"] != "run_tool"]
    file = written("in.jsonl", map(encoded, events))
    answer = next(it["seq"] for it in events if it["type"] == "answer_tool")
    assert cli("show", file).code == 0
    assert cli("show", file, "--json").json["unreadable"] == [answer]
