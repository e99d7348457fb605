"""Checks what an application gives a `Session`, so that an error is raised where it was made."""

import re

import msgspec

from orchestrator.core.keypad import MOST_KEYS
from orchestrator.core.policy import DAY_MS
from orchestrator.errors import ConfigError
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.loggable import storable
from orchestrator.text.chunker import Chunker
from turn_events.base import Input
from turn_events.codec import encode
from turn_events.inputs import AppEvent, KeysWanted, Rules

MAX_TEXT_CHARS = 1_000_000
"""The length of a cue, a typed utterance or fixed speech. A longer one raises `ValueError`."""
MAX_PATIENCE_MS = 20_000
"""The largest `patience_ms` of `Session.say` and `cue`. More raises `ValueError`."""
MAX_KEYS_TIMEOUT_MS = 120_000
"""The largest `timeout_ms` of `Session.read_keys`. More raises `ValueError`."""

_EVENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def as_stored(event: Input) -> Input:
    """The event as the log would give it back, or `ValueError` if the log could not."""
    return msgspec.json.decode(encode(event), type=type(event))


def checked(text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"text must be a str, not {type(text).__name__}")
    if not text.strip() or len(text) > MAX_TEXT_CHARS:
        raise ValueError(f"text must not be blank, and may have {MAX_TEXT_CHARS} characters")
    return storable(text)


def chunks(text: str) -> tuple[str, ...]:
    chunker = Chunker()
    return *chunker.feed(checked(text)), *chunker.finish()


def rules(bot: Bot, interruptible: bool, grace_ms: int, patience_ms: int) -> Rules | None:
    _check_range("grace_ms", grace_ms, 0, DAY_MS)
    _check_range("patience_ms", patience_ms, 0, MAX_PATIENCE_MS)
    if patience_ms and bot.realtime:
        raise ConfigError("patience_ms needs a cascade: a realtime provider ends the user's turns")
    made = Rules(protected_ms=grace_ms if interruptible else DAY_MS, patience_ms=patience_ms)
    return made if made != Rules() else None


def keys_wanted(count: int, timeout_ms: int, secret: bool) -> KeysWanted:
    _check_range("count", count, 0, MOST_KEYS)
    _check_range("timeout_ms", timeout_ms, 1, MAX_KEYS_TIMEOUT_MS)
    return KeysWanted(count, timeout_ms, bool(secret))


def app_event(name: str, data: object) -> AppEvent:
    if not (isinstance(name, str) and _EVENT_NAME.fullmatch(name)):
        raise ValueError("an event's name is 1 to 64 ASCII letters, digits, _, . or -")
    return AppEvent(name, checked(msgspec.json.encode(data).decode()))


def _check_range(name: str, number: int, least: int, most: int) -> None:
    if type(number) is not int or not least <= number <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {number!r}")
