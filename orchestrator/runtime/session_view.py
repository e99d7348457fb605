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
        """How many turns the provider may still send output for, even if they were cut."""
        return self._entered.state.turns.pending

    @property
    def history(self) -> list[Message]:
        """The conversation as it was heard, which is what the model is shown.

        It can still be read after the call.
        """
        return self.ledger.history.messages()

    @property
    def transcript(self) -> list[Line]:
        """Who said what and when, for people to read. It can still be read after the call."""
        return self.ledger.transcript.lines()

    @property
    def usage(self) -> CallUsage:
        """What the call has used of its services, for billing. It can be read after the call."""
        return self.ledger.meter.read()

    @property
    def actions(self) -> list[ActionRecord]:
        """Every action so far, oldest first. A record changes as its action goes on."""
        return list(self.ledger.tools.actions.values())

    def status(self) -> Status:
        """What goes on now, for a display. Ask on the session's loop, as from a subscriber."""
        return self._entered.status()

    def playing(self) -> tuple[TurnRecord, str] | None:
        """The turn that is being spoken and its words heard so far, as for captions, or None.

        Ask on the session's loop. This asks the speaker for its position, and raises what that
        raises.
        """
        return self._entered.playing()

    def writing(self) -> TurnRecord | None:
        """The reply that is being written and that no voice will speak, if there is one.

        Show its `chunks` as they come: if the user interrupts, those count as said. Ask on the
        session's loop, as from a subscriber.
        """
        return self._entered.writing()

    def tool_answer(self, call: str) -> str:
        """The JSON to send for an `AnswerTool` decision, if you run the connection yourself.

        Pass the decision's `call`, from the subscriber that sees it. At any other time this raises
        `KeyError`.
        """
        return self.ledger.tools.answered[call].result

    @property
    def is_idle(self) -> bool:
        """Whether `idle()` would return at once. Read it on the session's loop."""
        return self._entered.dispatcher.is_idle()

    async def idle(self) -> None:
        """Wait until every turn is over, no tool is running and the user is not speaking.

        Await it before you leave the session, to let the bot finish. Cancelling this ends only the
        wait. Raises `SessionClosed` if the session ends first.
        """
        dispatcher = self._entered.dispatcher
        await anyio.sleep(0)  # What another thread has just asked for is on its way.
        await self._changes.until(dispatcher.is_idle)

    def events(self, *kinds: type[Event]) -> EventStream:
        """An async iterator of the events from now on, or only those of the given classes.

        It ends with the session. Reading raises `FellBehind` if too many were left unread, and
        cancelling a read loses no event. Raises `TypeError` if a kind is not a class.
        """
        if not all(isinstance(kind, type) for kind in kinds):
            raise TypeError("a kind of event is a class of turn_events, such as TurnEnded")
        stream = EventStream(kinds, self._subscribers)
        self.subscribe(stream)
        if self._changes.over:
            stream.close()
        return stream

    def subscribe(self, watcher: Watcher) -> None:
        """Have a plain function called at once with each input and its decisions, as one sequence.

        It must not block. One that raises is logged and removed. Raises `TypeError` for a coroutine
        function: use `events` there.
        """
        if inspect.iscoroutinefunction(watcher):
            raise TypeError("a subscriber is a plain function; in a coroutine, iterate events()")
        self._subscribers.add(watcher)

    def unsubscribe(self, watcher: Watcher) -> None:
        """Stop calling `watcher`. It is no error if it was not subscribed."""
        self._subscribers.remove(watcher)
