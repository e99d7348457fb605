"""Tools: typed Python functions that a model may call."""

import asyncio
import atexit
import contextvars
import inspect
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext
from functools import partial, update_wrapper
from string import Formatter
from typing import Annotated, Any, get_args, get_origin, overload

import msgspec
from msgspec import Meta, Struct, json

from orchestrator.errors import ConfigError, blaming
from orchestrator.text.read_back import plain_read_back, spoken_value
from turn_events.inputs import ToolDeclaration
from turn_events.threads import DaemonThread

MAX_ARGUMENT_CHARS = 100_000
MAX_DEPTH = 32
MAX_RESULT_BYTES = 1 << 20
QUICK_TOOL_S = 1.0
"""How long a virtual clock stands still for a plain function."""
EXIT_WAIT_S = 5.0

_KEY = "idempotency_key"
# What both Gemini and OpenAI accept.
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_TOO_DEEP = f"the arguments are nested more than {MAX_DEPTH} deep"
_UNUSABLE = (TypeError, ValueError, NameError, AttributeError, SyntaxError)
_sorted_json = json.Encoder(order="sorted").encode
_acting: set[Future[None]] = set()
atexit.register(lambda: wait(_acting.copy(), EXIT_WAIT_S))

Function = Callable[..., Any]
ReadBack = str | Callable[..., str] | None
Schema = dict[str, Any]


class BadArguments(ValueError):
    """A call's arguments do not fit its tool. The message is meant for the model."""


class Arguments(Struct, frozen=True):
    """Checked arguments, defaults included. `canonical` is JSON, and the same for the same call."""

    values: dict[str, Any]
    canonical: str


class Tool:
    """A function with its declaration. Calling it calls the function.

    `read_back` is the question that the user must agree to: a template that names every argument,
    or a function that takes them by name, and `language` too if it has such a parameter.

    Making one raises `ConfigError` if its name, a parameter or `read_back` cannot be used.

    A function that raises `ToolError` has failed with no effect. After any other exception an
    action's state is `unknown`. A read-only coroutine is cancelled when its answer is no longer
    wanted. An action is not cancelled by an interruption, and a plain function's thread never is.
    """

    def __init__(
        self,
        function: Function,
        *,
        name: str | None = None,
        description: str | None = None,
        read_only: bool = False,
        silent: bool = False,
        read_back: ReadBack = None,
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
            parameters = _parameters(function)
            self._takes_key = parameters.pop(_KEY, None) is not None
            self._signature = _Signature(list(parameters.values()))
            self._tells_language = _check_read_back(read_back, list(parameters))
        if description is None:
            documented = function.func if isinstance(function, partial) else function
            description = inspect.getdoc(documented) or ""
        schema = json.encode(self._signature.schema).decode()
        self.declaration = ToolDeclaration(self.name, description, schema, read_only)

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
            return self._signature.check(json.decode(arguments_json.strip() or "{}"))
        except msgspec.ValidationError as error:
            raise BadArguments(str(error)[:300]) from None
        except (msgspec.DecodeError, UnicodeError):
            raise BadArguments("the arguments are not valid JSON") from None
        except RecursionError:
            raise BadArguments(_TOO_DEEP) from None

    def describe(self, arguments: Arguments, language: str) -> str:
        """The question to read back. What the user's own function raises is passed on."""
        if callable(self._read_back):
            extra = {"language": language} if self._tells_language else {}
            question = self._read_back(**arguments.values, **extra)
            if not isinstance(question, str) or not question.strip():
                raise ConfigError(f"tool {self.name}: read_back returned no text")
            return question
        given = json.decode(arguments.canonical)
        values = {name: given[name] for name in arguments.values}
        if self._read_back is None:
            return plain_read_back(self.name, values, language)
        return self._read_back.format_map(
            {name: spoken_value(value, language) for name, value in values.items()}
        )

    async def run(self, arguments: Arguments, idempotency_key: str) -> str:
        """The result, as JSON. Cancelling this does not stop a plain function's thread."""
        extra = {_KEY: idempotency_key} if self._takes_key else {}
        call = partial(self.function, **arguments.values, **extra)
        try:
            if inspect.iscoroutinefunction(call):
                result = call()
            else:
                result = await _in_thread(call, acts=not self.read_only)
            if inspect.isawaitable(result):
                result = await result
        except SystemExit as error:
            raise RuntimeError("the tool tried to end the process") from error
        return _encode_result(result)


@overload
def tool(function: Function, /) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    silent: bool = False,
    read_back: ReadBack = None,
) -> Callable[[Function], Tool]: ...
def tool(function: Function | None = None, /, **options: Any) -> Tool | Callable[[Function], Tool]:
    """Make a function a `Tool`: `@tool`, or `@tool(read_only=True)`.

    Raises `ConfigError` as `Tool` does, which also says what errors and cancellation do to a call.
    """
    return partial(Tool, **options) if function is None else Tool(function, **options)


# Arguments


class _Signature:
    def __init__(self, parameters: list[inspect.Parameter]) -> None:
        fields = [(each.name, _type_of(each)) for each in parameters]
        struct = msgspec.defstruct("_Arguments", fields, forbid_unknown_fields=True)
        self._decode = json.Decoder(struct).decode
        self._type = msgspec.inspect.type_info(struct)
        self._defaults = {
            each.name: _default_of(each) for each in parameters if each.default is not each.empty
        }
        self.schema = _schema_of(struct)
        del self.schema["title"]
        self.schema["required"] = [name for name, _ in fields if name not in self._defaults]
        for name, default in self._defaults.items():
            self.schema["properties"][name]["default"] = default

    def check(self, given: object) -> Arguments:
        if not isinstance(given, dict):
            raise BadArguments("the arguments must be a JSON object")
        given = _with_whole_numbers(self._defaults | given)
        _conform(given, self._type)
        values = msgspec.structs.asdict(self._decode(json.encode(given)))
        plain = json.decode(json.encode(values))
        _conform(plain, self._type)
        return Arguments(values, _sorted_json(_with_whole_numbers(plain)).decode())


def _parameters(function: Function) -> dict[str, inspect.Parameter]:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a generator cannot be a tool; return the result")
    parameters = dict(inspect.signature(function, eval_str=True).parameters)
    for each in parameters.values():
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise TypeError(f"parameter {each.name} is {each.kind.description}; it must be named")
    # What the application has bound is not the model's to change.
    bound = function.keywords if isinstance(function, partial) else {}
    return {name: each for name, each in parameters.items() if name not in bound}


def _type_of(parameter: inspect.Parameter) -> Any:
    kind = parameter.annotation
    if kind is parameter.empty:
        raise TypeError(f"parameter {parameter.name} has no type annotation")
    if get_origin(kind) is Annotated:
        base, *notes = get_args(kind)
        kind = Annotated[base, *[Meta(description=n) if isinstance(n, str) else n for n in notes]]
    try:
        json.Decoder(kind)
        json.schema(kind)
    except TypeError as error:
        cause = str(error).partition(". ")[0]
        raise TypeError(f"parameter {parameter.name} has an unsupported type: {cause}") from None
    return kind


def _default_of(parameter: inspect.Parameter) -> Any:
    try:
        data = json.encode(parameter.default)
        json.decode(data, type=parameter.annotation)
    except (TypeError, msgspec.ValidationError) as error:
        raise TypeError(f"the default of {parameter.name} does not fit its type: {error}") from None
    return json.decode(data)


def _schema_of(struct: type) -> Schema:
    """Only a type that holds itself is left as a `$ref`."""
    (root,), definitions = json.schema_components([struct])
    kept: Schema = {}

    def inline(node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [inline(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        if "anyOf" in node:  # Its discriminator would point at definitions that are gone.
            node = {key: value for key, value in node.items() if key != "discriminator"}
        node = {key: inline(value, within) for key, value in node.items()}
        if not isinstance(node.get("$ref"), str):
            return node
        name = node["$ref"].removeprefix("#/$defs/")
        if name not in within:
            del node["$ref"]
            return inline(definitions[name], (*within, name)) | node
        if name not in kept:
            kept[name] = {}
            kept[name] = inline(definitions[name], (name,))
        return node

    schema: Schema = inline(root, ())
    return schema | {"$defs": kept} if kept else schema


def _with_whole_numbers(value: Any, depth: int = 0) -> Any:
    """Gemini sends 4.0 for 4. A `float` parameter still gets a float."""
    if depth > MAX_DEPTH:
        raise BadArguments(_TOO_DEEP)
    match value:
        case dict():
            return {key: _with_whole_numbers(item, depth + 1) for key, item in value.items()}
        case list():
            return [_with_whole_numbers(item, depth + 1) for item in value]
        case float() if value.is_integer() and abs(value) <= 2**53:
            return int(value)
    return value


def _conform(value: Any, kind: Any) -> None:
    """Sort sets, write out defaults, and refuse unknown keys, which msgspec drops when nested."""
    types = msgspec.inspect
    inner: list[tuple[Any, Any]] = []
    match kind, value:
        case types.Metadata(), _:
            inner = [(value, kind.type)]
        case types.UnionType(), _:
            inner = [(value, each) for each in kind.types]
        case types.CollectionType(), list():
            inner = [(item, kind.item_type) for item in value]
        case types.TupleType(), list():
            inner = list(zip(value, kind.item_types, strict=False))
        case types.DictType(), dict():
            inner = [(item, kind.value_type) for item in value.values()]
        case types.StructType() | types.DataclassType() | types.TypedDictType(), dict():
            tag_field = getattr(kind, "tag_field", None)
            if tag_field in value and value[tag_field] != getattr(kind, "tag", None):
                return
            fields = {field.encode_name: field.type for field in kind.fields}
            if unknown := value.keys() - {*fields, tag_field}:
                known = ", ".join(fields) or "none"
                raise BadArguments(f"unknown key {min(unknown)[:64]!r}; the keys are: {known}")
            for field in kind.fields:
                if field.default not in (msgspec.NODEFAULT, msgspec.UNSET):
                    value.setdefault(field.encode_name, json.decode(json.encode(field.default)))
            inner = [(value[name], each) for name, each in fields.items() if name in value]
    for pair in inner:
        _conform(*pair)
    if isinstance(kind, types.SetType | types.FrozenSetType) and isinstance(value, list):
        value.sort(key=_sorted_json)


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


async def _in_thread(call: Callable[[], Any], *, acts: bool) -> Any:
    """A thread of its own: in a shared pool, tools that hang would hold up other sessions."""

    def run() -> Any:
        try:
            with _awaited_at_exit() if acts else nullcontext():
                return call()
        except StopIteration as error:  # A future cannot carry it, and would never finish.
            raise RuntimeError("the tool raised StopIteration") from error

    thread = DaemonThread("tool", QUICK_TOOL_S)
    done = asyncio.get_running_loop().run_in_executor(thread, contextvars.copy_context().run, run)
    thread.shutdown(wait=False)
    return await done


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
        data = json.encode(result)
        if len(data) <= MAX_RESULT_BYTES:
            return data.decode()
        why = f"it is larger than {MAX_RESULT_BYTES} bytes"
    except Exception:
        why = f"this {type(result).__name__} cannot be written as JSON"
    return json.encode({"done": True, "note": f"The result is left out: {why}."}).decode()
