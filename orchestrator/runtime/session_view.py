"""The part of a `Session` that only looks: its records, its state and its events."""

import inspect

import anyio

from orchestrator.ledger.history import Message
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from orchestrator.ledger.tools import ActionRecord
from orchestrator.ledger.transcript import Line
from orchestrator.ledger.usage import CallUsage
from orchestrator.runtime.call import Status
from orchestrator.runtime.session_life import SessionLife
from orchestrator.runtime.subscriptions import EventStream, Watcher
from turn_events.base import Event


class SessionView(SessionLife):
    @property
    def ledger(self) -> Ledger:
        """The call's records so far, to read only. A subscriber finds its events already in them.

        A turn's record is dropped once the turn has finished and subscribers have seen that.
        """
        return self._entered.ledger

    @property
    def pending_turns(self) -> int:
        """How many turns the provider may still send output for."""
        return self._entered.state.turns.pending

    @property
    def history(self) -> list[Message]:
        """The conversation as it was heard. It can still be read after the call."""
        return self.ledger.history.messages()

    @property
    def transcript(self) -> list[Line]:
        """Who said what and when, so far. It can still be read after the call, as can `usage`."""
        return self.ledger.transcript.lines()

    @property
    def usage(self) -> CallUsage:
        return self.ledger.meter.read()

    @property
    def actions(self) -> list[ActionRecord]:
        """Every action so far, oldest first. A record changes as its action goes on."""
        return list(self.ledger.tools.actions.values())

    def status(self) -> Status:
        """What goes on now, for a display. Ask on the session's loop, as from a subscriber."""
        return self._entered.status()

    def playing(self) -> tuple[TurnRecord, str] | None:
        """The turn that has the speaker, and its words so far heard. Ask on the session's loop.

        This asks the speaker, and raises what that raises. The log has a position once a second.
        """
        return self._entered.playing()

    def tool_answer(self, call: str) -> str:
        """The JSON to send for an `AnswerTool` decision. Ask from the subscriber that sees it.

        Raises `KeyError` at any other time.
        """
        return self.ledger.tools.answered[call].result

    async def idle(self) -> None:
        """Wait until every turn is over, no tool is running and the user is not speaking.

        Cancelling this ends only the wait. Raises `SessionClosed` if the session ends first.
        """
        dispatcher = self._entered.dispatcher
        await anyio.sleep(0)  # What another thread has just asked for is on its way.
        await self._changes.until(dispatcher.is_idle)

    def events(self, *kinds: type[Event]) -> EventStream:
        """An async iterator of the events from now on, or of those of some kinds.

        Reading raises `FellBehind` if too many were left unread. Cancelling a read loses no event.
        """
        if not all(isinstance(kind, type) for kind in kinds):
            raise TypeError("a kind of event is a class of turn_events, such as TurnEnded")
        stream = EventStream(kinds, self._subscribers)
        self.subscribe(stream)
        if self._changes.over:
            stream.close()
        return stream

    def subscribe(self, watcher: Watcher) -> None:
        """Have `watcher` called with each input and its decisions. It must not block.

        One that raises is logged and removed. Raises `TypeError` for a coroutine function.
        """
        if inspect.iscoroutinefunction(watcher):
            raise TypeError("a subscriber is a plain function; in a coroutine, iterate events()")
        self._subscribers.add(watcher)

    def unsubscribe(self, watcher: Watcher) -> None:
        """Stop calling `watcher`. It is no error if it was not subscribed."""
        self._subscribers.remove(watcher)
