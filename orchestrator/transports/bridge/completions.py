"""OpenAI's chat completions, as far as the bridge reads and writes them."""

import time
import uuid
from collections.abc import AsyncIterator
from typing import Any, get_args

import msgspec
from msgspec import Struct

from orchestrator.transports.bridge.answer import Refusal
from turn_events.base import Purpose


class _Part(Struct):
    text: str | None = None


class _Message(Struct):
    role: str
    content: str | list[_Part] | None = None


class _Body(Struct):
    messages: list[_Message]
    stream: bool | None = None
    model: Any = None
    metadata: Any = None


class Chat(Struct):
    """`text` is the user's latest message. What the body does not give is empty."""

    text: str
    stream: bool
    model: str
    purpose: Purpose | None


_BODIES = msgspec.json.Decoder(_Body)


def read_chat(body: bytes, max_chars: int) -> Chat:
    """A client may have uses of its own for `metadata`, so an unknown purpose there is no error."""
    try:
        chat = _BODIES.decode(body.decode("utf-8-sig"))
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Refusal(400, "invalid_body", f"the body is not a chat request: {error}") from None
    said = next((it.content for it in reversed(chat.messages) if it.role.lower() == "user"), None)
    text = said if isinstance(said, str) else "\n".join(it.text for it in said or () if it.text)
    if not text.strip():
        raise Refusal(400, "no_input", "`messages` must have a user's message, the last with text")
    if len(text) > max_chars:
        raise Refusal(413, "input_too_long", f"a message may have {max_chars} characters")
    purpose = chat.metadata.get("purpose") if isinstance(chat.metadata, dict) else None
    model = chat.model if isinstance(chat.model, str) else ""
    return Chat(text, bool(chat.stream), model, purpose if purpose in get_args(Purpose) else None)


def error_body(refusal: Refusal) -> bytes:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    error = {"message": str(refusal), "type": kind, "param": None, "code": refusal.code}
    return msgspec.json.encode({"error": error})


class Completion:
    def __init__(self, model: str) -> None:
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time())}
        self._head["model"] = model
        self._role = {"role": "assistant"}

    def whole(self, text: str) -> bytes:
        return self._encode("chat.completion", "message", self._role | {"content": text}, "stop")

    async def stream(self, pieces: AsyncIterator[str]) -> AsyncIterator[bytes]:
        async for text in pieces:
            yield self._event({"content": text}, None)
        yield self._event({}, "stop") + b"data: [DONE]\n\n"

    def _event(self, delta: dict[str, str], finish: str | None) -> bytes:
        delta, self._role = self._role | delta, {}
        return b"data: %b\n\n" % self._encode("chat.completion.chunk", "delta", delta, finish)

    def _encode(self, kind: str, field: str, value: dict[str, str], finish: str | None) -> bytes:
        choice: dict[str, Any] = {"index": 0, field: value, "finish_reason": finish}
        return msgspec.json.encode(self._head | {"object": kind, "choices": [choice]})
