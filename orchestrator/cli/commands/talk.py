"""`talk`: serve a bot to browsers and to Twilio, or talk to it on this computer."""

import asyncio
import os
import socket
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from orchestrator.botfile import load_bot
from orchestrator.cli.arguments import (
    BOT_HELP,
    CALLS_DB,
    Host,
    Port,
    StoreAudio,
    argument,
    db_option,
    option,
)
from orchestrator.cli.files import optional_log
from orchestrator.cli.output import printable
from orchestrator.cli.stopping import run_until_signal
from orchestrator.cli.talk_token import saved_token
from orchestrator.errors import ConfigError
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.extras import need_extra
from orchestrator.transports.console.devices import audio_devices
from turn_events.log.address import Address

TOKEN_VARIABLE = "ORCHESTRATOR_TALK_TOKEN"
TWILIO_VARIABLE = "TWILIO_AUTH_TOKEN"

_BOT = f"{BOT_HELP} [default: a bot that runs on this machine]"
_PUBLIC = "The https address of a proxy or tunnel in front of this server."
_NEW_TOKEN = "Replace the page's token, so that the links printed earlier stop working."
_CONSOLE = "Use this computer's microphone and speaker, with no server."
_DEVICE = "For --console: an index, or part of a name."
_HALF_DUPLEX = "For --console: do not listen while the bot speaks."
_SERVER_OPTIONS = (
    *("port", "host", "public_url", "new_token"),
    *("twilio", "max_calls", "grace", "goodbye"),
)
_DEVICE_OPTIONS = ("microphone", "speaker", "half_duplex")


def talk(
    context: typer.Context,
    bot: Annotated[str | None, argument("BOT", _BOT)] = None,
    port: Port = 8765,
    host: Host = "127.0.0.1",
    public_url: Annotated[str | None, option("URL", _PUBLIC)] = None,
    new_token: Annotated[bool, typer.Option("--new-token", help=_NEW_TOKEN)] = False,
    twilio: Annotated[bool, typer.Option("--twilio", help="Answer phone calls too.")] = False,
    db: Annotated[Address, db_option("calls")] = CALLS_DB,
    audio: StoreAudio = False,
    no_log: Annotated[bool, typer.Option("--no-log", help="Record nothing.")] = False,
    max_calls: Annotated[
        int, option("N", "How many calls at once. Phone calls count apart.", min=1)
    ] = 100,
    grace: Annotated[
        int, option("S", "Seconds that calls go on after SIGTERM.", min=0, max=86_400)
    ] = 15,
    goodbye: Annotated[str | None, option("TEXT", "What is said to those still open then.")] = None,
    console: Annotated[bool, typer.Option("--console", help=_CONSOLE)] = False,
    microphone: Annotated[str | None, option("DEVICE", _DEVICE)] = None,
    speaker: Annotated[str | None, option("DEVICE", _DEVICE)] = None,
    half_duplex: Annotated[bool, typer.Option("--half-duplex", help=_HALF_DUPLEX)] = False,
    devices: Annotated[bool, typer.Option("--devices", help="List the devices, and exit.")] = False,
) -> None:
    """Talk to a bot in a browser, by phone or in the terminal.

    The link that it prints has a token, which lets anyone call. The token stays the same for the
    same bot, folder and public URL: it is kept in turn-orchestrator/talk-tokens, under
    XDG_STATE_HOME or ~/.local/state. To choose it yourself, set ORCHESTRATOR_TALK_TOKEN to 16 to
    200 letters, digits and any of _ . ~ -

    --twilio needs --public-url and TWILIO_AUTH_TOKEN.
    """
    if audio and no_log:
        raise ConfigError("--audio stores audio in the log, so it cannot go with --no-log")
    recorded = f"Calls are recorded in {db}, {'with' if audio else 'without'} audio."
    kept = "Nothing is recorded." if no_log else recorded

    if devices:
        others = (it for it in context.params if it not in ("devices", "console"))
        _refuse(context, others, "cannot go with --devices, which only lists them")
        _print_devices()
        return
    if console:
        _refuse(context, _SERVER_OPTIONS, "is for a server, so it cannot go with --console")
        extras = "console" if bot else "console,local"
        need_extra(extras, "talk --console", "sounddevice", "starlette", "uvicorn", "soxr")
        from orchestrator.cli.console import check_devices, talk_on_console

        async def call() -> None:
            async with optional_log(None if no_log else db, audio) as log:
                await talk_on_console(loaded, log, microphone, speaker, half_duplex, kept)

        loaded = _load(bot)
        check_devices(loaded, microphone, speaker, half_duplex)
        run_until_signal(call)
        return
    _refuse(context, _DEVICE_OPTIONS, "needs --console")
    need_extra("talk" if bot else "talk,local", "talk", "starlette", "uvicorn", "soxr")
    from starlette.routing import Mount, Router

    from orchestrator.transports import listen, serve_calls, talk_app, twilio_app
    from orchestrator.transports.calls.call import checked_url

    public = checked_url(public_url) if public_url else ""
    twilio_key = os.environ.get(TWILIO_VARIABLE, "").strip()
    if twilio and not (public and twilio_key):
        raise ConfigError(f"--twilio needs --public-url, and the auth token in {TWILIO_VARIABLE}")
    own_token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if own_token:
        _refuse(context, ["new_token"], f"cannot replace the token in {TOKEN_VARIABLE}")
    terminated = asyncio.Event()

    async def serve() -> None:
        async with optional_log(None if no_log else db, audio) as log, loaded.services_open():
            app = talk_app(loaded, token=token, log=log, public_url=public, max_calls=max_calls)
            if twilio:
                url = f"{public}/twilio"
                phone = twilio_app(
                    loaded, auth_token=twilio_key, public_url=url, log=log, max_calls=max_calls
                )
                app = Router([Mount("/twilio", phone), Mount("", app)])
            async with serve_calls(app, listener, grace_s=grace, goodbye=goodbye):
                print(*lines, sep="\n", flush=True)
                print(printable(kept), "Ctrl+C stops.", file=sys.stderr)
                await terminated.wait()

    with listen(host, port) as listener:
        address = public or _local_url(listener)
        loaded = _load(bot)
        token = own_token or saved_token(bot, public, renew=new_token)
        shown_token = f"${TOKEN_VARIABLE}" if own_token else token
        lines = [f"Open {address}/#token={shown_token}"]
        lines += [f"Twilio's voice webhook (POST) is {public}/twilio/voice"] * twilio
        run_until_signal(serve, drain=terminated)


def _refuse(context: typer.Context, names: Iterable[str], why: str) -> None:
    """Any of these that was typed, even with its default value."""
    for name in names:
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
            raise ConfigError(f"{'BOT' if name == 'bot' else '--' + name.replace('_', '-')} {why}")


def _print_devices() -> None:
    if not (devices := audio_devices()):
        raise ConfigError("this computer has no microphone or speaker that PortAudio can use")
    for it in devices:
        print(f"{it.role:<10} {it.index:>3}  {printable(it.name)}{' (default)' * it.is_default}")


def _load(bot: str | None) -> Bot:
    from orchestrator.providers.local import default_bot

    return load_bot(bot) if bot else default_bot()


def _local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("::", "::1"):
        return f"http://[::1]:{port}"
    if host != "0.0.0.0" and not host.startswith("127."):
        raise ConfigError(f"--host {host} needs --public-url: a microphone needs https or loopback")
    return f"http://{host.replace('0.0.0.0', '127.0.0.1')}:{port}"
