"""For a bot's own tests: scripted calls on the virtual clock, and recorded ones as fixtures."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import wraps
from os import PathLike
from typing import Any, ParamSpec, TypeVar

import anyio
from msgspec.structs import replace

from orchestrator.analysis.check import check
from orchestrator.analysis.replay import replay
from orchestrator.analysis.shrink.rerun import EventList, Step, run_steps, steps_of
from orchestrator.analysis.summary import events_of, summarize
from orchestrator.ledger.records import TurnRecord
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.session import Session
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.memory_log import CopiedLog, MemoryCall, MemoryLog
from orchestrator.testing.speaker import TapeSpeaker
from turn_events import Decision, Event, SpeechEnded, SpeechStarted, UserText, open_session
from turn_events.base import Outcome
from turn_events.log.store import Log, StoredSession

P = ParamSpec("P")
E = TypeVar("E", bound=Event)
Recorded = StoredSession | str | PathLike[str]


def virtual(test: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    """Run an `async def` test on the virtual clock. It needs no pytest plugin."""

    @wraps(test)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        run_virtual(test(*args, **kwargs))

    return run


class Call:
    """What `calling` gives a test. It has every method of `Session`, and those below.

    `session` and `speaker` are the call's own. `stored` is its log so far, as `open_session` would
    give it.
    """

    def __init__(self, session: Session, speaker: TapeSpeaker, stored: MemoryCall) -> None:
        self.session, self.speaker, self.stored = session, speaker, stored
        self._began = anyio.current_time()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.session, name)

    async def at(self, ms: float) -> None:
        """Wait until the call is this old."""
        await anyio.sleep_until(self._began + ms / 1000)

    async def speak(self, text: str, start_ms: float, end_ms: float) -> None:
        """Have the user speak between these times of the call, as an ASR would report it.

        It returns at `end_ms`. With "" for `text`, it is a murmur with no words.
        """
        await self.at(start_ms)
        self.session.append(SpeechStarted())
        await self.at(end_ms)
        self.session.append(SpeechEnded())
        if text:
            self.session.append(UserText(text, end_of_turn=True))

    @property
    def turns(self) -> list[TurnRecord]:
        """The record of each of the bot's turns so far."""
        return list(summarize(self.stored).turns.values())

    @property
    def outcomes(self) -> list[Outcome | None]:
        """The outcome of each of those turns, or None for one that has not ended."""
        return [turn.outcome for turn in self.turns]

    @property
    def voices(self) -> list[tuple[int, int]]:
        """Each marked voice that was heard, as (mark, milliseconds), read from the samples."""
        return self.speaker.voices

    @property
    def said(self) -> list[tuple[str, str]]:
        """The history, as (role, text)."""
        return [(message.role, message.text) for message in self.session.history]

    def all(self, kind: type[E]) -> list[E]:
        """Every event of this class so far."""
        return [event for event in self.stored.events if isinstance(event, kind)]

    def reasons(self, kind: type[Decision]) -> list[str]:
        """The reason of each decision of this class so far."""
        return [decision.reason for decision in self.all(kind)]


@asynccontextmanager
async def calling(
    bot: Bot, speaker: TapeSpeaker | None = None, log: Log | None = None, **options: Any
) -> AsyncIterator[Call]:
    """Open a session for a test: `async with calling(bot) as call`.

    It plays to a `TapeSpeaker` and records in a `MemoryLog`, unless you pass others. To look at the
    call afterwards with the command line, pass a log from `open_log`. `options` go to `Session`.

    Leaving raises `AssertionError` if the call broke an invariant or does not replay identically.
    If the block raises or is cancelled, the session is closed and nothing is checked.
    """
    speaker, log = speaker or TapeSpeaker(bot.sample_rate), log or MemoryLog()
    log = log if isinstance(log, MemoryLog) else CopiedLog(log)
    async with Session(bot, speaker=speaker, log=log, **options) as session:
        call = Call(session, speaker, log.calls[session.id])
        yield call
    if call.stored.events:
        assert_sound(call.stored)


def rerun(recorded: Recorded, **policy: Any) -> StoredSession:
    """The log that today's core makes of a call's inputs, with any changes to its policy.

    A path that holds no readable call raises `LogError`, here and in the assertions.
    """
    session, log = _opened(recorded), EventList()
    start = replace(session.start, policy={**session.start.policy, **policy})
    run_steps(start, [Step(step.event) for step in steps_of(events_of(session))], log)
    return log


def assert_no_violation(recorded: Recorded) -> None:
    """Today's core breaks no invariant on a call's inputs, whatever was decided at the time."""
    __tracebackhide__ = True
    assert_sound(rerun(recorded))


def assert_replays(recorded: Recorded) -> None:
    """Today's core makes the very decisions that the log holds."""
    __tracebackhide__ = True
    if found := replay(_opened(recorded)).divergence:
        sides = f"recorded: {found.recorded}\nreplayed: {found.replayed}"
        raise AssertionError(f"event {found.seq}: {found.problem}\n{sides}")


def assert_sound(recorded: Recorded) -> None:
    """The log holds no violation, and replays identically."""
    __tracebackhide__ = True
    session = _opened(recorded)
    if broken := [finding for finding in check(session) if finding.severity == "violation"]:
        lines = (f"{it.kind}, turn {it.turn}, events {it.seqs}: {it.message}" for it in broken)
        raise AssertionError("\n".join(lines))
    assert_replays(session)


def _opened(recorded: Recorded) -> StoredSession:
    return open_session(recorded) if isinstance(recorded, str | PathLike) else recorded
