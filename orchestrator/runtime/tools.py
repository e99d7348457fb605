"""Tools: typed Python functions that a model may call."""

import atexit
import inspect
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from functools import partial, update_wrapper
from string import Formatter
from typing import TYPE_CHECKING, Any, get_origin, overload

import msgspec
from msgspec import json

from orchestrator.errors import ConfigError, ToolError, blaming
from orchestrator.runtime.extras import need_extra
from orchestrator.runtime.parameters import (
    KEY,
    TOO_DEEP,
    Arguments,
    BadArguments,
    Parameters,
    Schema,
)
from orchestrator.runtime.parameters.models import Models, dumped, uses_pydantic
from orchestrator.runtime.parameters.signature import Signature
from orchestrator.runtime.tasks import in_thread
from orchestrator.text.language import Language, language_of
from orchestrator.text.read_back import plain_read_back, spoken_value
from turn_events.inputs import ToolDeclaration

if TYPE_CHECKING:
    from orchestrator.runtime.parameters.json_schema import JsonSchema

MAX_ARGUMENT_CHARS = 100_000
"""The length of a tool call's arguments. Past it, the model gets an error and nothing runs."""
MAX_RESULT_BYTES = 1 << 20
"""The size of a tool's result as JSON. A larger one is replaced by a note to the model."""
EXIT_WAIT_S = 5.0

# What both Gemini and OpenAI accept.
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_UNUSABLE = (TypeError, ValueError, NameError, AttributeError, SyntaxError, RecursionError)
_acting: set[Future[None]] = set()
atexit.register(lambda: wait(_acting.copy(), EXIT_WAIT_S))

Function = Callable[..., Any]
ReadBack = str | Callable[..., str] | None


class UnknownOutcome(Exception):
    """A tool failed, perhaps after its effect. The message may go to the model."""


class Unavailable(ToolError):
    """A tool could not be used, as when its server is down. That is a fault, not an ordinary no."""


class GivenToTools:
    """The base of `Session`: a tool's parameter of such a type is filled in, and is not shown."""


class Tool:
    """A function that the model may call, as `@tool` makes it. Calling it calls the function.

    - `name` and `description` replace the function's name and docstring.
    - `read_only=True` says that it has no side effects. It runs at once, in parallel with other
      calls. Any other tool is an action, which waits for the user's yes and runs at most once.
    - `confirm=False` makes it an action that needs no yes. If the model repeats a call that
      succeeded, with the same arguments, the user is warned and asked first. A hand-over may repeat
      without that: if the tool changed the bot's instructions or tools, it can run again once they
      have changed again. So can a tool that said goodbye, if the user stayed on the line.
    - `silent=True` tells the model not to speak about the result.
    - `read_back` is the question that the user must agree to. It is a template that names every
      argument, or a function that takes them by name, and `language` too if it has such a
      parameter. The default lists all the arguments.
    - `parameters` is a JSON Schema to use in place of the function's annotations.

    Such a schema is checked by the draft that its `$schema` names, or else 2020-12. The formats
    `date`, `email`, `ipv4`, `ipv6` and `uuid` are checked. A `default` is filled in, if it fits. An
    argument that is left out and has none is read back as "none", and is None to a `read_back`
    function. A `$ref` must point into the schema, since nothing is fetched, and the model sees it
    written out unless it is recursive. `anyOf`, `oneOf`, `allOf` and `not` at the top are checked
    but not shown to the model, since OpenAI refuses them there.

    Two kinds of parameter are filled in, and hidden from the model: one annotated as a `Session`,
    and one named `idempotency_key`, which may be in the schema. A result that msgspec cannot write
    as JSON is replaced by a note.

    A function that raises `ToolError` has failed with no effect, and the model is told the message.
    After any other exception an action's state is `unknown`, and the model is told only the type. A
    read-only coroutine is cancelled at `tool_ms`, or when the provider withdraws the call. An
    action is not cancelled by an interruption. A plain function runs in a thread, which is never
    cancelled: if it is an action, a process that exits waits up to 5 s for it.

    Making one raises `ConfigError` if its name, a parameter, its schema or `read_back` cannot be
    used.
    """

    def __init__(
        self,
        function: Function,
        *,
        name: str | None = None,
        description: str | None = None,
        read_only: bool = False,
        confirm: bool = True,
        silent: bool = False,
        read_back: ReadBack = None,
        parameters: Schema | None = None,
    ) -> None:
        update_wrapper(self, function, updated=())
        self.function = function
        self.name: str = getattr(function, "__name__", "") if name is None else name
        self.read_only = read_only
        self.silent = silent
        self._read_back = read_back
        with blaming(f"tool {self.name or repr(function)}", *_UNUSABLE):
            if not _NAME.fullmatch(self.name):
                raise ValueError("give it a name= of 1 to 64 ASCII letters, digits, _ or -")
            unbound = _unbound(function)
            self._takes_key = unbound.pop(KEY, None) is not None
            self._session_names = [name for name, it in unbound.items() if _is_session(it)]
            for filled_in in self._session_names:
                del unbound[filled_in]
            if parameters is None:
                self._parameters = _from_signature([*unbound.values()])
            else:
                self._parameters = declared = _from_schema(
                    parameters, partial(function, **dict.fromkeys(self._session_names))
                )
                self._takes_key |= declared.has_key
            self._names = list(self._parameters.schema["properties"])
            self._tells_language = _check_read_back(read_back, self._names)
        if description is None:
            documented = function.func if isinstance(function, partial) else function
            description = inspect.getdoc(documented) or ""
        schema = json.encode(self._parameters.schema).decode()
        self.declaration = ToolDeclaration(self.name, description, schema, read_only, confirm)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def check(self, arguments_json: str) -> Arguments:
        """The arguments of a call, or `BadArguments`."""
        if len(arguments_json) > MAX_ARGUMENT_CHARS:
            raise BadArguments(f"the arguments are longer than {MAX_ARGUMENT_CHARS} characters")
        try:
            # Some servers send nothing for a call with no arguments.
            given = json.decode(arguments_json.strip() or "{}")
            if not isinstance(given, dict):
                raise BadArguments("the arguments must be a JSON object")
            return self._parameters.check(given)
        except msgspec.ValidationError as error:
            raise BadArguments(str(error)[:300]) from None
        except (msgspec.DecodeError, UnicodeError):
            raise BadArguments("the arguments are not valid JSON") from None
        except RecursionError:
            raise BadArguments(TOO_DEEP) from None

    @property
    def needs_wording(self) -> bool:
        """Whether it is read back in the language's own words."""
        return self._read_back is None and not self.declaration.read_only

    def describe(self, arguments: Arguments, language: str | Language) -> str:
        """The question to read back. What the user's own function raises is passed on."""
        language = language_of(language)
        if callable(self._read_back):
            extra = {"language": language.code} if self._tells_language else {}
            question = self._read_back(**dict.fromkeys(self._names) | arguments.values | extra)
            if not isinstance(question, str) or not question.strip():
                raise ConfigError(f"tool {self.name}: read_back returned no text")
            return question
        given = json.decode(arguments.canonical)
        values = {name: given[name] for name in self._names if name in given}
        if self._read_back is None:
            return plain_read_back(self.name, values, language)
        return self._read_back.format_map(
            {name: spoken_value(values.get(name), language) for name in self._names}
        )

    async def run(self, arguments: Arguments, idempotency_key: str, session: object = None) -> str:
        """The result, as JSON. Cancelling this does not stop a plain function's thread."""
        extra = dict.fromkeys(self._session_names, session)
        extra |= {KEY: idempotency_key} if self._takes_key else {}
        call = partial(self.function, **arguments.values, **extra)
        return _encode_result(await call_either(call, acts=not self.read_only))


class ToolSource(AbstractAsyncContextManager[Any]):
    """Tools that are known only once it has been entered, such as an MCP server's."""

    @property
    @abstractmethod
    def tools(self) -> Sequence[Tool] | None:
        """None until it is first entered. They stay known after it is left."""


@overload
def tool(function: Function, /) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    confirm: bool = True,
    silent: bool = False,
    read_back: ReadBack = None,
    parameters: Schema | None = None,
) -> Callable[[Function], Tool]: ...
def tool(function: Function | None = None, /, **options: Any) -> Tool | Callable[[Function], Tool]:
    """Make a typed function a `Tool`: write `@tool`, or `@tool(read_only=True)`.

    The options are those of `Tool`, and so is the `ConfigError` that it may raise.
    """
    return partial(Tool, **options) if function is None else Tool(function, **options)


# Parameters


def _unbound(function: Function) -> dict[str, inspect.Parameter]:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a generator cannot be a tool; return the result")
    parameters = inspect.signature(function, eval_str=True).parameters
    # What the application has bound is not the model's to change.
    bound = function.keywords if isinstance(function, partial) else {}
    return {name: each for name, each in parameters.items() if name not in bound}


def _is_session(parameter: inspect.Parameter) -> bool:
    kind = get_origin(parameter.annotation) or parameter.annotation
    return isinstance(kind, type) and issubclass(kind, GivenToTools)


def _from_signature(parameters: list[inspect.Parameter]) -> Parameters:
    for each in parameters:
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise TypeError(f"parameter {each.name} is {each.kind.description}; it must be named")
    return Models(parameters) if uses_pydantic(parameters) else Signature(parameters)


def _from_schema(schema: Schema, function: Function) -> "JsonSchema":
    need_extra("schema", "a JSON Schema", "jsonschema")
    from orchestrator.runtime.parameters.json_schema import JsonSchema

    declared, signature = JsonSchema(schema), inspect.signature(function)
    key = [KEY] if declared.has_key or KEY in signature.parameters else []
    if isinstance(function, partial) and function.keywords.keys() & declared.schema["properties"]:
        raise TypeError("`parameters` names an argument that the partial has bound")
    try:
        for names in (declared.schema["properties"], declared.always_given):
            signature.bind(**dict.fromkeys([*names, *key]))
    except TypeError as error:
        raise TypeError(f"the function does not fit `parameters`: {error}") from None
    return declared


# Reading back and running


def _check_read_back(read_back: ReadBack, names: list[str]) -> bool:
    """Refuse one that would hide an argument. True if it is a function that wants the language."""
    if callable(read_back):
        signature = inspect.signature(read_back)
        extra = {"language"} & signature.parameters.keys() - set(names)
        try:
            signature.bind(**dict.fromkeys([*names, *extra]))
        except TypeError as error:
            raise TypeError(f"read_back must take the tool's arguments: {error}") from None
        return bool(extra)
    if read_back is not None:
        if not read_back.strip():
            raise ValueError("read_back is empty")
        slots = [slot[1:] for slot in Formatter().parse(read_back) if slot[1] is not None]
        for name, spec, conversion in slots:
            if name not in names:
                raise ValueError(f"read_back names {{{name}}}, which is not an argument")
            if spec or conversion:
                raise ValueError(f"read_back formats {{{name}}}; use a function for that")
        if missing := [name for name in names if name not in {slot[0] for slot in slots}]:
            raise ValueError(f"read_back leaves out {', '.join(missing)}")
    return False


async def call_either(function: Callable[..., Any], *args: object, acts: bool = False) -> Any:
    """Run an application's coroutine function on the loop, or its plain one in a thread."""
    call = partial(function, *args)
    try:
        result = call() if inspect.iscoroutinefunction(call) else await _in_thread(call, acts=acts)
        return await result if inspect.isawaitable(result) else result
    except SystemExit as error:
        raise RuntimeError("the function tried to end the process") from error


async def _in_thread(call: Callable[[], Any], *, acts: bool) -> Any:
    def run() -> Any:
        try:
            with _awaited_at_exit() if acts else nullcontext():
                return call()
        except StopIteration as error:  # A future cannot carry it, and would never finish.
            raise RuntimeError("the tool raised StopIteration") from error

    return await in_thread(run)


@contextmanager
def _awaited_at_exit() -> Iterator[None]:
    """The end of the process stops a thread half way, so a late action is given a last chance."""
    _acting.add(over := Future[None]())
    try:
        yield
    finally:
        _acting.remove(over)
        over.set_result(None)


def _encode_result(result: object) -> str:
    """Never raises: the action has happened, whatever it returned."""
    try:
        data = json.encode(result, enc_hook=dumped)
        if len(data) <= MAX_RESULT_BYTES:
            return data.decode()
        why = f"it is larger than {MAX_RESULT_BYTES} bytes"
    except Exception:
        why = f"this {type(result).__name__} cannot be written as JSON"
    return json.encode({"done": True, "note": f"The result is left out: {why}."}).decode()
