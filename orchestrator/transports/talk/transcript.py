"""Tells the page what is said, how much of it has been heard, and whose turn it is."""

import json
import re
from collections.abc import Callable, Sequence
from unicodedata import category

from orchestrator.ledger.records import TurnRecord
from orchestrator.runtime.call import Activity
from orchestrator.runtime.session import Session
from orchestrator.transports.talk import messages as m
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

_ESCAPE = re.compile(r"((?:\\u[0-9a-fA-F]{4})+)|\\.")
_INVISIBLE = ("Cc", "Cf", "Cs", "Zl", "Zp")
_JOINERS = "\u200c\u200d"


class Transcript:
    """A session's subscriber. Events say when to look at its records, and this keeps what it sent.

    A reply is shown from when it is first heard, never sooner. One with no voice is shown as it is
    written.
    """

    def __init__(self, session: Session, send: Callable[[m.Message], None]) -> None:
        self._session = session
        self._ledger = session.ledger
        self._send = send
        self._activity: Activity = "listening"
        self._partial = ""
        self._shown: dict[int, tuple[int, int]] = {}
        """For each reply that is on the page and has not ended: the characters sent, and heard."""
        self.replies: dict[int, str] = {}
        """The text of each reply that has been shown."""

    def __call__(self, events: Sequence[Event]) -> None:
        if len(events) == 1 and type(events[0]) is i.MicAudio:
            return
        for event in events:
            self._tell(event)
        status = self._session.status()
        if not status.has_partial:
            self._show_partial("")
        if status.activity != self._activity:
            self._activity = status.activity
            self._send(m.Status(status.activity))

    def follow_playback(self) -> None:
        """Call this whenever the speaker reports: once a second is too seldom for the eye."""
        turn, heard = self._session.playing() or (None, "")
        if turn is not None and turn.id in self._shown:
            self._show_reply(turn, heard)

    def _show_reply(self, turn: TurnRecord, heard: str) -> None:
        text = self.replies[turn.id] = self._text(turn)
        if (len(text), len(heard)) != (shown := self._shown[turn.id]):
            self._send(m.Reply(turn.id, text[shown[0] :], len(heard)))
            self._shown[turn.id] = len(text), len(heard)

    def _text(self, turn: TurnRecord) -> str:
        """An LLM's own text may hold what moderation vetoed, so only its chunks are shown."""
        return turn.readable("".join(turn.chunks) if self._session.bot.llm else turn.speech)

    def _show_partial(self, text: str) -> None:
        if text != self._partial:
            self._partial = text
            self._send(m.Partial(text))

    def _tell(self, event: Event) -> None:
        session, ledger = self._session, self._ledger
        match event:
            case i.UserText(final=False) if session.status().has_partial:
                self._show_partial(event.text)
            case d.UserJoined(user_turn=number):
                self._send(m.User(number, ledger.users.messages[number].text))
            case d.StartPlayback() if not _is_on_page(ledger.turns[event.turn]):
                self._shown.setdefault(event.turn, (0, 0))
                self.follow_playback()
            case d.QueueSpeech() if (turn := session.writing()) and turn.id == event.turn:
                self._shown.setdefault(turn.id, (0, 0))
                self._show_reply(turn, self._text(turn))
            case d.TurnEnded():
                self._ended(event)
            case d.Notify():
                self._send(m.Told(event.notice, session.bot.message(event.notice), event.route))
            case d.ActionChanged(action=number):
                call = ledger.tools.actions[number].call
                arguments = legible(call.arguments)
                self._send(m.Action(number, event.state, call.name, arguments, call.read_back))

    def _ended(self, event: d.TurnEnded) -> None:
        turn = self._ledger.turns[event.turn]
        text = self._text(turn)
        was_shown = self._shown.pop(event.turn, None) is not None
        withdrawn = turn.timings.cut is not None and event.outcome in ("interrupted", "flushed")
        if was_shown or (text and not withdrawn and not _is_on_page(turn)):
            said = turn.heard_text if event.voiced else text
            self.replies[turn.id] = text
            self._send(m.Finished(turn.id, event.outcome, said, text[len(said) :]))


def legible(arguments: str) -> str:
    """The same JSON, with its letters unescaped. What could hide or reorder text is escaped."""
    plain = _ESCAPE.sub(lambda it: _unescaped(it[1]) if it[1] else it[0], arguments)
    return "".join(_escaped(char) if _is_invisible(char) else char for char in plain)


def _unescaped(escapes: str) -> str:
    return json.dumps(json.loads(f'"{escapes}"'), ensure_ascii=False)[1:-1]


def _escaped(char: str) -> str:
    return json.dumps(char)[1:-1]


def _is_invisible(char: str) -> bool:
    return not char.isascii() and char not in _JOINERS and category(char) in _INVISIBLE


def _is_on_page(turn: TurnRecord) -> bool:
    """A notice is shown at its `Notify`. A short question about an action has none."""
    return turn.notice not in (None, "go_ahead", "yes_or_no")
