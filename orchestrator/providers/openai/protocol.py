"""What OpenAI's HTTP and Realtime protocols share: keys, errors and tools."""

import re
from typing import Any

import msgspec

from orchestrator.errors import ServiceError
from orchestrator.providers.network import BAD_KEY
from orchestrator.providers.network.messages import UNREADABLE
from orchestrator.providers.network.secrets import HIDDEN
from turn_events.base import Count, Failure
from turn_events.inputs import ToolDeclaration

SAMPLE_RATE = 24_000
KEY_ENV = "OPENAI_API_KEY"
MAX_CALLS = 128
"""The tool calls in one reply of an OpenAI-compatible LLM."""
MAX_ARGUMENT_CHARS = 2**20
"""The characters in the arguments of all the tool calls of one reply."""

# OpenAI quotes a refused key with its middle starred out, so an exact match would miss it.
_KEY = re.compile(r"\b(sk-|ek_)[\w*.-]+")
_FAILURES: dict[object, Failure] = {
    "invalid_api_key": "auth",
    "authentication_error": "auth",
    401: "auth",
    "tool_use_failed": "malformed",
}


class Problem(msgspec.Struct):
    """A server's `error` object."""

    message: str | None = None
    type: str | None = None
    code: str | int | None = None
    event_id: str | None = None

    @property
    def failure(self) -> Failure:
        return _FAILURES.get(self.code) or _FAILURES.get(self.type, "service")

    @property
    def detail(self) -> str:
        if self.failure == "auth":
            return BAD_KEY
        return hide_keys(self.message or str(self.code or self.type or "no cause was given"))


class InputDetails(msgspec.Struct, frozen=True):
    """What a usage object says of its input tokens."""

    cached_tokens: Count | None = None


def cached(details: InputDetails | None) -> int:
    return (details and details.cached_tokens) or 0


def as_error(problem: Problem | str) -> ServiceError:
    if isinstance(problem, str):
        problem = Problem(problem)
    return ServiceError(problem.failure, problem.detail)


def hide_keys(text: str) -> str:
    return _KEY.sub(HIDDEN, text)


def takes_languages(model: str) -> bool:
    """The newer transcription models take a list of `languages` in place of one `language`."""
    return model.startswith(("gpt-transcribe", "gpt-live-transcribe"))


def declare(tool: ToolDeclaration) -> dict[str, Any]:
    parameters = msgspec.Raw(tool.parameters)
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def check_size(calls: int, argument_chars: int) -> None:
    if calls > MAX_CALLS or argument_chars > MAX_ARGUMENT_CHARS:
        limits = f"{MAX_CALLS} tool calls or {MAX_ARGUMENT_CHARS} characters of arguments"
        raise ServiceError("malformed", f"the reply has over {limits}")


def check_cut(called: bool, spoke: bool) -> None:
    """Of a reply that reached its token limit, only speech is of use."""
    if called:
        raise ServiceError("malformed", "the token limit was reached within the tool calls")
    if not spoke:
        raise ServiceError("service", "the token limit was reached before the first word")


def checked_arguments(name: str, arguments: str) -> str:
    """A call's arguments as a JSON object. Some servers send nothing for a tool that takes none."""
    arguments = arguments.strip() or "{}"
    if not name:
        raise ServiceError("malformed", "the model called a tool without naming it")
    try:
        msgspec.json.decode(arguments, type=dict)
    except UNREADABLE:
        raise ServiceError("malformed", f"the arguments for {name} are not a JSON object") from None
    return arguments
