"""Finding a service's key, and keeping keys and URLs' secrets out of messages."""

import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import quote, unquote, urlsplit

from orchestrator.errors import ConfigError

MAX_MESSAGE_CHARS = 400
"""A service's error message is cut to this many characters."""
HIDDEN = "[hidden]"

Scrub = Callable[[str], str]

# Names that are safe to show. Keys have mixed case, hyphens or long unbroken runs.
_PLAIN_NAME = re.compile(r"[A-Z0-9]{1,15}(_+[A-Z0-9]{1,15})*|[a-z]{1,15}(_[a-z]{1,15})*")
_HEADER_VALUE = re.compile(r"[!-~]+")
_TELLING_CHARS = 12
_WORD_CHARS = 6
_MISSING = ContextVar[list[str] | None]("missing keys", default=None)


@contextmanager
def keys_optional() -> Iterator[list[str]]:
    """Let providers be made without their keys, for a rerun that will not use them all.

    Import or load your bot in this block. It gives the names of the variables that were not set.
    """
    missing: list[str] = []
    token = _MISSING.set(missing)
    try:
        yield missing
    finally:
        _MISSING.reset(token)


def resolve_key(
    api_key: str | None, api_key_env: str | None, *, default_env: str = "", url: str | None
) -> str | None:
    """The key to send. `url` is the user's own, if any: such a server may need no key.

    `default_env` is read only without a `url`, so a vendor's key goes nowhere else unasked. A
    variable that is named must be set.
    """
    if key := (api_key or "").strip():
        return _checked(key, "api_key")
    name = (api_key_env or "").strip() or (None if url else default_env)
    if name is None:
        return None
    plain = _PLAIN_NAME.fullmatch(name)
    if key := os.environ.get(name, "").strip():
        return _checked(key, name if plain else "the variable that api_key_env names")
    if plain and (missing := _MISSING.get()) is not None:
        missing.append(name)
        return None
    if plain:
        raise ConfigError(f"no API key: set the environment variable {name}")
    raise ConfigError(
        "api_key_env names no environment variable that is set: "
        f"it takes a name such as {default_env or 'API_KEY'}, not the key itself"
    )


def _checked(key: str, source: str) -> str:
    if not _HEADER_VALUE.fullmatch(key):
        raise ConfigError(
            f"the key in {source} holds a space, a line break or a character that is not ASCII"
        )
    return key


def safe_url(url: str) -> str:
    """`url` without its user, password, query and fragment."""
    try:
        parts = urlsplit(url)
        _ = parts.port  # A password with a "/" in it reads as a bad port.
    except ValueError:
        return "an invalid URL"
    if not parts.hostname:
        return "an invalid URL"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def scrubber(key: str | None = None, url: str | None = None, *other_keys: str) -> Scrub:
    """A function that makes any text fit to log: no secrets, one line, a bounded length."""
    found = [key or "", *other_keys, *_url_secrets(url or "")]
    forms = {form for text in found for form in (text, unquote(text), quote(text, safe=""))}
    patterns = [_pattern(form) for form in sorted(forms, key=len, reverse=True) if form.strip()]
    secret = re.compile("|".join(patterns) or "(?!)")

    def scrub(text: str) -> str:
        start = secret.sub(HIDDEN, text)[: 8 * MAX_MESSAGE_CHARS]
        line = " ".join("".join(c if c.isprintable() else " " for c in start).split())
        return line if len(line) <= MAX_MESSAGE_CHARS else line[: MAX_MESSAGE_CHARS - 1] + "…"

    return scrub


def _url_secrets(url: str) -> list[str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return [url]
    login = parts.netloc.rpartition("@")[0]
    basic_auth = b64encode(unquote(login).encode(errors="replace")).decode()
    values = [pair.split("=", 1)[-1] for pair in parts.query.split("&")]
    return [*login.split(":", 1), basic_auth, *values, parts.fragment]


def _pattern(secret: str) -> str:
    if len(secret) < _WORD_CHARS:  # Hiding a "1" inside "1007" would ruin the message.
        return rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])"
    if len(secret) <= _TELLING_CHARS:
        return re.escape(secret)
    # A server may quote a secret cut short, as in a close frame's 123 bytes.
    return rf"{re.escape(secret)}|{re.escape(secret[:_TELLING_CHARS])}\S*"
