"""The page and its WebSocket, as an ASGI application."""

import hmac
import re
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from string import Template
from typing import NamedTuple
from urllib.parse import urlsplit

import anyio
from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router, WebSocketRoute
from starlette.types import ASGIApp
from starlette.websockets import WebSocket

from orchestrator.errors import ConfigError
from orchestrator.runtime.bot import Bot, DefaultRate
from orchestrator.runtime.session import Session
from orchestrator.text.language import Language, base_code, language_of
from orchestrator.transports.calls.call import MAX_CALLS, checked_url, free_place, kept_by
from orchestrator.transports.calls.draining import Drain
from orchestrator.transports.calls.line import Dropped, Line
from orchestrator.transports.calls.making import Maker, bot_for, made, making
from orchestrator.transports.talk.erasing import Eraser, new_receipt, session_of
from orchestrator.transports.talk.page import OnCall, PageCall, PageSpeaker
from turn_events.log.store import Log

SUBPROTOCOL = "talk.v1"

_TOKEN = re.compile(r"[A-Za-z0-9_.~-]{16,200}")
_USER = re.compile(r"[A-Za-z0-9_-]{1,64}")
_LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?")
_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Permissions-Policy": "microphone=(self), camera=()",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _offered(connection: HTTPConnection, name: str) -> str:
    """A page can set no header but the subprotocols, and URLs get logged. Each is `name.value`."""
    offers = (offer.partition(".") for offer in connection.scope["subprotocols"])
    return next((value for key, _, value in offers if key == name), "")


def _browser_id(connection: HTTPConnection) -> str:
    """The id that the page keeps in its browser, and shows. It proves nothing."""
    return user if _USER.fullmatch(user := _offered(connection, "user")) else ""


def talk_app(
    bot: Bot | Maker[HTTPConnection, Bot],
    *,
    token: str,
    log: Log | None = None,
    public_url: str | None = None,
    on_call: OnCall | None = None,
    max_calls: int = MAX_CALLS,
    user: Callable[[HTTPConnection], str] = _browser_id,
    data: Maker[HTTPConnection, object] | None = None,
    language: str | Language = "en",
) -> ASGIApp:
    """An ASGI application that serves the call page and takes its calls.

    Mount it under any prefix, and give visitors the link `PREFIX/#token=TOKEN`.

    - `bot` is a `Bot`, or a function from Starlette's `HTTPConnection` to that call's own bot.
    - `token` lets a visitor call. It has 16 to 200 letters, digits and `_.~-`.
    - `log` is a log from `open_log`. Without one nothing is recorded. The page tells visitors
      whether it keeps words, words and sound, or nothing.
    - `public_url` is the `https` address that visitors use. Without one, only loopback names are
      answered.
    - `on_call` is an async function that runs beside each call with its open `Session`, to greet,
      cue, hand over or hang up. It is cancelled when the call ends. If it raises, the call ends.
      Without one, the bot tells a visitor who asks for a person that nobody is available, unless
      you have set its `person` message.
    - `max_calls` is how many calls may be open at once.
    - `user` is a function from the connection to the id by which `forget` finds the call, such as
      the account of your own login. The default is the browser's own id, which proves nothing.
    - `data` is a function from the connection to `session.data`.
    - `language` is the page's if `bot` is a function, since the page is read before a bot is made.

    The `bot` and `data` functions run once the token has been checked. They may be plain or async,
    and have 5 s in all. If one raises or takes longer, that is logged, and the page says that the
    service failed.

    It raises `ConfigError` for a token or a public URL of the wrong form.
    """
    if not _TOKEN.fullmatch(token):
        raise ConfigError("a token is 16 to 200 ASCII letters, digits and any of _ . ~ -")
    site = _Site(public_url)
    identifies = log is not None and user is _browser_id
    page = _Page.of(bot) if isinstance(bot, Bot) else _Page(language_of(language).code)
    edition = f"{kept_by(log)}-{page.speaker_rate:d}-{page.mic_rate:d}"
    content = _content(page, log, edition, identifies=identifies)
    places = anyio.Semaphore(max_calls)
    fit = _unattended if on_call is None else lambda bot: bot
    shared = fit(bot) if isinstance(bot, Bot) else None

    def is_token(given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), token.encode())

    eraser = None if log is None else Eraser(log, is_token)

    async def erase(request: Request) -> Response:
        if eraser and site.has_host(request) and site.has_origin(request):
            return await eraser.answer(request)
        return PlainTextResponse("Not Found", 404)

    async def serve_file(request: Request) -> Response:
        name = request.path_params["name"] or "index.html"
        if not site.has_host(request):
            return PlainTextResponse("This host name is not the server's public URL.", 421)
        if name not in content:
            return PlainTextResponse("Not Found", 404)
        return Response(content[name], 200, _HEADERS, _MEDIA_TYPES[name.rpartition(".")[2]])

    async def admit(socket: WebSocket, line: Line) -> None:
        if not is_token(_offered(socket, "token")):
            raise Dropped("token")
        # A page from before a restart may have told its user that nothing is recorded.
        if _offered(socket, "edition") not in ("", edition):
            raise Dropped("outdated")
        if (drain := Drain.of(socket)).begun.is_set():
            raise Dropped("busy")
        async with free_place(places):
            with making():
                own = shared or fit(await bot_for(bot, socket))
                speaker = PageSpeaker(own.sample_rate, page.speaker_rate, line)
                own_data = await made(data, socket) if data else None
                session = Session(own, speaker=speaker, log=log, user=user(socket), data=own_data)
            if receipt := "" if log is None else new_receipt():
                session.id = session_of(receipt)
            mic_rate = page.mic_rate or own.input_rate
            await PageCall(session, speaker, line, mic_rate, receipt).run(on_call, drain)

    async def answer(socket: WebSocket) -> None:
        offered = SUBPROTOCOL in socket.scope.get("subprotocols", ())
        if not (offered and site.has_host(socket) and site.has_origin(socket)):
            return await socket.close()
        # A page cannot read why a handshake failed, but it can read why a socket was closed.
        await socket.accept(SUBPROTOCOL)
        line = Line(socket)
        return await line.run(admit(socket, line))

    return Router(
        [
            WebSocketRoute("/call", answer),
            Route("/erase", erase, methods=["POST"]),
            Route("/{name:path}", serve_file),
        ]
    )


def _unattended(bot: Bot) -> Bot:
    """No `on_call` will fetch a person, so the bot must not promise one, unless it is told to."""
    nobody = bot.spoken_language.not_transferred or bot.message("trouble")
    return replace(bot, messages={"person": nobody, **bot.messages})


class _Page(NamedTuple):
    """What the page is told before any call."""

    language: str
    speaker_rate: int = DefaultRate.VOICE
    mic_rate: int = DefaultRate.MICROPHONE

    @staticmethod
    def of(bot: Bot) -> "_Page":
        mic_rate = bot.input_rate if bot.asr or bot.realtime else 0
        return _Page(bot.spoken_language.code, bot.sample_rate, mic_rate)


class _Site:
    """The Host check stops DNS rebinding, and the Origin check stops other sites' pages."""

    def __init__(self, public_url: str | None) -> None:
        public = urlsplit(checked_url(public_url)) if public_url else None
        self._host = public and public.netloc.lower().removesuffix(":443")
        self._origin = public and f"https://{self._host}"

    def has_host(self, connection: HTTPConnection) -> bool:
        host = connection.headers.get("host", "").lower()
        return bool(_LOOPBACK.fullmatch(host)) or host.removesuffix(":443") == self._host

    def has_origin(self, connection: HTTPConnection) -> bool:
        host, origin = (connection.headers.get(name, "").lower() for name in ("host", "origin"))
        local = _LOOPBACK.fullmatch(host) and origin in (f"http://{host}", f"https://{host}")
        return bool(local) or origin == self._origin


def _content(page: _Page, log: Log | None, edition: str, *, identifies: bool) -> dict[str, str]:
    static = files("orchestrator.transports.talk") / "static"
    content = {
        file.name: file.read_text(encoding="utf-8")
        for file in static.iterdir()
        if file.name.rpartition(".")[2] in _MEDIA_TYPES
    }
    content["index.html"] = Template(content["index.html"]).substitute(
        language="ja" if base_code(page.language) == "ja" else "en",  # The page has two.
        kept=kept_by(log),
        speaker_rate=int(page.speaker_rate),
        mic_rate=int(page.mic_rate),
        edition=edition,
        identifies="yes" if identifies else "no",
    )
    return content
