"""The settings that every service on a network takes, and their checks."""

from collections.abc import Collection
from typing import Any, TypedDict

import msgspec

from orchestrator.errors import ConfigError, blaming
from orchestrator.providers.network.messages import Json
from orchestrator.providers.network.secrets import resolve_key

Query = dict[str, list[str]]
_Scalar = str | bool | int | float


class Settings(TypedDict, total=False):
    """The settings that the Gemini, OpenAI, Deepgram and Cartesia providers share.

    Redirects are not followed. Proxy variables apply, `ALL_PROXY` too, except to loopback.
    Certificates are checked against the system's store, or `SSL_CERT_FILE`. Error messages hide the
    key and any secret in the URL.

    Connecting may take 10 s. On a WebSocket, sending may take 20 s and closing 0.5 s. An HTTP
    server may be silent for 120 s. The policy's deadlines normally come first.
    """

    url: str | None
    """A server to use in place of the vendor's. A key is then optional, and the vendor's variable
    is read only if `api_key_env` names it.
    """
    api_key: str | None
    """The key itself. A bot file cannot hold this."""
    api_key_env: str | None
    """The environment variable that holds the key, in place of the vendor's usual one. It must be
    set, even with a `url`.
    """
    options: dict[str, Any] | None
    """More of the service's own fields, merged over those that are sent anyway. `None` removes one.
    """


def checked(
    model: str, default_env: str, reserved: Collection[str], settings: Settings
) -> tuple[str, str | None, str | None, Json]:
    """The model, URL, key and options. `reserved` names the fields that `options` cannot set."""
    if unknown := settings.keys() - Settings.__optional_keys__:
        raise ConfigError(f"there is no setting called {min(unknown)}")
    if not model.strip():
        raise ConfigError("model is empty: name one that the service offers")
    url, named = settings.get("url"), settings.get("api_key_env")
    key = resolve_key(settings.get("api_key"), named, default_env=default_env, url=url)
    fields = dict(settings.get("options") or {})
    if taken := [name for name in reserved if name in fields]:
        raise ConfigError(f"options cannot set {taken[0]}: the provider sets it")
    with blaming("options cannot be sent as JSON", TypeError, ValueError, RecursionError):
        msgspec.json.encode(fields)
    return model.strip(), url, key, fields


def checked_language(language: object) -> str:
    """A code, or "" for no hint."""
    if not isinstance(language, str | None):
        raise ConfigError(f'language must be a code such as "ja", not a {type(language).__name__}')
    return (language or "").strip()


def flat_fields(fields: Json) -> Query:
    """For a query or a form, which repeats a name for each value of a list."""
    flat = {}
    for name, value in fields.items():
        values = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(each, _Scalar) for each in values):
            raise ConfigError(f"options: {name} must be a plain value, or a list of them")
        flat[name] = [str(each).lower() if type(each) is bool else str(each) for each in values]
    return flat
