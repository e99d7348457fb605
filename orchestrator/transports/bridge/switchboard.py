"""Puts each request through to its conversation, once."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Literal, NamedTuple

import anyio
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.policy import Policy
from orchestrator.gates.admission import Gate
from orchestrator.providers.network.messages import remember
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.ports import LlmOutput, Request
from orchestrator.transports.bridge.answer import Answer, Question, Refusal
from orchestrator.transports.bridge.conversation import Conversation
from turn_events.inputs import Admitted
from turn_events.log.store import Log

Mode = Literal["voice", "waiting", "text"]

# The waiting message comes within Tencent's 3 s, and the bridge has no person to hand over to.
POLICY = Policy(waiting_ms=2000, on_auth="retry", max_reply_chars=20_000)


class Limits(Struct, frozen=True, kw_only=True):
    """The bounds that `serve_bridge` keeps. A name that ends in `_s` is in seconds."""

    body_bytes: int = 2**20
    body_s: float = 10
    input_chars: int = 20_000
    id_chars: int = 256
    open_requests: int = 1000
    answer_s: float = 120
    conversations: int = 5000
    idle_s: float = 1800
    remembered_requests: int = 10_000
    remember_s: float = 600
    retry_grace_s: float = 0.25
    shutdown_s: float = 5
    watch_s: float = 10


class _Asked(NamedTuple):
    answer: Answer
    conversation: Conversation
    digest: bytes
    expires: float


class _AsVoice:
    """The bridge's turns are text to the core, but its client speaks them: TEXT_ONLY won't do."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self.name = gate.name

    @property
    def model(self) -> str:
        return self._gate.model  # Known only once the agent's card has been read.

    def admitted(self) -> Admitted:
        verdict = self._gate.admitted()
        return verdict if verdict.admission == "VOICE_READY" else Admitted("BLOCKED", verdict.why)

    def __call__(self, request: Request) -> AsyncIterator[LlmOutput]:
        return self._gate(request)


class Switchboard:
    """Knows the open conversations, and the answers that a retry may ask for again."""

    def __init__(
        self, gate: Gate, mode: Mode, language: str, limits: Limits, log: Log | None
    ) -> None:
        self.gate = gate
        self.limits = limits
        self._mode = mode
        self._llm = _AsVoice(gate) if mode == "voice" else gate
        policy = replace(POLICY, chat_ms=getattr(POLICY, f"{gate.settings.purpose}_ms"))
        self._bot = Bot(llm=self._llm, policy=policy, language=language)
        self._log = log
        self._named: OrderedDict[str, Conversation] = OrderedDict()
        self._all: set[Conversation] = set()
        self._asked: OrderedDict[tuple[str, str], _Asked] = OrderedDict()
        self._closing = False

    @property
    def usable(self) -> bool:
        return not self._closing and self._llm.admitted().admission != "BLOCKED"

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
                grace = self.limits.retry_grace_s if question.request_id else 0
                asyncio.get_running_loop().call_later(grace, conversation.abandon, answer)

    def _ask(self, question: Question) -> _Asked:
        now = anyio.current_time()
        while self._asked and next(iter(self._asked.values())).expires <= now:
            self._asked.popitem(last=False)
        key = (question.conversation, question.request_id)
        digest = sha256(question.input.encode()).digest()
        if earlier := self._asked.get(key):
            if earlier.digest != digest:
                raise Refusal(409, "request_id_reused", "this request id came with another message")
            return earlier
        conversation = self._conversation(question.conversation)
        asked = _Asked(Answer(), conversation, digest, now + self.limits.remember_s)
        conversation.ask(question, asked.answer)
        if question.request_id:
            remember(self._asked, key, asked, self.limits.remembered_requests)
        return asked

    def _conversation(self, name: str) -> Conversation:
        if self._closing:
            raise Refusal(503, "shutting_down", "the bridge is shutting down")
        conversation = self._named.get(name)
        if conversation is not None and not conversation.closed.is_set():
            self._named.move_to_end(name)
            return conversation
        if name and conversation is None and len(self._named) >= self.limits.conversations:
            self._make_room()
        idle_s = self.limits.idle_s if name else 0
        new = Conversation(self._bot, self._log, self._mode != "text", idle_s)
        new.task.add_done_callback(lambda _: self._forget(name, new))
        self._all.add(new)
        if name:
            self._named[name] = new
        return new

    def _make_room(self) -> None:
        oldest = next((name for name, it in self._named.items() if not it.busy), None)
        if oldest is None:
            raise Refusal(429, "too_many_conversations", "too many conversations are in progress")
        self._named.pop(oldest).close()

    def _forget(self, name: str, conversation: Conversation) -> None:
        self._all.discard(conversation)
        if self._named.get(name) is conversation:
            del self._named[name]

    def _close_all(self) -> None:
        self._closing = True
        for conversation in self._all:
            conversation.close()
