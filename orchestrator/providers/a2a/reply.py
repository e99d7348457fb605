"""Reads an agent's answer to one message. It does no I/O."""

import re

from orchestrator.errors import ServiceError
from orchestrator.providers.a2a.messages import RESPONSES, Content, Event, Response, Status
from orchestrator.providers.a2a.text import Channel, NewText
from orchestrator.providers.network.messages import decoded
from orchestrator.runtime.ports import LlmOutput, Tagged
from turn_events.base import Failure
from turn_events.inputs import Thinking

MAX_EVENTS = 100_000
"""The events in one reply of an A2A agent. More fail the request."""
MAX_REPLY_BYTES = 64 * 2**20
"""The size of one reply of an A2A agent. A larger one fails the request."""

_ENDS = ("completed", "input-required")
_FAILURES: dict[str, Failure] = {
    "failed": "service",
    "rejected": "service",
    "canceled": "service",
    "auth-required": "auth",
}
# Task not found, unsupported operation, invalid parameters.
_TASK_IS_GONE = (-32001, -32004, -32602)
# A request id of ours, as an agent's history or metadata echoes it, perhaps inside a JSON string.
_ECHO = re.compile(rb'(?:request|message)Id\\?": ?\\?"([0-9a-f]{32}-\d+)\\?"')


class Reply:
    """`read` each document until it is `over`. `error` then says whether it failed.

    `paused` is the reply that asked for this message, whose task it continues.
    """

    def __init__(self, request: str, paused: "Reply | None" = None, *, status_text: bool) -> None:
        self.request = request
        self.task: str = paused.task if paused else ""
        self.context: str = paused.context if paused else ""
        self.status = Status()
        self.text = NewText()
        self.events = 0
        self.over = False
        self.error: ServiceError | None = None
        self.task_was_gone = False
        self._status_text = status_text
        self._question: Status | None = paused.status if paused else None
        self._bytes = 0
        self._artifacts: dict[str, list[str]] = paused._artifacts if paused else {}
        self._before_pause = {name: "".join(parts) for name, parts in self._artifacts.items()}

    @property
    def is_running(self) -> bool:
        """Whether the agent may still be at work on a task that can be named."""
        return bool(self.task) and (not self.over or self.status.name == "auth-required")

    def read(self, document: bytes) -> list[LlmOutput]:
        """The first event is always marked by some output, so that its time is in the log."""
        self._bytes += len(document)
        if self.events >= MAX_EVENTS or self._bytes > MAX_REPLY_BYTES:
            limits = f"{MAX_EVENTS} events or {MAX_REPLY_BYTES >> 20} MiB"
            raise ServiceError("malformed", f"the reply has over {limits}")
        response = decoded(RESPONSES, document, "A2A response")
        event = response.event
        if claimed := self._foreign(response, event, document):
            return [Tagged("", claimed)]
        if problem := response.error:
            resumed = self._question is not None and not self.events
            self.task_was_gone = resumed and problem.code in _TASK_IS_GONE
            failure: Failure = "auth" if problem.code in (401, 403) else "service"
            raise ServiceError(failure, f"the agent sent error {problem.code}: {problem.message}")
        self.events += 1
        self.task = self.task or _task_of(event)
        self.context = self.context or event.context_id or ""
        outputs: list[LlmOutput] = [text for text in self._texts(event) if text]
        return outputs or ([Thinking()] if self.events == 1 else [])

    def _foreign(self, response: Response, event: Event, document: bytes) -> str:
        """The id that shows an event to belong to another request, if there is one."""
        if response.id is not None and response.id != self.request:
            return str(response.id) or "an empty id"
        if response.error:
            return ""
        if self.task and (task := _task_of(event)) and task != self.task:
            return f"task {task}"
        if self.context and event.context_id and event.context_id != self.context:
            return f"context {event.context_id}"
        echoed: list[str] = [found.decode() for found in _ECHO.findall(document)]
        if not echoed or self.request in echoed:
            return ""
        same_call = echoed[-1].partition("-")[0] == self.request.partition("-")[0]
        return "" if self._question is not None and same_call else echoed[-1]

    def _texts(self, event: Event) -> list[str]:
        status = event.status
        if status is not None and status.name in _FAILURES:
            self._fail(status)
            return []
        artifacts = [event.artifact] if event.artifact else event.artifacts or ()
        texts = [self._artifact(event, it) for it in artifacts if not event.is_thought]
        if event.parts is not None:
            self.over = True
            texts.append(self._message("closing", event))
        elif status is not None and not (event.id and status == self._question):
            self.status, self.over = status, status.name in _ENDS
            if status.message and (self.over or self._status_text) and not event.is_thought:
                texts.append(self._message("closing" if self.over else "status", status.message))
        return [*texts, self.text.finish()] if self.over else texts

    def _artifact(self, event: Event, artifact: Content) -> str:
        name, text = artifact.artifact_id or "unnamed", artifact.speech
        if event.append:
            self._artifacts.setdefault(name, []).append(text)
        else:
            self._artifacts[name] = [text]
        if event.artifact is None:  # A whole task also lists what it said before it paused.
            text = text.removeprefix(self._before_pause.get(name, ""))
        return self.text.add("artifact", name, text, bool(event.append))

    def _message(self, channel: Channel, message: Content) -> str:
        return self.text.add(channel, message.message_id, message.speech)

    def _fail(self, status: Status) -> None:
        self.status, self.over = status, True
        cause = f": {status.message.speech}" if status.message else ""
        self.error = ServiceError(_FAILURES[status.name], f"the task is {status.name}{cause}")


def _task_of(event: Event) -> str:
    return event.task_id or str(event.id or "")
