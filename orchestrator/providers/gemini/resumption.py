"""Carries a Gemini Live conversation from one connection to the next."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from orchestrator.ledger.history import Message
from orchestrator.providers.gemini.frames import ResumptionUpdate
from orchestrator.providers.network.messages import Json, to_json
from orchestrator.providers.seeding import call_note, heard_text, recent, result_note
from orchestrator.runtime.ports import Setup
from turn_events.inputs import Connected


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
