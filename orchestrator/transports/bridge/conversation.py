"""One conversation of the bridge: a session, of which each request is a turn."""

import asyncio
import logging
from collections.abc import Callable, Sequence

import anyio
from msgspec import Struct

from orchestrator.core.policy import Policy
from orchestrator.ledger.records import TurnRecord
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.session import Session
from orchestrator.text.boundaries import is_speakable
from orchestrator.text.markdown import MarkdownFilter
from orchestrator.transports.bridge.answer import Answer, Question
from orchestrator.transports.bridge.relay import Relay
from turn_events import inputs as i
from turn_events.base import Event, Notice
from turn_events.decisions import SendRequest
from turn_events.log.store import Log

logger = logging.getLogger("orchestrator")

MAX_ANSWER_CHARS = 20_000
"""Characters in an answer of the bridge. A longer one is cut, with a fixed sentence."""

# The waiting message comes within Tencent's 3 s, and the bridge has no person to hand over to.
# The core takes every reply to a user for chat, so a purpose's deadline is kept here instead.
POLICY = Policy(
    waiting_ms=2000, on_auth="retry", max_reply_chars=MAX_ANSWER_CHARS, chat_ms=Policy().action_ms
)


class _Turn(Struct):
    """A question on its way through the session. `record` is None until its turn has opened."""

    question: Question
    answer: Answer
    markdown: MarkdownFilter
    record: TurnRecord | None = None
    request: int = 0
    pieces_sent: int = 0
    spoke: bool = False
    told_to_wait: bool = False


class Conversation:
    """It closes after `idle_s` without a request.

    Unless its mode is `text`, markdown is removed and a late answer gets a waiting message.
    """

    def __init__(self, relay: Relay, language: str, log: Log | None, idle_s: float) -> None:
        self.closed = anyio.Event()
        self._relay = relay
        self._bot = Bot(llm=relay, policy=POLICY, language=language)
        self._log = log
        self._spoken = relay.mode != "text"
        self._idle_s = idle_s
        self._turn: _Turn | None = None
        self._session: Session | None = None
        # It is set from a session's subscriber, where anyio has neither a timer nor a clock.
        self._timer: asyncio.TimerHandle | None = None
        # Not in a task group: it outlives the request that began it, and ends by `close` alone.
        self.task = asyncio.create_task(self._run())

    @property
    def busy(self) -> bool:
        return self._turn is not None

    def ask(self, question: Question, answer: Answer) -> None:
        """The newer question ends the older one, whose answer just stops."""
        self.interrupt()
        turn = self._turn = _Turn(question, answer, MarkdownFilter())
        self._relay.begin(question)
        self._set_timer(self._relay.first_text_by, lambda: self._first_text_due(turn))
        if self._session is not None:
            self._put(self._session, turn)

    def interrupt(self) -> None:
        self._stop(None)

    def abandon(self, answer: Answer) -> None:
        """Stop an answer that nobody reads. A retry that comes later is told to ask again."""
        if self._turn and self._turn.answer is answer and not answer.readers:
            self._stop("timeout")

    def close(self) -> None:
        self.closed.set()
        self._stop("trouble")
        if self._timer is not None:
            self._timer.cancel()

    async def answered(self) -> None:
        """Wait for the end of the answer that is under way, if there is one."""
        if self._turn:
            async for _ in self._turn.answer.read():
                pass

    async def _run(self) -> None:
        session = Session(
            self._bot, log=self._log, user=self._turn.question.user if self._turn else ""
        )
        session.subscribe(self._watch)
        try:
            async with session:
                self._session = session
                if self._turn:
                    self._put(session, self._turn)
                await self.closed.wait()
        except Exception:
            logger.exception("a conversation broke down")
        finally:
            self._session = None
            self.close()

    def _set_timer(self, when: float, action: Callable[[], None]) -> None:
        """One timer serves: the answer's next deadline or, between answers, the idle limit."""
        if self._timer is not None:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_at(when, action)

    def _put(self, session: Session, turn: _Turn) -> None:
        question = turn.question
        session.append(i.ClientRequest(question.request_id, question.conversation, question.stream))
        session.user_said(question.input)
        if not turn.record:  # It has no words, as "?" has none, but a request is owed an answer.
            session.append(i.Cue(question.input, as_user=True))
        slow = session.ledger.admissions.get(0) == "TEXT_ONLY"
        if slow and self._turn is turn and self._ask_to_wait(turn):
            session.append(i.Say((self._bot.message("waiting"),), "waiting"))

    def _first_text_due(self, turn: _Turn) -> None:
        if turn.record and is_speakable("".join(turn.record.pieces)):
            self._set_timer(turn.question.deadline_at, lambda: self._stop("timeout"))
            return
        if self._session is not None and turn.request:
            detail = f"no text by the deadline of a turn for {turn.question.purpose}"
            self._session.append(i.RequestFailed("timeout", detail, turn.request, final=True))
        self._stop("timeout")

    def _stop(self, notice: Notice | None) -> None:
        if turn := self._turn:
            self._finish(turn, notice)
            if turn.record and self._session is not None:
                self._session.interrupt()

    def _finish(self, turn: _Turn, notice: Notice | None) -> None:
        if notice:
            turn.answer.add_sentence(self._bot.message(notice))
        turn.answer.end()
        self._turn = None
        self._set_timer(asyncio.get_running_loop().time() + self._idle_s, self.close)

    def _watch(self, events: Sequence[Event]) -> None:
        if (turn := self._turn) is None or self._session is None:
            return
        for event in events:
            if type(event) is SendRequest:
                turn.request = event.request
        opened = (it for it in self._session.ledger.turns.values() if it.seq > events[0].seq)
        turn.record = turn.record or next(opened, None)
        if turn.record:
            self._follow(turn, turn.record)

    def _follow(self, turn: _Turn, record: TurnRecord) -> None:
        # Text goes on as it comes. A speech chunk would wait for the first word of the next one.
        for piece in record.pieces[turn.pieces_sent :]:
            self._say(turn, turn.markdown.feed(piece) if self._spoken else piece)
        turn.pieces_sent = len(record.pieces)  # A retry takes some back.
        if "waiting" in record.told:
            self._ask_to_wait(turn)
        if record.outcome:
            self._say(turn, turn.markdown.finish())
            troubles = (notice for notice in reversed(record.told) if notice != "waiting")
            self._finish(turn, next(troubles, None if turn.spoke else "rephrase"))

    def _say(self, turn: _Turn, text: str) -> None:
        turn.spoke = turn.spoke or (is_speakable(text) if self._spoken else bool(text.strip()))
        turn.answer.add(text)

    def _ask_to_wait(self, turn: _Turn) -> bool:
        """In an answer that is not streamed, the message would come when the wait is over."""
        if turn.told_to_wait or not (self._spoken and turn.question.stream):
            return False
        turn.told_to_wait = True
        turn.answer.add(f"{self._bot.message('waiting')} ")
        return True
