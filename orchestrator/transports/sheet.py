"""Cue sheets: a scripted caller, one JSON object a line."""

import mimetypes
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated

import anyio
import msgspec
from msgspec import Meta, Struct

from orchestrator.core.policy import DAY_MS
from orchestrator.errors import ConfigError, ServiceError
from orchestrator.ledger.ledger import Ledger
from orchestrator.runtime.arguments import MAX_TEXT_CHARS
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.extras import need_extra
from orchestrator.runtime.files import json_lines
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.ports import Image, Samples, Speaker
from orchestrator.runtime.resampling import recording_resampler
from orchestrator.runtime.session import MAX_MEDIA_BYTES, Session
from orchestrator.transports.wav import read_wav
from turn_events.base import Purpose
from turn_events.decisions import TurnOpened
from turn_events.log.store import Log

MAX_LINES = 100_000
"""The lines of a cue sheet. A longer one is refused before the call begins."""
FRAME_MS = 20
# Voice detectors end a turn on silence, so a recording is followed by some.
TRAILING_SILENCE_MS = 1000

_Text = Annotated[str, Meta(max_length=MAX_TEXT_CHARS)]
_ACTIONS = ("cue", "user", "say", "flush", "interrupt", "audio", "image", "hang_up")


class _Fields(Struct, forbid_unknown_fields=True):
    at_ms: Annotated[float, Meta(ge=0, le=DAY_MS)] | None = None
    cue: _Text | None = None
    purpose: Purpose | None = None
    user: _Text | None = None
    say: _Text | None = None
    flush: str | bool | None = None
    interrupt: bool | None = None
    audio: _Text | None = None
    image: _Text | None = None
    hang_up: str | bool | None = None


class Line(Struct):
    fields: _Fields
    file: Path | None = None
    media: Samples | Image | None = None


def read_sheet(path: Path, bot: Bot) -> tuple[Bot, list[Line]]:
    """Read and check a whole sheet, with the files that it names, before any of it is played.

    The bot comes back set to hear at the rate of the sheet's first recording.

    A bad line raises `ConfigError`, which names it.
    """
    lines: list[Line] = []
    audio: dict[Path, Samples] = {}
    image = cache(_image)
    for number, text in json_lines(path):
        try:
            if len(lines) == MAX_LINES:
                raise ConfigError(f"a sheet may have at most {MAX_LINES} lines")
            fields = msgspec.json.decode(text, type=_Fields)
            _check(fields, bot)
            lines.append(Line(fields))
            if name := fields.audio or fields.image:
                file = lines[-1].file = path.parent / name
                if fields.audio and file not in audio:
                    recording = read_wav(file)
                    bot = bot if audio else replace(bot, mic_rate=recording.rate)
                    audio[file] = _fitted(recording, file, bot)
                lines[-1].media = audio[file] if fields.audio else image(file)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise ConfigError(f"{path}, line {number}: {error}".replace("`$.", "`")) from None
    if not lines:
        raise ConfigError(f"{path}: the sheet is empty")
    return bot, lines


def _check(fields: _Fields, bot: Bot) -> None:
    given = [action for action in _ACTIONS if getattr(fields, action) not in (None, False)]
    if len(given) != 1:
        raise ConfigError(f"a line needs exactly one of {', '.join(_ACTIONS)}; it has {len(given)}")
    if given[0] not in ("flush", "hang_up") and not str(getattr(fields, given[0])).strip():
        raise ConfigError(f"`{given[0]}` is blank")
    if fields.purpose and not fields.cue:
        raise ConfigError("`purpose` goes only with `cue`")
    if (fields.say or isinstance(fields.hang_up, str)) and bot.realtime and not bot.tts:
        raise ConfigError("fixed speech needs a [tts] in the bot")
    if fields.audio and not (bot.realtime or bot.asr):
        raise ConfigError("`audio` needs [realtime] or [asr] in the bot")
    if fields.image and not bot.realtime:
        raise ConfigError("`image` needs [realtime] in the bot")


def _fitted(audio: Samples, path: Path, bot: Bot) -> Samples:
    if not bot.needs_mic_rate or audio.rate == bot.input_rate:
        return audio
    need_extra("audio", f"resampling {path} from {audio.rate} to {bot.input_rate} Hz", "soxr")
    return Samples(
        recording_resampler(audio.rate, bot.input_rate)(audio.pcm, last=True), bot.input_rate
    )


def _image(path: Path) -> Image:
    mime_type = mimetypes.guess_type(path.name)[0] or ""
    if not mime_type.startswith("image/"):
        raise ConfigError(f"{path}: its name is not that of an image, such as frame.jpg")
    try:
        if path.stat().st_size > MAX_MEDIA_BYTES:
            raise ConfigError(f"{path}: an image may have at most {MAX_MEDIA_BYTES} bytes")
        return Image(path.read_bytes(), mime_type)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None


async def run_sheet(
    bot: Bot,
    lines: list[Line],
    *,
    speaker: Speaker | None = None,
    log: Log | None = None,
    user: str = "",
) -> Ledger:
    """Play a sheet as a call of its own, and give its turns. A refusal is among its faults.

    Cancelling it ends the call and completes its log.
    """
    session = Session(bot, speaker=speaker, log=log, user=user)
    ledger = Ledger(bot.first_event(session.id))
    session.subscribe(ledger.feed)
    try:
        async with session:
            await _play(session, lines)
    except ServiceError:
        if not ledger.faults:
            raise
    return ledger


async def _play(session: Session, lines: list[Line]) -> None:
    """Act out each line in turn, and return when every turn has finished."""
    began, speaking = anyio.current_time(), anyio.CancelScope()
    for stage in _stages(lines):
        async with task_group() as group:
            for line in stage:
                if (due := began + (line.fields.at_ms or 0) / 1000) > anyio.current_time():
                    await anyio.sleep_until(due)
                if isinstance(line.media, Samples):
                    speaking.cancel()  # There is one microphone.
                    speaking = anyio.CancelScope()
                    group.start_soon(_speak, session, line.media, speaking)
                else:
                    await _act(session, line)
        await session.idle()


def _stages(lines: list[Line]) -> list[list[Line]]:
    """A line with no time begins a stage, whose timed lines may be listed in any order."""
    stages: list[list[Line]] = [[]]
    for line in lines:
        if line.fields.at_ms is None:
            stages.append([])
        stages[-1].append(line)
    return [sorted(stage, key=lambda line: line.fields.at_ms or 0) for stage in stages]


async def _act(session: Session, line: Line) -> None:
    fields = line.fields
    if isinstance(line.media, Image):
        session.see(line.media.data, line.media.mime_type)
    elif fields.cue:
        session.cue(fields.cue, fields.purpose or "chat")
    elif fields.user:
        session.user_said(fields.user)
    elif fields.say:
        session.say(fields.say)
    elif fields.interrupt:
        session.interrupt()
    elif fields.flush not in (None, False):
        session.flush_scene(fields.flush if isinstance(fields.flush, str) else "")
    else:
        await session.hang_up(fields.hang_up.strip() if isinstance(fields.hang_up, str) else "")


async def _speak(session: Session, audio: Samples, scope: anyio.CancelScope) -> None:
    """Play a recording into the microphone in real time, and wait for its answer to begin."""
    size = audio.rate * FRAME_MS // 1000 * 2
    pcm = audio.pcm + bytes(size * TRAILING_SILENCE_MS // FRAME_MS)
    with scope, closing(session.events(TurnOpened)) as opened:
        began = anyio.current_time()
        for at in range(0, len(pcm), size):
            await anyio.sleep_until(began + at / 2 / audio.rate)
            session.hear(pcm[at : at + size], audio.rate)
        session.end_audio()
        with anyio.move_on_after(session.bot.policy.chat_ms / 1000):
            await anext(opened)
