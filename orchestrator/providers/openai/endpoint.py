"""One endpoint of an OpenAI-compatible HTTP server."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar, Unpack

import httpx2
import msgspec

from orchestrator.providers.network.http import HttpService
from orchestrator.providers.network.messages import UNREADABLE, Json, decoded, merged
from orchestrator.providers.network.secrets import safe_url
from orchestrator.providers.network.settings import Settings, checked
from orchestrator.providers.openai.protocol import KEY_ENV, Problem, as_error, hide_keys

DEFAULT_URL = "https://api.openai.com/v1"
DONE = b"[DONE]"


class Answer(msgspec.Struct):
    """Any JSON from the server may be an error, whatever the status was."""

    error: Problem | str | None = None


A = TypeVar("A", bound=Answer)


class OpenAIEndpoint(HttpService):
    """`url` is the server's base, such as http://127.0.0.1:8080/v1. `options` go into requests."""

    name = "openai"
    path: str
    reserved: tuple[str, ...]
    """The fields that `options` cannot set."""

    def __init__(self, model: str, **settings: Unpack[Settings]) -> None:
        reserved = ("model", *self.reserved)
        self.model, url, key, self.options = checked(model, KEY_ENV, reserved, settings)
        super().__init__(url or DEFAULT_URL, key)
        base = self.url.path.rstrip("/").removesuffix(self.path)
        self.url = self.url.copy_with(path=base + self.path)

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

    def with_options(self, **fields: object) -> Json:
        """The fields of each request: these, and the user's over them."""
        return merged({"model": self.model, **fields}, self.options, drop_none=True)

    def post_json(
        self, body: Mapping[str, Any], headers: Mapping[str, str] | None = None
    ) -> AbstractAsyncContextManager[httpx2.Response]:
        headers = {"Content-Type": "application/json", **(headers or {})}
        return self.request("POST", self.url, headers, content=msgspec.json.encode(body))


def read_answer(decoder: msgspec.json.Decoder[A], document: bytes) -> A:
    answer = decoded(decoder, document, "answer")
    if answer.error:
        raise as_error(answer.error)
    return answer
