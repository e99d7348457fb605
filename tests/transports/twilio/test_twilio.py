"""Phone calls from a simulated Twilio, signed by Twilio's own SDK."""

import asyncio
import logging
from contextlib import asynccontextmanager
from xml.etree.ElementTree import fromstring

import httpx2
import pytest
from starlette.routing import Mount, Router
from twilio.request_validator import RequestValidator
from twilio.twiml.voice_response import VoiceResponse
from websockets.exceptions import InvalidStatus

from orchestrator import Bot, ConfigError, ServiceError
from orchestrator.analysis.summary import summarize
from orchestrator.testing.cartesia import SimulatedCartesia
from orchestrator.testing.deepgram import SimulatedDeepgram
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.scripted import ScriptedLlm
from orchestrator.testing.twilio import SimulatedTwilio
from orchestrator.testing.voice import voice
from orchestrator.transports.twilio import twilio_app
from orchestrator.transports.twilio.app import TICKET_S
from orchestrator.transports.twilio.stream import audioop
from tests.runtime.harness import Tts, assert_sound
from tests.transports.talk.bots import STORY, answer, scripted
from tests.transports.talk.serving import on_loopback
from turn_events.inputs import MicAudio

KEY = "test-token"
PUBLIC = "https://voice.example.test/phone"
SIGN = RequestValidator(KEY).compute_signature
SPEECH = voice(1, 300, 8000)


@asynccontextmanager
async def exchange(bot, sign=SIGN, **options):
    log = MemoryLog()
    app = twilio_app(bot, auth_token=KEY, public_url=PUBLIC, log=log, **options)
    async with on_loopback(Router([Mount("/phone", app)])) as url:
        twilio = SimulatedTwilio(f"{url}/phone", PUBLIC, sign)
        twilio.url = f"{url}/phone"
        yield twilio, log.calls
    for stored in log.calls.values():
        assert_sound(stored)


def turns(calls, index=0):
    return list(summarize(list(calls.values())[index]).turns.values())


def ms(pcm):
    return len(pcm) / 16


async def test_a_call_with_a_barge_in_and_a_goodbye():
    async def app(session, fields):
        await asyncio.sleep(6)
        await session.hang_up(f"Goodbye, {fields['From'][-4:]}.")

    bot = scripted("The ferry?", "Wait.")
    async with exchange(bot, on_call=app) as (twilio, calls), twilio.dial() as call:
        call.speak(SPEECH)
        await asyncio.sleep(2.55)
        call.speak(SPEECH)
        await asyncio.sleep(0.3)
        heard_of_first = ms(call.heard)
        assert call.clears == 1
        assert call.marks_cleared >= 7
        await call.socket.wait_closed()
        assert ms(call.heard) == pytest.approx(heard_of_first + 1200 + 600, abs=1)
        assert call.socket.close_code == 1000
        assert audioop.rms(call.heard[:16_000], 2) == pytest.approx(2000, rel=0.1)
    cut, second, goodbye = turns(calls)
    assert [it.outcome for it in (cut, second, goodbye)] == ["interrupted", *["completed"] * 2]
    assert cut.audio_played_ms == pytest.approx(heard_of_first, abs=5)
    assert STORY.startswith(cut.heard_text)
    assert 5 <= len(cut.heard_text.split()) <= 7
    assert goodbye.heard_text == "Goodbye, 0006."


async def test_marks_that_a_clear_returns_do_not_count_for_the_audio_after_it():
    async def app(session, _):
        session.user_said("ferry")
        await asyncio.sleep(0.5)
        session.interrupt()
        await session.hang_up("Goodbye, and do call us again.")

    bot = scripted(tts=Tts(first_ms=0, gap_ms=0))
    async with exchange(bot, on_call=app) as (twilio, calls), twilio.dial() as call:
        await call.socket.wait_closed()
        assert ms(call.heard) == pytest.approx(500 + 1800, abs=1)
    assert [it.audio_played_ms for it in turns(calls)] == [500, 1800]


@pytest.mark.parametrize("rate", [8000, 22_050, 24_000])
@pytest.mark.parametrize(("piece_ms", "gap_ms"), [(20, 20), (2, 0), (250, 400), (500, 0)])
async def test_every_sample_is_played_before_the_hang_up(rate, piece_ms, gap_ms):
    piece = voice(1, piece_ms, rate)

    async def tts(_):
        for _ in range(7):
            yield piece
            await asyncio.sleep(gap_ms / 1000)

    async def app(session, _):
        await session.hang_up("Goodbye.")

    bot = scripted(tts=tts, sample_rate=rate)
    async with exchange(bot, on_call=app) as (twilio, calls), twilio.dial() as call:
        await call.socket.wait_closed()
        assert ms(call.heard) == pytest.approx(7 * piece_ms, abs=1)
    assert turns(calls)[0].played_bytes == 7 * len(piece)


@pytest.mark.parametrize(
    ("of_bot", "of_tts", "rates"),
    [
        ({}, {}, (8000, 8000)),
        ({"mic_rate": 16_000}, {}, (16_000, 8000)),
        ({"sample_rate": 24_000}, {}, (8000, 24_000)),
        ({}, {"sample_rate": 24_000}, (8000, 24_000)),
        ({"sample_rate": 16_000}, {}, (8000, 16_000)),
        ({"fallback_tts": Tts()}, {}, (8000, 24_000)),
    ],
)
async def test_a_call_runs_at_8_khz_where_it_can_and_no_rate_was_chosen(of_bot, of_tts, rates):
    asr, tts = SimulatedDeepgram(["The ferry?"]), SimulatedCartesia()
    bot = Bot(
        asr=asr.provider(), llm=ScriptedLlm(["At noon."]), tts=tts.provider(**of_tts), **of_bot
    )
    async with exchange(bot) as (twilio, calls), twilio.dial() as call:
        call.speak(SPEECH)
        await asyncio.sleep(9)
    (stored,) = calls.values()
    heard_at = {it.rate for block in stored.blocks() for it in block if type(it) is MicAudio}
    assert (*heard_at, stored.start.sample_rate) == rates
    assert turns(calls)[0].audio_played_ms == pytest.approx(ms(call.heard), abs=2)
    assert turns(calls)[0].outcome == "completed"


async def test_the_caller_hangs_up_after_unknown_keys_and_events_that_are_passed_over():
    async with exchange(scripted("The ferry?")) as (twilio, calls), twilio.dial() as call:
        await call.send("dtmf", {"track": "inbound_track", "digit": "w"})
        await call.send("novelty", {})
        call.speak(SPEECH)
        await asyncio.sleep(2)
    assert summarize(*calls.values()).ended == "closed"
    assert turns(calls)[0].reason == "session_ended"


async def test_a_stream_that_closes_without_a_stop_is_no_error():
    async with exchange(scripted()) as (twilio, calls), twilio.dial() as call:
        await asyncio.sleep(1)
        await call.socket.close()
    assert summarize(*calls.values()).ended == "closed"


async def test_the_twiml_is_what_the_sdk_would_write():
    async with exchange(scripted(language="ja")) as (twilio, _):
        twiml = await twilio.ring("CA1")
    expected = VoiceResponse()
    expected.say(
        "この通話はAIが対応し、内容を文字で記録します。", language="ja-JP", voice="Polly.Mizuki"
    )
    action = f"{PUBLIC}/ongoing/stream-ended?language=ja"
    stream = expected.connect(action=action).stream(url="wss://voice.example.test/phone/media")
    stream.parameter(name="ticket", value=twiml.find(".//Parameter").get("value"))
    ours, theirs = (
        [(it.tag, it.attrib, it.text) for it in root.iter()]
        for root in (twiml, fromstring(str(expected)))
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "spell",
    [lambda url: url + "/" * url.startswith("wss"), lambda url: url.replace(".test", ".test:443")],
)
async def test_the_other_spellings_that_twilio_signs_are_accepted(spell):
    signing = exchange(scripted(), lambda url, fields: SIGN(spell(url), fields))
    async with signing as (twilio, calls), twilio.dial():
        await asyncio.sleep(0.1)
    assert len(calls) == 1


@pytest.mark.parametrize(
    "sign",
    [
        RequestValidator("another-token").compute_signature,
        lambda url, fields: SIGN(url.replace("voice.", "other."), fields),
        lambda url, fields: SIGN(url, fields | {"From": "+15005550001"}),
        lambda url, fields: "",
    ],
)
async def test_a_bad_signature_is_refused(sign):
    async with exchange(scripted()) as (twilio, calls):
        stranger = SimulatedTwilio(twilio.url, PUBLIC, sign)
        with pytest.raises(ServiceError, match="403"):
            await stranger.ring("CA1")
        with pytest.raises(InvalidStatus, match="403"):
            async with stranger.stream(await twilio.ring("CA1"), "CA1"):
                pass
    assert not calls


async def test_the_webhook_takes_a_query_and_repeated_fields_but_not_a_huge_body():
    class Form(dict):
        getall = dict.get

    fields = Form(CallSid=["CA1"], Tag=["b", "あ +&"])
    headers = {"X-Twilio-Signature": SIGN(f"{PUBLIC}/voice?shop=a%20b", fields)}
    async with exchange(scripted()) as (twilio, _), httpx2.AsyncClient(trust_env=False) as client:
        url = f"{twilio.url}/voice?shop=a%20b"
        assert (await client.post(url, data=fields, headers=headers)).status_code == 200
        assert (await client.post(url, content=bytes(70_000), headers=headers)).status_code == 413


async def test_a_ticket_is_good_once_for_its_own_call_and_not_for_long():
    async def refusal(twiml, call_sid):
        async with twilio.stream(twiml, call_sid) as call:
            await asyncio.sleep(0.1)
            return call.socket.close_reason

    async with exchange(scripted()) as (twilio, calls):
        used, stolen, late = [await twilio.ring(sid) for sid in ("CA1", "CA2", "CA3")]
        assert await refusal(used, "CA1") is None
        assert await refusal(used, "CA1") == "token"
        assert await refusal(stolen, "CA9") == "token"
        await asyncio.sleep(TICKET_S)
        assert await refusal(late, "CA3") == "token"
    assert len(calls) == 1


async def test_a_caller_past_the_limit_hears_the_busy_tone(caplog):
    async with exchange(scripted(), max_calls=1) as (twilio, _), twilio.dial():
        await asyncio.sleep(0.1)
        assert [(it.tag, it.attrib) for it in await twilio.ring("CA2")] == [
            ("Reject", {"reason": "busy"})
        ]
    assert caplog.messages == ["a call was refused: `max_calls` calls are already open"]


@pytest.mark.parametrize(
    ("event", "body", "times", "why"),
    [
        ("media", {"payload": "not base64!"}, 1, "malformed"),
        ("mark", {"name": "9" * 5000}, 1, "malformed"),
        ("media", {"payload": "////" * 8000}, 8, "flood"),
    ],
)
async def test_a_bad_stream_costs_only_its_own_call(event, body, times, why, caplog):
    async with exchange(scripted("Hello.")) as (twilio, calls), twilio.dial() as good:
        good.speak(SPEECH)
        async with twilio.dial() as bad:
            for _ in range(times):
                await bad.send(event, body)
            await bad.socket.wait_closed()
        assert bad.socket.close_reason == why
        await asyncio.sleep(3)
    assert turns(calls)[0].outcome == "completed"
    assert not [it for it in caplog.records if it.levelno >= logging.ERROR]


def test_a_bot_that_cannot_hear_is_refused():
    with pytest.raises(ConfigError, match="`asr` and `tts`"):
        twilio_app(Bot(llm=answer, tts=Tts()), auth_token=KEY, public_url=PUBLIC)


async def test_a_line_on_which_nobody_speaks_is_prompted_and_hung_up():
    async with exchange(scripted()) as (twilio, calls), twilio.dial():
        await asyncio.sleep(60)
        assert [summarize(it).ended for it in calls.values()] == ["closed"]
    assert [turn.notice for turn in turns(calls)] == ["idle", "idle", "goodbye"]


@pytest.mark.parametrize(
    ("options", "user"), [({}, "+15005550006"), ({"user": lambda it: it["From"][-2:]}, "06")]
)
async def test_a_call_has_its_caller_for_a_user(options, user):
    async with exchange(scripted(), **options) as (twilio, calls), twilio.dial():
        await asyncio.sleep(1)
    assert [call.start.user for call in calls.values()] == [user]
