"""What a caller can tell of the bot: that it speaks, is about to finish, or is done.

The same class follows the recording, to say what each move of the caller waited for, and today's
call, to say when that has come. Times are microseconds.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Input


@dataclass
class _Turn:
    is_filler: bool
    received: int = 0
    is_whole: bool = False
    has_tool: bool = False
    has_news: bool = True
    """Its next sound begins a reply, or the part of one that follows a tool."""


class Activity:
    def __init__(self, start: i.SessionStarted) -> None:
        self.speech_starts: list[int] = []
        """When each reply began, since the caller's last move. Waiting messages do not count."""
        self.timeouts = 0
        """How often since then it has given up waiting for their words or keys."""
        self.sound_until = 0
        """When the audio that the speaker has runs out, or the last reply in text ended."""
        self.wants_keys = self.closed = False
        self._start = start
        self._turns: dict[int, _Turn] = {}
        self._playing = 0
        self._acting: set[int] = set()
        self._cause: Input = start

    def note_move(self) -> None:
        self.speech_starts.clear()
        self.timeouts = 0

    @property
    def is_done(self) -> bool:
        return not self._busy_turns and not self._is_working

    @property
    def is_finishing(self) -> bool:
        """Nothing is to come but the rest of what the speaker has."""
        turn = self._turns.get(self._playing)
        is_last = self._busy_turns == [self._playing] and not self._is_working
        return bool(turn and turn.is_whole and is_last and not turn.is_filler)

    @property
    def _busy_turns(self) -> list[int]:
        waits_for_keys = self.wants_keys
        return [n for n, turn in self._turns.items() if not (waits_for_keys and turn.has_tool)]

    @property
    def _is_working(self) -> bool:
        return bool(self._acting) and not self.wants_keys

    def feed(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, d.Decision):
                self._decided(event)
            elif isinstance(event, Input):
                self._cause = event
                self._happened(event)

    def _happened(self, event: Input) -> None:
        if type(event) is i.KeysWanted:
            self.wants_keys = True
        elif type(event) is i.Played and event.turn == self._playing in self._turns:
            left = self._turns[event.turn].received - event.bytes  # A phone plays a little late.
            self.sound_until = event.t + self._length(left) if left > 0 else self.sound_until

    def _decided(self, event: d.Decision) -> None:
        if (turn := self._turns.get(event.turn)) is not None:
            self._of_turn(event, turn)
        if type(event) is d.TurnOpened:
            notice = self._cause.notice if isinstance(self._cause, i.Say | i.Cue) else None
            self._turns[event.turn] = _Turn(is_filler=notice == "waiting")
            self.timeouts += notice == "idle"
        elif type(event) is d.ActionChanged:
            runs = event.state in ("confirmed", "running")
            (self._acting.add if runs else self._acting.discard)(event.action)
        elif type(event) is d.KeysEntered:
            self.wants_keys = False
            self.timeouts += event.reason == "deadline"
        elif type(event) is d.CloseCall:
            self.closed = True

    def _of_turn(self, event: d.Decision, turn: _Turn) -> None:
        if type(event) is d.PlayAudio:
            turn.received += event.bytes
            self._sounds(turn, max(self.sound_until, event.t), event.bytes)
        elif type(event) is d.QueueAudio:
            turn.received += event.bytes
        elif type(event) is d.StartPlayback:
            self._playing = event.turn
            self._sounds(turn, event.t, turn.received - event.offset)
        elif type(event) is d.ClearSpeaker:
            self._playing, self.sound_until = 0, min(self.sound_until, event.t)
        elif type(event) is d.TurnEnded:
            del self._turns[event.turn]
            if not event.played_bytes and event.reason != "superseded":
                self.sound_until = max(self.sound_until, event.t)
        elif type(event) is d.TurnSettled:
            turn.is_whole = True
        elif type(event) is d.AnswerTool:
            turn.has_tool, turn.has_news, turn.is_whole = False, True, False
        elif type(event) is d.RunTool or event.reason == "action_pending":
            turn.has_tool = True
        elif event.reason == "turn_complete" and self._start.traits.speaks and turn.received:
            turn.is_whole = not turn.has_tool  # Without ids it settles only after a silence.

    def _sounds(self, turn: _Turn, t: int, size: int) -> None:
        if turn.has_news and not turn.is_filler:
            self.speech_starts.append(t)
        turn.has_news, self.sound_until = False, t + self._length(size)

    def _length(self, size: int) -> int:
        return size * 500_000 // self._start.sample_rate
