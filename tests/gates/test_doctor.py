"""Each kind of service on a loopback server, healthy and failing in each way."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from orchestrator import Bot, ConfigError, Policy, providers, tool
from orchestrator.gates import Gate, ProbeSettings
from orchestrator.gates.doctor import Doctor
from orchestrator.testing import (
    ChatReply,
    Reply,
    SimulatedAgent,
    SimulatedCartesia,
    SimulatedDeepgram,
    SimulatedGemini,
    SimulatedOpenAI,
    Speech,
    SpeechReply,
    Transcript,
    voice,
)
from orchestrator.testing.openai_realtime import Reply as Response
from orchestrator.testing.openai_realtime import SimulatedRealtime
from turn_events import UserText

KEY = "sk-Right-0123456789"
WRONG = "sk-Wrong-9876543210"
NEVER = 10**7


def openai(**scripts):
    return SimulatedOpenAI(**scripts, api_key=KEY)


class Mute(SimulatedDeepgram):
    async def _converse(self, peer):
        while True:
            await peer.recv()


# For each provider: its role, how it is made, and a server that is healthy, hung or empty.
SERVICES = {
    "Gemini": (
        "realtime",
        (),
        lambda: SimulatedGemini(api_key=KEY),
        lambda: SimulatedGemini([Reply(ignore=True)]),
        lambda: SimulatedGemini([Reply(silent=True)]),
    ),
    "OpenAIRealtime": (
        "realtime",
        ("m",),
        lambda: SimulatedRealtime(api_key=KEY),
        lambda: SimulatedRealtime([Response(first_audio_ms=NEVER)]),
        lambda: SimulatedRealtime([Response("")]),
    ),
    "OpenAIChat": (
        "llm",
        ("m",),
        openai,
        lambda: openai(chat=[ChatReply(first_ms=NEVER)]),
        lambda: openai(chat=[ChatReply("", reasoning="Hm.")]),
    ),
    "A2AAgent": (
        "llm",
        (),
        lambda: SimulatedAgent(api_key=KEY),
        lambda: SimulatedAgent(first_ms=NEVER),
        lambda: SimulatedAgent(answer=lambda text: []),
    ),
    "OpenAISpeech": (
        "tts",
        ("m",),
        openai,
        lambda: openai(speech=[SpeechReply(first_ms=NEVER)]),
        lambda: openai(speech=[SpeechReply(audio_ms=0)]),
    ),
    "Cartesia": (
        "tts",
        (),
        lambda: SimulatedCartesia(api_key=KEY),
        lambda: SimulatedCartesia([Speech(first_ms=NEVER)]),
        lambda: SimulatedCartesia([Speech(word_ms=0)]),
    ),
    "OpenAITranscription": (
        "asr",
        ("m",),
        openai,
        lambda: openai(transcripts=[Transcript(first_ms=NEVER)]),
        lambda: openai(transcripts=[Transcript("")]),
    ),
    "Deepgram": (
        "asr",
        (),
        lambda: SimulatedDeepgram(api_key=KEY),
        Mute,
        lambda: SimulatedDeepgram(""),
    ),
}


async def speaks(text):
    await asyncio.sleep(0.05)
    yield voice(1, 1000)


async def answers(request):
    await asyncio.sleep(0.3)
    yield "Ready."


async def hangs(asked):
    await asyncio.sleep(NEVER)
    yield


async def examine(**parts):
    loop = asyncio.get_running_loop()
    began, others = loop.time(), asyncio.all_tasks()
    checks = await Doctor(Bot(**parts), 10_000).run()
    assert loop.time() - began < 11.5
    assert not [it for it in asyncio.all_tasks() - others if "/orchestrator/runtime/s" in repr(it)]
    return {check.role: check for check in checks}


@asynccontextmanager
async def made(name, fault):
    _, arguments, healthy, hung, empty = SERVICES[name]
    async with AsyncExitStack() as serving:
        server = {"hung": hung, "empty": empty}.get(fault, healthy)()
        url = await serving.enter_async_context(server.serve())
        if fault == "refused":
            await serving.aclose()
        settings = {"voice": "v"} if SERVICES[name][0] == "tts" else {}
        key = WRONG if fault == "wrong_key" else KEY
        yield getattr(providers, name)(*arguments, url=url, api_key=key, **settings)


@pytest.mark.parametrize("name", SERVICES)
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (None, None),
        ("wrong_key", "auth"),
        ("refused", "connection"),
        ("hung", "timeout"),
        ("empty", "empty"),
    ],
)
async def test_each_service_healthy_and_failing(name, fault, cause):
    role = SERVICES[name][0]
    async with made(name, fault) as service:
        checks = await examine(**{"tts": speaks, role: service})
    check = checks.pop(role)
    if (name, fault) == ("Deepgram", "empty"):
        cause = "timeout"  # A stream in which no word is heard has no final.
    if (name, fault) == ("Cartesia", "hung"):
        cause = "connection"  # The provider gives up a silent socket before the deadline.
    assert (check.status, check.cause) == ("failed" if fault else "ok", cause), check
    assert fault or 100 <= check.latency_ms <= 800
    assert "sk-" not in repr(check)
    assert all(other.status == "ok" for other in checks.values())


async def test_services_are_tried_together_and_a_fallback_by_itself():
    async with made("Deepgram", None) as asr:
        checks = await examine(
            asr=asr, llm=hangs, fallback_llm=answers, tts=hangs, fallback_tts=speaks
        )
    assert [(it.role, it.service, it.status, it.latency_ms) for it in checks.values()] == [
        ("asr", "deepgram nova-3", "ok", 500),
        ("llm", "hangs", "failed", None),
        ("tts", "hangs", "failed", None),
        ("fallback_llm", "answers", "ok", 300),
        ("fallback_tts", "speaks", "ok", 50),
    ]
    assert checks["llm"].detail == "no text within the policy's chat_ms (8000)"


async def test_the_summarizer_is_tried_as_it_is_used_with_no_tools():
    def book() -> None:
        """Book a table."""

    server = openai()
    async with server.serve() as url:
        for key, cause in ((WRONG, "auth"), (KEY, None)):
            summarizer = providers.OpenAIChat("m", url=url, api_key=key)
            checks = await examine(llm=answers, summarizer=summarizer, tools=[book])
            assert (checks["llm"].status, checks["summarizer"].cause) == ("ok", cause)
    assert checks["summarizer"].status == "ok" and "tools" not in server.chats[-1].body


async def test_a_patient_policy_does_not_outlast_the_timeout():
    checks = await examine(llm=hangs, policy=Policy(chat_ms=60_000))
    assert checks["llm"].detail == "no text within 10 s"


@pytest.mark.parametrize("read_only", [True, False])
@pytest.mark.parametrize("role", ["llm", "realtime"])
async def test_the_model_gets_the_real_tools_and_none_runs(role, read_only):
    ran = []

    @tool(read_only=read_only, read_back=None if read_only else lambda seats: ran.append("asked"))
    def book(seats: int) -> str:
        """Book a table."""
        ran.append(seats)
        return "done"

    use = ("book", {"seats": 2})
    chat, gemini = SimulatedOpenAI([ChatReply("", tools=[use])]), SimulatedGemini([Reply(tool=use)])
    async with chat.serve() as url:
        service = providers.OpenAIChat("m", url=url) if role == "llm" else gemini.provider()
        checks = await examine(instructions="Be a waiter.", tools=[book], **{role: service})
    (sent,) = [it.body for it in chat.chats] + gemini.setups
    assert all(part in str(sent) for part in ("Be a waiter.", "Book a table.", "seats"))
    assert (checks[role].status, ran) == ("ok", [])


@pytest.mark.parametrize(
    ("reply", "cause", "words"),
    [
        (ChatReply(status=400, error=f"Bad schema, {KEY}"), "service", "400: Bad schema, [hidden]"),
        (ChatReply(status=503), "service", "HTTP 503"),
        (ChatReply(ending="cut"), "connection", "lost"),
        (ChatReply(token_ms=NEVER), "timeout", "began, but did not end"),
    ],
)
async def test_the_cause_is_told_and_nothing_is_tried_twice(reply, cause, words):
    server = openai(chat=[reply])
    async with server.serve() as url:
        check = (await examine(llm=providers.OpenAIChat("m", url=url, api_key=KEY)))["llm"]
    assert (check.cause, len(server.chats)) == (cause, 1)
    assert words in check.detail


async def test_a_gated_llm_gets_its_probes_prompt_once():
    asked = []

    def llm(request):
        asked.append(request.messages[-1].text)
        return answers(request)

    checks = await examine(llm=Gate(llm, ProbeSettings(prompt="Opening hours?")))
    assert (checks["llm"].status, asked) == ("ok", ["Opening hours?"])


async def test_plain_functions_that_go_wrong():
    async def raises(request):
        raise RuntimeError(KEY)
        yield

    async def silence(text):
        yield bytes(4800)

    async def text_for_audio(text):
        yield text

    class NeverOpens:
        __call__ = answers

        async def __aenter__(self):
            await asyncio.sleep(NEVER)

        async def __aexit__(self, *exc_info):
            pass

    checks = await examine(
        llm=raises, fallback_llm=NeverOpens(), tts=silence, fallback_tts=text_for_audio
    )
    assert [check.detail for check in checks.values()] == [
        "the LLM raised RuntimeError",
        "it answered with only silence",
        "no text within 10 s",
        "the TTS raised TypeError",
    ]


async def test_an_asr_hears_the_tts_at_the_microphones_rate():
    heard = []

    async def asr(microphone):
        async for frame in microphone:
            if not frame:
                yield UserText("Good morning")
            heard.append(frame * any(frame))

    checks = await examine(asr=asr, tts=speaks, mic_rate=8000)
    assert (checks["asr"].status, len(b"".join(heard))) == ("ok", 2 * 8000)


@pytest.mark.parametrize(
    ("name", "fault", "status"),
    [
        ("OpenAITranscription", "empty", "ok"),
        ("OpenAITranscription", "hung", "failed"),
        ("Deepgram", "wrong_key", "failed"),
        ("Deepgram", "hung", "unsure"),
    ],
)
@pytest.mark.parametrize("tts", [None, hangs])
async def test_with_no_speech_an_asr_is_played_a_tone(name, fault, status, tts):
    async with made(name, fault) as asr:
        assert (await examine(asr=asr, tts=tts))["asr"].status == status


def test_a_bot_with_no_service_does_not_pass():
    with pytest.raises(ConfigError, match="no service"):
        Doctor(Bot(), 10_000)
