"""Reads one chat completion, streamed or whole, in the dialects of compatible servers."""

import msgspec
from msgspec import Raw, Struct

from orchestrator.errors import ServiceError
from orchestrator.providers.network.messages import Json, arguments_text
from orchestrator.providers.openai.endpoint import DONE, Answer, read_answer
from orchestrator.providers.openai.llm import MAX_SIGNATURE_BYTES, Signature
from orchestrator.providers.openai.protocol import (
    InputDetails,
    cached,
    check_cut,
    check_size,
    checked_arguments,
)
from orchestrator.runtime.ports import LlmOutput
from turn_events.base import Count
from turn_events.inputs import Thinking, ToolCall, Usage

_FAILED_FINISHES = ("content_filter", "error", "abort", "insufficient_system_resource")


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, object] | None = None


class _Fragment(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: dict[str, object] | None = None


class _Part(Struct):
    type: str = "text"
    text: str | None = None


class _Delta(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[_Fragment] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prompt_tokens_details: InputDetails | None = None
    prompt_cache_hit_tokens: Count | None = None  # As from DeepSeek.


class _Chunk(Answer):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


class _Call(Struct):
    index: int | None
    id: str | None
    name: str = ""
    arguments: list[str] = []
    signature: Raw | None = None


_DECODER = msgspec.json.Decoder(_Chunk)


class Completion:
    """A `Reader`."""

    def __init__(self, request_id: str) -> None:
        self.began = False
        self.finished = False
        self._request_id = request_id
        self._finish_reason = ""
        self._thinking = False
        self._spoke = False
        self._calls: list[_Call] = []
        self._argument_chars = self._detail_bytes = 0
        self._details: list[Json] = []
        self._usage: _Usage | None = None

    def read(self, document: bytes) -> list[LlmOutput]:
        if document == DONE:
            self.finished = True
            return []
        chunk = read_answer(_DECODER, document)
        self._usage = chunk.usage or self._usage
        if not chunk.choices:
            return []
        self.began = True
        choice = chunk.choices[0]
        if choice.finish_reason or (choice.message and not choice.delta):
            self.finished = True
            self._finish_reason = (choice.finish_reason or "").lower()
        delta = choice.delta or choice.message
        return self._read_delta(delta) if delta else []

    def close(self) -> list[LlmOutput]:
        self._check_ending()
        outputs: list[LlmOutput] = []
        for number, call in enumerate(self._calls):
            arguments = checked_arguments(call.name, "".join(call.arguments))
            outputs.append(
                ToolCall(call.id or f"{self._request_id}-{number}", call.name, arguments)
            )
        if usage := self._usage:
            hits = cached(usage.prompt_tokens_details) or usage.prompt_cache_hit_tokens or 0
            outputs.append(
                Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, cached_tokens=hits)
            )
        return outputs

    def signatures(self) -> dict[str, Signature]:
        """Gemini signs a call. OpenRouter passes on the reasoning that led to all of them."""
        found = {
            call.id: {"extra_content": call.signature} if call.signature else {}
            for call in self._calls
            if call.id
        }
        if found and self._details:
            details = msgspec.json.encode(self._details)
            if len(details) <= MAX_SIGNATURE_BYTES:
                next(iter(found.values()))["reasoning_details"] = Raw(details)
        return {call: signature for call, signature in found.items() if signature}

    def _read_delta(self, delta: _Delta) -> list[LlmOutput]:
        outputs: list[LlmOutput] = []
        text, thinks = delta.content, bool(delta.reasoning or delta.reasoning_content)
        if isinstance(text, list):  # As from Mistral's reasoning models.
            thinks |= any(part.type == "thinking" for part in text)
            text = "".join(part.text or "" for part in text if part.type == "text")
        if thinks and not self._thinking:
            self._thinking = True
            outputs.append(Thinking())
        if text := text or delta.refusal:
            self._thinking, self._spoke = False, True
            outputs.append(text)
        for detail in delta.reasoning_details or ():
            self._add_detail(detail)
        for fragment in delta.tool_calls or ():
            self._join(fragment)
        return outputs

    def _join(self, fragment: _Fragment) -> None:
        function = fragment.function or _Function()
        call = self._call_of(fragment, function)
        call.name = call.name or function.name or ""
        arguments = arguments_text(function.arguments or "")
        call.arguments.append(arguments)
        if fragment.extra_content:
            call.signature = Raw(msgspec.json.encode(fragment.extra_content))
        self._argument_chars += len(arguments)
        check_size(len(self._calls), self._argument_chars)

    def _add_detail(self, detail: Json) -> None:
        """A block of reasoning comes in pieces, and is signed as a whole."""
        if self._detail_bytes > MAX_SIGNATURE_BYTES:
            self._details = []
            return
        last = self._details[-1] if self._details else {}
        words = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(
            str(last.get("type"))
        )
        if words and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            whole = f"{last.get(words) or ''}{detail.get(words) or ''}"
            self._detail_bytes += len(str(detail.get(words)))
            last |= {key: value for key, value in detail.items() if value} | {words: whole}
        else:
            self._detail_bytes += len(str(detail))
            self._details.append(detail)

    def _call_of(self, fragment: _Fragment, function: _Function) -> _Call:
        """Gemini may leave `index` out, so a new id or a bare name also begins a call."""
        begins = function.name and fragment.index is None and not fragment.id
        for call in () if begins else reversed(self._calls):
            if fragment.index in (None, call.index) and (fragment.id or call.id) == call.id:
                return call
        self._calls.append(_Call(fragment.index, fragment.id))
        return self._calls[-1]

    def _check_ending(self) -> None:
        reason = self._finish_reason
        if not self.finished:
            raise ServiceError("connection", "the answer ended before the reply was finished")
        if reason in _FAILED_FINISHES:
            raise ServiceError("service", f"the server stopped the reply: {reason}")
        if "malformed" in reason:
            raise ServiceError("malformed", f"the server stopped the reply: {reason}")
        if reason == "length":
            check_cut(bool(self._calls), self._spoke)
