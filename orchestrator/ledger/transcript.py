"""Who said what, and when. Unlike the history, it is never shortened or deleted."""

from typing import Literal

from msgspec import Struct

from orchestrator.ledger.history import Message
from orchestrator.ledger.records import TurnRecord
from orchestrator.ledger.users import UserTurn


class Line(Struct, frozen=True, gc=False):
    """One utterance, in ms since the call began. A `system` line is a cue, which nobody heard.

    The assistant's `text` is what was heard, and `cut` says that there was to be more. Its times
    are those of its playback. A user's run from the first sign of speech to its end, and typed
    words take no time. Backchannels and echo are not lines.
    """

    role: Literal["user", "assistant", "system"]
    text: str
    start_ms: int
    end_ms: int
    cut: bool = False


class Transcript:
    def __init__(self) -> None:
        self._entries: list[Line | tuple[Message, UserTurn]] = []
        """A user's words and times may still change, so they are read when asked for."""

    def lines(self) -> list[Line]:
        """In the order in which they began. A reply is among them once it has ended."""
        lines = (it if isinstance(it, Line) else _spoken(*it) for it in self._entries)
        return sorted((it for it in lines if it.text), key=lambda line: line.start_ms)

    def add_user(self, words: Message, times: UserTurn) -> None:
        self._entries.append((words, times))

    def add_cue(self, turn: TurnRecord, t: int) -> None:
        self._entries.append(Line(turn.prompt_role, turn.prompt, t // 1000, t // 1000))

    def add_reply(self, turn: TurnRecord, ended: int) -> None:
        if not turn.heard_text:
            return
        times = turn.timings
        start = _first(times.first_played, times.first_text, times.opened)
        end = max(start, _first(times.last_played, ended))
        cut = turn.outcome != "completed"
        self._entries.append(Line("assistant", turn.heard_text, start // 1000, end // 1000, cut))


def _spoken(words: Message, times: UserTurn) -> Line:
    end = _first(times.stopped, times.transcribed)
    return Line("user", words.text, min(_first(times.began, end), end) // 1000, end // 1000)


def _first(*times: int | None) -> int:
    return next((t for t in times if t is not None), 0)
