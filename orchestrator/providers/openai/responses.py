"""An LLM behind OpenAI's Responses API."""

from collections.abc import Iterator

import msgspec
from msgspec import Raw, Struct

from orchestrator.errors import ServiceError
from orchestrator.providers.network.messages import Json, arguments_text
from orchestrator.providers.openai.endpoint import DONE, Answer, read_answer
from orchestrator.providers.openai.llm import (
    MAX_SIGNATURE_BYTES,
    NO_SYSTEM_TURNS,
    OpenAILlm,
    Signature,
)
from orchestrator.providers.openai.protocol import (
    InputDetails,
    Problem,
    as_error,
    cached,
    check_cut,
    check_size,
    checked_arguments,
    declare,
)
from orchestrator.providers.seeding import heard_text
from orchestrator.runtime.ports import LlmOutput, Request
from turn_events.base import Count
from turn_events.inputs import Thinking, ToolCall, Usage


class OpenAIResponses(OpenAILlm):
    """An LLM behind OpenAI's `/responses`. Its key is in `OPENAI_API_KEY`.

    - `model` is the server's name for the model.
    - `options` go into each request. They cannot set `model`, `input`, `instructions`, `tools`,
      `stream`, `background`, `conversation` or `previous_response_id`.

    Tools are declared with `strict: false`, so optional parameters stay optional. Encrypted
    reasoning goes back before the tool call that it led to. The assistant's messages have the
    `phase` `commentary` before a tool call, and otherwise `final_answer`. If the server refuses
    returned reasoning or `phase`, this request and all later ones go without it.

    A reply that is `incomplete` for another reason than the token limit fails as `service`. Making
    one raises `ConfigError` for a missing key or a bad setting.
    """

    path = "/responses"
    reserved = (
        "input",
        "instructions",
        "tools",
        "stream",
        "background",
        "conversation",
        "previous_response_id",
    )
    quirks = {  # noqa: RUF012
        "no_reasoning_back": r"(?i)encrypted.content|of type \W*reasoning",
        "no_system_turns": NO_SYSTEM_TURNS,
        "no_phase": r"(?i)\bphase\b",
    }

    def _reader(self, request: Request) -> "_Reader":
        return _Reader(request.id)

    def _body(self, request: Request, quirks: frozenset[str]) -> Json:
        body = self.with_options(stream=True, store=False)
        if request.instructions:
            body["instructions"] = request.instructions
        if request.tools:  # Strict mode would make every optional parameter required.
            body["tools"] = [
                {"type": "function", "strict": False, **declare(tool)} for tool in request.tools
            ]
        return body | {"input": list(self._items(request, quirks))}

    def _items(self, request: Request, quirks: frozenset[str]) -> Iterator[Json | Raw]:
        messages = self._messages(request, quirks)
        for at, message in enumerate(messages):
            if message.role == "tool":
                yield {
                    "type": "function_call_output",
                    "call_id": message.call,
                    "output": message.text,
                }
            elif message.text:
                role = "developer" if message.role == "system" else message.role
                item = {"type": "message", "role": role, "content": heard_text(message)}
                if message.role == "assistant" and "no_phase" not in quirks:
                    calls_next = any(each.calls for each in messages[at : at + 2])
                    item["phase"] = "commentary" if calls_next else "final_answer"
                yield item
            for call in message.calls:
                if "no_reasoning_back" not in quirks:
                    yield from self._signature(request, call).values()
                function = {"name": call.name, "arguments": call.arguments}
                yield {"type": "function_call", "call_id": call.call, **function}


class _Part(Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str = ""
    id: str = ""
    content: list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | Json | None = None
    summary: list[Json] | None = None
    encrypted_content: str | None = None


class _Usage(Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    input_tokens_details: InputDetails | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Answer):
    status: str | None = None
    output: list[_Item] | None = None
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None


class _Event(_Response):
    """An event, or with no `type` the whole response of a server that does not stream."""

    type: str = ""
    delta: object = None
    item: _Item | None = None
    response: _Response | None = None
    message: str | None = None
    code: str | int | None = None


_DECODER = msgspec.json.Decoder(_Event)
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class _Reader:
    """A `Reader`. Text is taken as it comes, and calls from the items once they are done."""

    def __init__(self, request_id: str) -> None:
        self.began = False
        self.finished = False
        self._request_id = request_id
        self._spoke = self._spoke_in_item = self._items_came = False
        self._calls: list[ToolCall] = []
        self._reasoning: Signature = {}
        self._signatures: dict[str, Signature] = {}
        self._ending = _Response()

    def read(self, document: bytes) -> list[LlmOutput]:
        if document == DONE:
            return []
        event = read_answer(_DECODER, document)
        outputs: list[LlmOutput] = []
        match event.type:
            case "error":
                raise as_error(Problem(event.message, code=event.code))
            case "response.output_text.delta" | "response.refusal.delta":
                outputs = self._say(event.delta)
            case "response.output_item.added" if event.item:
                self.began, self._spoke_in_item = True, False
                outputs = [Thinking()] if event.item.type == "reasoning" else []
            case "response.output_item.done" if event.item:
                self._items_came = True
                outputs = self._take(event.item)
            case kind if kind in _ENDINGS or (not kind and event.status):
                self.finished, self._ending = True, event.response or event
                if kind != _ENDINGS[0]:
                    self._ending.status = self._ending.status or kind.partition(".")[2]
                if self._ending.error:
                    raise as_error(self._ending.error)
                for item in () if self._items_came else self._ending.output or ():
                    outputs += self._take(item)
        return outputs

    def close(self) -> list[LlmOutput]:
        if not self.finished:
            raise ServiceError("connection", "the answer ended before the reply was finished")
        ending = self._ending
        if ending.status not in (None, "completed"):
            reason = (ending.incomplete_details or _Incomplete()).reason or ending.status
            if reason != "max_output_tokens":
                raise ServiceError("service", f"the server stopped the reply: {reason}")
            check_cut(bool(self._calls), self._spoke)
        outputs: list[LlmOutput] = [
            ToolCall(it.call, it.name, checked_arguments(it.name, it.arguments))
            for it in self._calls
        ]
        if usage := ending.usage:
            hits = cached(usage.input_tokens_details)
            outputs.append(
                Usage(usage.input_tokens or 0, usage.output_tokens or 0, cached_tokens=hits)
            )
        return outputs

    def signatures(self) -> dict[str, Signature]:
        return self._signatures

    def _say(self, text: object) -> list[LlmOutput]:
        if not text or not isinstance(text, str):
            return []
        apart = self._spoke and not self._spoke_in_item
        self.began = self._spoke = self._spoke_in_item = True
        return [" " + text if apart else text]

    def _take(self, item: _Item) -> list[LlmOutput]:
        self.began, outputs = True, []
        if item.type == "message":
            if not self._spoke_in_item:
                outputs = self._say(
                    "".join(it.text or it.refusal or "" for it in item.content or ())
                )
            self._spoke_in_item = False
        elif item.type == "reasoning" and item.encrypted_content:
            sealed = {"type": item.type, "id": item.id, "encrypted_content": item.encrypted_content}
            whole = Raw(msgspec.json.encode(sealed | {"summary": item.summary or []}))
            if sum(map(len, (whole, *self._reasoning.values()))) <= MAX_SIGNATURE_BYTES:
                self._reasoning[item.id] = whole
        elif item.type == "function_call":
            call = item.call_id or f"{self._request_id}-{len(self._calls)}"
            self._calls.append(
                ToolCall(call, item.name or "", arguments_text(item.arguments or ""))
            )
            check_size(len(self._calls), sum(len(it.arguments) for it in self._calls))
            if self._reasoning:
                self._signatures[call], self._reasoning = self._reasoning, {}
        return outputs
