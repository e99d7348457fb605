"""The words of the user's turns."""

from itertools import takewhile

from orchestrator.ledger.history import History, Message
from orchestrator.text.script import join_finals
from turn_events.decisions import UserJoined


class UserTurns:
    def __init__(self, history: History) -> None:
        self.messages: dict[int, Message] = {}
        self.partial = ""
        self.last_text = ""
        self._history = history
        self._provisional = 0

    def open(self, user_turn: int, before_turn: int = 0) -> Message:
        if user_turn not in self.messages:
            self.messages[user_turn] = self._history.add_user(before_turn=before_turn)
            self._provisional = 0
        return self.messages[user_turn]

    def since(self, user_turn: int) -> str:
        numbers = takewhile(lambda number: number >= user_turn, reversed(self.messages))
        return " ".join(self.messages[number].text for number in sorted(numbers))

    def join(self, decision: UserJoined, final: str) -> str:
        """Add a final, or the latest partial in place of one, and give the turn's words."""
        message = self.open(decision.user_turn, decision.turn)
        # A partial that stood in for a missing final gives way to it.
        text = message.text[: len(message.text) - self._provisional]
        self._provisional = 0
        if decision.turn:  # A provider's own transcript comes in fragments that carry their spaces.
            message.text = (text + final).lstrip()
        elif decision.reason == "last_partial":
            message.text = join_finals(text, self.partial)
            self._provisional = len(message.text) - len(text)
        else:
            message.text = join_finals(text, final)
        self.last_text = message.text
        return message.text
