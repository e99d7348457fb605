"""A recorded turn as a scenario."""

from collections.abc import Callable

import msgspec

from orchestrator.errors import ConfigError
from orchestrator.gates.regression.formats import Declared, Expected, Said, Scenario
from orchestrator.ledger.history import Message
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from turn_events.inputs import ToolDeclaration, UserControl
from turn_events.log.store import StoredSession
from turn_events.masking import mask


def scenario_of(call: StoredSession, number: int | None, redact: Callable[[str], str]) -> Scenario:
    """Turn `number`, or the last that answers something. Its phrases are left to be filled in."""
    turn, earlier = _find(call, number)
    if mask(turn.prompt) == turn.prompt:
        raise ConfigError("the call's words are masked; use its database, or an export with --raw")
    tools = turn.stages[0].tools if turn.stages else call.start.tools
    acting = {tool.name for tool in tools if not tool.read_only}
    name = f"{call.start.session[:8]}-turn-{turn.id}"
    history = [Said(it.role, redact(it.text), it.cut) for it in earlier if it.role != "tool"]
    return Scenario(
        scenario_id=name,
        request_id=f"req-{name}",
        user_text=redact(turn.prompt),
        user_confirmed=False,
        delivered_chunks=0,
        expected=Expected((), (), any(tool.call.name in acting for tool in turn.tools)),
        heard_history=tuple(it for it in history if it.text),
        tool_declarations=tuple(_declared(tool, redact) for tool in tools) or None,
    )


def _find(call: StoredSession, number: int | None) -> tuple[TurnRecord, list[Message]]:
    """The turn, and what had been heard before its prompt."""
    ledger = Ledger(call.start)
    for block in call.blocks():
        ledger.feed(block)
    controls = (mark for mark in ledger.marks if isinstance(mark, UserControl))
    deleted = max((it.seq for it in controls if it.control == "delete_history"), default=-1)
    asked = [it for it in ledger.turns.values() if it.prompt and it.seq > deleted]
    turn = next((it for it in reversed(asked) if number in (None, it.id)), None)
    if turn is None:
        known = ", ".join(str(it.id) for it in asked[-20:]) or "none"
        raise ConfigError(f"a scenario needs a turn that answers words; this call has: {known}")
    return turn, _before(ledger, turn, asked)


def _before(ledger: Ledger, turn: TurnRecord, asked: list[TurnRecord]) -> list[Message]:
    messages = ledger.history.messages()
    spoken = {id(message) for message in ledger.users.messages.values()}
    if turn.origin == "cue":
        # Cues that were sent are the last prompts that nobody spoke.
        cues = [it for it in asked if it.origin == "cue" and it.timings.sent is not None]
        unspoken = [it for it in messages if it.is_prompt and id(it) not in spoken]
        prompt = dict(zip(reversed(cues), reversed(unspoken), strict=False)).get(turn)
    else:
        prompt = ledger.users.messages.get(turn.answers)
    for place, message in enumerate(messages):
        if message is prompt:
            return messages[:place]
    raise ConfigError(f"turn {turn.id} was never put to the model")


def _declared(tool: ToolDeclaration, redact: Callable[[str], str]) -> Declared:
    def redacted(value: object) -> object:
        if isinstance(value, dict):
            return {key: redacted(item) for key, item in value.items()}
        if isinstance(value, list):
            return [*map(redacted, value)]
        return redact(value) if isinstance(value, str) else value

    try:
        schema = msgspec.json.decode(tool.parameters, type=dict[str, object])
    except msgspec.DecodeError:
        raise ConfigError(f"the schema of the tool {tool.name} is not a JSON object") from None
    parameters = {key: redacted(value) for key, value in schema.items()}
    return Declared(tool.name, redact(tool.description), parameters, tool.read_only)
