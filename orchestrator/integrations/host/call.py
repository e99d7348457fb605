"""Writes down another framework's call, in the events that the core would use.

The decisions are the host's, right or wrong: audio that it plays after a cut is `play_audio` after
`turn_cut`, for `check` to find. Nothing here knows which framework it is.
"""

from typing import Literal

import msgspec

from orchestrator.integrations.host.log import Destination, HostLog
from orchestrator.integrations.host.turn import HostTurn
from orchestrator.runtime.loggable import storable
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Input

MAX_OPEN = 100
"""Open turns, or tool calls, of a recorded bot. Past this the oldest ends with `overflow`."""

_json = msgspec.json.Encoder(enc_hook=lambda value: f"<{type(value).__name__}>")


class HostCall:
    def __init__(self, host: str, destination: Destination, user: str = "") -> None:
        self.log = HostLog(host, destination, storable(user))
        self.user_speaking = False
        self.user_has_words = False
        """There is a final that no reply has been asked for yet."""
        self.speculation: HostTurn | None = None
        self._write = self.log.write
        self._turns: list[HostTurn] = []
        self._opened = 0
        self._user_turn = 1
        self._speaker: HostTurn | None = None
        self._tools: dict[str, int] = {}

    @property
    def turns(self) -> list[HostTurn]:
        """Those that have yet to end or to settle, oldest first."""
        self._turns = [turn for turn in self._turns if not (turn.ended and turn.settled)]
        return self._turns

    # The user

    def speaking(self, speaking: bool) -> None:
        if speaking != self.user_speaking:
            self.user_speaking = speaking
            self._write(i.SpeechStarted() if speaking else i.SpeechEnded())

    def transcript(self, text: str, *, final: bool) -> None:
        if not text.strip():
            return
        heard = i.UserText(storable(text), final)
        if final:
            self.user_has_words = True
            self._write(heard, d.UserJoined(self._user_turn, reason="words"))
        else:
            self._write(heard)

    def confirm_speculation(self) -> None:
        """The user's turn is over, so a reply that was begun ahead of that stands."""
        if self.speculation and not self.speculation.cut_by:
            self._commit()

    def _commit(self) -> int:
        number, self.speculation = self._user_turn, None
        self._user_turn, self.user_has_words = number + 1, False
        self._write(i.Timer("endpoint"), d.UserCommitted(number, reason="endpoint"))
        return number

    # The bot's turns

    def reply(self) -> HostTurn:
        """A reply is due: to the user's words if there are any, or else to the application."""
        if not self.user_has_words:
            return self._open(i.Cue("", sent=True), "cue")
        return self._open(self._began(), "user_turn", self._commit())

    def speculate(self) -> HostTurn:
        self.speculation = self._open(self._began(), "speculation", self._user_turn)
        return self.speculation

    def say(self) -> HostTurn:
        return self._open(i.Say(()), "say")

    def unasked(self) -> HostTurn:
        return self._open(self._began(), "provider_started")

    def after_tools(self, caller: HostTurn) -> HostTurn:
        """It is the user's answer only if the turn that called the tools said nothing."""
        answers = 0 if caller.text_chars else caller.answers
        return self._open(self._began(), "tool_outcome", answers, caller.id)

    def start(self, turn: HostTurn) -> None:
        """A host has one speaker, so any other turn has left it."""
        if self._speaker is not None and self._speaker is not turn:
            self._speaker.stop("next_turn")
        self._speaker = turn
        turn.start()

    def _began(self) -> Input:
        return i.ReplyStarted(self._opened + 1)

    def _open(
        self, cause: Input, reason: d.Reason, answers: int = 0, continues: int = 0
    ) -> HostTurn:
        if len(self.turns) >= MAX_OPEN:
            self._turns[0].abandon("overflow")
        self._opened += 1
        turn = HostTurn(self._opened, answers, self._write, self._pending)
        self._turns.append(turn)
        opened = d.TurnOpened(self._pending(), answers, continues, turn=turn.id, reason=reason)
        self._write(cause, opened)
        return turn

    def _pending(self) -> int:
        return sum(not turn.settled for turn in self._turns)

    # Tools

    def tool_called(self, turn: HostTurn | None, call: str, name: str, arguments: object) -> None:
        """`arguments` is JSON text, or a value."""
        if call in self._tools:
            return
        if len(self._tools) >= MAX_OPEN:
            self.tool_withdrawn(next(iter(self._tools)), "overflow")
        number = self._tools[call] = turn.id if turn else 0
        if turn:
            turn.called_tool = True
        text = storable(arguments) if isinstance(arguments, str) else _as_json(arguments)
        called = i.ToolCall(storable(call), storable(name), text, number)
        self._write(called, d.RunTool(called.call, turn=number, reason="tool_call"))

    def tool_answered(self, call: str, result: object, *, failed: bool) -> None:
        self._answer(call, i.ToolResult(storable(call), _as_json(result), failed), "tool_result")

    def tool_withdrawn(self, call: str, reason: d.Reason = "withdrawn") -> None:
        self._answer(call, i.ToolWithdrawn(storable(call)), reason)

    def _answer(self, call: str, cause: i.ToolResult | i.ToolWithdrawn, reason: d.Reason) -> None:
        if (turn := self._tools.pop(call, None)) is not None:
            self._write(cause, d.AnswerTool(cause.call, turn=turn, reason=reason))

    # The call

    def fault(self, part: Literal["provider", "asr"], source: object, error: object) -> None:
        """Only the types are kept: an error's text may hold a key."""
        cause = "an error" if error is None else type(error).__name__
        self._write(i.Fault(part, f"{type(source).__name__} reported {cause}"))

    def end(self, how: Literal["closed", "cancelled", "error"]) -> None:
        for turn in self.turns:
            turn.abandon("session_ended")
        for call in list(self._tools):
            self.tool_withdrawn(call, "session_ended")
        self._write(i.SessionEnded(how))
        self.log.stop()

    async def close(self, how: Literal["closed", "cancelled"]) -> None:
        self.log.contained(self.end)(how)
        await self.log.stored()


def _as_json(value: object) -> str:
    try:
        return _json.encode(value).decode()
    except (TypeError, ValueError, RecursionError):
        return '"<not JSON>"'
