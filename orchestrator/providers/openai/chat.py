"""An LLM behind an OpenAI-compatible /chat/completions."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Unpack

import httpx2
import msgspec

from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message
from orchestrator.providers.network.http import read_documents
from orchestrator.providers.network.messages import Json, remember
from orchestrator.providers.network.settings import Settings
from orchestrator.providers.openai.completion import Completion
from orchestrator.providers.openai.endpoint import OpenAIEndpoint
from orchestrator.providers.openai.protocol import declare
from orchestrator.providers.seeding import CUT_MARK, heard_text
from orchestrator.runtime.ports import LlmOutput, Request
from turn_events.inputs import ToolCall

MAX_SIGNATURES = 4096

_MUST_ALTERNATE = re.compile(r"\balternat(e|ing)\b|successive user", re.IGNORECASE)


class OpenAIChat(OpenAIEndpoint):
    """An `Llm`. Its key is in `OPENAI_API_KEY`, and `options` go into each request.

    Making one raises `ConfigError` for a missing key or a bad setting.
    """

    path = "/chat/completions"
    reserved = ("messages", "tools", "stream", "n")

    def __init__(self, model: str, **settings: Unpack[Settings]) -> None:
        super().__init__(model, **settings)
        self._fields = self.with_options(stream=True, stream_options={"include_usage": True})
        self._must_alternate = False
        self._signatures: dict[tuple[str, str], msgspec.Raw] = {}

    async def __call__(self, request: Request) -> AsyncGenerator[LlmOutput]:
        """Stream one reply. Its tool calls come last, and only if the stream ended well.

        Raises `ServiceError` if the server refuses, fails, or sends an unreadable or unfinished
        reply. Closing or cancelling the stream hangs up on the server.
        """
        apart = [self._entry(request.session, message) for message in request.messages]
        entries = _alternating(apart) if self._must_alternate else apart
        while True:
            completion = Completion(request.id)
            try:
                async with (
                    self.post_json(self._body(request, entries), {"X-Request-Id": request.id}) as r,
                    aclosing(read_documents(r)) as documents,
                ):
                    try:
                        async for document in documents:
                            for output in completion.read(document):
                                yield output
                    except httpx2.TransportError:
                        if not completion.finished:
                            raise
                    last = completion.close()
                break
            except ServiceError as error:
                merged = _alternating(apart)
                if completion.began or merged == entries or not _MUST_ALTERNATE.search(str(error)):
                    raise
                self._must_alternate, entries = True, merged
        # Gemini refuses a history whose tool call lacks the signature that it came with.
        for call, signature in completion.signatures().items():
            remember(self._signatures, (request.session, call), signature, MAX_SIGNATURES)
        for output in last:
            yield output

    def _body(self, request: Request, entries: list[Json]) -> Json:
        if request.instructions:
            entries = [{"role": "system", "content": request.instructions}, *entries]
        body = {**self._fields, "messages": entries}
        if request.tools:
            body["tools"] = [{"type": "function", "function": declare(t)} for t in request.tools]
        return body

    def _entry(self, session: str, message: Message) -> Json:
        text = heard_text(message)
        entry: Json = {"role": message.role, "content": text}
        if message.role == "tool":
            entry["tool_call_id"] = message.call
        if message.calls:
            entry["tool_calls"] = [self._call_entry(session, call) for call in message.calls]
            entry["content"] = text or None
        return entry

    def _call_entry(self, session: str, call: ToolCall) -> Json:
        function = {"name": call.name, "arguments": call.arguments}
        entry: Json = {"id": call.call, "type": "function", "function": function}
        if signature := self._signatures.get((session, call.call)):
            entry["extra_content"] = signature
        return entry


def _alternating(entries: list[Json]) -> list[Json]:
    """The history as strict chat templates want it: the user first, and no role twice running."""
    merged: list[Json] = []
    if entries and entries[0]["role"] != "user":
        merged.append({"role": "user", "content": CUT_MARK})
    for entry in entries:
        if merged and merged[-1]["role"] == entry["role"] != "tool":
            texts = filter(None, (merged[-1]["content"], entry["content"]))
            merged[-1] = merged[-1] | entry | {"content": "\n".join(texts)}
        else:
            merged.append(entry)
    return merged
