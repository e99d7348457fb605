"""The JSON Schema of an exported line, generated from the event types."""

from typing import Any

from msgspec import json

from turn_events.base import FORMAT
from turn_events.codec import AnyEvent


def json_schema() -> dict[str, Any]:
    """A schema that every line of an export matches, unless it holds an unknown event raw."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"An event of a call, in format {FORMAT}",
        "required": ["seq", "t", "type"],
        "properties": {"samples": json.schema(bytes)},
        **json.schema(AnyEvent),
    }
