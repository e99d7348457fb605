"""Twilio's voice webhook and its Media Stream, as an ASGI application."""

import dataclasses
import hmac
import logging
import secrets
from base64 import b64encode
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from urllib.parse import parse_qsl, urlsplit
from xml.etree.ElementTree import Element, SubElement, tostring

import anyio
from msgspec.structs import replace
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router, WebSocketRoute
from starlette.types import ASGIApp
from starlette.websockets import WebSocket

from orchestrator.errors import ConfigError
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.resampling import resampler
from orchestrator.runtime.session import Session
from orchestrator.text.language import Language
from orchestrator.transports.calls.call import (
    MAX_CALLS,
    Kept,
    checked_url,
    converse,
    free_place,
    kept_by,
)
from orchestrator.transports.calls.draining import Drain
from orchestrator.transports.calls.line import Dropped, Line
from orchestrator.transports.serving import BodyTooLarge, read_body
from orchestrator.transports.twilio.stream import RATE, Start, TwilioSpeaker, listen, read_start
from turn_events.log.store import Log

logger = logging.getLogger("orchestrator")

MAX_WEBHOOK_BYTES = 65_536
MAX_TICKETS = 1000
TICKET_S = 60
OPENING_S = 10
IDLE_MS = 10_000

OnPhoneCall = Callable[[Session, Mapping[str, str]], Awaitable[object]]


def _far_number(fields: Mapping[str, str]) -> str:
    return fields.get("To" if fields.get("Direction", "").startswith("outbound") else "From", "")


def _disclosure(language: Language, kept: Kept) -> tuple[str, dict[str, str]]:
    """Its words and voice. Twilio's default voice lacks most languages, and can fail the verb."""
    if language.disclosure is None or "language" not in language.twilio:
        raise ConfigError(
            f"language {language.code} cannot tell callers that they are talking to an AI: "
            "give it a file with [disclosure], and [twilio] with `language`"
        )
    return getattr(language.disclosure, kept), {str(key): it for key, it in language.twilio.items()}


def twilio_app(
    bot: Bot,
    *,
    auth_token: str,
    public_url: str,
    log: Log | None = None,
    on_call: OnPhoneCall | None = None,
    max_calls: int = MAX_CALLS,
    idle_ms: int = IDLE_MS,
    user: Callable[[Mapping[str, str]], str] = _far_number,
) -> ASGIApp:
    """`public_url` is where Twilio reaches this application. Its webhook is `/voice` under that.

    `on_call` runs beside each call with its open session and the webhook's fields, such as `From`
    and `CallSid`, and is cancelled when the call ends. A line on which nobody speaks is prompted
    every `idle_ms` (or the bot's own), and then hung up; 0 leaves that to the bot's policy.
    `user` makes of those fields the id by which `forget` finds the call: by default, their number.

    It raises `ConfigError` for a bot that cannot both hear and speak, an empty auth token, a
    public URL of the wrong form, or a language that has no disclosure.
    """
    if not (bot.realtime or (bot.asr and bot.tts)):
        raise ConfigError("a phone call needs a bot with `realtime`, or with `asr` and `tts`")
    if not auth_token.strip():
        raise ConfigError("the Twilio auth token is empty")
    disclosure, voice = _disclosure(bot.spoken_language, kept_by(log))
    if idle_ms:
        policy = replace(bot.policy, idle_ms=bot.policy.idle_ms or idle_ms, idle_hang_up=True)
        bot = dataclasses.replace(bot, policy=policy)
    bot = bot.at_rate(RATE)
    for rates in ((RATE, bot.input_rate), (bot.sample_rate, RATE)):
        resampler(*rates)  # The first one imports numpy, which would stall the first call.
    url = checked_url(public_url)
    stream_url = f"wss{url.removeprefix('https')}/media"
    signatures, tickets = _Signatures(auth_token.strip()), _Tickets()
    places = anyio.Semaphore(max_calls)

    async def ring(request: Request) -> Response:
        try:
            body = await read_body(request, MAX_WEBHOOK_BYTES, OPENING_S)
        except (BodyTooLarge, TimeoutError, ClientDisconnect):
            return PlainTextResponse("The request is too large or too slow.", 413)
        fields = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
        query = request.scope["query_string"].decode(errors="replace")
        if not signatures.fit(request, f"{url}/voice" + (query and f"?{query}"), fields):
            return PlainTextResponse("The signature is wrong.", 403)
        twiml = Element("Response")
        if places.value:
            SubElement(twiml, "Say", voice).text = disclosure
            stream = SubElement(SubElement(twiml, "Connect"), "Stream", url=stream_url)
            SubElement(stream, "Parameter", name="ticket", value=tickets.issue(dict(fields)))
            SubElement(twiml, "Hangup")
        else:
            SubElement(twiml, "Reject", reason="busy")
        return Response(tostring(twiml, "utf-8", xml_declaration=True), media_type="text/xml")

    async def connect(socket: WebSocket) -> None:
        if not signatures.fit(socket, stream_url):
            return await socket.close()
        await socket.accept()
        line = Line(socket)
        return await line.run(answer(line, Drain.of(socket)))

    async def answer(line: Line, drain: Drain) -> None:
        try:
            with anyio.fail_after(OPENING_S):
                start = await read_start(line)
        except TimeoutError:
            raise Dropped("silent") from None
        fields = tickets.redeem(start)
        async with free_place(places):
            speaker = TwilioSpeaker(bot.sample_rate, line, start.stream_sid)
            session = Session(bot, speaker=speaker, log=log, user=user(fields))
            application = on_call and partial(on_call, session, fields)
            await converse(session, partial(listen, line, session, speaker), application, drain)

    return Router([Route("/voice", ring, methods=["POST"]), WebSocketRoute("/media", connect)])


class _Signatures:
    def __init__(self, auth_token: str) -> None:
        self._key = auth_token.encode()
        self._warned = False

    def fit(
        self, request: HTTPConnection, url: str, fields: Iterable[tuple[str, str]] = ()
    ) -> bool:
        """The URL is the configured one: a proxy changes what the request says of itself."""
        given = request.headers.get("x-twilio-signature", "").encode()
        signed = "".join(name + value for name, value in sorted(set(fields)))
        digests = (hmac.digest(self._key, (it + signed).encode(), "sha1") for it in _forms(url))
        if any(hmac.compare_digest(b64encode(digest), given) for digest in digests):
            return True
        if given and not self._warned:
            self._warned = True
            logger.warning("a Twilio signature is wrong: check the auth token and the public URL")
        return False


def _forms(url: str) -> list[str]:
    """Twilio may sign a URL with or without its port, and a stream's with a slash at the end."""
    parts = urlsplit(url)
    host = parts.netloc.removesuffix(f":{parts.port}")
    return [
        parts._replace(netloc=netloc, path=parts.path + slash).geturl()
        for netloc in (host, f"{host}:{parts.port or 443}")
        for slash in ("", "/")
    ]


class _Tickets:
    """A stream's signature never changes, so each stream also needs a ticket from the webhook."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[float, dict[str, str]]] = {}

    def issue(self, fields: dict[str, str]) -> str:
        now = anyio.current_time()
        recent = list(self._open.items())[1 - MAX_TICKETS :]
        self._open = {ticket: entry for ticket, entry in recent if entry[0] > now}
        ticket = secrets.token_urlsafe()
        self._open[ticket] = now + TICKET_S, fields
        return ticket

    def redeem(self, start: Start) -> dict[str, str]:
        expiry, fields = self._open.pop(start.custom_parameters.get("ticket", ""), (0.0, {}))
        if expiry <= anyio.current_time() or fields.get("CallSid") != start.call_sid:
            raise Dropped("token")
        return fields
