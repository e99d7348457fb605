"""A2A 1.0 and 0.3 over JSON-RPC. One set of types reads both, by the fields that are present."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from orchestrator.errors import ServiceError


class _Object(Struct, rename="camel"):
    pass


class Marks(Struct):
    """The metadata by which an agent marks its reasoning."""

    adk_thought: Any = None
    thought: Any = None


class _Marked(_Object):
    metadata: Marks | None = None

    @property
    def is_thought(self) -> bool:
        marks = self.metadata
        return marks is not None and bool(marks.adk_thought or marks.thought)


class Part(_Marked):
    text: str | None = None


class Content(_Marked):
    """A message or an artifact."""

    parts: list[Part] | None = None
    role: str | None = None
    message_id: str | None = None
    artifact_id: str | None = None

    @property
    def speech(self) -> str:
        if self.is_thought or self.role in ("user", "ROLE_USER"):
            return ""
        return "".join(part.text for part in self.parts or () if part.text and not part.is_thought)


class Status(_Object):
    state: str = ""
    message: Content | None = None
    timestamp: str | None = None

    @property
    def name(self) -> str:
        """The state as 0.3 spells it."""
        return self.state.removeprefix("TASK_STATE_").lower().replace("_", "-")


class Event(Content):
    """A task, a status update, an artifact update or a message."""

    id: str | int | None = None
    task_id: str | None = None
    context_id: str | None = None
    status: Status | None = None
    artifact: Content | None = None
    artifacts: list[Content] | None = None
    append: bool | None = None


class _Result(Event):
    """In 1.0 an event is wrapped in a key that names its kind."""

    task: Event | None = None
    message: Event | None = None
    status_update: Event | None = None
    artifact_update: Event | None = None


class Problem(_Object):
    code: int | str | None = None
    message: str | None = None


class Response(_Result):
    """Its `id` is that of the JSON-RPC request."""

    result: _Result | None = None
    error: Problem | None = None

    @property
    def event(self) -> Event:
        it = self.result or self
        return it.artifact_update or it.status_update or it.task or it.message or it


RESPONSES = msgspec.json.Decoder(Response)


class Dialect(NamedTuple):
    version: str
    stream: str
    send: str
    get: str
    cancel: str

    def message(self, request: str, text: str, context: str, task: str) -> dict[str, Any]:
        """The parameters that send a user's text."""
        message: dict[str, Any] = {"role": "ROLE_USER", "parts": [{"text": text}]}
        if self is V0_3:
            message = {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]}
        ids = {"messageId": request, "contextId": context, "taskId": task}
        message |= {name: value for name, value in ids.items() if value}
        return {"message": message, "metadata": {"requestId": request}}

    @property
    def without_waiting(self) -> dict[str, Any]:
        """Only a task that is named before it is done can be cancelled."""
        option = {"blocking": False} if self is V0_3 else {"returnImmediately": True}
        return {"configuration": option}


V1_0 = Dialect("1.0", "SendStreamingMessage", "SendMessage", "GetTask", "CancelTask")
V0_3 = Dialect("0.3", "message/stream", "message/send", "tasks/get", "tasks/cancel")


class Interface(_Object):
    url: str = ""
    protocol_binding: str | None = None
    transport: str | None = None
    protocol_version: str | None = None
    tenant: str | None = None

    @property
    def dialect(self) -> Dialect | None:
        if not self.url or (self.protocol_binding or self.transport or "").upper() != "JSONRPC":
            return None
        return {"1": V1_0, "0": V0_3}.get((self.protocol_version or "1").partition(".")[0])


class KeyPlace(_Object):
    """Where an API key goes: in the `header`, `query` or `cookie` called `name`."""

    name: str = ""
    location: str = ""


class _Scheme(_Object):
    type: str = ""
    name: str = ""
    place: str = field(name="in", default="")
    api_key_security_scheme: KeyPlace | None = None

    @property
    def key_place(self) -> KeyPlace | None:
        old = KeyPlace(self.name, self.place) if self.type == "apiKey" else None
        return self.api_key_security_scheme or old


class _Capabilities(_Object):
    streaming: bool | None = None


class Card(_Object):
    name: str
    capabilities: _Capabilities | None = None
    supported_interfaces: list[Interface] | None = None
    security_schemes: dict[str, _Scheme] | None = None
    url: str | None = None
    preferred_transport: str | None = None
    additional_interfaces: list[Interface] | None = None

    @property
    def streaming(self) -> bool:
        return bool(self.capabilities and self.capabilities.streaming)

    @property
    def key_place(self) -> KeyPlace | None:
        """None if the agent takes a bearer token, as every scheme but an API key is taken to."""
        places = [scheme.key_place for scheme in (self.security_schemes or {}).values()]
        return places[0] if places and all(places) else None

    def interface(self) -> tuple[Interface, Dialect]:
        for interface in self.supported_interfaces or ():
            if dialect := interface.dialect:
                return interface, dialect
        main = Interface(self.url or "", self.preferred_transport or "JSONRPC")
        for interface in (main, *(self.additional_interfaces or ())):
            if interface.dialect:
                return interface, V0_3
        raise ServiceError("malformed", "the card offers no JSON-RPC interface of A2A 1.0 or 0.3")


CARDS = msgspec.json.Decoder(Card)
