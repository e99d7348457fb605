"""Tells the page what is said, how much of it has been heard, and whose turn it is."""

from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.ledger.records import TurnRecord
from orchestrator.runtime.call import Activity
from orchestrator.runtime.session import Session
from orchestrator.transports.talk import messages as m
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event


class Transcript:
    """A session's subscriber. Events say when to look at its records, and this keeps what it sent.

    A reply is shown from when it is first heard, never sooner.
    """

    def __init__(self, session: Session, send: Callable[[m.Message], None]) -> None:
        self._session = session
        self._ledger = session.ledger
        self._send = send
        self._activity: Activity = "listening"
        self._partial = ""
        self._turn = 0
        self._shown = (0, 0)

    def __call__(self, events: Sequence[Event]) -> None:
        if len(events) == 1 and type(events[0]) is i.MicAudio:
            return
        for event in events:
            if handler := _HANDLERS.get(type(event)):
                handler(self, event)
        status = self._session.status()
        if not status.has_partial:
            self._show_partial("")
        if status.activity != self._activity:
            self._activity = status.activity
            self._send(m.Status(status.activity))

    def follow_playback(self) -> None:
        """Call this whenever the speaker reports: once a second is too seldom for the eye."""
        turn, heard = self._session.playing() or (None, "")
        if turn is None or turn.id != self._turn:
            return
        text = self._text(turn)
        if (len(text), len(heard)) != self._shown:
            self._send(m.Reply(turn.id, text[self._shown[0] :], len(heard)))
            self._shown = len(text), len(heard)

    def _text(self, turn: TurnRecord) -> str:
        """An LLM's own text may hold what moderation vetoed, so only its chunks are shown."""
        return turn.readable("".join(turn.chunks) if self._session.bot.llm else turn.speech)

    def _show_partial(self, text: str) -> None:
        if text != self._partial:
            self._partial = text
            self._send(m.Partial(text))

    def _user_text(self, event: i.UserText) -> None:
        if not event.final and self._session.status().has_partial:
            self._show_partial(event.text)

    def _joined(self, event: d.UserJoined) -> None:
        self._send(m.User(event.user_turn, self._ledger.users.messages[event.user_turn].text))

    def _started(self, event: d.StartPlayback) -> None:
        if self._ledger.turns[event.turn].notice:
            return  # It is on the page already.
        if event.turn != self._turn:
            self._turn, self._shown = event.turn, (0, 0)
        self.follow_playback()

    def _ended(self, event: d.TurnEnded) -> None:
        turn = self._ledger.turns[event.turn]
        text = self._text(turn)
        was_shown = event.turn == self._turn
        withdrawn = turn.timings.cut is not None and event.outcome in ("interrupted", "flushed")
        if was_shown or (text and not withdrawn and turn.notice is None):
            said = turn.heard_text if event.voiced else text
            self._send(m.Finished(turn.id, event.outcome, said, text[len(said) :]))

    def _notify(self, event: d.Notify) -> None:
        self._send(m.Told(event.notice, self._session.bot.message(event.notice), event.route))

    def _action_changed(self, event: d.ActionChanged) -> None:
        call = self._ledger.tools.actions[event.action].call
        self._send(m.Action(event.action, event.state, call.name, call.arguments, call.read_back))


_HANDLERS: dict[type[Event], Callable[[Transcript, Any], None]] = {
    i.UserText: Transcript._user_text,
    d.UserJoined: Transcript._joined,
    d.StartPlayback: Transcript._started,
    d.TurnEnded: Transcript._ended,
    d.Notify: Transcript._notify,
    d.ActionChanged: Transcript._action_changed,
}
