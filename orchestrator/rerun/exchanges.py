"""A call as a conversation: each thing that was put to the bot, and all that came of it."""

from bisect import bisect_right
from typing import Literal

from msgspec import Struct

from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from orchestrator.rerun.tools import SameArguments
from turn_events import decisions as d

_FAILED = ("failed", "timed_out", "silent")
_RAN = ("running", "executed", "failed", "unknown")
_REFUSED = ("bad_arguments", "unknown_tool", "too_many_rounds", "one_at_a_time")


class ToolUse(Struct, frozen=True):
    """A call of a tool. `state` is an action's last state, or else what the call was answered."""

    name: str
    arguments: str
    kind: Literal["lookup", "action", "refused"]
    state: str
    asks_first: bool = False
    """It was to run only on a yes."""

    @property
    def ran(self) -> bool:
        return self.kind == "lookup" or (self.kind == "action" and self.state in _RAN)

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


class Exchange(Struct):
    """Words of the caller, a cue or fixed speech of the application's, and the bot's response."""

    role: Literal["user", "cue", "say"]
    prompt: str
    turn: int = 0
    """The number of the bot's first turn in it, as `show` has it."""
    said: list[str] = []
    """Each reply that was heard, in full even if it was cut. Waiting messages are left out."""
    cut: bool = False
    tools: list[ToolUse] = []
    failure: str = ""
    wait_ms: int | None = None
    """From the end of the prompt to the first word."""

    @property
    def reply(self) -> str:
        return " ".join(self.said)


class Conversation:
    def __init__(self, ledger: Ledger, same: SameArguments) -> None:
        self._ledger, self._same = ledger, same
        self._of_turn: dict[int, Exchange] = {}
        self._of_user: dict[int, Exchange] = {}
        self._starts: list[int] = []
        self.exchanges: list[Exchange] = []
        self._failures = {it.turn: it for it in ledger.marks if type(it) is d.Notify and it.failure}
        self._actions = {it.call.seq: it for it in ledger.tools.actions.values()}
        self._action_tools = {it.call.name for it in self._actions.values()}
        self._prompted_at: dict[int, int] = {}
        self._heard: list[tuple[int, TurnRecord, Exchange]] = []
        self._unplaced = [it for it in reversed(ledger.users.messages.items()) if it[1].text]
        for turn in ledger.turns.values():
            self._add(turn, self._exchange_of(turn))
        self._add_users_before(ledger.duration + 1, ledger.events)
        # What a tool says is a later turn than the reply, but may be heard before it.
        for began, turn, exchange in sorted(self._heard, key=lambda it: it[0]):
            if exchange.wait_ms is None:
                exchange.said.clear()
                exchange.wait_ms = self._wait_ms(began, turn, exchange)
            exchange.said.append(turn.text)

    def exchange_at(self, turn: int, seq: int) -> Exchange | None:
        """That of a turn, or failing that of an event."""
        if turn in self._of_turn or not self.exchanges:
            return self._of_turn.get(turn)
        return self.exchanges[max(0, bisect_right(self._starts, seq) - 1)]

    def _exchange_of(self, turn: TurnRecord) -> Exchange:
        opened = turn.timings.opened
        self._add_users_before(opened + 1, turn.seq, turn.answers)
        if turn.answers in self._of_user:
            return self._of_user[turn.answers]
        if turn.origin == "cue" and not turn.notice and not self._reads_back(turn):
            return self._begin(Exchange("cue", turn.prompt), opened, turn.seq)
        if not self.exchanges:
            return self._begin(Exchange("say", ""), opened, turn.seq)
        return self.exchanges[-1]

    def _reads_back(self, turn: TurnRecord) -> bool:
        read_backs = (action.call.read_back for action in self._actions.values())
        return any(it and turn.prompt.endswith(it) for it in read_backs)

    def _add_users_before(self, t: int, seq: int, up_to: int = 0) -> None:
        """A turn of the user's may get no reply of its own, as a yes does not."""
        while self._unplaced:
            number, message = self._unplaced[-1]
            times = self._ledger.users.turn(number)
            if number > up_to and (times.transcribed or 0) >= t:
                return
            self._unplaced.pop()
            ended = times.stopped or times.transcribed or t
            last = self.exchanges[-1] if self.exchanges else None
            if last and last.role == "user" and not (last.said or last.tools or last.failure):
                last.prompt += f" {message.text}"  # They went on before anything was heard.
                self._prompted_at[id(last)] = ended
            else:
                last = self._begin(Exchange("user", message.text), ended, seq)
            self._of_user[number] = last

    def _begin(self, exchange: Exchange, t: int, seq: int) -> Exchange:
        self.exchanges.append(exchange)
        self._starts.append(seq)
        self._prompted_at[id(exchange)] = t
        return exchange

    def _add(self, turn: TurnRecord, exchange: Exchange) -> None:
        self._of_turn[turn.id] = exchange
        tools = [*self._tools_of(turn)]
        failure = self._failure_of(turn)
        is_heard = bool(turn.timings.first_played is not None or turn.heard_text)
        if not (exchange.said or exchange.tools or exchange.failure):
            exchange.turn = turn.id  # Not that of a guess that was dropped.
        exchange.tools += tools
        exchange.failure = exchange.failure or failure
        if is_heard and turn.notice != "waiting":
            times = turn.timings
            began = times.first_played or times.first_chunk or times.opened
            self._heard.append((began, turn, exchange))
            exchange.said.append(turn.text)
            exchange.cut |= turn.outcome != "completed"

    def _wait_ms(self, began: int, turn: TurnRecord, exchange: Exchange) -> int:
        # A cue may have stood in line behind earlier speech.
        asked = turn.timings.sent if exchange.role == "cue" else None
        return max(0, began - (asked or self._prompted_at[id(exchange)])) // 1000

    def _failure_of(self, turn: TurnRecord) -> str:
        told = self._failures.get(turn.id)
        if not told and turn.outcome not in _FAILED:
            return ""
        why = turn.detail or (told.reason if told else turn.reason)
        return f"{told.failure if told else turn.outcome}: {why}"

    def _tools_of(self, turn: TurnRecord) -> list[ToolUse]:
        """A model's repeat of an open action is no new use."""
        uses = []
        for record in turn.tools:
            call = record.call
            key = self._same.key(call.name, call.arguments)
            if action := self._actions.get(call.seq):
                uses.append(ToolUse(call.name, key, "action", action.state, action.needs_yes))
            elif record.answer in _REFUSED:
                uses.append(ToolUse(call.name, key, "refused", record.answer))
            elif record.answer != "turn_cancelled" and call.name not in self._action_tools:
                state = "failed" if record.failed else "answered"
                uses.append(ToolUse(call.name, key, "lookup", state))
        return uses
