"""Events as JSON with named fields, and their JSON Schema. A block is an array of them."""

from functools import reduce
from operator import or_
from typing import Any

from msgspec import DecodeError, Raw, Struct, ValidationError, json

from turn_events import decisions, inputs
from turn_events.base import FORMAT, Event, Input, Unknown, type_name
from turn_events.log.store import LogError

EVENT_TYPES: dict[str, type[Event]] = {
    type_name(kind): kind
    for kind in (*vars(inputs).values(), *vars(decisions).values(), Unknown)
    if isinstance(kind, type)
    and issubclass(kind, Event)
    and kind not in (Event, Input, decisions.Decision)
}
AnyEvent: Any = reduce(or_, EVENT_TYPES.values())

UNREADABLE = (DecodeError, UnicodeDecodeError, RecursionError)


def _plain_text(value: object) -> str:
    """Some libraries give a model's words as a subclass of `str`."""
    if not isinstance(value, str):
        raise TypeError(f"{type(value).__name__} cannot be stored")
    return str.__str__(value)


encode = json.Encoder(enc_hook=_plain_text).encode
_decode_event = json.Decoder(AnyEvent).decode
_decode_block = json.Decoder(list[AnyEvent]).decode


class _Header(Struct):
    type: str
    seq: int = -1
    t: int = -1


class _Versioned(Struct):
    format: int = FORMAT


def check_format(found: int) -> None:
    """Refuse a log that a later version wrote."""
    if found > FORMAT:
        raise LogError(
            f"the log has format {found}, newer than format {FORMAT}; upgrade turn-orchestrator"
        )


def decode_block(data: bytes) -> list[Event]:
    """The events of a block. The caller adds the file to a `LogError`."""
    try:
        events: list[Event] = _decode_block(data)
    except UNREADABLE:
        return _decode_each(data)
    return events


def decode_event(data: bytes) -> Event:
    """One event, or `Unknown` if its type or a value from a closed list is new to this version."""
    try:
        try:
            event: Event = _decode_event(data)
        except ValidationError as error:
            return _decode_unknown(data, error)
    except UNREADABLE as error:
        raise LogError(f"not a valid event ({error})") from None
    return event


def json_schema() -> dict[str, Any]:
    """A schema that every line of an export matches, unless it holds an unknown event raw."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"An event of a call, in format {FORMAT}",
        "required": ["seq", "t", "type"],
        "properties": {"samples": json.schema(bytes)},
        **json.schema(AnyEvent),
    }


def _decode_each(data: bytes) -> list[Event]:
    try:
        items = json.decode(data, type=list[Raw])
    except UNREADABLE as error:
        raise LogError(f"damaged ({error})") from None
    return [decode_event(bytes(item)) for item in items]


def _decode_unknown(data: bytes, error: ValidationError) -> Unknown:
    header = json.decode(data, type=_Header)
    kind = EVENT_TYPES.get(header.type)
    if kind is inputs.SessionStarted:
        check_format(json.decode(data, type=_Versioned).format)
    if kind and not str(error).startswith("Invalid enum value"):
        raise LogError(f"not a valid {header.type} at seq {header.seq} ({error})") from None
    return Unknown(header.type, data.decode().strip(), seq=header.seq, t=header.t)
