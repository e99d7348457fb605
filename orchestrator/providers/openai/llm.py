"""What Chat Completions and Responses share: one streamed request, mended if it is refused."""

import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import ClassVar, Protocol, Unpack

import httpx2
from msgspec import Raw

from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message
from orchestrator.providers.network.http import read_documents
from orchestrator.providers.network.messages import Json, remember
from orchestrator.providers.network.settings import Settings
from orchestrator.providers.openai.endpoint import OpenAIEndpoint
from orchestrator.providers.seeding import with_marked_notes
from orchestrator.runtime.ports import LlmOutput, Request
from turn_events.inputs import ToolCall

MAX_SIGNATURES = 4096
"""A model's sealed reasoning is kept in memory for this many of the latest tool calls."""
MAX_SIGNATURE_BYTES = 2**16
"""The size of the sealed reasoning that goes back to the model with one tool call."""

NO_SYSTEM_TURNS = (
    r"(?i)\b(system|developer)\W* (message|role)|role\W+(system|developer)\b|last role"
)
"""The refusal of a server that takes system messages only at the start."""
# OpenAI's hosted models. Others may move or drop a later system message and say nothing of it.
_TAKES_SYSTEM_TURNS = re.compile(r"(openai/|ft:)?(gpt-\d|chatgpt-|o\d)")

Signature = dict[str, Raw]
"""What a server wants back with a tool call, such as its sealed reasoning, by field."""


class Reader(Protocol):
    """`read` each document of one answer, then `close`. Both raise `ServiceError`."""

    began: bool
    finished: bool

    def read(self, document: bytes) -> list[LlmOutput]: ...

    def close(self) -> list[LlmOutput]:
        """The tool calls and the usage."""

    def signatures(self) -> dict[str, Signature]:
        """By the call's id."""


class OpenAILlm(OpenAIEndpoint):
    """Servers differ in what they insist on, and what one needs another refuses.

    So a request is changed only once a refusal names a quirk, which is kept if that helped.
    """

    acts_alone = False
    quirks: ClassVar[Mapping[str, str]]
    """A pattern for the refusal that shows each quirk."""

    def __init__(self, model: str, **settings: Unpack[Settings]) -> None:
        super().__init__(model, **settings)
        self._known: frozenset[str] = frozenset()
        self._signatures: dict[tuple[str, str], Signature] = {}

    async def __call__(self, request: Request) -> AsyncGenerator[LlmOutput]:
        """Stream one reply. Its tool calls come last, and only if the stream ended well.

        Raises `ServiceError` if the server refuses, fails, or sends an unreadable or unfinished
        reply. Closing or cancelling the stream hangs up on the server.
        """
        quirks = self._known
        while True:
            reader, body = self._reader(request), self._body(request, quirks)
            try:
                async with (
                    self.post_json(body, {"X-Request-Id": request.id}) as response,
                    aclosing(read_documents(response)) as documents,
                ):
                    try:
                        async for document in documents:
                            outputs = reader.read(document)
                            if reader.began and quirks is not self._known:
                                quirks = self._known = self._known | quirks
                            for output in outputs:
                                yield output
                    except httpx2.TransportError:
                        if not reader.finished:
                            raise
                    last = reader.close()
                break
            except ServiceError as error:
                shown = {it for it, words in self.quirks.items() if re.search(words, str(error))}
                if reader.began or self._body(request, quirks | shown) == body:
                    raise self._explained(error, quirks | shown) from None
                quirks |= shown
        for call, signature in reader.signatures().items():
            remember(self._signatures, (request.session, call), signature, MAX_SIGNATURES)
        for output in last:
            yield output

    def _messages(self, request: Request, quirks: frozenset[str]) -> Sequence[Message]:
        if _TAKES_SYSTEM_TURNS.match(self.model) and not quirks & {
            "no_system_turns",
            "strict_order",
        }:
            return request.messages
        return with_marked_notes(request.messages)

    def _signature(self, request: Request, call: ToolCall) -> Signature:
        return self._signatures.get((request.session, call.call), {})

    def _explained(self, error: ServiceError, quirks: frozenset[str]) -> ServiceError:
        return error

    def _body(self, request: Request, quirks: frozenset[str]) -> Json:
        raise NotImplementedError

    def _reader(self, request: Request) -> Reader:
        raise NotImplementedError
