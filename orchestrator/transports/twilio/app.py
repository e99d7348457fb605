"""Twilio's webhooks and its Media Stream, as an ASGI application."""

import dataclasses
import hmac
import logging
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

logger = logging.getLogger("orchestrator")

MAX_WEBHOOK_BYTES = 65_536
"""The size of a Twilio webhook's body. A larger one gets HTTP 413, as does one that takes 10 s."""
MAX_TICKETS = 1000
"""The phone calls that are remembered while they have no stream. Then the oldest is forgotten."""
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
    """Make the ASGI application that answers Twilio's calls. Its voice webhook is `/voice`.

    The functions below are given the webhook's fields, such as `From`, `CallSid` and those of its
    query.

    - `bot` is a `Bot`, or a function from the fields to one.
    - `auth_token` is the Twilio account's. Only HMAC-SHA1 signatures by it are accepted, not those
      by a shared key.
    - `public_url` is the https address at which Twilio reaches this application, with any path.
      Signatures are checked against it, with and without its port or a final slash. The first wrong
      one logs a warning.
    - `log` records the calls.
    - `on_call` is an async function of the open session and the fields. It runs beside the call,
      and is cancelled when the call ends. If it raises, the call ends.
    - `max_calls` is how many calls are served at once. Past it, callers get the busy tone. A call
      takes its place when its stream connects.
    - `idle_ms` is the silence after which a caller is prompted, twice, and then hung up on. The
      bot's own `idle_ms` comes first, and 0 leaves all of this to the bot's policy.
    - `user` makes of the fields the id by which `forget --user` finds the call, and nothing else of
      them is recorded. By default it is `From`, or `To` on an outbound call, so callers who
      withhold their number share one id.
    - `data` makes `session.data` of the fields.
    - `notice` is said by the bot's `tts` in place of Twilio's disclosure, and cannot be
      interrupted. It must tell callers that this is an AI, and what is recorded.
    - `voicemail` is said to an answering machine, for up to 2 minutes. Without it the bot hangs up.
      Like `notice`, it is text or a function of the session.
    - `person` is the number that `Session.ask_for_person` and the policy's route `person` transfer
      to. Without it the bot only announces the handover, and the rest is left to `on_call`.
    - `language` is that of the apology, if the `bot` function fails.

    The `bot` and `data` functions run before the call is answered, and have 5 s in all. They may be
    async, and a plain one runs in a thread.

    The disclosure is in the language of the call's own bot. A stream's ticket is good only for the
    `CallSid` that it was given to.

    Twilio apologizes to the caller and hangs up if one of your functions raises or is late, the
    last place went during the disclosure, a service cannot be reached as the call begins, or a
    realtime provider stays unreachable for 15 s. It also does if the TTS cannot speak the `notice`
    or an apology, a failure takes the route `text`, the session breaks down, or the stream is lost.

    Raises `ConfigError` for a bot that cannot both hear and speak, an empty auth token, a
    `public_url` or `person` of the wrong form, or a language that has no disclosure.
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

    def action(path: str, spoken: Language, **known: str) -> str:
        """It names the language, so that a server that never saw the call can apologize."""
        languages[spoken.code] = spoken
        return f"{url}{path}?{urlencode({'language': spoken.code, **known})}"

    def language_in(fields: Fields) -> Language:
        code = fields.get("language", usual.code)
        found = languages.get(code) or language_of(code)
        return found if found.twilio else usual

    async def ring(fields: Fields) -> list[Element]:
        try:
            if not is_outbound(fields):
                free_place(places)
        except Dropped:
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
                dial = twiml.dial(call.target, action(_DIAL_ENDED, spoken, session=call.session))
                return twiml.say(spoken, call.unsaid) + dial
            if call.closed or call.answerer.is_machine:
                return twiml.hang_up()
        return twiml.apologize(spoken, spoken.cannot_serve)

    async def dial_ended(fields: Fields) -> list[Element]:
        if (status := fields.get("DialCallStatus")) in ("completed", "answered"):
            return twiml.hang_up()
        # The call's own log ended with its stream.
        logger.warning(
            "call %s was not transferred: Twilio reports %r", fields.get("session"), status
        )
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
