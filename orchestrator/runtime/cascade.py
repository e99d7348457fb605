"""Runs LLM and TTS requests, and turns what they yield into inputs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from orchestrator.ledger.ledger import Ledger
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.ports import LlmOutput, Request, Tagged
from orchestrator.runtime.tasks import Tasks, close_stream, diagnose, storable
from orchestrator.text.chunker import Chunker
from orchestrator.text.reasoning import ReasoningFilter
from turn_events import inputs as i
from turn_events.decisions import SendRequest, Synthesize

T = TypeVar("T")


class Cascade:
    """Each request has a task of its own, so a new one never waits for an old one to stop."""

    def __init__(self, bot: Bot, ledger: Ledger, tasks: Tasks, append: Callable[..., None]) -> None:
        self._bot = bot
        self._ledger = ledger
        self._tasks = tasks
        self._append = append
        self._wanted: dict[int, asyncio.Task[None]] = {}

    def ask(self, decision: SendRequest) -> None:
        session = self._ledger.start.session
        request = Request(
            id=f"{session}-{decision.request}",
            session=session,
            instructions=self._bot.instructions,
            messages=self._ledger.history.messages(),
            tools=self._ledger.start.tools,
            purpose=self._ledger.turns[decision.turn].purpose,
        )
        reply = _Reply(decision.request, request.id, self._append)
        llm = self._bot.llms[decision.service]
        self._start(decision.request, "LLM", partial(llm, request), reply.take, reply.finish)

    def synthesize(self, decision: Synthesize) -> None:
        chunk = self._ledger.turns[decision.turn].chunks[decision.chunk]
        voice = _Voice(decision.request, chunk, self._bot.sample_rate, self._append)
        tts = self._bot.voices[decision.service]
        self._start(decision.request, "TTS", partial(tts, chunk.strip()), voice.take, voice.finish)

    def cancel(self, request: int) -> bool:
        """False if the request is not one of the cascade's."""
        task = self._wanted.pop(request, None)
        return task is not None and task.cancel()

    def _start(
        self,
        request: int,
        service: str,
        open_stream: Callable[[], AsyncIterator[T]],
        take: Callable[[T], None],
        finish: Callable[[], None],
    ) -> None:
        async def run() -> None:
            try:
                stream = open_stream()
                try:
                    async for piece in stream:
                        take(piece)
                        if request not in self._wanted:
                            return
                    if request in self._wanted:
                        finish()
                finally:
                    await close_stream(stream)
            except Exception as error:
                self._append(i.RequestFailed(*diagnose(error, service), request))
            finally:
                self._wanted.pop(request, None)

        self._wanted[request] = self._tasks.spawn(run())


class _Reply:
    """An LLM's stream, with its reasoning removed and its text cut into speech chunks."""

    def __init__(self, request: int, request_id: str, append: Callable[..., None]) -> None:
        self._request = request
        self._id = request_id
        self._append = append
        self._reasoning = ReasoningFilter()
        self._chunker = Chunker()

    def take(self, piece: LlmOutput) -> None:
        if isinstance(piece, str):
            self._say(self._reasoning.feed(storable(piece)))
        elif isinstance(piece, Tagged):
            if piece.request_id == self._id:
                self.take(piece.text)
            else:
                self._append(i.Miscorrelated(storable(piece.request_id), self._request))
        elif isinstance(piece, i.Thinking | i.ToolCall | i.Usage):
            self._append(replace(piece, request=self._request))
        else:
            raise TypeError(f"an LLM yields text, not {type(piece).__name__}")

    def finish(self) -> None:
        self._say(self._reasoning.finish())
        for chunk in self._chunker.finish():
            self._append(i.SpeechChunk(chunk, self._request))
        self._append(i.TurnComplete(self._request))

    def _say(self, text: str) -> None:
        if text:
            self._append(i.TextChunk(text, self._request))
            for chunk in self._chunker.feed(text):
                self._append(i.SpeechChunk(chunk, self._request))


class _Voice:
    """A TTS's stream for one speech chunk."""

    def __init__(self, request: int, chunk: str, rate: int, append: Callable[..., None]) -> None:
        self._request = request
        self._lead = len(chunk) - len(chunk.lstrip())
        self._rate = rate
        self._append = append
        self._bytes = 0

    def take(self, piece: bytes | i.WordTiming) -> None:
        if isinstance(piece, i.WordTiming):
            self._append(i.WordTiming(self._lead + piece.chars, piece.ms, self._request))
        elif pcm := piece if type(piece) is bytes else memoryview(piece).tobytes():
            self._bytes += len(pcm)
            self._append(i.AudioChunk(len(pcm), self._rate, self._request), pcm)

    def finish(self) -> None:
        if self._bytes & 1:
            self.take(b"\0")  # Half a sample would turn the next chunk into noise.
        self._append(i.TurnComplete(self._request))
