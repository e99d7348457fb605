"""An agent as the LLM of one conversation."""

from collections.abc import AsyncIterator
from typing import Literal

from msgspec.structs import asdict, replace

from orchestrator.core.policy import Policy
from orchestrator.gates.admission import Gate
from orchestrator.providers.a2a.bridged import BridgedRequest
from orchestrator.runtime.ports import LlmOutput, Request
from orchestrator.transports.bridge.answer import Question
from turn_events.inputs import Admitted

Mode = Literal["voice", "waiting", "text"]

_DEADLINES = Policy()


def admitted(gate: Gate, mode: Mode) -> Admitted:
    """The bridge's turns are text to the core, but in `voice` its client speaks them at once."""
    verdict = gate.admitted()
    too_slow = mode == "voice" and verdict.admission == "TEXT_ONLY"
    return Admitted("BLOCKED", verdict.why) if too_slow else verdict


class Relay:
    """Adds to each request what the client said of it, and when the bridge will give up."""

    acts_alone = True
    question: Question
    first_text_by: float

    def __init__(self, gate: Gate, mode: Mode) -> None:
        self.mode = mode
        self.name = gate.name
        self.model = gate.model
        self._gate = gate

    def admitted(self) -> Admitted:
        return admitted(self._gate, self.mode)

    def begin(self, question: Question) -> None:
        """An agent that answers all at once gets the longest deadline, as in any call."""
        slow = self.admitted().admission == "TEXT_ONLY"
        wait_s = _DEADLINES.first_output_ms("action" if slow else question.purpose) / 1000
        self.question = question
        self.first_text_by = min(question.asked_at + wait_s, question.deadline_at)

    def __call__(self, request: Request) -> AsyncIterator[LlmOutput]:
        return self._gate(
            BridgedRequest(
                **asdict(replace(request, purpose=self.question.purpose)),
                client_request_id=self.question.request_id,
                first_text_by=self.first_text_by,
                finish_by=self.question.deadline_at,
            )
        )
