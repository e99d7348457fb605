"""One phone call, from its webhook until Twilio asks what follows its stream."""

import logging
import math
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import anyio

from orchestrator.errors import SessionClosed
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.groups import first_of
from orchestrator.runtime.session import Session
from orchestrator.transports.calls.call import beside, converse
from orchestrator.transports.calls.draining import Drain
from orchestrator.transports.calls.line import Dropped, Line
from orchestrator.transports.twilio.answerer import Answerer
from orchestrator.transports.twilio.dialling import DETECTING, dialable
from orchestrator.transports.twilio.stream import TwilioSpeaker, listen
from turn_events.base import Event
from turn_events.decisions import CloseCall, Notify, TurnEnded
from turn_events.inputs import Connected, Disconnected
from turn_events.log.store import Log

logger = logging.getLogger("orchestrator")

VOICEMAIL_MS = 120_000
DOWN_S = 15
"""How long a caller waits for a realtime provider to come back."""

OnPhoneCall = Callable[[Session, Mapping[str, str]], Awaitable[object]]
Words = str | Callable[[Session], str]

_FAILED = ("failed", "timed_out")
_APOLOGIES = ("trouble", "timeout", "rephrase", "done", "in_doubt")


def is_outbound(fields: Mapping[str, str]) -> bool:
    return fields.get("Direction", "").startswith("outbound")


def far_number(fields: Mapping[str, str]) -> str:
    return fields.get("To" if is_outbound(fields) else "From", "")


@dataclass(frozen=True, kw_only=True)
class Conduct:
    """What the application has asked of every call."""

    log: Log | None
    on_call: OnPhoneCall | None
    notice: Words | None
    voicemail: Words
    person: str


class TwilioCall:
    """The session's `PhoneLine`. It exists before its bot does, since a verdict may come first."""

    bot: Bot
    data: object = None
    user = ""
    session = ""
    """Its id, once the stream has begun."""

    def __init__(self, fields: Mapping[str, str], conduct: Conduct) -> None:
        self.fields = fields
        self.sid = fields.get("CallSid", "")
        self.caller = far_number(fields)
        self.ticket = secrets.token_urlsafe()
        self.answerer = Answerer()
        self.answerer.judge(fields.get("AnsweredBy", ""))
        self.target = ""
        self.unsaid = ""
        """What the bot had no voice to say before the transfer."""
        self.closed = False
        """The bot ended the call. If its stream ends in any other way, the caller was cut off."""
        self.followed = anyio.Event()
        self._conduct = conduct
        self._apology = 0
        """The turn that last told of a failure."""

    def transfer_to(self, target: str) -> None:
        self.target = dialable(target)

    async def run(self, line: Line, stream_sid: str, drain: Drain) -> None:
        speaker = TwilioSpeaker(self.bot.sample_rate, line, stream_sid)
        log = self._conduct.log
        session = Session(
            self.bot, speaker=speaker, log=log, user=self.user, data=self.data, line=self
        )
        self.session = session.id
        session.subscribe(partial(self._note, session))
        hearing = partial(listen, line, session, speaker, self.answerer.hear)
        try:
            await converse(session, hearing, partial(self._attend, session), drain)
        except Dropped:
            self.closed = False  # A session that is left while an action runs closes its call too.
            raise

    def _note(self, session: Session, events: Sequence[Event]) -> None:
        """What cannot wait for a task: the line closes, and an ended turn's record is dropped."""
        for event in events:
            if type(event) is CloseCall:
                self.closed = True
            elif type(event) is TurnEnded and session.ledger.turns[event.turn].notice in _APOLOGIES:
                self._apology = event.turn

    async def _attend(self, session: Session) -> None:
        await first_of(self._watch(session), self._talk(session))

    async def _talk(self, session: Session) -> None:
        if not self.answerer.is_machine:
            await first_of(self._serve_person(session), self._until_machine(session))
        session.log_event("answered_by", self.answerer.verdict)
        session.mute()
        session.interrupt()
        message = _text(self._conduct.voicemail, session) if self.answerer.is_recording else ""
        if message:
            session.log_event("voicemail")
            session.change(policy={"hang_up_ms": VOICEMAIL_MS})
        await session.hang_up(message)

    async def _until_machine(self, session: Session) -> None:
        await self.answerer.judged.wait()
        if not self.answerer.is_machine:
            session.log_event("answered_by", self.answerer.verdict)
            await anyio.sleep_forever()

    async def _serve_person(self, session: Session) -> None:
        """The notice is said at once, so a person is not kept waiting for the verdict."""
        notice, on_call = self._conduct.notice, self._conduct.on_call
        said = None if notice is None else session.say(_text(notice, session), interruptible=False)

        async def require_notice() -> None:
            if said and (await said.finished()).outcome in _FAILED:
                raise _cannot_serve(session, "its notice could not be spoken")
            await anyio.sleep_forever()

        async def begin() -> None:
            if DETECTING in self.fields and not self.answerer.verdict:
                session.mute()
                await self.answerer.wait_for_person()
                session.mute(False)
            await beside(on_call and partial(on_call, session, self.fields))

        await first_of(require_notice(), begin())

    async def _watch(self, session: Session) -> None:
        """Hand over to a person, and give up on a bot that can no longer be heard."""
        events = session.events(Notify, TurnEnded, Connected, Disconnected)
        with anyio.CancelScope() as outage:
            async for event in events:
                match event:
                    case Notify(route="person") if self._conduct.person:
                        await self._hand_over(session)
                    case Notify(route="text"):
                        raise _cannot_serve(session, "a phone cannot go on in text")
                    case TurnEnded() if event.turn == self._apology and event.outcome in _FAILED:
                        raise _cannot_serve(session, "not even its apology could be spoken")
                    case Disconnected():
                        outage.deadline = min(outage.deadline, anyio.current_time() + DOWN_S)
                    case Connected():
                        outage.deadline = math.inf
        if outage.cancelled_caught:
            raise _cannot_serve(session, f"its provider has been unreachable for {DOWN_S} s")

    async def _hand_over(self, session: Session) -> None:
        try:
            if not session.bot.tts:
                self.unsaid = session.bot.message("person")
            await session.transfer(self._conduct.person)
        except SessionClosed:  # It was already being hung up, or transferred.
            self.unsaid = ""


def _text(words: Words, session: Session) -> str:
    return words if isinstance(words, str) else words(session)


def _cannot_serve(session: Session, why: str) -> Dropped:
    logger.error("call %s is ended: %s", session.id, why)
    return Dropped("service")
