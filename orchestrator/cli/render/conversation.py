"""A call as lines of text, written as it goes and never redrawn."""

from collections.abc import Callable

from orchestrator.cli.output import printable
from orchestrator.transports.talk import messages as m


class Conversation:
    """Takes a `Transcript`'s messages. The bot's words are written as they are heard."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._open_turn: int | None = None
        """The reply whose line has not been ended."""
        self._replies: dict[int, str] = {}
        self._written: dict[int, int] = {}
        self._user = m.User(0, "")

    def show(self, message: m.Message) -> None:
        match message:
            case m.User(turn, text):
                earlier = self._user.text if turn == self._user.turn else ""
                self._user = message
                if more := text.removeprefix(earlier).strip():
                    self._line(f"You: {more}")
            case m.Reply(turn, more, heard):
                self._replies[turn] = self._replies.get(turn, "") + more
                self._say(turn, self._replies[turn][:heard])
            case m.Finished(turn, outcome, heard):
                self._say(turn, heard)
                if outcome != "completed":
                    self._continue(turn, f" [{outcome.replace('_', ' ')}]")
                if turn == self._open_turn:
                    self.end_line()
                self._replies.pop(turn, None)
                self._written.pop(turn, None)
            case m.Told(text=text) if text:
                self._line(f"Notice: {text}")
            case m.Action(_, state, tool, arguments):
                self._line(f"Action: {tool} {arguments} [{state}]")

    def end_line(self) -> None:
        if self._open_turn is not None:
            self._open_turn = None
            self._write("\n")

    def _say(self, turn: int, heard: str) -> None:
        if (more := heard[self._written.get(turn, 0) :]).strip():
            self._written[turn] = len(heard)
            self._continue(turn, more.replace("\n", " "))

    def _continue(self, turn: int, text: str) -> None:
        if turn != self._open_turn:
            self.end_line()
            self._open_turn, text = turn, f"Bot: {text.lstrip()}"
        self._write(printable(text))

    def _line(self, text: str) -> None:
        self.end_line()
        self._write(f"{printable(text)}\n")
