"""The recorded answers in the place of today's LLM, realtime model or `context` hook."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from msgspec.structs import replace

from orchestrator.errors import ServiceError
from orchestrator.ledger.ledger import Ledger
from orchestrator.rerun.answers import Answer, Audio, Round, occasion_of
from orchestrator.rerun.voice import RecordedVoice
from orchestrator.runtime import probes
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.ports import Ask, Cancel, Command, LlmOutput, Request, Samples, Setup
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Input

NO_ANSWER = "The recording has no answer here."
# A request that was cancelled at the time is expected to be so again within this long.
GRACE_S = 0.3
# How many recorded turns on either side of the caller's place are searched for the same prompt.
NEARBY = 8


@dataclass
class _Asked:
    turn: int
    nth: int
    at: float


class RecordedAnswers:
    """It must `follow` the session. `place` says how many moves the caller has made."""

    ledger: Ledger
    place: Callable[[], int]

    def __init__(self, answers: Sequence[Answer]) -> None:
        self._answers = answers
        self._asked: dict[int, _Asked] = {}
        self._counts: dict[int, int] = {}
        self._chosen: dict[int, Answer | None] = {}
        self._used: set[Answer] = set()
        self._at = 0

    def follow(self, events: Sequence[Event]) -> None:
        for event in events:
            if type(event) is d.SendRequest:
                nth = self._counts[event.turn] = self._counts.get(event.turn, -1) + 1
                now = asyncio.get_running_loop().time()
                self._asked[event.request] = _Asked(event.turn, nth, now)

    async def pieces(self, request: int) -> AsyncIterator[str | Audio | i.Thinking | i.ToolCall]:
        asked = self._asked[request]
        answer = self._answer_for(asked.turn)
        while answer and asked.nth < len(answer.rounds):
            recorded = answer.rounds[asked.nth]
            for after, piece in recorded.pieces:
                await anyio.sleep_until(asked.at + after / 1e6)
                if isinstance(piece, i.RequestFailed):
                    raise ServiceError(piece.failure, piece.detail, final=piece.final)
                yield piece
            await _end(recorded, asked.at)
            if recorded.pieces or recorded.ending != "cancelled" or asked.nth:
                return
            answer = self._chosen[asked.turn] = self._next_after(answer)
        yield NO_ANSWER

    async def context(self, session: object, request: Request) -> str:
        asked = self._asked[_number(request)]
        answer = self._answer_for(asked.turn)
        if not (answer and answer.context):
            return ""
        found = answer.context[min(asked.nth, len(answer.context) - 1)]
        await anyio.sleep(found.took_ms / 1000)
        return found.text

    def _answer_for(self, turn: int) -> Answer | None:
        if turn not in self._chosen:
            self._chosen[turn] = chosen = self._choose(turn)
            self._used.update([chosen] if chosen else [])
        return self._chosen[turn]

    def _choose(self, number: int) -> Answer | None:
        """The nearest answer to the same words, or else the next one that the caller got."""
        turn, place = self.ledger.turns[number], self.place()
        while self._at < len(self._answers) and self._answers[self._at].place < place:
            self._at += 1
        around = self._answers[max(0, self._at - NEARBY) : self._at + NEARBY]
        near = [it for it in around if it.occasion == occasion_of(turn)]
        if same := [it for it in near if it.prompt == turn.prompt]:
            unused = [it for it in same if it not in self._used]
            ahead = [it for it in unused if it.place >= place]
            return min(ahead or unused or same, key=lambda it: abs(it.place - place))
        return next((it for it in near if it.place >= place and it.has_content), None)

    def _next_after(self, answer: Answer) -> Answer | None:
        later = self._answers[self._answers.index(answer) + 1 :]
        return next((it for it in later if it.occasion == answer.occasion and it.has_content), None)


async def _end(recorded: Round, asked_at: float) -> None:
    if recorded.ending == "late":
        await anyio.sleep_forever()
    grace_s = GRACE_S * (recorded.ending == "cancelled")
    await anyio.sleep_until(asked_at + recorded.length / 1e6 + grace_s)


def _number(request: Request) -> int:
    return int(request.id.rpartition("-")[2])


class RecordedLlm:
    """`acts_alone` is that of the LLM that it stands in for, since the turn rules go by it."""

    name = "recorded"

    def __init__(self, answers: RecordedAnswers, acts_alone: bool | None) -> None:
        self._answers, self.acts_alone = answers, acts_alone

    async def __call__(self, request: Request) -> AsyncIterator[LlmOutput]:
        if request.session == probes.SESSION:
            yield "It is well."
            return
        async for piece in self._answers.pieces(_number(request)):
            if isinstance(piece, i.ToolCall):
                yield i.ToolCall(piece.call, piece.name, piece.arguments)
            elif not isinstance(piece, Audio):
                yield piece


class RecordedRealtime:
    """A provider that is also its own codec and socket, for one call."""

    name = "recorded"
    takes_context = True

    def __init__(
        self, answers: RecordedAnswers, voice: RecordedVoice, rate: int, recorded: i.Traits
    ) -> None:
        """Unless the recorded model spoke for itself, its words are given a voice."""
        self._has_audio = recorded.speaks
        hears = recorded.hears and not recorded.starts_replies
        self.traits = i.Traits(has_ids=True, hears=hears, can_cancel=True, can_update=True)
        self._answers, self._voice, self._rate = answers, voice, rate
        self._commands: deque[Command] = deque()
        self._output: deque[Input | Samples] = deque()
        self._ready = asyncio.Semaphore(0)
        self._replies: dict[int, anyio.CancelScope] = {}

    def codec(self) -> "RecordedRealtime":
        return self

    def encode(self, command: Command) -> Sequence[str]:
        if isinstance(command, Setup):
            return ["setup"]
        self._commands.append(command)
        return ["command"]

    def decode(self, frame: str | bytes) -> Sequence[Input | Samples]:
        return [self._output.popleft()]

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["RecordedRealtime"]:
        self._commands.clear()
        async with task_group() as self._group:
            yield self

    async def send(self, frame: str | bytes, /) -> None:
        command = Setup() if frame == "setup" else self._commands.popleft()
        if isinstance(command, Setup):
            self._put(i.Connected())
        elif isinstance(command, Ask):
            self._replies[command.request] = anyio.CancelScope()
            self._group.start_soon(self._reply, command.request)
        elif isinstance(command, Cancel) and command.request in self._replies:
            self._replies[command.request].cancel()

    async def recv(self) -> str:
        await self._ready.acquire()
        return "output"

    async def _reply(self, request: int) -> None:
        try:
            with self._replies[request]:
                await self._speak(request)
            self._put(i.TurnComplete(request))
        except ServiceError as error:
            self._put(i.RequestFailed(error.failure, str(error), request, error.final))

    async def _speak(self, request: int) -> None:
        text = ""
        async for piece in self._answers.pieces(request):
            if isinstance(piece, str):
                text += piece
                self._put(i.TextChunk(piece, request))
            elif isinstance(piece, Audio):
                self._put(Samples(self._voice.silence(piece.length), self._rate, request))
            elif isinstance(piece, i.ToolCall):
                self._put(i.ToolCall(piece.call, piece.name, piece.arguments, request))
            else:
                self._put(replace(piece, request=request))
        if text and (text == NO_ANSWER or not self._has_audio):
            self._put(Samples(self._voice.silence_for(text), self._rate, request))

    def _put(self, item: Input | Samples) -> None:
        self._output.append(item)
        self._ready.release()
