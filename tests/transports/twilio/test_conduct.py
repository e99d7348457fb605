"""A call's own bot, its notice, keys, transfers, apologies, and calls that we place."""

import asyncio
import threading
from contextlib import asynccontextmanager
from dataclasses import replace

import anyio
import pytest
from twilio.http.http_client import TwilioHttpClient
from twilio.request_validator import RequestValidator
from twilio.rest import Client

from orchestrator import Bot, ConfigError, Policy, ServiceError
from orchestrator.analysis.check import check
from orchestrator.testing import ScriptedLlm
from orchestrator.testing.gemini import SimulatedGemini
from orchestrator.testing.twilio import ACCOUNT, SimulatedTwilio
from orchestrator.text.language import BUILT_IN, language_of
from orchestrator.transports import place_call, twilio_app
from orchestrator.transports.calls.making import MAKING_S
from tests.transports.calls.test_draining import started
from tests.transports.talk.bots import scripted
from tests.transports.talk.serving import on_loopback
from tests.transports.twilio.test_twilio import KEY, PUBLIC, SIGN, SPEECH, exchange, ms, turns
from turn_events import AppEvent, SessionEnded, UserText

DESK = "+15005550001"
EN, ES = language_of("en"), language_of("es")


def events(calls, kind):
    (stored,) = calls.values()
    return [it for block in stored.blocks() for it in block if type(it) is kind]


def verbs(twiml):
    return [(it.tag, it.text) for it in twiml]


async def broken_tts(_):
    raise ServiceError("service", "down")
    yield


def test_every_language_can_apologize():
    assert all(it.cannot_serve and it.not_transferred for it in map(language_of, BUILT_IN))


@pytest.mark.parametrize("is_async", [False, True])
async def test_each_call_has_its_own_bot_language_and_data(is_async):
    def kind(function):
        async def later(fields):
            return function(fields)

        return later if is_async else function

    async def app(session, _):
        await session.hang_up(f"{session.data} {session.caller}")

    bot = kind(lambda it: scripted(language="es" if it["From"].startswith("+34") else "en"))
    async with exchange(bot, data=kind(lambda it: it["From"][:3]), on_call=app) as (twilio, calls):
        for number, language in (("+34600000000", ES), ("+15005550006", EN)):
            async with twilio.dial(From=number) as call:
                await call.ended()
            assert call.told == [language.disclosure.words]
    assert [turns(calls, n)[0].heard_text for n in (0, 1)] == [
        "+34 +34600000000",
        "+15 +15005550006",
    ]


@pytest.mark.parametrize("role", ["bot", "data"])
@pytest.mark.parametrize("fault", ["raises", "hangs", "blocks"])
async def test_a_function_that_fails_is_apologized_for(role, fault, caplog):
    freed = threading.Event()
    faulty = {
        "raises": lambda fields: fields["missing"],
        "hangs": lambda _: asyncio.sleep(1000),
        "blocks": lambda _: freed.wait(20),
    }[fault]
    options = {"bot": lambda _: scripted(language="es"), "language": "fr", role: faulty}
    async with exchange(**options) as (twilio, _), asyncio.timeout(MAKING_S + 1):
        twiml = await twilio.ring("CA1")
    freed.set()
    words = language_of("fr" if role == "bot" else "es").cannot_serve
    assert verbs(twiml) == [("Say", words), ("Hangup", None)]
    assert "a call was refused" in caplog.text


async def test_keys_are_a_turn():
    async with exchange(scripted()) as (twilio, calls), twilio.dial() as call:
        await call.press("42#")
        await asyncio.sleep(3)
    assert [it.text for it in events(calls, UserText)] == ["[Pressed on the keypad: 42#]"]


async def test_the_bots_own_notice_comes_first_and_cannot_be_stopped():
    async def app(session, _):
        session.say("Hello.")

    notice = "This is an AI and we keep a transcript."
    options = {"notice": notice, "on_call": app}
    async with (
        exchange(scripted("Stop that."), **options) as (twilio, calls),
        twilio.dial() as call,
    ):
        await asyncio.sleep(0.5)
        call.speak(SPEECH)
        await asyncio.sleep(1)
        await call.press("1")
        await asyncio.sleep(6)
    assert (call.told, turns(calls)[0].heard_text) == ([], notice)


@pytest.mark.parametrize("target", [DESK, "sip:desk@example.test;transport=tls"])
@pytest.mark.parametrize("status", ["completed", "busy", "no-answer", "failed"])
async def test_a_transfer_follows_the_words_and_its_failure_is_told(target, status, caplog):
    async def app(session, _):
        await session.transfer(target, "Le paso ahora.")

    async with exchange(scripted(language="es"), on_call=app) as (twilio, calls):
        twilio.dial_status = status
        async with twilio.dial() as call:
            await call.ended()
    assert (call.dialled, ms(call.heard)) == (target, pytest.approx(900, abs=1))
    assert call.told[1:] == [ES.not_transferred] * (status != "completed")
    (session,) = calls
    warned = [f"call {session} was not transferred: Twilio reports {status!r}"]
    assert caplog.messages == warned * (status != "completed")


@pytest.mark.parametrize("target", ["911", "+1 500 555", "+15005550001\n", "sip:a@b?x=<y>", "desk"])
async def test_what_cannot_be_dialled_is_refused_and_the_call_goes_on(target):
    async def app(session, _):
        with pytest.raises(ValueError, match="can be dialled"):
            await session.transfer(target, "Hold on.")
        await session.hang_up("Bye.")

    async with exchange(scripted(), on_call=app) as (twilio, _), twilio.dial() as call:
        await call.ended()
    assert (call.dialled, call.told[1:], ms(call.heard)) == ("", [], pytest.approx(300, abs=1))
    with pytest.raises(ConfigError, match="`person`"):
        twilio_app(scripted(), auth_token=KEY, public_url=PUBLIC, person=target)


async def test_the_route_to_a_person_transfers():
    bot = scripted("Hello.", llm=ScriptedLlm([ServiceError("auth", "refused")]))
    async with exchange(bot, person=DESK) as (twilio, calls), twilio.dial() as call:
        call.speak(SPEECH)
        await call.ended()
    assert (turns(calls)[-1].heard_text, call.dialled) == (EN.messages["person"], DESK)


async def test_twilio_announces_the_person_for_a_bot_with_no_tts():
    async def app(session, _):
        session.ask_for_person()

    bot = Bot(realtime=SimulatedGemini([]).provider())
    async with exchange(bot, person=DESK, on_call=app) as (twilio, _), twilio.dial() as call:
        await call.ended()
    assert (call.told[1:], call.dialled) == ([EN.messages["person"]], DESK)


async def test_a_server_that_is_stopping_still_transfers():
    async def app(session, _):
        await asyncio.sleep(2)
        await session.transfer(DESK, "Hold on.")

    url, stop = await started(
        twilio_app(scripted(), auth_token=KEY, public_url=PUBLIC, on_call=app)
    )
    async with SimulatedTwilio(url, PUBLIC, SIGN).dial() as call:
        await asyncio.sleep(1)
        await stop()
    assert call.dialled == DESK


async def test_a_caller_whose_place_went_during_the_notice_is_told(caplog):
    async with exchange(scripted(language="es"), max_calls=1) as (twilio, _):
        twiml = await twilio.ring("CA1")
        async with twilio.dial(), twilio.stream(twiml, "CA1") as late:
            await late.ended()
    assert late.told[1:] == [ES.cannot_serve]
    assert caplog.messages == ["a call was refused: `max_calls` calls are already open"]


class Flaky:
    """A realtime provider whose connections after the first `good` are refused."""

    def __init__(self, good):
        self._provider, self._good = SimulatedGemini([]).provider(), good
        self.traits, self.codec = self._provider.traits, self._provider.codec

    @asynccontextmanager
    async def connect(self):
        self._good -= 1
        if self._good < 0:
            raise ServiceError("connection", "refused")
        async with self._provider.connect() as socket:
            with anyio.move_on_after(2):
                yield socket
        raise ServiceError("connection", "lost")


async def fail(session, _):
    raise RuntimeError("a bug")


async def break_down(session, _):
    session._call.dispatcher.append = None
    session.interrupt()


@pytest.mark.parametrize(
    ("bot", "options"),
    [
        (lambda _: Bot(realtime=Flaky(0)), {}),
        (lambda _: Bot(realtime=Flaky(1)), {}),
        (lambda _: scripted(), {"on_call": fail}),
        (lambda _: scripted(), {"on_call": break_down}),
        (lambda _: scripted("Hello.", tts=broken_tts), {}),
        (lambda _: scripted("Hello.", tts=broken_tts, policy=Policy(on_service="text")), {}),
        (lambda _: scripted(tts=broken_tts), {"notice": "Soy una IA."}),
    ],
    ids=["unreachable", "lost", "on_call", "broken", "no voice", "text", "no notice"],
)
async def test_a_caller_who_cannot_be_served_is_told_in_their_language(bot, options):
    def spanish(fields):
        return replace(bot(fields), language="es")

    app = twilio_app(spanish, auth_token=KEY, public_url=PUBLIC, **options)
    async with on_loopback(app) as url, SimulatedTwilio(url, PUBLIC, SIGN).dial() as call:
        call.speak(SPEECH)
        await asyncio.wait_for(call.ended(), 20)
    assert call.told[-1] == ES.cannot_serve


@pytest.mark.parametrize(("on_call", "kinds"), [(fail, ["ended_in_error"]), (None, [])])
async def test_check_tells_a_failed_on_call_from_a_caller_who_hangs_up(on_call, kinds):
    async with exchange(scripted(), on_call=on_call) as (twilio, calls), twilio.dial() as call:
        await (call.ended() if on_call else asyncio.sleep(1))
    (stored,) = calls.values()
    assert events(calls, SessionEnded) and [it.kind for it in check(stored)] == kinds


@pytest.mark.parametrize("route", ["answered-by", "stream-ended", "dial-ended"])
async def test_every_route_checks_the_signature(route):
    async with exchange(scripted(), RequestValidator("other").compute_signature) as (twilio, _):
        with pytest.raises(ServiceError, match="403"):
            await twilio.post(f"{PUBLIC}/ongoing/{route}", {"CallSid": "CA1"})


async def test_a_server_that_never_saw_the_call_apologizes_in_its_language():
    async with exchange(scripted()) as (twilio, _):
        twiml = await twilio.post(f"{PUBLIC}/ongoing/stream-ended?language=es", {"CallSid": "CA1"})
    assert verbs(twiml) == [("Say", ES.cannot_serve), ("Hangup", None)]


NOTICE, HELLO, MESSAGE = "An AI here.", "Hello about 7.", "Please call about 7."


@asynccontextmanager
async def placed(answered_by, greeting_ms, voicemail=True, **options):
    async def greet(session, fields):
        session.say(f"Hello about {fields['visit']}.")

    llm = ScriptedLlm("Good.")
    async with (
        exchange(
            scripted("Yes, speaking.", llm=llm),
            on_call=greet,
            data=lambda fields: fields["visit"],
            notice=NOTICE,
            voicemail=(lambda session: f"Please call about {session.data}.") if voicemail else "",
        ) as (twilio, calls),
        twilio.rest_api() as url,
    ):
        http = TwilioHttpClient(timeout=10)
        http.session.trust_env = False
        client = Client(ACCOUNT, KEY, http_client=http)
        client.api.base_url = url
        options |= {"from_": DESK, "public_url": PUBLIC, "fields": {"visit": "7"}}
        sid = await place_call(client, "+15005550006", **options)
        http.session.close()
        assert sid == twilio.placed[0]["CallSid"]
        async with twilio.pick_up(answered_by, greeting_ms) as call:
            yield call, calls
    assert [it.start.user for it in calls.values()] == ["+15005550006"]


def said(calls):
    return [it.heard_text for it in turns(calls)]


def logged(calls):
    return [(it.name, it.data) for it in events(calls, AppEvent)]


@pytest.mark.parametrize("verdict", ["human", "unknown", ""])
async def test_a_person_hears_the_notice_at_once_and_is_then_talked_with(verdict):
    async with placed(verdict, 600) as (call, calls):
        await asyncio.sleep(0.2)
        assert call.heard
        await asyncio.sleep(3.5)
        assert ms(call.heard) == pytest.approx(1800, abs=1)
        call.speak(SPEECH)
        await asyncio.sleep(3)
    assert said(calls) == [NOTICE, HELLO, "Good."]
    assert logged(calls) == [("answered_by", f'"{verdict}"')] * bool(verdict)


@pytest.mark.parametrize("verdict", ["machine_end_beep", "machine_end_silence"])
async def test_a_machine_gets_the_message_after_its_greeting_and_no_conversation(verdict):
    async with placed(verdict, 25_000) as (call, calls):
        await asyncio.sleep(24.9)
        assert ms(call.heard) == pytest.approx(900, abs=1)
        await call.ended()
    assert (said(calls), events(calls, UserText), call.told) == ([NOTICE, MESSAGE], [], [])
    assert logged(calls) == [("answered_by", f'"{verdict}"'), ("voicemail", "null")]


async def test_a_beep_cuts_the_notice_short():
    async with placed("machine_end_beep", 400) as (call, calls):
        await call.ended()
    assert (turns(calls)[0].outcome, said(calls)[1:]) == ("interrupted", [MESSAGE])


@pytest.mark.parametrize(("verdict", "voicemail"), [("fax", True), ("machine_end_beep", False)])
async def test_with_no_message_to_leave_a_machine_is_hung_up_on(verdict, voicemail):
    async with placed(verdict, 3000, voicemail) as (call, calls):
        await call.ended()
    assert (said(calls), len(logged(calls))) == ([NOTICE], 1)


async def test_without_detection_the_call_begins_at_once():
    async with placed("machine_end_beep", 0, detect_machine=False) as (_, calls):
        await asyncio.sleep(2)
    assert (said(calls), logged(calls)) == ([NOTICE, HELLO], [])
