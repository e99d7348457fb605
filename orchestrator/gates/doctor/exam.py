"""A call in which one service is tried, and watched until there is a verdict."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, Literal, get_args

import anyio
from msgspec.structs import replace

from orchestrator.gates.doctor.results import Cause, Check, failure_of
from orchestrator.gates.regression.stand_ins import StandIn
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.session import Session
from orchestrator.runtime.speakers import ClockSpeaker
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Failure, Notice


class Exam:
    """The first verdict stands, and ends the call before the service can be asked again."""

    awaited = "answer"
    is_prompted = True
    """Whether the service is given the bot's instructions and tools."""

    def __init__(self, bot: Bot, check: Check, timeout_s: float) -> None:
        self.bot = bot
        self.check = check
        self.service = getattr(bot, check.role)
        self.timeout_s = timeout_s
        self.judged = anyio.Event()
        self._session: Session | None = None

    async def run(self) -> None:
        # Closing the call takes time too, so the verdict is not left until that is over.
        async with task_group() as group:
            group.start_soon(self._attempt)
            with anyio.move_on_after(self.timeout_s):
                await self.judged.wait()
            self.time_is_up()
            group.cancel_scope.cancel()

    async def _attempt(self) -> None:
        try:
            await self.exchange()
            await self.judged.wait()
        except Exception as error:
            self.fail(*failure_of(error))

    @asynccontextmanager
    async def call(
        self, speaker: ClockSpeaker | None = None, **parts: Any
    ) -> AsyncIterator[Session]:
        """A call with the bot's settings and deadlines, which has no retry and no fixed message."""
        bot = self.bot
        tools = bot.tools_by_name.values() if self.is_prompted else ()
        alone = Bot(
            instructions=bot.instructions if self.is_prompted else "",
            tools=[StandIn(tool.declaration, tool.check) for tool in tools],
            policy=replace(bot.policy, retries=0, reconnects=0, idle_ms=0),
            sample_rate=bot.sample_rate,
            mic_rate=bot.mic_rate,
            language=bot.language,
            messages=dict.fromkeys(get_args(Notice), ""),
            **parts,
        )
        self._asrs = alone.health["ASR"]
        session = Session(alone, speaker=speaker)
        session.subscribe(self._watch)
        async with session:
            self._session = session
            try:
                yield session
                await self.judged.wait()
            finally:
                self._session = None

    def _watch(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, i.RequestFailed | i.Disconnected):
                self.fail("empty" if event.failure == "no_audio" else event.failure, event.detail)
            elif isinstance(event, i.Fault):
                self.fail(event.failure or self._asr_failure() or "malformed", event.detail)
            elif isinstance(event, i.Miscorrelated):
                self.fail("malformed", "it sent output that belongs to another request")
            elif not self.judged.is_set():
                self.see(event)

    def _asr_failure(self) -> Failure | None:
        """A `Fault` names it only once the user is to be told."""
        return next((it.last_error.failure for it in self._asrs if it.last_error), None)

    async def exchange(self) -> None:
        raise NotImplementedError

    def see(self, event: Event) -> None:
        raise NotImplementedError

    def time_is_up(self) -> None:
        self.too_late(f"{self.timeout_s:g} s")

    def too_late(self, limit: str) -> None:
        began = self.check.latency_ms is not None
        what = f"its {self.awaited} began, but did not end" if began else f"no {self.awaited}"
        self.fail("timeout", f"{what} within {limit}")

    def fail(self, cause: Cause, detail: str) -> None:
        self.judge("failed", detail, cause)

    def judge(
        self, status: Literal["ok", "failed", "unsure"], detail: str, cause: Cause | None = None
    ) -> None:
        if not self.judged.is_set():
            self.check.cause, self.check.detail, self.check.status = cause, detail, status
            self.judged.set()
            if self._session is not None:
                self._session.interrupt()


class RequestExam(Exam):
    """Of a service that is asked for something, and is timed from then."""

    deadline = "chat_ms"
    """The field of the policy that limits the wait for its first output."""
    _asked_at = 0

    def see(self, event: Event) -> None:
        if isinstance(event, d.SendRequest | d.Synthesize):
            self._asked_at = self._asked_at or event.t
        elif isinstance(event, i.ToolCall):
            self.note_output(event)
            self.judge("ok", "to a tool call, which was not run")
        elif _timed_out(event):
            began = self.check.latency_ms is not None and self.check.kind != "tts"
            name = "stalled_ms" if began else self.deadline
            self.too_late(f"the policy's {name} ({getattr(self.bot.policy, name)})")
        elif isinstance(event, d.TurnEnded):
            self.fail("empty", f"it answered with no {self.awaited}")

    def note_output(self, event: Event) -> None:
        if self.check.latency_ms is None:
            self.check.latency_ms = round((event.t - self._asked_at) / 1000)


def _timed_out(event: Event) -> bool:
    """A turn whose TTS is late counts as failed, so only the cancelling shows the cause."""
    if isinstance(event, d.CancelRequest):
        return event.reason == "no_audio"
    return isinstance(event, d.TurnEnded) and event.outcome == "timed_out"
