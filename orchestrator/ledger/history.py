"""The conversation as the user heard it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, json

from turn_events.inputs import Summarized, ToolCall

# A user's message may be empty until its transcript comes, but not this many messages later.
_AWAITING_WORDS = 8
_MESSAGE_CHARS = 16
"""About what a message costs besides its words."""
_SHORTEST_RESULT_CHARS = 200
_SHORTENED = "This result was too long. Only its start is shown."


class Message(Struct, omit_defaults=True):
    """One entry of the history."""

    role: Literal["user", "assistant", "tool", "system"]
    """Whose it is. `system` is a cue or a note to the model, which the user never said or heard."""
    text: str = ""
    """The words. In a tool's message, which directly follows its call, it is the result as JSON."""
    cut: bool = False
    """The user heard only this part of what the assistant was saying."""
    calls: tuple[ToolCall, ...] = ()
    """The tools that the assistant called. Such a message has no speech."""
    call: str = ""
    """In a tool's message, the id of the call that it answers."""

    @property
    def is_prompt(self) -> bool:
        """It begins a turn: it is the user's words, or a cue. No tool exchange spans one."""
        return self.role in ("user", "system")

    @property
    def size(self) -> int:
        """What it counts as against `Bot.history_chars`."""
        return _MESSAGE_CHARS + len(self.text) + sum(len(call.arguments) for call in self.calls)


def size_of(history: Sequence[Message]) -> int:
    return sum(message.size for message in history)


def last_turn_start(history: Sequence[Message]) -> int:
    return next((at for at in reversed(range(len(history))) if history[at].is_prompt), 0)


def with_short_results(history: Sequence[Message], room_chars: float) -> list[Message]:
    """For a history that does not fit: no tool's result may take over a third of the room."""
    most = max(_SHORTEST_RESULT_CHARS, int(room_chars / 3))

    def shortened(result: Message) -> Message:
        text = json.encode({"note": _SHORTENED, "start": result.text[:most]}).decode()
        return Message("tool", min(result.text, text, key=len), call=result.call)

    return [shortened(it) if it.role == "tool" and len(it.text) > most else it for it in history]


class History:
    """Messages in spoken order. A turn's place is kept while it lasts, and filled as it ends."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._final = 0
        """So many messages at the start will never move or be empty, and need no looking at."""
        self._places: dict[int, list[tuple[Message, int]]] = {}
        self._callers: dict[int, Message] = {}
        self._erased: set[int] = set()
        self._cues: dict[int, Message] = {}
        self._withdrawn: dict[int, Message] = {}
        """By their identity, which lasts because they are held here."""
        self.summary: Summarized | None = None
        """The latest one of the first messages. They are kept all the same."""

    def messages(self, start: int = 0) -> list[Message]:
        """Those from number `start` on. The earlier ones cost nothing."""
        recent = [it for it in self._messages[self._final :] if it.text or it.calls]
        return self._messages[start : self._final] + recent[max(0, start - self._final) :]

    def add(self, message: Message) -> Message:
        self._messages.append(message)
        return message

    def add_user(self, text: str = "", before_turn: int = 0) -> Message:
        message = Message("user", text)
        places = self._places.get(before_turn)
        self._messages.insert(self._index(places[0][0]) if places else len(self._messages), message)
        return message

    def add_cue(self, turn: int, cue: Message) -> None:
        self._cues[turn] = self.add(cue)

    def end_cue(self, turn: int, *, withdrawn: bool) -> None:
        if (cue := self._cues.pop(turn, None)) and withdrawn:
            self._withdrawn[id(cue)] = cue

    def is_withdrawn(self, message: Message) -> bool:
        """Whether it is a cue that was flushed before any of its answer was heard."""
        return id(message) in self._withdrawn

    def keep_place(self, turn: int, speech_so_far: str = "") -> None:
        """Begin a turn's next message. A tool round's request sees what the turn has said."""
        if speech_so_far:
            self.preview(turn, speech_so_far)
        self._places.setdefault(turn, []).append(
            (self.add(Message("assistant")), len(speech_so_far))
        )
        self._callers.pop(turn, None)

    def preview(self, turn: int, speech_so_far: str) -> None:
        """Show what a turn is in the middle of saying, until it is settled."""
        for message, start in self._places.get(turn, [])[-1:]:
            message.text = speech_so_far[start:].strip()

    def go_on_speaking(self, turn: int, heard: str, *, has_rounds: bool) -> None:
        """A turn has got the speaker. What follows `heard` comes after all that was said before.

        `has_rounds`: its next request must end with its tools' results, so its words stay ahead.
        """
        if turn not in self._places:
            self.keep_place(turn)
        message, start = self._places[turn][-1]
        if message is self._messages[-1]:
            return
        if has_rounds and (caller := self._callers.get(turn)):
            if start >= len(heard):
                self._messages.pop(self._index(message))
                self._messages.insert(self._index(caller), message)
        elif start < len(heard):
            self.keep_place(turn, heard)
        else:
            self._messages.append(self._messages.pop(self._index(message)))

    def settle(self, turn: int, speech: str, heard: str, had_more: bool, skip: int = 0) -> None:
        """`heard` is a prefix of `speech`, of which the first `skip` characters were not heard.

        `had_more`: it was cut while still being generated.
        """
        if turn in self._erased:
            return
        if turn not in self._places:
            self.keep_place(turn)
        end = len(speech)
        for message, start in reversed(self._places.pop(turn)):
            message.text = heard[max(start, skip) : end].strip()
            message.cut = had_more or message.text != speech[start:end].strip()
            had_more = False
            if not message.text:
                del self._messages[self._index(message)]
            end = start
        self._callers.pop(turn, None)
        while not self._places and self._final < len(self._messages) - _AWAITING_WORDS:
            message = self._messages[self._final]
            if message.text or message.calls:
                self._final += 1
            else:
                del self._messages[self._final]

    def add_call(self, turn: int, call: ToolCall, result: str) -> Message:
        """Add a call with its result so far, and give the result's message to be updated."""
        caller = self._callers.get(turn)
        if caller is None:
            caller = self.add(Message("assistant"))
            if turn in self._places:
                self._callers[turn] = caller
        caller.calls += (call,)
        message = Message("tool", result, call=call.call)
        self._messages.insert(self._index(caller) + len(caller.calls), message)
        return message

    def results_of(self, call: ToolCall) -> list[Message]:
        """The result of the last call in the history that equals this one, if there is one."""
        return [
            self._messages[index + 1 + offset]
            for index, message in enumerate(self._messages)
            for offset, made in enumerate(message.calls)
            if (made.name, made.arguments) == (call.name, call.arguments)
        ][-1:]

    def erase(self) -> None:
        """Forget everything, and what the turns under way have said too."""
        self._erased = set(self._places)
        self._messages, self._places, self._callers, self._final = [], {}, {}, 0
        self._cues, self._withdrawn, self.summary = {}, {}, None

    def _index(self, message: Message) -> int:
        """Searched from the end, where it nearly always is."""
        return next(i for i in reversed(range(len(self._messages))) if self._messages[i] is message)
