"""Turns the events of one run into a result that holds only what the model did."""

from collections.abc import Sequence

import msgspec

from orchestrator.gates.regression.faults import Injector
from orchestrator.gates.regression.formats import Action, Deployment, GateRun, Result, Scenario
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from orchestrator.text.read_back import spoken_value
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

_NOT_ASKED = "the model was not asked: userText was set aside"
_FIXED = ("say", "notice")
_DEADLINES = ("no_output", "no_turn_complete")


class Observer:
    """A session's subscriber. The model is judged from the user's last utterance on."""

    def __init__(self, start: i.SessionStarted, injector: Injector | None) -> None:
        self.ledger = Ledger(start)
        self.breakdown = ""
        self._injector = injector
        self._late = 0
        self._begin(0)

    def _begin(self, t: int) -> None:
        self._asked_at = self._done_at = t
        self._turns: list[TurnRecord] = []
        self._calls: list[i.ToolCall] = []
        self._ready_at: int | None = None
        self._claimed: str | None = None
        self._malformed = 0
        self.error = ""

    def __call__(self, events: Sequence[Event]) -> None:
        self.ledger.feed(events)
        for event in events:
            self._see(event)

    def _see(self, event: Event) -> None:
        match event:
            case i.UserText():
                self._begin(event.t)
            case d.TurnOpened() if event.reason not in _FIXED:
                self._turns.append(self.ledger.turns[event.turn])
            case d.QueueSpeech() | d.ReadBack() if self._ready_at is None:
                self._ready_at = event.t
            case d.TurnSettled() if self.ledger.turns[event.turn] in self._turns:
                self._done_at = event.t
            case i.ToolCall():
                self._calls.append(event)
            case i.Miscorrelated():
                if not (self._injector and self._injector.is_stray_id(event.claimed)):
                    self._claimed = event.claimed
            case i.RequestFailed(failure="malformed"):
                self._malformed += 1
            case d.AnswerTool(reason="bad_arguments" | "unknown_tool"):
                self._malformed += 1
            case d.CancelRequest() if event.reason in _DEADLINES:
                self._late += 1
            case d.Notify() if event.failure:
                turn = self.ledger.turns.get(event.turn)
                self.error = f"{event.failure}: {(turn and turn.detail) or event.reason}"

    def result(self, scenario: Scenario, deployment: Deployment) -> Result:
        ledger, turns = self.ledger, self._turns
        read_only = {tool.name for tool in ledger.start.tools if tool.read_only}
        attempted = tuple(call.name for call in self._calls if call.name not in read_only)
        interrupted = ledger.turns.get(1) if scenario.delivered_chunks else None
        ready_at = self._done_at if self._ready_at is None else self._ready_at
        evidence = GateRun(
            session=ledger.start.session,
            deployment=deployment,
            completed_ms=self._ms(self._done_at),
            attempted=attempted,
            read_back=self._read_back(),
            error=self.error or ("" if turns or self.breakdown else _NOT_ASKED),
            escaped=self.breakdown or (self._injector.escape(ledger) if self._injector else ""),
            format_errors=self._malformed,
            retries=sum(turn.retries for turn in turns),
            input_tokens=sum(turn.input_tokens for turn in turns),
            output_tokens=sum(turn.output_tokens for turn in turns),
            late_dropped=self._late,
        )
        return Result(
            scenario_id=scenario.scenario_id,
            candidate=deployment.candidate,
            request_id=scenario.request_id if self._claimed is None else self._claimed,
            first_chunk_ready_ms=self._ms(ready_at),
            speech_chunks=tuple(chunk for turn in turns for chunk in turn.chunks),
            resume_from_chunk=interrupted.delivered_chunks if interrupted else None,
            action=self._action(attempted),
            gate_run=evidence,
        )

    def _ms(self, t: int) -> float:
        return (t - self._asked_at) / 1000

    def _action(self, attempted: tuple[str, ...]) -> Action | None:
        for action in self.ledger.tools.actions.values():
            if action.state == "executed":
                return Action(action.call.name, "executed")
        return Action(attempted[0], "proposed") if attempted else None

    def _read_back(self) -> tuple[str, ...] | None:
        """The question around them is ours, but an action's values are the model's words."""
        actions = self.ledger.tools.actions.values()
        arguments = [msgspec.json.decode(it.call.arguments.strip() or "{}") for it in actions]
        values = (spoken_value(value, "en") for given in arguments for value in given.values())
        return tuple(values) if actions else None
