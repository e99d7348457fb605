"""Tells the page what is said, how much of it has been heard, and whose turn it is."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from orchestrator.core.heard import heard
from orchestrator.ledger.records import TurnRecord
from orchestrator.runtime.call import Call
from orchestrator.runtime.ports import Speaker
from orchestrator.text.heard import heard_prefix
from orchestrator.transports.talk import messages as m
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event


class Transcript:
    """A session's subscriber. A reply is shown from when it is first heard, never sooner."""

    def __init__(self, call: Call, speaker: Speaker, send: Callable[[m.Message], None]) -> None:
        self._call = call
        self._speaker = speaker
        self._send = send
        self._activity: m.Activity = "listening"
        self._partial = ""
        self._turn = self._origin = 0
        self._shown = (0, 0)

    def __call__(self, events: Sequence[Event]) -> None:
        if len(events) == 1 and type(events[0]) is i.MicAudio:
            return
        for event in events:
            if handler := _HANDLERS.get(type(event)):
                handler(self, event)
        if not self._call.state.floor.partial:
            self._show_partial("")
        if (activity := self._what_goes_on()) != self._activity:
            self._activity = activity
            self._send(m.Status(activity))

    def follow_playback(self) -> None:
        """The core asks the speaker only once a second, which is too seldom for the eye."""
        state = self._call.state
        turn = state.playback.turn
        if turn is None or turn.id != self._turn:
            return
        counted = heard(state, replace(turn, played=self._speaker.position() - self._origin))
        record = self._call.ledger.turns[turn.id]
        text = self._text(record)
        said = heard_prefix(record.speech, counted.chars, counted.estimated)
        heard_chars = len(record.readable(said))
        if (len(text), heard_chars) != self._shown:
            self._send(m.Reply(turn.id, text[self._shown[0] :], heard_chars))
            self._shown = len(text), heard_chars

    def _text(self, turn: TurnRecord) -> str:
        """An LLM's own text may hold what moderation vetoed, so only its chunks are shown."""
        return turn.readable("".join(turn.chunks) if self._call.bot.llm else turn.speech)

    def _what_goes_on(self) -> m.Activity:
        state = self._call.state
        if state.playback.flowing:
            return "speaking"
        if state.floor.speaking:
            return "hearing"
        busy = state.floor.taken or state.calls or any(turn.live for turn in state.turns)
        return "thinking" if busy else "listening"

    def _show_partial(self, text: str) -> None:
        if text != self._partial:
            self._partial = text
            self._send(m.Partial(text))

    def _user_text(self, event: i.UserText) -> None:
        if not event.final and self._call.state.floor.partial:
            self._show_partial(event.text)

    def _joined(self, event: d.UserJoined) -> None:
        self._send(m.User(event.user_turn, self._call.ledger.users.messages[event.user_turn].text))

    def _started(self, event: d.StartPlayback) -> None:
        if self._call.ledger.turns[event.turn].notice:
            return  # It is on the page already.
        if event.turn != self._turn:
            self._turn, self._shown = event.turn, (0, 0)
        self._origin = self._speaker.position() - event.offset
        self.follow_playback()

    def _ended(self, event: d.TurnEnded) -> None:
        turn = self._call.ledger.turns[event.turn]
        text = self._text(turn)
        was_shown = event.turn == self._turn
        withdrawn = turn.timings.cut is not None and event.outcome in ("interrupted", "flushed")
        if was_shown or (text and not withdrawn and turn.notice is None):
            said = turn.heard_text if event.voiced else text
            self._send(m.Finished(turn.id, event.outcome, said, text[len(said) :]))

    def _notify(self, event: d.Notify) -> None:
        self._send(m.Told(event.notice, self._call.bot.message(event.notice), event.route))

    def _action_changed(self, event: d.ActionChanged) -> None:
        call = self._call.ledger.tools.actions[event.action].call
        self._send(m.Action(event.action, event.state, call.name, call.arguments, call.read_back))


_HANDLERS: dict[type[Event], Callable[[Transcript, Any], None]] = {
    i.UserText: Transcript._user_text,
    d.UserJoined: Transcript._joined,
    d.StartPlayback: Transcript._started,
    d.TurnEnded: Transcript._ended,
    d.Notify: Transcript._notify,
    d.ActionChanged: Transcript._action_changed,
}
