"""How Gemini's Live models differ. Each closes the connection over a field that it cannot take."""

import re
from math import inf

from msgspec import Struct

from orchestrator.providers.network.messages import Json

# The 1 of gemini-live-1 numbers another series, so it is not a version.
_VERSION = re.compile(r"gemini-(?:live-(?=\d+\.))?(\d+)(?:\.(\d+))?")
_FAST_LEVELS = ("", "MINIMAL", "THINKING_LEVEL_UNSPECIFIED")


class Model(Struct, frozen=True):
    async_tools: bool = False
    """It ends its turn with a tool call, unless the tool is declared as blocking."""
    needs_level: bool = False
    """It has no default thinking level."""
    thinks_aside: bool = False
    """It reasons in the background, and takes neither blocking tools nor `scheduling`."""

    @property
    def lets_tools_choose(self) -> bool:
        return self.async_tools and not self.thinks_aside


def model_of(name: str, options: Json) -> Model:
    """A name with no version is taken to be a current model's. `options` are in camel case."""
    found = _VERSION.search(name)
    version = (int(found[1]), int(found[2] or 0)) if found else (inf, 0)
    if version < (3, 8):
        return Model()
    level: object = options
    for key in ("generationConfig", "thinkingConfig", "thinkingLevel"):
        level = level.get(key) if isinstance(level, dict) else None
    slow = version >= (4, 0) and str(level or "").upper() not in _FAST_LEVELS
    return Model(True, "thinking" in name, "thinking" in name or slow)
