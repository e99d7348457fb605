"""Makes the recorded caller's moves in a call with today's bot."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from math import inf

import anyio
from anyio.abc import TaskGroup

from orchestrator.errors import SessionClosed
from orchestrator.gates.regression.conducting import OVERTIME_S
from orchestrator.rerun.activity import Activity
from orchestrator.rerun.application import Application
from orchestrator.rerun.doings import is_spoken
from orchestrator.rerun.lines import Line
from orchestrator.rerun.script import Anchor, Move
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.session import Session
from turn_events import inputs as i
from turn_events.base import Event, Input

# A caller who was going to interrupt, but finds that the bot has finished, speaks this much later.
USUAL_GAP_US = 500_000


class Caller:
    """It must `follow` the session from its first event. Times are the call's, in microseconds."""

    def __init__(self, moves: Sequence[Move], line: Line, application: Application) -> None:
        self.moves_made = 0
        self.was_hung_up_on = False
        self._moves, self._line, self._application = moves, line, application
        self._changed = asyncio.Event()
        self._reading_keys = anyio.CancelScope()
        self._last = 0

    def follow(self, events: Sequence[Event]) -> None:
        if type(start := events[0]) is i.SessionStarted:
            self._bot, self._clock = Activity(start), asyncio.get_running_loop().time
            self._began = self._clock() - start.t / 1e6
        self._bot.feed(events)
        if len(events) > 1 or type(events[0]) is not i.MicAudio:
            self._changed.set()

    def now(self) -> int:
        return round((self._clock() - self._began) * 1e6)

    async def call(self, session: Session) -> None:
        """Return when either side has hung up. Raises `TimeoutError` if the bot never rests."""
        self._session, self._last = session, self.now()
        async with task_group() as group:
            self._line.open(session, group)
            for number, move in enumerate(self._moves):
                lead = self._line.lead(number)
                if not await self._wait_for(move.anchor, lead):
                    self.was_hung_up_on = True
                    break
                if type(move.event) is i.SessionEnded:
                    self.moves_made += 1
                    break
                await self._line.begin(number)
                self._last, self.moves_made = self.now(), number + 1
                self._bot.note_move()
                self._make(move, group)
            else:  # The recording stops without an end.
                await self._wait_for(Anchor("end", 0), 0)
            group.cancel_scope.cancel()

    def _make(self, move: Move, group: TaskGroup) -> None:
        if is_spoken(move.event):
            self._line.say(move)
        elif type(move.event) is i.KeysWanted:
            self._reading_keys.cancel()
            self._reading_keys = anyio.CancelScope()
            group.start_soon(self._read_keys, move.event, self._reading_keys)
        else:
            self._application.do(self._session, move.event)

    async def _read_keys(self, wanted: Input, scope: anyio.CancelScope) -> None:
        with scope, suppress(SessionClosed, RuntimeError):  # Or a tool is reading them today.
            await self._application.finish(self._session, wanted)

    async def _wait_for(self, anchor: Anchor, lead: int) -> bool:
        """False if the bot has hung up."""
        give_up = self._last + max(anchor.delay, anchor.silence) + OVERTIME_S * 1_000_000
        while not self._bot.closed:
            due, now = self._due(anchor) - lead, self.now()
            if due <= now:
                return True
            if now >= max(give_up, self._bot.sound_until + OVERTIME_S * 1_000_000):
                raise TimeoutError(f"the bot was still busy after {OVERTIME_S} s of silence")
            self._changed.clear()
            wait_s = min((due - now) / 1e6, OVERTIME_S)
            timer = asyncio.get_running_loop().call_later(wait_s, self._changed.set)
            try:
                await self._changed.wait()
            finally:
                timer.cancel()
        return False

    def _due(self, anchor: Anchor) -> float:
        if anchor.to == "clock":
            return self._last + anchor.delay
        bot = self._bot
        rests = bot.is_done and (bot.wants_keys or self._session.is_idle)
        end = max(bot.sound_until, self._last)
        if anchor.to == "speech":
            starts = bot.speech_starts[anchor.nth - 1 : anchor.nth]
            return min([end + USUAL_GAP_US if rests else inf, *(t + anchor.delay for t in starts)])
        if not (rests or (bot.is_finishing and self._answers_this(anchor))):
            return inf
        sits_on = bot.timeouts < anchor.timeouts
        return max(end + anchor.delay, self._last + anchor.silence * sits_on)

    def _answers_this(self, anchor: Anchor) -> bool:
        """Whether the reply that is finishing is the one that the move waits for."""
        listens = self._session.status().activity == "speaking"
        return listens and (bool(self._bot.speech_starts) or anchor.delay < 0)
