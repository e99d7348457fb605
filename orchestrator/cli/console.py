"""`talk --console`: one call on this computer's devices, shown in the terminal."""

import asyncio
import atexit
import os
import sys
from collections.abc import Awaitable
from contextlib import suppress
from io import FileIO

import anyio

from orchestrator.cli.output import FINDING, printable
from orchestrator.cli.render.conversation import Conversation
from orchestrator.errors import ConfigError
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.groups import first_of
from orchestrator.runtime.session import Session
from orchestrator.transports.console.devices import Choice, audio_devices, choose, portaudio_hangs
from orchestrator.transports.console.microphone import feed_microphone
from orchestrator.transports.console.speaker import DeviceSpeaker
from orchestrator.transports.talk.transcript import Transcript
from turn_events.decisions import CloseCall
from turn_events.log.store import Log
from turn_events.threads import DaemonThread

FOLLOW_S = 0.1
MAX_LINE_BYTES = 16_000
"""Bytes in a line typed to `talk --console`."""
PATIENCE_S = 1


def check_devices(bot: Bot, microphone: Choice, speaker: Choice, half_duplex: bool) -> None:
    """Refuse a wrong choice before a log is made or a service is called."""
    if _hears(bot):
        choose(audio_devices(), "microphone", microphone)
    elif microphone is not None or half_duplex:
        option = "--half-duplex" if half_duplex else "--microphone"
        raise ConfigError(f"{option} needs a bot with an `asr` or `realtime`")
    if _speaks(bot):
        choose(audio_devices(), "speaker", speaker)
    elif speaker is not None:
        raise ConfigError("--speaker needs a bot with a `tts` or `realtime`")


async def talk_on_console(
    bot: Bot, log: Log | None, microphone: Choice, speaker: Choice, half_duplex: bool, kept: str
) -> None:
    """Only the devices that the bot has a use for are opened."""
    hears = _hears(bot)
    output = DeviceSpeaker(speaker, bot.sample_rate) if _speaks(bot) else None
    screen = _Screen()
    conversation = Conversation(screen.write)
    try:
        async with Session(bot, speaker=output, log=log) as session:
            transcript = Transcript(session, conversation.show)
            session.subscribe(transcript)
            how = "Speak or type." if hears else "Type a message."
            print(how, printable(kept), "Ctrl+C stops.", file=sys.stderr)
            if bot.realtime and not half_duplex:
                print(
                    "Use headphones or --half-duplex, or the bot answers itself.", file=sys.stderr
                )
            works: list[Awaitable[object]] = [
                anext(session.events(CloseCall), None),
                _type(session, ends_call=not hears),
                screen.closed.wait(),
            ]
            works += (
                [feed_microphone(session, microphone, half_duplex=half_duplex)] if hears else []
            )
            works += [output.watch(), _follow(transcript)] if output else []
            await first_of(*works)
    finally:
        if portaudio_hangs():  # sounddevice's own exit handler would wait for it for ever.
            atexit.register(os._exit, FINDING)
        conversation.end_line()
        await screen.finish()


def _hears(bot: Bot) -> bool:
    return bool(bot.asr or bot.realtime)


def _speaks(bot: Bot) -> bool:
    return bool(bot.tts or bot.realtime)


async def _follow(transcript: Transcript) -> None:
    while True:
        await anyio.sleep(FOLLOW_S)
        transcript.follow_playback()


async def _type(session: Session, *, ends_call: bool) -> None:
    keyboard = DaemonThread("keyboard", 0)
    try:
        while line := await asyncio.wrap_future(keyboard.submit(_read_line)):
            if len(line) > MAX_LINE_BYTES:
                raise ConfigError(f"a typed line may have at most {MAX_LINE_BYTES} bytes")
            if text := line.decode(errors="replace").strip():
                session.user_said(text)
    finally:
        keyboard.shutdown(wait=False)
    await (session.idle() if ends_call else anyio.sleep_forever())


def _read_line() -> bytes:
    """Not from `sys.stdin`: Python aborts at its exit if a thread still holds that one's lock."""
    with suppress(OSError), FileIO(0, closefd=False) as keys:
        return keys.readline(MAX_LINE_BYTES + 1)
    return b""


class _Screen:
    """Writes on a thread, so that a paused terminal or a full pipe does not hold up the call."""

    def __init__(self) -> None:
        self.closed = anyio.Event()
        self._thread = DaemonThread("screen", PATIENCE_S)
        self._error: BaseException | None = None

    def write(self, text: str) -> None:
        self._print(text)

    async def finish(self) -> None:
        await asyncio.wait([self._print("")], timeout=PATIENCE_S)
        self._thread.shutdown(wait=False)
        if self._error:
            raise self._error

    def _print(self, text: str) -> asyncio.Future[None]:
        printed = asyncio.wrap_future(self._thread.submit(print, text, end="", flush=True))
        printed.add_done_callback(self._check)
        return printed

    def _check(self, printed: asyncio.Future[None]) -> None:
        if error := printed.exception():
            self._error = error
            self.closed.set()
