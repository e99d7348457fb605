"""The user's side of a call: when they spoke, and the words of each of their turns."""

from collections import deque
from collections.abc import Callable
from functools import reduce
from itertools import takewhile

from msgspec import Struct

from orchestrator.ledger.history import History, Message
from orchestrator.text.script import join_finals
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Input

SPEECH_GAP = 300_000
"""Loud microphone frames that are closer than this are one stretch of sound."""
MAX_MURMURS = 32
"""How many finals that were set aside are kept, in case their utterance goes on."""
RECENT_TURNS = 16
"""How many user turns a ledger that forgets keeps the times of, for the finals that come late."""


class Speech(Struct, gc=False):
    """A stretch of the user's speech, and the words that followed it.

    It is what a voice detector reports or, in a call without one, what is loud. Words that follow
    no sound, such as typed ones, are a stretch of no length. `end` is None while it goes on.
    """

    start: int
    end: int | None
    text: str = ""


class UserTurn(Struct, gc=False):
    """When one turn of the user was spoken. A time is None if the log has no sign of it.

    `began` is the detector's start or else the first transcript; a typed turn has none. `stopped`
    is the detector's end; or the last loud frame, if the provider takes the user's turns itself;
    or else the final. `transcribed` is when its latest words joined it.
    """

    began: int | None = None
    stopped: int | None = None
    transcribed: int | None = None
    from_partial: bool = False
    """Its latest words are a partial, because their final did not come."""


class UserTurns:
    """`messages` has each user turn's words, by its number, until the history is deleted."""

    def __init__(
        self,
        history: History,
        traits: i.Traits,
        forget: bool,
        on_open: Callable[[Message, UserTurn], None],
    ) -> None:
        self._on_open = on_open
        self.messages: dict[int, Message] = {}
        self.speech: deque[Speech] = deque(maxlen=0 if forget else None)
        self.partial: i.UserText | None = None
        """The latest partial, until a final follows it."""
        self.last_text = ""
        self._earlier_partial = ""
        self._set_aside: deque[str] = deque(maxlen=MAX_MURMURS)
        self._history = history
        self._forget = forget
        self._turns: dict[int, UserTurn] = {}
        self._provisional = 0
        self._has_detector = False
        self._loudness_ends_turns = traits.starts_replies
        # The signs that no turn has claimed yet.
        self._began: int | None = None
        self._stopped: int | None = None
        self._final: int | None = None

    # When they spoke

    def speech_started(self, t: int) -> None:
        self._end_speech(t)
        if not self._has_detector and self._follows_sound(t):
            self.speech[-1].end = None
        else:
            self.speech.append(Speech(t, None))
        self._has_detector, self._stopped = True, None
        self._begin(t)

    def speech_ended(self, t: int) -> None:
        self._end_speech(t)
        self._stopped = t

    def loud_frame(self, t: int) -> None:
        if self._has_detector:
            return
        if self._follows_sound(t):
            self.speech[-1].end = t
        else:
            self.speech.append(Speech(t, t))
        if self._loudness_ends_turns:
            self._stopped = t

    def text(self, event: i.UserText) -> None:
        if not event.typed:
            self._begin(event.t)
        if event.anew:  # The last partial's final is lost, so nothing will take its place.
            self._provisional = 0
        self._earlier_partial = self.partial.text if event.anew and self.partial else ""
        if event.verdict != "empty" and (event.final or event.verdict != "repeat"):
            self.partial = None if event.final else event
        if not event.final:
            return
        self._final = event.t
        if event.end_of_turn or event.typed:
            self._end_speech(event.t)
        if event.typed:
            self._stopped = event.t
        last = self.speech[-1] if self.speech and not event.typed else None
        if last and (not last.text or self._follows_sound(event.t)):
            last.text = f"{last.text} {event.text.strip()}".lstrip()
        else:
            self.speech.append(Speech(event.t, event.t, event.text))

    def set_aside(self, cause: Input) -> None:
        self._began = None
        if isinstance(cause, i.UserText):
            self._set_aside += [cause.text] * (cause.verdict != "empty")
        else:
            self.partial = None

    def answered(self, number: int) -> UserTurn:
        """The turn that a reply opens for. Its end stands until the user is heard again."""
        turn = self.turn(number)
        stopped = self._final if self._stopped is None else self._stopped
        turn.stopped = turn.stopped if stopped is None else stopped
        self._stopped = self._final = None
        return turn

    def turn(self, number: int) -> UserTurn:
        """Number 0 is speech that the provider answers before it has given the words."""
        if not number:
            return UserTurn()
        if self._forget:
            self._turns.pop(number - RECENT_TURNS, None)
        return self._turns.setdefault(number, UserTurn())

    def _begin(self, t: int) -> None:
        if self._began is None:
            self._began = t

    def _end_speech(self, t: int) -> None:
        if self.speech and self.speech[-1].end is None:
            self.speech[-1].end = t

    def _follows_sound(self, t: int) -> bool:
        return bool(self.speech) and ((end := self.speech[-1].end) is None or t - end <= SPEECH_GAP)

    # What they said

    def open(self, event: d.UserCommitted | d.UserJoined) -> Message:
        if event.user_turn not in self.messages:
            self.messages[event.user_turn] = self._history.add_user(before_turn=event.turn)
            self._on_open(self.messages[event.user_turn], self.turn(event.user_turn))
            self._provisional = 0
        return self.messages[event.user_turn]

    def since(self, user_turn: int) -> str:
        numbers = takewhile(lambda number: number >= user_turn, reversed(self.messages))
        return " ".join(self.messages[number].text for number in sorted(numbers))

    def join(self, decision: d.UserJoined, cause: Input) -> str:
        """Add a final, or the latest partial in place of one, and give the turn's words."""
        turn, message = self.turn(decision.user_turn), self.open(decision)
        turn.transcribed, turn.from_partial = decision.t, decision.reason == "last_partial"
        turn.began = self._began if turn.began is None else turn.began
        self._began = None
        # A partial that stood in for a missing final gives way to it.
        text = message.text[: len(message.text) - self._provisional]
        self._provisional = 0
        final = cause.text if isinstance(cause, i.UserText) else ""
        if decision.turn:  # A provider's own transcript comes in fragments that carry their spaces.
            message.text = (text + final).lstrip()
        elif decision.finals:
            message.text = reduce(join_finals, [*self._set_aside][-decision.finals :], text)
        elif turn.from_partial and self._earlier_partial and isinstance(cause, i.UserText):
            message.text, self._earlier_partial = join_finals(text, self._earlier_partial), ""
        elif turn.from_partial:
            message.text = join_finals(text, self.partial.text if self.partial else "")
            self._provisional = len(message.text) - len(text)
        else:
            message.text = join_finals(text, final)
        self.last_text = message.text
        return message.text

    def erase(self) -> None:
        self.messages.clear()
        self._set_aside.clear()
        self.partial, self.last_text, self._earlier_partial = None, "", ""
