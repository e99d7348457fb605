"""Each service fails in each way, behind its real adapter: only the first turn may be slowed."""

from contextlib import AsyncExitStack

import anyio
import pytest

from orchestrator import Bot
from orchestrator.providers import OpenAIChat, OpenAISpeech, OpenAITranscription
from orchestrator.testing import calling
from orchestrator.testing.cartesia import SimulatedCartesia, Speech
from orchestrator.testing.deepgram import SimulatedDeepgram
from orchestrator.testing.openai import ChatReply, SimulatedOpenAI, SpeechReply, Transcript
from orchestrator.testing.servers.websocket import holds_speech
from tests.providers.microphone import quiet, sound, speak
from tests.runtime.harness import Llm, cascade
from turn_events import Notify

QUESTION = "What time is it?"
ANSWER = "It is nearly noon here. Lunch is served at one."
TURN_MS = 25_000
NEVER_MS = 10**7
FAULTS = ("refusing", "hanging", "trickling", "rate-limiting", "dying")


class FaultySocket:
    """A server's end. It trickles or dies once it has begun to answer speech or text."""

    def __init__(self, socket, fault):
        self._socket, self._fault, self._sent, self._loud = socket, fault, 0, 0

    async def recv(self):
        frame = await self._socket.recv()
        self._loud += isinstance(frame, bytes) and holds_speech(frame)
        return frame

    async def send(self, frame):
        self._sent += bool(self._loud) or '"chunk"' in frame
        if self._fault == "hanging":
            return
        for _ in range(70 * (self._fault == "trickling" and self._sent > 1)):
            if not self._socket._closed:
                await anyio.sleep(0.1)
        await self._socket.send(frame)
        if self._fault == "dying" and self._sent == 2:
            self._socket.close()


def over_websocket(server, fault):
    attend = server._attend
    server._attend = lambda socket, *rest: attend(FaultySocket(socket, fault), *rest)
    if fault == "refusing":
        server.refuse(10**6)
    elif fault == "rate-limiting":
        server.refuse(10**6, 429, retry_after_s=1)
    return server.provider()


def reply(kind, fault, **fields):
    faulty = {
        "refusing": {"status": 503},
        "hanging": {"first_ms": NEVER_MS},
        "rate-limiting": {"status": 429, "retry_after_s": 1},
    }
    return kind(**fields, **faulty.get(fault, {}))


class CutShort(SimulatedOpenAI):
    """It sends the start of a body. Then it dies, or sends a little more now and then."""

    def __init__(self, fault, content_type, start, more):
        super().__init__()
        self._fault, self._type, self._start, self._more = fault, content_type, start, more

    async def _handle(self, exchange):
        exchange.start(200, self._type)
        exchange.write(self._start)
        await anyio.sleep(0.1)
        while self._fault == "trickling" and not exchange.client_left.is_set():
            exchange.write(self._more)
            await anyio.sleep(1)


async def made(stack, name, fault):
    """The provider, on a server with that fault, or with none."""

    async def over_http(provider, server):
        return provider("m", url=await stack.enter_async_context(server.serve()))

    partway = fault in ("trickling", "dying")
    if name == "Deepgram":
        return over_websocket(SimulatedDeepgram(QUESTION), fault)
    if name == "Cartesia":
        return over_websocket(SimulatedCartesia([Speech()]), fault)
    if name == "OpenAITranscription":
        server = SimulatedOpenAI(transcripts=[reply(Transcript, fault, text=QUESTION)])
        cut = CutShort(fault, "application/json", b'{"text": "What', b" ")
        return await over_http(OpenAITranscription, cut if partway else server)
    if name == "OpenAISpeech":
        server = SimulatedOpenAI(speech=[reply(SpeechReply, fault)])
        cut = CutShort(fault, "audio/pcm", sound(600), bytes(2))
        return await over_http(OpenAISpeech, cut if partway else server)
    partly = {
        "trickling": {"text": ANSWER, "token_ms": 5000},
        "dying": {"text": "It is nearly noon here. Lunch is", "ending": "cut"},
    }
    chat = reply(ChatReply, fault, **partly.get(fault, {"text": ANSWER}))
    return await over_http(OpenAIChat, SimulatedOpenAI([chat]))


ROLES = {
    "Deepgram": "asr",
    "OpenAITranscription": "asr",
    "OpenAIChat": "llm",
    "Cartesia": "tts",
    "OpenAISpeech": "tts",
}


async def waits_in_a_call(bot, turns):
    """From the end of each question to the start of its answer, which must be heard to its end."""
    async with calling(bot) as call:
        for turn in range(turns):
            await speak(call, quiet(500), sound(1200), quiet(1300))
            for ms in range(3200, TURN_MS + 1, 200):  # Long frames, to be quick.
                await call.at(turn * TURN_MS + ms)
                call.hear(quiet(200))
    assert {it.notice for it in call.all(Notify)} <= {"waiting"}
    assert [text for role, text in call.said if role == "user"] == [QUESTION] * turns
    answers = [it for it in call.turns if it.answers and it.heard_text]
    assert [it.outcome for it in answers] == ["completed"] * turns
    assert all(it.heard_text.endswith(ANSWER) for it in answers)
    return [it.timings.first_played // 1000 - TURN_MS * n - 1700 for n, it in enumerate(answers)]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("name", "has_vad"),
    [*((it, True) for it in ROLES), ("Deepgram", False), ("OpenAITranscription", False)],
)
async def test_the_caller_hears_a_whole_answer_and_only_the_first_turn_is_slowed(
    name, has_vad, fault
):
    async with AsyncExitStack() as stack:
        usual = {"asr": "Deepgram", "llm": "OpenAIChat", "tts": "Cartesia", ROLES[name]: name}
        healthy = {role: await made(stack, it, None) for role, it in usual.items()}
        healthy["vad"] = has_vad and (lambda rate: holds_speech)
        (usual_ms,) = await waits_in_a_call(Bot(**healthy), 1)
        role = ROLES[name]
        faulty = {role: await made(stack, name, fault), f"fallback_{role}": healthy[role]}
        bot = Bot(**healthy | faulty)
        first, *later = await waits_in_a_call(bot, 2) + await waits_in_a_call(bot, 1)
    assert first <= usual_ms + bot.policy.chat_ms + 50
    assert max(later) <= usual_ms + 50


async def test_an_asr_that_hangs_in_mid_call_costs_no_words():
    main, spare = SimulatedDeepgram("Hello there."), SimulatedDeepgram(QUESTION)
    bot = cascade(
        Llm(ANSWER),
        asr=main.provider(),
        fallback_asr=spare.provider(),
        vad=lambda rate: holds_speech,
    )
    async with calling(bot) as call:
        await speak(call, sound(1200), quiet(8000))
        main.hang()
        await speak(call, sound(1200), quiet(12_000))
    assert call.said[2:] == [("user", QUESTION), ("assistant", ANSWER)]
