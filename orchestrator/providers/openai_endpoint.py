"""One endpoint of an OpenAI-compatible HTTP server."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

import httpx2
import msgspec

from orchestrator.providers.http import HttpService
from orchestrator.providers.openai_wire import (
    Problem,
    as_error,
    checked_json,
    checked_model,
    find_key,
    hide_keys,
)
from orchestrator.providers.secrets import safe_url
from orchestrator.providers.wire import UNREADABLE
from orchestrator.runtime.ports import ConfigError, ServiceError

DEFAULT_URL = "https://api.openai.com/v1"
DONE = b"[DONE]"


class Answer(msgspec.Struct, gc=False):
    """Any JSON from the server may be an error, whatever the status was."""

    error: Problem | str | None = None


A = TypeVar("A", bound=Answer)


class OpenAIEndpoint(HttpService):
    """`url` is the server's base, such as http://127.0.0.1:8080/v1."""

    name = "openai"

    def __init__(
        self, path: str, model: str, url: str | None, api_key: str | None, api_key_env: str | None
    ) -> None:
        self.model = checked_model(model)
        super().__init__(url or DEFAULT_URL, find_key(api_key, api_key_env, url))
        self.url = self.url.copy_with(path=self.url.path.rstrip("/").removesuffix(path) + path)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r}, url={safe_url(str(self.url))!r})"

    def explain(self, body: bytes) -> str:
        try:
            # Gemini wraps its error in a list.
            found = msgspec.json.decode(body, type=Answer | tuple[Answer])
            error = (found[0] if isinstance(found, tuple) else found).error
        except UNREADABLE:
            error = None
        return str(as_error(error)) if error else hide_keys(super().explain(body))

    def post_json(
        self, body: Mapping[str, Any], headers: Mapping[str, str] | None = None
    ) -> AbstractAsyncContextManager[httpx2.Response]:
        headers = {"Content-Type": "application/json", **(headers or {})}
        return self.request("POST", self.url, headers, content=msgspec.json.encode(body))


def checked_options(options: dict[str, Any] | None, *reserved: str) -> dict[str, Any]:
    """Extra fields for a request's body, none of them `reserved`."""
    fields = checked_json(options, "options")
    for name in reserved:
        if name in fields:
            raise ConfigError(f"options cannot set {name}: the provider sets it")
    return fields


def read_answer(decoder: msgspec.json.Decoder[A], document: bytes) -> A:
    try:
        answer = decoder.decode(document)
    except UNREADABLE as error:
        raise ServiceError("malformed", f"the answer is not the JSON expected ({error})") from None
    if answer.error:
        raise as_error(answer.error)
    return answer
