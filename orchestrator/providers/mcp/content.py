"""What a server says, made fit for a model and the log."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from orchestrator.providers.network.secrets import HIDDEN, scrubber

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ContentBlock

MAX_DESCRIPTION_CHARS = 2000
"""The length of a description from an MCP server. The rest is cut off."""


class Cleaner:
    def __init__(self, secrets: list[str], url: str | None) -> None:
        longest_first = sorted(filter(None, secrets), key=len, reverse=True)
        self._secret = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._scrub = scrubber(url=url)

    def line(self, text: str) -> str:
        return self._scrub(self._hidden(text))

    def description(self, text: str) -> str:
        """Whoever reviews it should see all that the model will."""
        visible = "".join(char for char in " ".join(text.split()) if char.isprintable())
        return self._hidden(visible)[:MAX_DESCRIPTION_CHARS]

    def schema(self, schema: dict[str, Any]) -> Any:
        def clean(text: str, key: str) -> str:
            return self.description(text) if key in ("description", "title") else self._hidden(text)

        return _with_texts(schema, clean)

    def result(self, result: "CallToolResult") -> Any:
        value = result.structured_content
        if value is None:
            value = "\n".join(map(_text, result.content))
        elif others := [_text(block) for block in result.content if block.type != "text"]:
            value = {"result": value, "attachments": others}  # Its text only repeats the structure.
        return _with_texts(value, lambda text, _: self._hidden(text))

    def error(self, result: "CallToolResult") -> str:
        return self.description(" ".join(map(_text, result.content))) or "The tool failed."

    def _hidden(self, text: str) -> str:
        return self._secret.sub(HIDDEN, text)


def _text(block: "ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[{block.name}: {block.uri}]"
    held = block.resource if block.type == "resource" else block
    return getattr(held, "text", f"[Left out: {held.mime_type or 'binary'} data]")


def _with_texts(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """`change` gets each text in a JSON value, and the key that it is under."""
    match value:
        case dict():
            return {change(name, ""): _with_texts(it, change, name) for name, it in value.items()}
        case list():
            return [_with_texts(item, change) for item in value]
        case str():
            return change(value, key)
    return value
