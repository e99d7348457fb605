"""Reads one chat completion, streamed or whole, in the dialects of compatible servers."""

import msgspec
from msgspec import Raw, Struct

from orchestrator.errors import ServiceError
from orchestrator.providers.network.messages import arguments_text
from orchestrator.providers.openai.endpoint import DONE, Answer, read_answer
from orchestrator.providers.openai.protocol import checked_arguments
from orchestrator.runtime.ports import LlmOutput
from turn_events.base import Count
from turn_events.inputs import Thinking, ToolCall, Usage

MAX_CALLS = 128
MAX_ARGUMENT_CHARS = 2**20

_FAILED_FINISHES = ("content_filter", "error", "abort", "insufficient_system_resource")


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, object] | None = None


class _Fragment(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: dict[str, object] | None = None


class _Delta(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Fragment] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None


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
    """`read` each document of the answer, then `close`. Both raise `ServiceError`."""

    def __init__(self, request_id: str) -> None:
        self.began = False
        self.finished = False
        self._request_id = request_id
        self._finish_reason = ""
        self._thinking = False
        self._spoke = False
        self._calls: list[_Call] = []
        self._argument_chars = 0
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
        """The tool calls and the usage."""
        self._check_ending()
        outputs: list[LlmOutput] = []
        for number, call in enumerate(self._calls):
            arguments = checked_arguments(call.name, "".join(call.arguments))
            outputs.append(
                ToolCall(call.id or f"{self._request_id}-{number}", call.name, arguments)
            )
        if usage := self._usage:
            outputs.append(Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0))
        return outputs

    def signatures(self) -> dict[str, Raw]:
        """What the server wants back with each call, by the call's id."""
        return {call.id: call.signature for call in self._calls if call.id and call.signature}

    def _read_delta(self, delta: _Delta) -> list[LlmOutput]:
        outputs: list[LlmOutput] = []
        if (delta.reasoning or delta.reasoning_content) and not self._thinking:
            self._thinking = True
            outputs.append(Thinking())
        if text := delta.content or delta.refusal:
            self._thinking, self._spoke = False, True
            outputs.append(text)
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
        if len(self._calls) > MAX_CALLS or self._argument_chars > MAX_ARGUMENT_CHARS:
            limits = f"{MAX_CALLS} tool calls or {MAX_ARGUMENT_CHARS} characters of arguments"
            raise ServiceError("malformed", f"the reply has over {limits}")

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
        if reason == "length" and self._calls:
            raise ServiceError("malformed", "the token limit was reached within the tool calls")
        if reason == "length" and not self._spoke:
            raise ServiceError("service", "the token limit was reached before the first word")
