"""The conversation as the user heard it."""

from typing import Literal

from msgspec import Struct

from turn_events.inputs import ToolCall


class Message(Struct, omit_defaults=True):
    """One entry of the history.

    An assistant's message is speech or `calls`; `cut` marks speech that was heard only in part.
    A tool's message holds the JSON result of `call`, and directly follows the one that called it.
    """

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    cut: bool = False
    calls: tuple[ToolCall, ...] = ()
    call: str = ""


class History:
    """Messages in spoken order. A turn's place is kept while it lasts, and filled as it ends."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._places: dict[int, list[tuple[Message, int]]] = {}
        self._callers: dict[int, Message] = {}
        self._results: dict[str, Message] = {}

    def messages(self) -> list[Message]:
        return [message for message in self._messages if message.text or message.calls]

    def add_user(self, text: str = "", before_turn: int = 0) -> Message:
        message = Message("user", text)
        places = self._places.get(before_turn)
        self._messages.insert(self._index(places[0][0]) if places else len(self._messages), message)
        return message

    def keep_place(self, turn: int, speech_so_far: str = "") -> None:
        """Begin a turn's next message. A tool round's request sees what the turn has said."""
        places = self._places.setdefault(turn, [])
        if places:
            earlier, start = places[-1]
            earlier.text = speech_so_far[start:].strip()
        places.append((Message("assistant"), len(speech_so_far)))
        self._messages.append(places[-1][0])
        self._callers.pop(turn, None)

    def begin_speaking(self, turn: int) -> None:
        """A waiting message may have been spoken since the turn was asked for."""
        places = self._places.get(turn)
        if places is None:
            self.keep_place(turn)
        elif len(places) == 1 and turn not in self._callers:
            self._messages.append(self._messages.pop(self._index(places[0][0])))

    def settle(self, turn: int, speech: str, heard: str, had_more: bool) -> None:
        """`heard` is a prefix of `speech`. `had_more`: it was cut while still being generated."""
        if turn not in self._places:
            self.keep_place(turn)
        end = len(speech)
        for message, start in reversed(self._places.pop(turn)):
            message.text = heard[start:end].strip()
            message.cut = had_more or message.text != speech[start:end].strip()
            had_more = False
            if not message.text:
                del self._messages[self._index(message)]
            end = start
        self._callers.pop(turn, None)

    def add_call(self, turn: int, call: ToolCall, result: str) -> None:
        caller = self._callers.get(turn)
        if caller is None:
            caller = Message("assistant")
            self._messages.append(caller)
            if turn in self._places:
                self._callers[turn] = caller
        caller.calls += (call,)
        self._results[call.call] = Message("tool", result, call=call.call)
        self._messages.insert(self._index(caller) + len(caller.calls), self._results[call.call])

    def answer_call(self, call: str, result: str) -> None:
        self._results.pop(call).text = result

    def _index(self, message: Message) -> int:
        """Searched from the end, where it nearly always is."""
        return next(i for i in reversed(range(len(self._messages))) if self._messages[i] is message)
