"""Puts each request through to its conversation, once."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from typing import NamedTuple

import anyio
from msgspec import Struct

from orchestrator.gates.admission import Gate
from orchestrator.providers.network.messages import remember
from orchestrator.runtime.bot import Bot
from orchestrator.transports.bridge.answer import Answer, Question, Refusal
from orchestrator.transports.bridge.conversation import Conversation
from orchestrator.transports.bridge.relay import Mode, Relay, admitted
from turn_events.log.store import Log

# A conversation is with one agent: its id, and the client's task id.
_Name = tuple[str, str]


class Limits(Struct, frozen=True, kw_only=True):
    """The bounds that `serve_bridge` keeps. A name that ends in `_s` is in seconds."""

    body_bytes: int = 2**20
    """A larger request gets 413."""
    body_s: float = 10
    """A request whose body takes longer gets 408."""
    input_chars: int = 20_000
    """A longer message gets 413."""
    id_chars: int = 256
    """A longer id in a header gets 400."""
    open_requests: int = 1000
    """One more gets 429."""
    answer_s: float = 120
    """An answer that takes longer ends with the sentence for a timeout."""
    conversations: int = 5000
    """One more closes the longest idle, or gets 429 if all are answering."""
    idle_s: float = 1800
    """An idle conversation is then closed, and its next request starts a new context."""
    remembered_requests: int = 10_000
    """Past this, the oldest request id is forgotten."""
    remember_s: float = 600
    """How long a request id is known as a repeat."""
    retry_grace_s: float = 0.25
    """How long a retry has to take over an answer whose client disconnected.

    A later one gets the text so far, and the sentence for a timeout.
    """
    shutdown_s: float = 5
    """How long open answers have to finish when the bridge stops."""
    watch_s: float = 10
    """How often each A2A agent is pinged."""


class _Asked(NamedTuple):
    answer: Answer
    conversation: Conversation
    digest: bytes
    expires: float


class Switchboard:
    """Knows the open conversations, and the answers that a retry may ask for again."""

    def __init__(
        self, gates: Mapping[str, Gate], mode: Mode, language: str, limits: Limits, log: Log | None
    ) -> None:
        self.gates = gates
        self.limits = limits
        self._mode = mode
        self._language = Bot(language=language).spoken_language.code  # A wrong one is refused now.
        self._log = log
        self._named: OrderedDict[_Name, Conversation] = OrderedDict()
        self._all: set[Conversation] = set()
        self._asked: OrderedDict[tuple[str, ...], _Asked] = OrderedDict()
        self._closing = False

    def usable(self, agent_id: str) -> bool:
        verdict = admitted(self.gates[agent_id], self._mode)
        return not self._closing and verdict.admission != "BLOCKED"

    async def aclose(self) -> None:
        """End every answer, and wait until every session is closed."""
        self._close_all()
        await asyncio.gather(*(it.task for it in self._all), return_exceptions=True)

    async def drain(self) -> None:
        """Take no more requests, give the open ones a little time, and then end them."""
        self._closing = True
        try:
            with anyio.move_on_after(self.limits.shutdown_s):
                for conversation in list(self._all):
                    await conversation.answered()
        finally:
            self._close_all()

    @contextmanager
    def reading(self, question: Question) -> Iterator[Answer]:
        """The answer to a question, new or repeated. It stops once nobody is reading it."""
        answer, conversation, *_ = self._ask(question)
        answer.readers += 1
        try:
            yield answer
        finally:
            answer.readers -= 1
            if not answer.done:
                # A client that has timed out hangs up first, and then retries. The loop's timer
                # outlives this request's task, which is being cancelled.
                grace = self.limits.retry_grace_s if question.key else 0
                asyncio.get_running_loop().call_later(grace, conversation.abandon, answer)

    def _ask(self, question: Question) -> _Asked:
        now = anyio.current_time()
        while self._asked and next(iter(self._asked.values())).expires <= now:
            self._asked.popitem(last=False)
        digest = sha256(f"{question.agent_id} {question.input}".encode()).digest()
        if earlier := self._asked.get(question.key):
            if earlier.digest != digest:
                raise Refusal(
                    409, "request_id_reused", "this id came with another message or agent"
                )
            return earlier
        conversation = self._conversation((question.agent_id, question.conversation))
        for agent_id in self.gates:  # The user has moved on, whoever was answering.
            if older := self._named.get((agent_id, question.conversation)):
                older.interrupt()
        asked = _Asked(Answer(), conversation, digest, now + self.limits.remember_s)
        conversation.ask(question, asked.answer)
        if question.key:
            remember(self._asked, question.key, asked, self.limits.remembered_requests)
        return asked

    def _conversation(self, name: _Name) -> Conversation:
        agent_id, task = name
        if self._closing:
            raise Refusal(503, "shutting_down", "the bridge is shutting down")
        conversation = self._named.get(name)
        if conversation is not None and not conversation.closed.is_set():
            self._named.move_to_end(name)
            return conversation
        if task and conversation is None and len(self._named) >= self.limits.conversations:
            self._make_room()
        idle_s = self.limits.idle_s if task else 0
        new = Conversation(
            Relay(self.gates[agent_id], self._mode), self._language, self._log, idle_s
        )
        new.task.add_done_callback(lambda _: self._forget(name, new))
        self._all.add(new)
        if task:
            self._named[name] = new
        return new

    def _make_room(self) -> None:
        oldest = next((name for name, it in self._named.items() if not it.busy), None)
        if oldest is None:
            raise Refusal(429, "too_many_conversations", "too many conversations are in progress")
        self._named.pop(oldest).close()

    def _forget(self, name: _Name, conversation: Conversation) -> None:
        self._all.discard(conversation)
        if self._named.get(name) is conversation:
            del self._named[name]

    def _close_all(self) -> None:
        self._closing = True
        for conversation in self._all:
            conversation.close()
