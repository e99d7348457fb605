"""How a connection to Gemini begins: the `setup` frame, tools and the conversation so far."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import msgspec

from orchestrator.errors import blaming
from orchestrator.ledger.history import Message
from orchestrator.providers.gemini.frames import ResumptionUpdate, camel_keys
from orchestrator.providers.network.messages import UNREADABLE, Json, merged, to_json
from orchestrator.providers.seeding import call_note, heard_text, recent, result_note
from orchestrator.runtime.ports import Setup
from turn_events.inputs import Connected, ToolDeclaration

MAX_SCHEMA_NODES = 10_000

# The service closes the connection over a keyword that it does not know.
_PLAIN_KEYWORDS = {
    "default",
    "description",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "nullable",
    "pattern",
    "required",
}


def setup_fields(model: str, voice: str | None, setup: Setup, options: Json) -> Json:
    fields: Json = {
        "model": model if "/" in model else f"models/{model}",
        "generationConfig": {"responseModalities": ["AUDIO"]},
        "inputAudioTranscription": {},
        "outputAudioTranscription": {},
        # Without it, a session with video ends after two minutes.
        "contextWindowCompression": {"slidingWindow": {}},
        "sessionResumption": {},
    }
    if voice:
        speech = {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": voice}}}
        fields["generationConfig"]["speechConfig"] = speech
    if setup.instructions:
        fields["systemInstruction"] = {"role": "user", "parts": [{"text": setup.instructions}]}
    fields = merged(fields, camel_keys(options), drop_none=True)
    if setup.tools:
        declared = {"functionDeclarations": [_declaration(tool) for tool in setup.tools]}
        fields["tools"] = [declared, *fields.get("tools", ())]
    return fields


class Resumption:
    """By handle or by history, never both. The handle leaves only in a `setup` frame."""

    def __init__(self) -> None:
        self._handle = ""
        self._resuming = False
        self._seed: list[str] = []

    def begin(self, setup: Setup, fields: Json) -> Sequence[Message]:
        """Add the handle to a `setup` frame's `fields`, or give the messages that will be sent."""
        if setup.fresh or "sessionResumption" not in fields:
            self._handle = ""
        self._resuming = bool(self._handle)
        if self._resuming:
            fields["sessionResumption"] = {**fields["sessionResumption"], "handle": self._handle}
        history = () if self._resuming else recent(setup.history)
        lines = list(_lines(history))
        self._seed = [to_json(client_content(lines, reply=False))] if lines else []
        return history

    def ready(self) -> list[str | Connected]:
        seed, self._seed = self._seed, []
        return [*seed, Connected(self._resuming)]

    def update(self, update: ResumptionUpdate) -> None:
        if update.resumable and update.new_handle:
            self._handle = update.new_handle


def client_content(lines: Sequence[tuple[str, str]], *, reply: bool) -> Json:
    """A frame that adds `(role, text)` lines to the conversation."""
    turns = [
        {"role": role, "parts": [{"text": text} for _, text in run]}
        for role, run in groupby(lines, key=lambda line: line[0])
    ]
    return {"clientContent": ({"turns": turns} if turns else {}) | {"turnComplete": reply}}


def _lines(history: Sequence[Message]) -> Iterator[tuple[str, str]]:
    """Tools are told of in the user's turns, so that the model does not learn to speak notes."""
    names: dict[str, str] = {}
    for message in history:
        if message.role == "tool":
            yield "user", result_note(message.call, names.get(message.call, ""), message.text)
        elif message.text:
            yield "model" if message.role == "assistant" else "user", heard_text(message)
        for call in message.calls:
            names[call.call] = call.name
            yield "user", call_note(call)


def _declaration(tool: ToolDeclaration) -> Json:
    """Live models ignore `parametersJsonSchema`, and then call the tool with no arguments."""
    declaration: Json = {"name": tool.name, "description": tool.description}
    place = f"tool {tool.name}: its parameters cannot be declared to Gemini"
    with blaming(place, *UNREADABLE, LookupError, TypeError):
        schema = msgspec.json.decode(tool.parameters, type=Json)
        parameters = _Translator(schema).translate(schema, ())
    if parameters.get("properties"):
        declaration["parameters"] = parameters
    return declaration


class _Translator:
    """From JSON Schema to the service's subset of OpenAPI, which has no references."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._nodes = 0

    def translate(self, schema: object, within: tuple[str, ...]) -> Json:
        self._nodes += 1
        if self._nodes > MAX_SCHEMA_NODES:
            raise ValueError(f"the schema has over {MAX_SCHEMA_NODES} parts")
        if not isinstance(schema, dict):
            return {}
        own = self._keywords(schema, within)
        if reference := schema.get("$ref"):
            return self._referred(str(reference), within) | own
        for part in schema.get("allOf", ()):
            own = merged(self.translate(part, within), own)
        options = schema.get("anyOf") or schema.get("oneOf") or ()
        if isinstance(kinds := schema.get("type"), list):
            options = [{"type": kind} for kind in kinds]
        return _union([self.translate(option, within) for option in options]) | own

    def _keywords(self, schema: Json, within: tuple[str, ...]) -> Json:
        out = {k: v for k, v in schema.items() if k in _PLAIN_KEYWORDS and v is not None}
        if isinstance(kind := schema.get("type"), str):
            out["type"] = kind.upper()
        if properties := dict(schema.get("properties", {})):
            out["properties"] = {k: self.translate(v, within) for k, v in properties.items()}
        if "items" in schema or kind == "array":
            out["items"] = self.translate(schema.get("items"), within)
        return out | _choices([schema["const"]] if "const" in schema else schema.get("enum"), out)

    def _referred(self, reference: str, within: tuple[str, ...]) -> Json:
        if reference in within:
            return {"type": "OBJECT"}  # A type that holds itself is spelt out once.
        target: Any = self._root
        for step in reference.split("/")[1:]:
            if step not in target:
                raise ValueError(f"{reference} is not defined in the schema")
            target = target[step]
        return self.translate(target, (*within, reference))


def _union(options: list[Json]) -> Json:
    kept = [option for option in options if option.get("type") != "NULL"]
    nullable = {"nullable": True} if len(kept) < len(options) else {}
    return ({"anyOf": kept} if len(kept) > 1 else kept[0] if kept else {}) | nullable


def _choices(values: list[Any] | None, known: Json) -> Json:
    """Only strings can be an `enum`. Other choices go into the description."""
    if not (values := [value for value in values or () if value is not None]):
        return {}
    if all(isinstance(value, str) for value in values):
        return {"type": "STRING", "enum": values}
    kind = {bool: "BOOLEAN", int: "INTEGER", float: "NUMBER"}.get(type(values[0]), "STRING")
    listed = f"{known.get('description', '')} One of {to_json(values)}."
    return {"type": known.get("type", kind), "description": listed.strip()}
