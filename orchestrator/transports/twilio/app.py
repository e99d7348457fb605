"""Twilio's webhooks and its Media Stream, as an ASGI application."""

import dataclasses
import hmac
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import parse_qsl, urlencode
from xml.etree.ElementTree import Element

import anyio
from msgspec.structs import replace
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router, WebSocketRoute
from starlette.types import ASGIApp
from starlette.websockets import WebSocket

from orchestrator.errors import ConfigError, blaming, check_takes
from orchestrator.runtime.bot import Bot, DefaultRate
from orchestrator.runtime.resampling import resampler
from orchestrator.text.language import Language, language_of
from orchestrator.transports.calls.call import MAX_CALLS, checked_url, free_place, kept_by
from orchestrator.transports.calls.draining import ONGOING, Drain
from orchestrator.transports.calls.line import Dropped, Line
from orchestrator.transports.calls.making import Maker, bot_for, made, making
from orchestrator.transports.serving import BodyTooLarge, read_body
from orchestrator.transports.twilio import twiml
from orchestrator.transports.twilio.call import (
    Conduct,
    OnPhoneCall,
    TwilioCall,
    Words,
    far_number,
    is_outbound,
)
from orchestrator.transports.twilio.dialling import VERDICT_PATH, dialable
from orchestrator.transports.twilio.signatures import Signatures
from orchestrator.transports.twilio.stream import RATE, Start, read_start
from turn_events.log.store import Log

MAX_WEBHOOK_BYTES = 65_536
MAX_TICKETS = 1000
TICKET_S = 60
OPENING_S = 10
FOLLOW_S = 3
IDLE_MS = 10_000

_STREAM_ENDED = f"{ONGOING}/stream-ended"
_DIAL_ENDED = f"{ONGOING}/dial-ended"

Fields = Mapping[str, str]
Webhook = Callable[[Fields], Awaitable[list[Element]]]


def twilio_app(
    bot: Bot | Maker[Fields, Bot],
    *,
    auth_token: str,
    public_url: str,
    log: Log | None = None,
    on_call: OnPhoneCall | None = None,
    max_calls: int = MAX_CALLS,
    idle_ms: int = IDLE_MS,
    user: Callable[[Fields], str] = far_number,
    data: Maker[Fields, object] | None = None,
    notice: Words | None = None,
    voicemail: Words = "",
    person: str = "",
    language: str | Language = "en",
) -> ASGIApp:
    """`public_url` is where Twilio reaches this application. Its webhook is `/voice` under that.

    `on_call` runs beside each call with its open session and the webhook's fields, such as `From`
    and `CallSid`, and is cancelled when the call ends. A line on which nobody speaks is prompted
    every `idle_ms` (or the bot's own), and then hung up; 0 leaves that to the bot's policy.
    `user` makes of those fields the id by which `forget` finds the call: by default, their number.
    `data`, and `bot` if it is a function, make of them the call's own. `language` is that of the
    apology if no bot could be made.

    The bot says `notice` in place of Twilio's disclosure, and `voicemail` to an answering machine.
    Each is text, or a function of the session. The route `person` transfers to that number.

    It raises `ConfigError` for a bot that cannot both hear and speak, an empty auth token, a
    public URL or `person` of the wrong form, or a language that has no disclosure.
    """
    if not auth_token.strip():
        raise ConfigError("the Twilio auth token is empty")
    if isinstance(notice, str) and not notice.strip():
        raise ConfigError("`notice` is blank: callers must be told that they are talking to an AI")
    check_takes("on_call", on_call, "session", "fields")
    check_takes("data", data, "fields")
    check_takes("user", user, "fields")
    with blaming("`person`", ValueError):
        person = person and dialable(person)
    conduct = Conduct(log=log, on_call=on_call, notice=notice, voicemail=voicemail, person=person)
    shared = _for_phone(bot, conduct, idle_ms) if isinstance(bot, Bot) else None
    usual = shared.spoken_language if shared else language_of(language)
    twiml.check_language(usual, discloses=False)
    resampler(RATE, DefaultRate.MICROPHONE)  # The first imports numpy, which would stall a call.
    url = checked_url(public_url)
    stream_url = f"wss{url.removeprefix('https')}/media"
    signatures, calls = Signatures(auth_token.strip()), _Calls()
    places = anyio.Semaphore(max_calls)
    languages = {usual.code: usual}

    def webhook(path: str, answer: Webhook) -> Route:
        async def serve(request: Request) -> Response:
            try:
                body = await read_body(request, MAX_WEBHOOK_BYTES, OPENING_S)
            except (BodyTooLarge, TimeoutError, ClientDisconnect):
                return PlainTextResponse("The request is too large or too slow.", 413)
            form = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
            query = request.scope["query_string"].decode(errors="replace")
            if not signatures.fit(request, url + path + (query and f"?{query}"), form):
                return PlainTextResponse("The signature is wrong.", 403)
            verbs = await answer(dict(parse_qsl(query, keep_blank_values=True) + form))
            return Response(twiml.document(verbs), media_type="text/xml")

        return Route(path, serve, methods=["POST"])

    def action(path: str, spoken: Language) -> str:
        """It names the language, so that a server that never saw the call can apologize."""
        languages[spoken.code] = spoken
        return f"{url}{path}?{urlencode({'language': spoken.code})}"

    def language_in(fields: Fields) -> Language:
        code = fields.get("language", usual.code)
        found = languages.get(code) or language_of(code)
        return found if found.twilio else usual

    async def ring(fields: Fields) -> list[Element]:
        if not places.value and not is_outbound(fields):
            return twiml.busy()
        call, spoken = calls.add(TwilioCall(fields, conduct)), usual
        try:
            with making():
                call.bot = shared or _for_phone(await bot_for(bot, fields), conduct, idle_ms)
                spoken = call.bot.spoken_language
                call.data = await made(data, fields) if data else None
                call.user = user(fields)
        except Dropped:
            return twiml.apologize(spoken, spoken.cannot_serve)
        opening = twiml.disclose(spoken, kept_by(log)) if notice is None else []
        return opening + twiml.connect(stream_url, call.ticket, action(_STREAM_ENDED, spoken))

    async def judged(fields: Fields) -> list[Element]:
        if call := calls.find(fields):
            call.answerer.judge(fields.get("AnsweredBy", ""))
        return []

    async def stream_ended(fields: Fields) -> list[Element]:
        spoken = language_in(fields)
        if call := calls.find(fields):
            call.followed.set()
            if call.target:
                dial = twiml.dial(call.target, action(_DIAL_ENDED, spoken))
                return twiml.say(spoken, call.unsaid) + dial
            if call.closed or call.answerer.is_machine:
                return twiml.hang_up()
        return twiml.apologize(spoken, spoken.cannot_serve)

    async def dial_ended(fields: Fields) -> list[Element]:
        if fields.get("DialCallStatus") in ("completed", "answered"):
            return twiml.hang_up()
        spoken = language_in(fields)
        return twiml.apologize(spoken, spoken.not_transferred)

    async def connect(socket: WebSocket) -> None:
        if not signatures.fit(socket, stream_url):
            return await socket.close()
        await socket.accept()
        line, call = Line(socket), None

        async def answer() -> None:
            nonlocal call
            try:
                with anyio.fail_after(OPENING_S):
                    start = await read_start(line)
            except TimeoutError:
                raise Dropped("silent") from None
            call = calls.redeem(start)
            async with free_place(places):
                await call.run(line, start.stream_sid, Drain.of(socket))

        try:
            await line.run(answer())
        finally:
            if call:
                calls.release(call)
        if call and Drain.of(socket).begun.is_set():
            with anyio.move_on_after(FOLLOW_S):  # A server that is stopping stays to be asked.
                await call.followed.wait()
        return None

    return Router(
        [
            webhook("/voice", ring),
            webhook(VERDICT_PATH, judged),
            webhook(_STREAM_ENDED, stream_ended),
            webhook(_DIAL_ENDED, dial_ended),
            WebSocketRoute("/media", connect),
        ]
    )


def _for_phone(bot: Bot, conduct: Conduct, idle_ms: int) -> Bot:
    if not (bot.realtime or (bot.asr and bot.tts)):
        raise ConfigError("a phone call needs a bot with `realtime`, or with `asr` and `tts`")
    if conduct.notice is not None and not bot.tts:
        raise ConfigError("`notice` needs a `tts`, which a realtime bot may also have")
    twiml.check_language(bot.spoken_language, discloses=conduct.notice is None)
    if idle_ms:
        policy = replace(bot.policy, idle_ms=bot.policy.idle_ms or idle_ms, idle_hang_up=True)
        bot = dataclasses.replace(bot, policy=policy)
    return bot.at_rate(RATE)


class _Calls:
    """By `CallSid`: each call with a stream, and for `TICKET_S` before and after that."""

    def __init__(self) -> None:
        self._streaming: dict[str, TwilioCall] = {}
        self._waiting: dict[str, tuple[float, TwilioCall]] = {}

    def add(self, call: TwilioCall) -> TwilioCall:
        now = anyio.current_time()
        recent = list(self._waiting.items())[1 - MAX_TICKETS :]
        self._waiting = {sid: entry for sid, entry in recent if entry[0] > now}
        self._waiting[call.sid] = now + TICKET_S, call
        return call

    def find(self, fields: Fields) -> TwilioCall | None:
        sid = fields.get("CallSid", "")
        return self._waiting_call(sid) or self._streaming.get(sid)

    def redeem(self, start: Start) -> TwilioCall:
        """A stream's signature never changes, so it also needs a ticket from the webhook."""
        call = self._waiting_call(start.call_sid)
        given = start.custom_parameters.get("ticket", "")
        if not (call and call.ticket and hmac.compare_digest(given.encode(), call.ticket.encode())):
            raise Dropped("token")
        call.ticket = ""
        del self._waiting[call.sid]
        self._streaming[call.sid] = call
        return call

    def release(self, call: TwilioCall) -> None:
        if self._streaming.get(call.sid) is call:
            del self._streaming[call.sid]
        if call.sid not in self._waiting:  # The application may have sent it to the webhook again.
            self.add(call)

    def _waiting_call(self, sid: str) -> TwilioCall | None:
        expiry, call = self._waiting.get(sid, (0.0, None))
        return call if expiry > anyio.current_time() else None
