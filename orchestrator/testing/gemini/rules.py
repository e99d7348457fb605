"""What each Live model refuses. It is written apart from the provider's view, to check that."""

from collections.abc import Iterator

from orchestrator.providers.gemini import frames
from orchestrator.providers.network.messages import Json


class Rules:
    """Of one connection. Making them raises `BadFrame` for a setup that the model would refuse."""

    def __init__(self, setup: frames.ClientSetup, fields: Json) -> None:
        name = setup.model.rpartition("/")[2]
        level = _field(fields, "generationConfig", "thinkingConfig", "thinkingLevel")
        extended = name.startswith("gemini-3.8-live-extended-thinking")
        slow = name.startswith("gemini-4") and str(level).upper() in ("LOW", "MEDIUM", "HIGH")
        self.recent = name.startswith(("gemini-3.8", "gemini-4", "gemini-live-1"))
        self.thinks_aside = extended or slow
        declared = [each for tool in setup.tools for each in tool.function_declarations]
        self._blocking = {each.name for each in declared if each.behavior == "BLOCKING"}
        if extended and not level:
            raise frames.BadFrame("this model needs a thinking level")
        if self.thinks_aside and self._blocking:
            raise frames.BadFrame("this model takes no BLOCKING function")
        if any("" in choices for each in declared for choices in _enums(each.parameters)):
            raise frames.BadFrame("an enum cannot hold an empty string")

    def blocks(self, tool: str) -> bool:
        return not self.recent or tool in self._blocking

    def check(self, answers: frames.ToolResponse) -> None:
        if self.thinks_aside and any(each.scheduling for each in answers.function_responses):
            raise frames.BadFrame("this model takes no scheduling")


def _field(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _enums(schema: object) -> Iterator[list[object]]:
    if isinstance(choices := _field(schema, "enum"), list):
        yield choices
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _enums(part)
