"""What takes the place of a candidate's tools, voice and speaker."""

from collections.abc import AsyncIterator, Callable
from typing import Any

import msgspec

from orchestrator.errors import ConfigError
from orchestrator.gates.regression.formats import Declared
from orchestrator.runtime.parameters import Arguments, BadArguments
from orchestrator.runtime.tools import Tool
from orchestrator.text.language import Language, language_of
from turn_events.inputs import ToolDeclaration

CHUNK_BYTES = 32

_NO_PARAMETERS = {"type": "object", "properties": {}}


class StandIn(Tool):
    """A declaration with nothing behind it. Every call returns `result`."""

    needs_wording = False

    def __init__(
        self, declaration: ToolDeclaration, check: Callable[[str], Arguments], result: Any = None
    ) -> None:
        async def answer() -> Any:
            return {"ok": True} if result is None else result

        super().__init__(answer, name=declaration.name, read_only=declaration.read_only)
        self.declaration = declaration
        self._check = check

    def check(self, arguments_json: str) -> Arguments:
        return self._check(arguments_json)

    def describe(self, arguments: Arguments, language: str | Language) -> str:
        """No caller hears it, so English will do for a language that has no wording."""
        return super().describe(arguments, language if language_of(language).read_back else "en")

    async def run(self, arguments: Arguments, idempotency_key: str, session: object = None) -> str:
        return await super().run(Arguments({}, "{}"), idempotency_key)


def for_declaration(declared: Declared) -> StandIn:
    """Its arguments must be an object with the schema's required keys."""
    schema = declared.parameters or _NO_PARAMETERS
    try:
        required = msgspec.convert(schema.get("required", ()), list[str])
    except msgspec.ValidationError:
        raise ConfigError(f"tool {declared.name}: `required` must be a list of names") from None

    parameters = msgspec.json.encode(schema).decode()
    declaration = ToolDeclaration(
        declared.name, declared.description, parameters, declared.read_only
    )
    return StandIn(declaration, check_required(required), declared.result)


def check_required(required: list[str]) -> Callable[[str], Arguments]:
    def check(arguments_json: str) -> Arguments:
        try:
            values = msgspec.json.decode(arguments_json.strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            raise BadArguments("the arguments must be a JSON object") from None
        if missing := [name for name in required if name not in values]:
            raise BadArguments(f"required arguments are missing: {', '.join(missing)}")
        return Arguments(values, msgspec.json.encode(values, order="sorted").decode())

    return check


async def instant_voice(text: str) -> AsyncIterator[bytes]:
    yield bytes(CHUNK_BYTES)


class InstantSpeaker:
    """Plays all that it is given at once, but no further than `held_at` chunks unless 0."""

    def __init__(self, held_at: int) -> None:
        self.held_at = held_at
        self._given = 0

    def play(self, pcm: bytes) -> None:
        self._given += len(pcm)

    def clear(self) -> None:
        self._given = self.position()

    def position(self) -> int:
        return min(self._given, self.held_at * CHUNK_BYTES) if self.held_at else self._given
