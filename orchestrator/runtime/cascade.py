"""Runs LLM and TTS requests, and turns what they yield into inputs."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from itertools import takewhile
from math import ceil, inf
from typing import Protocol, TypeVar

import anyio
from msgspec.structs import replace

from orchestrator.core.admission import Admissions
from orchestrator.core.synthesis import PROGRESS_MS
from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message
from orchestrator.ledger.ledger import Ledger
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.call_config import CallConfig
from orchestrator.runtime.context_window import ContextWindow
from orchestrator.runtime.failover import Watch
from orchestrator.runtime.loggable import (
    accepted,
    as_bytes,
    as_service_error,
    countable,
    diagnose,
    storable,
)
from orchestrator.runtime.memory import Memory
from orchestrator.runtime.ports import LlmOutput, Moderator, Request, Tagged
from orchestrator.runtime.retrieval import Retrieval
from orchestrator.runtime.tasks import Supervisor, close_stream
from orchestrator.text.boundaries import is_speakable
from orchestrator.text.chunker import Chunker
from orchestrator.text.messages import GO_ON
from orchestrator.text.reasoning import ReasoningFilter
from orchestrator.text.repeats import SHORTEST_REPEAT_CHARS, repeats
from turn_events import inputs as i
from turn_events.base import Input
from turn_events.decisions import Reason, SendRequest, Synthesize

NOTICEABLE_S = 0.05

Asked = TypeVar("Asked")
Piece = TypeVar("Piece", contravariant=True)


@dataclass
class Cascade:
    """Each request has a task of its own, so a new one never waits for an old one to stop."""

    _config: CallConfig
    _ledger: Ledger
    _supervisor: Supervisor
    _submit: Callable[..., None]
    _admissions: Admissions
    _memory: Memory
    _retrieval: Retrieval
    _context: tuple[int, str] = (0, "")
    """The turn of the last look-up and its text, which a retry or a fallback is given again."""
    _watches: dict[int, Watch] = field(default_factory=dict)
    _wanted: dict[int, asyncio.Task[None]] = field(default_factory=dict)
    _opening: list[Message] = field(default_factory=list)
    _old_voices: dict[int, list[tuple[int, Bot]]] = field(default_factory=dict)
    """By turn: how many of its chunks there were at each change of voice, and the bot before."""
    voice_is_open: anyio.Event | None = None

    def __post_init__(self) -> None:
        self._llms = [ContextWindow(llm, self._memory.preface) for llm in self._config.bot.llms]

    def keep_voice(self) -> None:
        """The voice is about to change. What is already to be said keeps the old one."""
        self._old_voices = {
            number: [*self._old_voices.get(number, ()), (len(turn.chunks), self._config.bot)]
            for number, turn in self._ledger.turns.items()
        }

    def _bot_for(self, decision: SendRequest | Synthesize) -> Bot:
        olds = self._old_voices.get(decision.turn, ())
        chunk = decision.chunk if isinstance(decision, Synthesize) else inf
        return next((bot for count, bot in olds if chunk < count), self._config.bot)

    def ask(self, decision: SendRequest, notes: list[str]) -> None:
        ledger, bot = self._ledger, self._config.bot
        turn = ledger.turns[decision.turn]
        messages = self._memory.recent()
        if not bot.policy.barge_in:
            messages = self._for_one_turn(messages, turn.answers, decision)
        if notes and turn.origin == "tool_outcome":
            messages.append(Message("system", "\n".join(notes)))
        # A waiting message may have been spoken since, and some APIs would continue it.
        while len(messages) > 1 and messages[-1].role == "assistant":
            messages.pop()
        if said := turn.said_this_round:
            messages += [Message("assistant", "".join(said).strip()), Message("system", GO_ON)]
        out_of_rounds = bool(turn.tools) and turn.tools[-1].answer == "too_many_rounds"
        number = decision.request
        request = self._config.request(ledger, decision, messages)
        if out_of_rounds:
            request = replace(request, tools=())
        chunker = Chunker(eager=bool(bot.tts))
        watch = self._watch(decision, "LLM")
        reply = _Reply(number, request.id, self._submit, bot.moderate, watch, chunker, said)
        self._wanted[number] = self._supervisor.spawn(self._ask(decision, request, reply, watch))

    async def _ask(
        self, decision: SendRequest, request: Request, reply: "_Reply", watch: Watch
    ) -> None:
        if self._config.bot.context:
            if decision.reason not in ("retry", "fallback") or self._context[0] != decision.turn:
                began, self._context = anyio.current_time(), (0, "")
                found = await self._retrieval.look_up(decision.request, request)
                self._context = decision.turn, found
                watch.began_late = anyio.current_time() - began > NOTICEABLE_S
            request = replace(request, context=self._context[1])
        await self._run(decision, "LLM", self._llms[decision.service], request, reply, watch)

    def _for_one_turn(
        self, history: list[Message], user_turn: int, decision: SendRequest
    ) -> list[Message]:
        """What the user said over a reply comes after it, and waits for a request of its own."""
        if decision.reason not in ("retry", "fallback", "tool_round"):
            said = self._ledger.users.messages
            numbers = takewhile(lambda number: number >= user_turn > 0, reversed(said))
            unanswered = [said[number] for number in sorted(numbers)]
            self._opening = _without(history, unanswered) + unanswered[:1]
        # A shortened result is a new message each time, so a result goes by the one that called it.
        news: list[Message] = []
        is_new, opening = False, set(map(id, self._opening))
        for message in history:
            is_new = is_new if message.role == "tool" else id(message) not in opening
            news += [message] * (is_new and not message.is_prompt)
        return self._opening + news

    def synthesize(self, decision: Synthesize) -> None:
        chunk = self._ledger.turns[decision.turn].chunks[decision.chunk][decision.from_char :]
        number, bot = decision.request, self._bot_for(decision)
        voice = _Voice(number, chunk, bot.sample_rate, self._submit)
        has_words = is_speakable(chunk) or not decision.from_char
        tts = bot.voice(decision.service) if has_words else _nothing
        work = self._run(decision, "TTS", tts, chunk.strip(), voice, self._watch(decision, "TTS"))
        self._wanted[number] = self._supervisor.spawn(work)

    def cancel(self, request: int, reason: Reason) -> bool:
        """False if the request is not one of the cascade's."""
        if watch := self._watches.pop(request, None):
            watch.cancelled(reason)
            watch.health.tend(self._supervisor)
        task = self._wanted.pop(request, None)
        return task is not None and task.cancel()

    async def _run(
        self,
        decision: SendRequest | Synthesize,
        name: str,
        service: Callable[[Asked], AsyncIterator[Piece]],
        asked: Asked,
        reader: "_Reader[Piece]",
        watch: Watch,
    ) -> None:
        request = decision.request
        self._watches[request] = watch
        try:
            if name == "TTS" and self.voice_is_open:
                await self.voice_is_open.wait()
            await watch.begin(
                retry=decision.reason == "retry", has_fallback=self._has_fallback(decision, name)
            )
            stream = service(asked)
            try:
                async for piece in stream:
                    await reader.take(piece)
                    if request not in self._wanted:
                        return
                    watch.took_piece()
                if request in self._wanted:
                    await reader.finish()
                    watch.finished()
            finally:
                await close_stream(stream)
        except Exception as raised:
            error = as_service_error(raised, name)
            if request in self._wanted:
                watch.failed(error)
            self._submit(i.RequestFailed(error.failure, str(error), request, error.final))
        finally:
            self._wanted.pop(request, None)
            self._watches.pop(request, None)
        watch.health.tend(self._supervisor)

    def _watch(self, decision: SendRequest | Synthesize, name: str) -> Watch:
        bot, turn = self._bot_for(decision), self._ledger.turns[decision.turn]
        health, subject = bot.health[name][decision.service], self._ledger.start.session
        if isinstance(decision, SendRequest):
            deadline_ms = bot.policy.first_output_ms(turn.purpose)
            return Watch(health, subject, deadline_ms, lambda: len(turn.chunks) + len(turn.tools))
        start, step = turn.received_bytes, PROGRESS_MS * bot.sample_rate // 500

        def steps() -> int:
            return ceil((turn.received_bytes - start) / step)

        return Watch(health, subject, bot.policy.tts_ms, steps, PROGRESS_MS)

    def _has_fallback(self, decision: SendRequest | Synthesize, name: str) -> bool:
        """One that is well, and that the core would turn to."""
        return any(
            health.available
            and (name == "TTS" or self._admissions.verdicts.get(number) in (None, "VOICE_READY"))
            for number, health in enumerate(self._bot_for(decision).health[name])
            if number > decision.service
        )


async def _nothing(text: str) -> AsyncIterator[bytes]:
    """Stands in for a TTS that broke off after its last word."""
    yield bytes(2)


def _without(messages: list[Message], others: list[Message]) -> list[Message]:
    """By identity, since the same words may be said twice."""
    left_out = set(map(id, others))
    return [message for message in messages if id(message) not in left_out]


class _Reader(Protocol[Piece]):
    async def take(self, piece: Piece) -> None: ...

    async def finish(self) -> None: ...


@dataclass
class _Reply:
    """An LLM's stream, with its reasoning removed and its text cut into speech chunks."""

    _request: int
    _id: str
    _submit: Callable[[Input], None]
    _moderate: Moderator | None
    _watch: Watch
    _chunker: Chunker
    _said: list[str]
    """What the turn had said when an earlier request broke off. A model may begin again."""
    _is_new: bool = False
    _reasoning: ReasoningFilter = field(default_factory=ReasoningFilter)

    async def take(self, piece: LlmOutput) -> None:
        if isinstance(piece, str):
            await self._say(self._reasoning.feed(storable(piece)))
        elif isinstance(piece, Tagged) and piece.request_id == self._id:
            await self.take(piece.text)
        elif isinstance(piece, Tagged):
            self._submit(i.Miscorrelated(storable(piece.request_id), self._request))
        elif isinstance(piece, i.Usage):
            tokens = countable(piece.input_tokens), countable(piece.output_tokens)
            self._submit(i.Usage(*tokens, self._request, countable(piece.cached_tokens)))
        else:
            event = accepted(piece, "an LLM", (i.Thinking, i.ToolCall))
            event.request = self._request
            self._submit(event)

    async def finish(self) -> None:
        await self._say(self._reasoning.finish())
        await self._release(self._chunker.finish())
        self._submit(i.TurnComplete(self._request))

    async def _say(self, text: str) -> None:
        if text:
            self._submit(i.TextChunk(text, self._request))
            await self._release(self._chunker.feed(text))

    async def _release(self, chunks: list[str]) -> None:
        for chunk in chunks:
            may_be_meant = self._is_new and len(chunk.strip()) < SHORTEST_REPEAT_CHARS
            if self._said and not may_be_meant and repeats(chunk, self._said):
                continue
            if self._said and not self._is_new:
                self._is_new = True
                chunk = " " * self._said[-1][-1].isascii() + chunk.lstrip()
            if self._moderate is not None:
                self._watch.awaits_service = False
                if not await _allows(self._moderate, chunk.strip()):
                    raise ServiceError("vetoed", "the moderation hook refused a chunk")
                self._watch.awaits_service = True
            self._submit(i.SpeechChunk(chunk, self._request))


async def _allows(moderate: Moderator, chunk: str) -> bool:
    """A hook that fails allows nothing."""
    try:
        verdict = moderate(chunk)
        return bool(await verdict if inspect.isawaitable(verdict) else verdict)
    except Exception as error:
        raise ServiceError("vetoed", diagnose(error, "moderation hook")[1]) from None


@dataclass
class _Voice:
    """A TTS's stream for one speech chunk."""

    _request: int
    _chunk: str
    _rate: int
    _submit: Callable[..., None]
    _half_sample: bytes = b""
    """It is held back, so that another request can go on from wherever this one breaks off."""

    async def take(self, piece: bytes | i.WordTiming) -> None:
        if isinstance(piece, i.WordTiming):
            lead = len(self._chunk) - len(self._chunk.lstrip())
            chars = countable(lead + piece.chars)
            self._submit(i.WordTiming(chars, countable(piece.ms), self._request))
            return
        pcm = self._half_sample + as_bytes(piece)
        pcm, self._half_sample = (pcm[:-1], pcm[-1:]) if len(pcm) & 1 else (pcm, b"")
        if pcm:
            self._submit(i.AudioChunk(len(pcm), self._rate, self._request), pcm)

    async def finish(self) -> None:
        if self._half_sample:
            await self.take(b"\0")
        self._submit(i.TurnComplete(self._request))
