"""How a connection to Gemini begins: the `setup` frame, tools and the conversation so far."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from orchestrator.ledger.history import Message
from orchestrator.providers.gemini.frames import ResumptionUpdate
from orchestrator.providers.gemini.models import Model
from orchestrator.providers.gemini.schemas import parameters_of
from orchestrator.providers.network.messages import Json, merged, to_json
from orchestrator.providers.seeding import (
    call_note,
    heard_text,
    recent,
    result_note,
    with_marked_notes,
)
from orchestrator.runtime.ports import Setup
from turn_events.inputs import Connected

_LOST = "The connection was lost. Do not call this again: its result follows as a message."


def setup_fields(name: str, model: Model, voice: str | None, options: Json) -> Json:
    """The `setup` frame, but for a call's instructions and tools. `options` are in camel case."""
    fields: Json = {
        "model": name if "/" in name else f"models/{name}",
        "generationConfig": {"responseModalities": ["AUDIO"]},
        "inputAudioTranscription": {},
        "outputAudioTranscription": {},
        # Without it, a session with video ends after two minutes.
        "contextWindowCompression": {"slidingWindow": {}},
        "sessionResumption": {},
    }
    if model.needs_level:
        fields["generationConfig"]["thinkingConfig"] = {"thinkingLevel": "LOW"}
    return merged(in_voice(fields, voice), options, drop_none=True)


def in_voice(fields: Json, voice: str | None) -> Json:
    speech = {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": voice}}}
    return merged(fields, {"generationConfig": {"speechConfig": speech}} if voice else {})


def declarations(setup: Setup, model: Model) -> Iterator[Json]:
    for tool in setup.tools:
        declaration: Json = {"name": tool.name, "description": tool.description}
        if parameters := parameters_of(tool):
            declaration["parameters"] = parameters
        if model.lets_tools_choose:  # Only the result of a call that does not block can be silent.
            silent = tool.name in setup.silent_tools
            declaration["behavior"] = "NON_BLOCKING" if silent else "BLOCKING"
        yield declaration


class Resumption:
    """By handle or by history, never both. The handle leaves only in a `setup` frame.

    From 3.8, a resumed session spends its next input on closing the calls that were open. So they
    are closed first, with an error, which the service follows with an empty turn.
    """

    def __init__(self, model: Model) -> None:
        self.open_calls: dict[str, str] = {}
        """Each unanswered call's tool, by its id."""
        self.closing = False
        """The empty turn is still to come."""
        self._closes_calls = model.async_tools
        self._lost: dict[str, str] = {}
        self._handle = ""
        self._resuming = False
        self._first: Json | None = None

    def begin(self, setup: Setup, fields: Json) -> Sequence[Message]:
        """Add the handle to a `setup` frame's `fields`, or give the messages that will be sent."""
        if setup.fresh or "sessionResumption" not in fields:
            self._handle = ""
        self._resuming = bool(self._handle)
        self._lost = self._lost | self.open_calls if self._resuming and self._closes_calls else {}
        self.open_calls, self.closing = {}, bool(self._lost)
        if self._resuming:
            fields["sessionResumption"] = {**fields["sessionResumption"], "handle": self._handle}
            lost = self._lost.items()
            errors = [{"id": id_, "name": tool, "response": {"error": _LOST}} for id_, tool in lost]
            self._first = {"toolResponse": {"functionResponses": errors}} if errors else None
            return ()
        return self.seed(setup.history)

    def seed(self, history: Sequence[Message]) -> Sequence[Message]:
        """A handle from before this would lead to a session without it."""
        self._handle, history = "", recent(history)
        lines = list(_lines(history))
        self._first = client_content(lines, reply=False) if lines else None
        return history

    def ready(self) -> list[str | Connected]:
        return [*self.first_frames(), Connected(self._resuming)]

    def first_frames(self) -> list[str]:
        first, self._first = self._first, None
        return [to_json(first)] if first else []

    def update(self, update: ResumptionUpdate) -> None:
        if update.resumable and update.new_handle:
            self._handle = update.new_handle
            if not self.closing:  # An earlier handle leads to a session that still waits for them.
                self._lost = {}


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
    for message in with_marked_notes(history):
        if message.role == "tool":
            yield "user", result_note(message.call, names.get(message.call, ""), message.text)
        elif message.text:
            yield "model" if message.role == "assistant" else "user", heard_text(message)
        for call in message.calls:
            names[call.call] = call.name
            yield "user", call_note(call)
