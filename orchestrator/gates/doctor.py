"""One short real exchange with each of a bot's services, each in a call of its own."""

from array import array
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import fields
from math import pi, sin
from typing import Any, Literal, get_args

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.errors import ConfigError
from orchestrator.gates.admission import Gate
from orchestrator.gates.readiness import NONCE
from orchestrator.gates.regression.stand_ins import StandIn
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.loggable import diagnose
from orchestrator.runtime.microphone import is_loud
from orchestrator.runtime.probes import FRAME_MS, PAUSE_MS
from orchestrator.runtime.resampling import roughly_resampled
from orchestrator.runtime.session import Session
from orchestrator.runtime.speakers import ClockSpeaker
from orchestrator.runtime.tools import ToolSource
from orchestrator.text.boundaries import is_speakable
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Failure, Notice

PROMPT = "This is a connection test. Use no tools and take no action. Say only: ready."
# A model that has spoken for this long works, however much more it has to say.
ENOUGH_AUDIO_MS = 2000
# The share of its time for which an ASR waits for a TTS to give it speech.
WAIT_FOR_SPEECH = 0.4
# The share of the time for which the other services wait for MCP servers to list their tools.
WAIT_FOR_TOOLS = 0.5
TONE_MS = 600

Cause = Literal[Failure, "empty", "config"]


class Check(Struct, kw_only=True):
    """How one service did. `role` is its field of `Bot`, and a `status` of None is still open."""

    role: str
    service: str
    status: Literal["ok", "failed", "unsure"] | None = None
    latency_ms: int | None = None
    cause: Cause | None = None
    detail: str = ""

    @property
    def kind(self) -> str:
        return self.role.removeprefix("fallback_")


class Doctor:
    """`checks` fills in during `run`, and can be read even if a service never lets that end."""

    def __init__(self, bot: Bot, timeout_ms: int) -> None:
        self._bot = bot
        self._timeout_s = timeout_ms / 1000
        self.checks = [
            Check(role=field.name, service=_name(service))
            for field in fields(bot)
            if field.name.removeprefix("fallback_") in _EXAMS
            and (service := getattr(bot, field.name))
        ]
        if not self.checks:
            raise ConfigError("the bot has no service to try")
        self._sources = [(it, Check(role="tools", service=_name(it))) for it in bot.tool_sources]
        self.checks += [check for _, check in self._sources]

    async def run(self) -> list[Check]:
        """A service's failure is a result, not an exception."""
        speech = _Speech(voices=sum(check.kind == "tts" for check in self.checks))
        async with task_group() as group:
            left_s = self._timeout_s
            if self._sources:
                left_s = round(left_s - await self._list_tools(group), 3)
            for check in self.checks:
                if exam := _EXAMS.get(check.kind):
                    group.start_soon(exam(self._bot, check, speech, left_s).run)
        return self.checks

    async def _list_tools(self, group: TaskGroup) -> float:
        """The models are to be shown them. Gives the seconds taken, while closing goes on."""
        began = anyio.current_time()
        deadline = began + self._timeout_s * WAIT_FOR_TOOLS

        async def try_one(source: ToolSource, check: Check, judged: anyio.Event) -> None:
            try:
                with anyio.CancelScope(deadline=deadline):
                    async with source:
                        check.status, check.detail = (
                            "ok",
                            f"to list {len(source.tools or ())} tools",
                        )
                        check.latency_ms = round((anyio.current_time() - began) * 1000)
                        judged.set()
            except ConfigError as error:
                check.status, check.cause, check.detail = "failed", "config", str(error)
            except Exception as error:
                check.status, (check.cause, check.detail) = "failed", diagnose(error, "service")
            judged.set()

        verdicts = [anyio.Event() for _ in self._sources]
        for (source, check), judged in zip(self._sources, verdicts, strict=True):
            group.start_soon(try_one, source, check, judged)
        with anyio.CancelScope(deadline=deadline):
            for judged in verdicts:
                await judged.wait()
        for _, check in self._sources:
            if check.status is None:
                check.status, check.cause, check.detail = "failed", "timeout", "no list of tools"
        return anyio.current_time() - began


def _name(service: object) -> str:
    named = (getattr(service, part, "") for part in ("name", "model"))
    words = " ".join(it for it in named if isinstance(it, str)).strip()
    return words or str(getattr(service, "__name__", type(service).__name__))


class _Speech:
    """What the first TTS to work has said, for an ASR to hear."""

    def __init__(self, voices: int) -> None:
        self.pcm = b""
        self.settled = anyio.Event()
        self._voices = voices
        if not voices:
            self.settled.set()

    def offer(self, pcm: bytes) -> None:
        """Each TTS does this once, with nothing if it failed."""
        self.pcm = self.pcm or pcm
        self._voices -= 1
        if self.pcm or not self._voices:
            self.settled.set()


class _Exam:
    """The first verdict stands, and ends the call before the service can be asked again."""

    awaited = "answer"

    def __init__(self, bot: Bot, check: Check, speech: _Speech, timeout_s: float) -> None:
        self.bot = bot
        self.check = check
        self.speech = speech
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
        except ConfigError as error:
            self.fail("config", str(error))
        except Exception as error:
            self.fail(*diagnose(error, "service"))

    @asynccontextmanager
    async def call(
        self, speaker: ClockSpeaker | None = None, **parts: Any
    ) -> AsyncIterator[Session]:
        """A call with the bot's settings and deadlines, which has no retry and no fixed message."""
        bot = self.bot
        alone = Bot(
            instructions=bot.instructions,
            tools=[StandIn(tool.declaration, tool.check) for tool in bot.tools_by_name.values()],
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


class _Request(_Exam):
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


class _LlmExam(_Request):
    awaited = "text"

    async def exchange(self) -> None:
        llm, prompt = self.service, PROMPT
        if isinstance(llm, Gate):  # Its owner has said what is harmless to ask.
            prompt = llm.settings.prompt.replace(NONCE, "1234")
            llm = llm.ungated
        async with self.call(llm=llm) as session:
            session.user_said(prompt)

    def see(self, event: Event) -> None:
        if isinstance(event, i.TextChunk) and is_speakable(event.text):
            self.note_output(event)
        elif not isinstance(event, i.TurnComplete):
            super().see(event)
        elif self.check.latency_ms is None:
            self.fail("empty", "it answered with no text")
        else:
            gated = "; `probe` says whether its gate admits it" * isinstance(self.service, Gate)
            self.judge("ok", f"to the first text{gated}")


class _RealtimeExam(_Request):
    awaited = "audio"
    _connect_ms: int | None = None
    _audio_ms = 0.0
    _complete = False

    async def exchange(self) -> None:
        async with self.call(realtime=self.service) as session:
            session.cue(PROMPT)

    def see(self, event: Event) -> None:
        if isinstance(event, i.Connected):
            self._connect_ms = round(event.t / 1000)
        elif isinstance(event, i.AudioChunk) and event.bytes:
            self.note_output(event)
            self._audio_ms += event.bytes * 500 / event.rate
        elif isinstance(event, i.TurnComplete | i.GenerationComplete):
            self._complete = True  # Its audio may still follow.
        else:
            super().see(event)
        if self._audio_ms >= ENOUGH_AUDIO_MS or (self._audio_ms and self._complete):
            self.judge("ok", f"to the first audio, after {self._connect_ms} ms to connect")

    def too_late(self, limit: str) -> None:
        if self._connect_ms is None:
            self.fail("timeout", f"it was not ready within {limit}")
        elif self._complete:
            self.fail("empty", "it answered with no audio")
        else:
            super().too_late(limit)


class _Tape(ClockSpeaker):
    pcm = b""

    def play(self, pcm: bytes) -> None:
        self.pcm += pcm
        super().play(pcm)


class _TtsExam(_Request):
    awaited = "audio"
    deadline = "tts_ms"

    async def exchange(self) -> None:
        self._tape = _Tape(self.bot.sample_rate)
        try:
            async with self.call(self._tape, tts=self.service) as session:
                session.append(i.Say((self.bot.spoken_language.probe,)))
        finally:
            self.speech.offer(self._tape.pcm if self.check.status == "ok" else b"")

    def see(self, event: Event) -> None:
        if isinstance(event, i.AudioChunk):
            self.note_output(event)
        elif not isinstance(event, i.TurnComplete):
            super().see(event)
        elif is_loud(self._tape.pcm):
            self.judge("ok", "to the first audio")
        else:
            self.fail(
                "empty", f"it answered with {'only silence' if self._tape.pcm else 'no audio'}"
            )


class _AsrExam(_Exam):
    """It is timed from the end of the sound. With no TTS that works, the sound is a tone."""

    awaited = "transcript"
    _ends_at: float | None = None
    _has_speech = _noticed = False

    async def exchange(self) -> None:
        with anyio.move_on_after(self.timeout_s * WAIT_FOR_SPEECH):
            await self.speech.settled.wait()
        rate, self._has_speech = self.bot.mic_rate, bool(self.speech.pcm)
        sound = roughly_resampled(self.speech.pcm, self.bot.sample_rate, rate) or _tone(rate)
        size = 2 * (rate * FRAME_MS // 1000)
        frames = [sound[at : at + size] for at in range(0, len(sound), size)]
        while len(frames) > 1 and not is_loud(frames[-1]):
            frames.pop()
        async with self.call(asr=self.service) as session:
            self._ends_at = len(frames) * FRAME_MS * 1000
            began = anyio.current_time()
            for count, frame in enumerate(frames + [bytes(size)] * (PAUSE_MS // FRAME_MS), 1):
                await anyio.sleep_until(began + count * FRAME_MS / 1000)
                session.hear(frame)
            session.end_audio()

    def see(self, event: Event) -> None:
        self._noticed |= isinstance(event, i.SpeechStarted | i.UserText)
        if not (isinstance(event, i.UserText) and event.final):
            return
        late_ms = round((event.t - (self._ends_at or event.t)) / 1000)
        if self._has_speech and not is_speakable(event.text):
            if late_ms >= 0:
                self.fail("empty", "it heard no words in the TTS's speech")
            return
        self.check.latency_ms = max(0, late_ms)
        if self._has_speech:
            self.judge("ok", "from the end of speech to its final")
        else:
            self.judge("ok", "from the end of a tone to its final; no TTS gave it words to hear")

    def time_is_up(self) -> None:
        if self._ends_at is not None and not (self._has_speech or self._noticed):
            self.judge("unsure", "no error, but no answer to a tone; no TTS gave it words to hear")
        super().time_is_up()


_EXAMS = {"realtime": _RealtimeExam, "asr": _AsrExam, "llm": _LlmExam, "tts": _TtsExam}


def _tone(rate: int) -> bytes:
    count = rate * TONE_MS // 1000
    return array("h", [int(8000 * sin(2 * pi * 220 * n / rate)) for n in range(count)]).tobytes()
