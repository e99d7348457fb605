"""Keeps an ASR listening to a call, so that no failure of one loses the user's words.

An ASR that fails is replaced by one that is first given the audio that had no transcript. One that
only stays silent may be right, as the sound may be noise. So it is replaced only once the other
ASR has found words in the same audio, and fails only if it cannot hear a TTS's speech either.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from math import inf

from anyio import CancelScope
from msgspec import Struct

from orchestrator.errors import ServiceError
from orchestrator.runtime.asr.backlog import Backlog
from orchestrator.runtime.asr.overdue import Unanswered
from orchestrator.runtime.asr.stream import AsrStream
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.health import Health, backoff
from orchestrator.runtime.loggable import as_service_error
from orchestrator.runtime.microphone import is_loud
from orchestrator.runtime.ports import Asr, Heard
from orchestrator.runtime.tasks import Supervisor
from turn_events.base import Input
from turn_events.inputs import Fault, SpeechEnded, SpeechStarted, UserText

RESTART_WAITS_S = (0.1, 5)
# The user is told of an outage that is sure to last this long, and the call ends so long after.
TELL_S = 5
GIVE_UP_S = 30
# A stream that has taken audio for this long has ended an outage of which the user was not told.
STEADY_S = 8
# The time that an overdue transcript is given, by the ASR that owes it or by the other.
SECOND_OPINION_S = 7
# An ASR that has been mute through this many sounds is checked. Passing doubles it.
MUTE_SOUNDS = 2


class _Run(Struct, eq=False):
    """`replayed_ms` is where the old sound that it was given begins."""

    number: int
    stream: AsrStream
    task: asyncio.Task[None]
    began: float
    replayed_ms: int | None
    finals: int = 0

    def stop(self) -> None:
        self.stream.close()
        self.task.cancel()


class _Outage(Struct):
    began: float
    failures: int = 0
    told_at: float = inf
    refused_keys: set[int] = set()


class Recognizer:
    """`hang_up` is called if no ASR comes back."""

    def __init__(
        self,
        bot: Bot,
        supervisor: Supervisor,
        append: Callable[[Input], None],
        hang_up: Callable[[], None],
    ) -> None:
        self._bot, self._health = bot, bot.health["ASR"]
        self._supervisor, self._append, self._hang_up = supervisor, append, hang_up
        self._now = asyncio.get_running_loop().time
        self._changed = asyncio.Event()
        self._backlog, self._unanswered = Backlog(bot.mic_rate), Unanswered()
        self._frame_ms = 500 / bot.mic_rate
        self._run: _Run | None = None
        self._outage: _Outage | None = None
        self._ignored, self._check_at = 0, MUTE_SOUNDS

    def start(self) -> None:
        usable = (number for number, health in enumerate(self._health) if _takes_call(health))
        self._listen(next(usable, 0))
        self._supervisor.spawn(self._watch())

    def asr(self) -> Asr:
        return self._bot.asrs[self._run.number if self._run else 0]

    def ask_another(self) -> bool:
        """Have the other ASR hear the unanswered sound now. False if there is no such pair."""
        if len(self._health) == 1 or not self._unanswered.sounds:
            return False
        self._unanswered.hurried = True
        self._changed.set()
        return True

    def feed(self, pcm: bytes) -> None:
        """An empty frame asks for a final."""
        loud, unanswered = is_loud(pcm), self._unanswered
        self._backlog.add(pcm, loud)
        if loud:
            if unanswered.began == inf:
                self._changed.set()
            unanswered.note_sound(self._now(), len(pcm) * self._frame_ms)
        elif not pcm:
            unanswered.note_asked(self._now())
            self._changed.set()
        if self._run:
            self._run.stream.feed(pcm)

    def _open(self, number: int, report: Callable[[Heard], None]) -> _Run:
        backlog = self._backlog
        stream = AsrStream(self._bot.mic_rate, backlog.ms(backlog.start), report, self._changed)
        for frame in backlog.since(0):
            stream.feed(frame)
        task = self._supervisor.spawn(stream.run(self._bot.in_language(self._bot.asrs[number])))
        return _Run(number, stream, task, self._now(), backlog.first_sound_ms())

    def _listen(self, number: int) -> None:
        self._unanswered.start_over(self._now())
        self._run = self._open(number, self._report)

    def _report(self, heard: Heard) -> None:
        run, unanswered = self._run, self._unanswered
        assert run
        unanswered.noticed, self._ignored, self._check_at = True, 0, MUTE_SOUNDS
        replays = run.replayed_ms is not None and not run.finals
        if isinstance(heard, SpeechStarted) and replays and self._backlog.has_stopped:
            return  # It would pass for new speech, into a microphone that may be muted by now.
        if isinstance(heard, SpeechEnded) and heard.audio_ms is not None:
            self._backlog.note_speech_end(heard.audio_ms)
        elif isinstance(heard, UserText):
            began_ms = heard.audio_ms
            if began_ms is None and replays:  # An old "yes" must not pass for a new one.
                heard.audio_ms = run.replayed_ms
            if heard.final:
                run.finals += 1
                self._backlog.note_final(began_ms)
                self._unanswered, self._outage = Unanswered(), None
                self._health[run.number].note_success(run.began)
            else:
                self._backlog.held = True  # Even if it was too faint to count as sound.
                if not unanswered.partial:
                    self._changed.set()
                unanswered.note_partial(self._now(), heard.text)
        self._append(heard)

    async def _watch(self) -> None:
        while run := self._run:
            await self._until(partial(_has_failed, run), lambda: self._unanswered.due)
            if not _has_failed(run):
                await self._look_into_silence(run)
            if run is self._run and run.stream.error:
                await self._replace(run, run.stream.error)

    async def _until(self, done: Callable[[], object], due: Callable[[], float]) -> None:
        while not done() and due() > self._now() + 0.001:
            self._changed.clear()
            with CancelScope(deadline=due()):
                await self._changed.wait()

    async def _pause(self, done: Callable[[], object], seconds: float) -> None:
        due = self._now() + seconds
        await self._until(done, lambda: due)

    # Failures

    async def _replace(self, run: _Run, error: ServiceError) -> None:
        run.stop()
        self._run = None
        if run.stream.returned and len(self._health) == 1:
            # It may be made for one utterance, and is not missed until there is more to hear.
            await self._until(lambda: self._unanswered.began < inf, lambda: inf)
            if run.finals:
                self._listen(run.number)
                return
        self._blame(run, error)
        now, outage = self._now(), self._outage_of(run, error)
        number, wait_s = self._next_after(run.number, outage)
        since = min(outage.began, self._unanswered.began if error.failure == "timeout" else inf)
        tells = outage.told_at == inf and wait_s > 0 and now + wait_s > since + TELL_S
        if tells:
            outage.told_at = now
            if run.stream.has_read:  # The audio itself may be what it cannot take.
                self._backlog.clear()
        self._append(Fault("asr", str(error), error.failure if tells else None))
        left_s = outage.told_at + GIVE_UP_S - now
        await self._pause(lambda: False, min(wait_s, left_s))
        if wait_s < left_s:
            self._listen(number)
        else:
            self._hang_up()

    def _outage_of(self, run: _Run, error: ServiceError) -> _Outage:
        now, outage = self._now(), self._outage
        steady_s = (min(now, self._unanswered.began) - run.began) * run.stream.has_read
        if outage is None or steady_s > (STEADY_S if outage.told_at == inf else GIVE_UP_S):
            outage = self._outage = _Outage(now)
        outage.failures += 1
        if error.failure == "auth":
            outage.refused_keys.add(run.number)
        return outage

    def _blame(self, run: _Run, error: ServiceError) -> None:
        health = self._health[run.number]
        health.note_failure(error, run.began, run)
        health.tend(self._supervisor)

    def _next_after(self, failed: int, outage: _Outage) -> tuple[int, float]:
        """Which ASR to try next, and in how long. Each gets its turn before any wait."""
        count = len(self._health)
        rounds, turn = divmod(outage.failures, count)
        rest_s = backoff(RESTART_WAITS_S, rounds) if outage.refused_keys or not turn else 0

        def wait_s(number: int) -> float:
            if number in outage.refused_keys:
                return inf
            limit_s = self._health[number].limited_until - self._now()
            return max(limit_s, rest_s if rounds else 0)

        number = min(((failed + step) % count for step in range(1, count + 1)), key=wait_s)
        return number, wait_s(number)

    # Silence

    async def _look_into_silence(self, run: _Run) -> None:
        overdue, self._unanswered = self._unanswered, Unanswered()
        finals, until = run.finals, self._backlog.end

        def is_settled() -> bool:
            return _has_failed(run) or run.finals > finals or run is not self._run

        no_words = not (overdue.noticed or self._ignored)
        if overdue.sounds or overdue.partial:
            no_words = await self._ask_the_other(run, is_settled)
        if not (is_settled() or overdue.noticed or self._unanswered.noticed):
            self._ignored += overdue.sounds
            sounds = self._ignored + self._unanswered.sounds
            if overdue.sounds and (self._outage or sounds >= self._check_at):
                await self._check(run, is_settled)
                self._check_at = 2 * sounds
        if run is self._run and run.finals == finals and _has_failed(run):
            self._unanswered = overdue
        elif not is_settled() and (no_words or overdue.partial):  # A partial has stood in by now.
            self._backlog.release(until)

    async def _ask_the_other(self, run: _Run, is_settled: Callable[[], bool]) -> bool:
        """Give it the backlog, and the call if it finds words. True if it too finds none."""
        number = (run.number + 1) % len(self._health)
        if number == run.number or self._health[number].limited_until > self._now():
            await self._pause(is_settled, SECOND_OPINION_S)
            return False
        reports: list[Heard] = []

        def collect(heard: Heard) -> None:
            reports.append(heard)
            self._changed.set()

        def has_words() -> bool:
            return any(isinstance(it, UserText) and it.final and it.text.strip() for it in reports)

        # It gets no newer audio, in which it could find words merely by being the quicker.
        other, given = self._open(number, collect), self._backlog.end
        other.stream.feed(b"")
        await self._pause(lambda: is_settled() or has_words(), SECOND_OPINION_S)
        caught_up = self._unanswered.partial and self._unanswered.sounds
        if is_settled() or caught_up or not has_words():
            other.stop()
            if other.stream.error:
                self._blame(other, other.stream.error)
            return not (other.stream.error or caught_up)
        run.stop()
        error = ServiceError("timeout", "the ASR gave no transcript of speech that had words")
        self._blame(run, error)
        self._append(Fault("asr", str(error)))
        self._run, other.stream.report = other, self._report
        newer = list(self._backlog.since(given))
        for heard in reports:
            self._report(heard)
        for frame in newer:
            other.stream.feed(frame)
        return False

    async def _check(self, run: _Run, is_settled: Callable[[], bool]) -> None:
        """With no TTS there is no telling, and it gets the benefit of the doubt."""
        error = None
        try:
            if probe := self._health[run.number].probe:
                await probe()
        except Exception as raised:
            error = as_service_error(raised, "ASR")
        if is_settled() or self._unanswered.noticed:
            return
        if error:
            run.stream.fail(error)
        else:  # The service works, but this connection to it may be dead.
            run.stop()
            self._outage = None
            self._listen(run.number)


def _has_failed(run: _Run) -> bool:
    return run.stream.error is not None


def _takes_call(health: Health) -> bool:
    return health.limited_until <= asyncio.get_running_loop().time() and health.takes_request()
