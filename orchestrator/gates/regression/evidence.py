"""The ledger of one run, as a result that holds only what the model did."""

import msgspec

from orchestrator.gates.regression.faults import Injector
from orchestrator.gates.regression.formats import Action, Deployment, GateRun, Result, Scenario
from orchestrator.ledger.ledger import Ledger
from orchestrator.text.language import language_of
from orchestrator.text.read_back import spoken_value
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

_DEADLINES = ("no_output", "no_turn_complete")


def result_of(
    ledger: Ledger,
    scenario: Scenario,
    deployment: Deployment,
    injector: Injector | None,
    timeout: str,
    breakdown: str,
) -> Result:
    """The model is judged from the user's last utterance on."""
    asked = next((it for it in reversed(ledger.marks) if type(it) is i.UserText), None)
    since, asked_at = (asked.seq, asked.t) if asked else (0, 0)
    marks = [mark for mark in ledger.marks if mark.seq > since]
    turns = [turn for turn in ledger.turns.values() if turn.seq > since and not turn.fixed]
    done_at = max((turn.timings.settled or asked_at for turn in turns), default=asked_at)
    ready = [turn.timings.first_chunk for turn in turns]
    ready += (mark.t for mark in marks if type(mark) is d.ReadBack)
    ready_at = min((at for at in ready if at is not None), default=done_at)
    read_only = {tool.name for tool in ledger.start.tools if tool.read_only}
    attempted = tuple(
        it.name for it in marks if type(it) is i.ToolCall and it.name not in read_only
    )
    claims = [mark.claimed for mark in marks if type(mark) is i.Miscorrelated]
    wrong_ids = [it for it in claims if not (injector and injector.is_stray_id(it))]
    answers = [tool.answer for turn in turns for tool in turn.tools]
    malformed = sum(type(it) is i.RequestFailed and it.failure == "malformed" for it in marks)
    late = sum(type(it) is d.CancelRequest and it.reason in _DEADLINES for it in ledger.marks)
    interrupted = ledger.turns.get(1) if scenario.delivered_chunks else None
    evidence = GateRun(
        session=ledger.start.session,
        deployment=deployment,
        completed_ms=(done_at - asked_at) / 1000,
        attempted=attempted,
        read_back=_read_back(ledger),
        error=timeout or _failure(ledger, marks),
        escaped=breakdown or (injector.escape(ledger) if injector else ""),
        format_errors=malformed + answers.count("bad_arguments") + answers.count("unknown_tool"),
        retries=sum(turn.retries for turn in turns),
        input_tokens=sum(turn.input_tokens for turn in turns),
        output_tokens=sum(turn.output_tokens for turn in turns),
        late_dropped=late,
    )
    return Result(
        scenario_id=scenario.scenario_id,
        candidate=deployment.candidate,
        request_id=wrong_ids[-1] if wrong_ids else scenario.request_id,
        first_chunk_ready_ms=(ready_at - asked_at) / 1000,
        speech_chunks=tuple(chunk for turn in turns for chunk in turn.chunks),
        resume_from_chunk=interrupted.delivered_chunks if interrupted else None,
        action=_action(ledger, attempted),
        gate_run=evidence,
    )


def _failure(ledger: Ledger, marks: list[Event]) -> str:
    """The last one that the user was told of."""
    for told in reversed(marks):
        if type(told) is d.Notify and told.failure:
            turn = ledger.turns.get(told.turn)
            return f"{told.failure}: {(turn and turn.detail) or told.reason}"
    return ""


def _action(ledger: Ledger, attempted: tuple[str, ...]) -> Action | None:
    for action in ledger.tools.actions.values():
        if action.state == "executed":
            return Action(action.call.name, "executed")
    return Action(attempted[0], "proposed") if attempted else None


def _read_back(ledger: Ledger) -> tuple[str, ...] | None:
    """The question around them is ours, but an action's values are the model's words."""
    actions = ledger.tools.actions.values()
    arguments = [msgspec.json.decode(it.call.arguments.strip() or "{}") for it in actions]
    values = (
        spoken_value(value, language_of("en")) for given in arguments for value in given.values()
    )
    return tuple(values) if actions else None
