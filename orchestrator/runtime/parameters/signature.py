"""Parameters from type annotations, checked by msgspec."""

import inspect
from typing import Annotated, Any, get_args, get_origin

import msgspec
from msgspec import Meta, json

from orchestrator.runtime.parameters import (
    Arguments,
    annotation_of,
    canonical,
    sorted_json,
    unknown_key,
    with_whole_numbers,
)
from orchestrator.runtime.parameters.references import written_out


class Signature:
    def __init__(self, parameters: list[inspect.Parameter]) -> None:
        fields = [(each.name, _type_of(each)) for each in parameters]
        struct = msgspec.defstruct("_Arguments", fields, forbid_unknown_fields=True)
        self._decode = json.Decoder(struct).decode
        self._type = msgspec.inspect.type_info(struct)
        self._defaults = {
            each.name: _default_of(each) for each in parameters if each.default is not each.empty
        }
        self.schema = written_out(json.schema(struct))
        del self.schema["title"]
        self.schema["required"] = [name for name, _ in fields if name not in self._defaults]
        for name, default in self._defaults.items():
            self.schema["properties"][name]["default"] = default

    def check(self, given: dict[str, Any]) -> Arguments:
        given = with_whole_numbers(self._defaults | given)
        _conform(given, self._type)
        values = msgspec.structs.asdict(self._decode(json.encode(given)))
        plain = json.decode(json.encode(values))
        _conform(plain, self._type)
        return Arguments(values, canonical(plain))


def _type_of(parameter: inspect.Parameter) -> Any:
    kind = annotation_of(parameter)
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
                raise unknown_key(unknown, fields)
            for field in kind.fields:
                if field.default not in (msgspec.NODEFAULT, msgspec.UNSET):
                    value.setdefault(field.encode_name, json.decode(json.encode(field.default)))
            inner = [(value[name], each) for name, each in fields.items() if name in value]
    for pair in inner:
        _conform(*pair)
    if isinstance(kind, types.SetType | types.FrozenSetType) and isinstance(value, list):
        value.sort(key=sorted_json)
