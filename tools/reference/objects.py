"""Classes and functions, as the pages of the Python API show them."""

from collections.abc import Iterable, Iterator

import griffe

from tools.reference.internal import INTERNAL
from tools.reference.markdown import fenced, prose, table
from tools.reference.source import defined, docstring, exports, source, value

_WIDTH = 88
_Kind = griffe.ParameterKind
_STARS = {_Kind.var_positional: "*", _Kind.var_keyword: "**"}


def module_section(path: str, names: Iterable[str] = ()) -> Iterator[str]:
    """These names of a module, or else all that it exports."""
    yield from ("", f"## `{path}`")
    yield from prose(docstring(source()[path]))
    for name in sorted(names or exports(source()[path])):
        yield from ("", f"### `{name}`")
        yield from described(defined(f"{path}.{name}"))


def described(it: griffe.Object) -> Iterator[str]:
    if isinstance(it, griffe.Class):
        yield from _class(it)
        return
    if isinstance(it, griffe.Function):
        yield from fenced("py", _function(it))
    elif isinstance(it, griffe.Attribute) and it.value:
        yield from fenced("py", f"{it.name} = {value(it.value)}")
    yield from prose(docstring(it))


def _class(kind: griffe.Class) -> Iterator[str]:
    members = _members(kind)
    init = members.get("__init__")
    # A dataclass's `__init__` has no line of its own, and would only repeat the fields.
    if isinstance(init, griffe.Function) and init.lineno:
        yield from fenced("py", _call(kind.name, _parameters(init)))
        yield from prose(docstring(kind))
        yield from prose(docstring(init))
    else:
        bases = ", ".join(str(it) for it in kind.bases if not str(it).startswith("_"))
        yield from fenced("py", f"class {kind.name}({bases})".removesuffix("()"))
        yield from prose(docstring(kind))
    public = [it for name, it in members.items() if name[0] != "_" or name == "__call__"]
    attributes = [it for it in public if isinstance(it, griffe.Attribute)]
    yield from table(("Field", "Default", "Meaning"), map(_field, filter(_is_field, attributes)))
    others = [it for it in attributes if not _is_field(it) and not _is_class_constant(it)]
    explained = ((_typed(it), docstring(it)) for it in others if it.docstring)
    yield from table(("Attribute", "Meaning"), explained)
    if rest := [_typed(it) for it in others if not it.docstring]:
        yield from ("", f"It also has {', '.join(rest)}.")
    for method in public:
        if isinstance(method, griffe.Function):
            yield from ("", f"#### `{kind.name}.{method.name}`")
            yield from described(method)


def _members(kind: griffe.Class) -> dict[str, griffe.Object]:
    """Its own, then those that it inherits."""
    members: dict[str, griffe.Object] = {}
    for owner in (kind, *kind.mro()):
        for name, member in owner.members.items():
            if not member.is_alias:
                members.setdefault(name, member)
    for name in INTERNAL.get(kind.name, "").split():
        del members[name]
    return members


def _is_field(it: griffe.Attribute) -> bool:
    """Whether it is declared in the body of a class that is made from its declarations."""
    init = it.parent.members.get("__init__")
    is_declared = it.annotation is not None and "instance-attribute" in it.labels
    return is_declared and not (init and init.lineno)


def _is_class_constant(it: griffe.Attribute) -> bool:
    """With no docstring, such a value only configures a base class."""
    return "class-attribute" in it.labels and not it.docstring


def _field(it: griffe.Attribute) -> tuple[str, str, str]:
    default = it.value
    if isinstance(default, griffe.ExprCall) and default.canonical_name == "field":
        given = {keyword.name: keyword.value for keyword in default.arguments}
        factory = given.get("default_factory")
        default = f"{factory}()" if factory else given.get("default")
    return _typed(it), f"`{value(default)}`" if default else "", docstring(it)


def _typed(it: griffe.Attribute) -> str:
    return f"`{it.name}: {it.annotation}`" if it.annotation else f"`{it.name}`"


def _function(it: griffe.Function) -> str:
    opening = "async def" if "async" in it.labels else "def"
    marks = ("classmethod", "staticmethod", "contextmanager", "asynccontextmanager")
    decorators = "".join(f"@{each.value}\n" for each in it.decorators if str(each.value) in marks)
    returns = f" -> {it.returns}" if it.returns else ""
    return decorators + _call(f"{opening} {it.name}", _parameters(it), returns)


def _call(opening: str, parameters: list[str], closing: str = "") -> str:
    line = f"{opening}({', '.join(parameters)}){closing}"
    if len(line) <= _WIDTH or not parameters:
        return line
    return "\n".join([f"{opening}(", *(f"    {it}," for it in parameters), f"){closing}"])


def _parameters(function: griffe.Function) -> list[str]:
    shown: list[str] = []
    for it in function.parameters:
        if it.name in ("self", "cls") or it.name.startswith("_"):
            continue
        if it.kind is _Kind.keyword_only and not any(each[0] == "*" for each in shown):
            shown.append("*")
        stars = _STARS.get(it.kind, "")
        annotation = f": {it.annotation}" if it.annotation else ""
        default = f" = {value(it.default)}" if it.default and not stars else ""
        shown.append(f"{stars}{it.name}{annotation}{default}")
    return shown
