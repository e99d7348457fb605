"""The one way into a call's state. It has no I/O of its own, so offline calls use it too."""

from collections import deque
from collections.abc import Callable

from orchestrator.core.machine import MS
from orchestrator.core.state import State
from orchestrator.core.step import next_deadline, step
from turn_events.base import Input
from turn_events.decisions import Decision
from turn_events.inputs import SessionEnded, SessionStarted, Stall, Timer

Observer = Callable[[Input, list[Decision], bytes], None]


class Dispatcher:
    """Stamps each input, folds it and shows the result to `observe`, one input at a time.

    `clock` gives seconds, and reads `began` now. Whoever owns the dispatcher calls `append()` with
    no event once the clock has passed `state.wake`.
    """

    def __init__(
        self, start: SessionStarted, clock: Callable[[], float], observe: Observer
    ) -> None:
        self.state = State(start)
        self.ended = False
        self.began = clock()
        self._clock = clock
        self._observe = observe
        self._seq = 0
        self.busy = False
        self._raised: deque[tuple[Input, bytes]] = deque()

    def now(self) -> int:
        """Microseconds since the call began."""
        return round((self._clock() - self.began) * 1_000_000)

    def is_idle(self) -> bool:
        return self.state.call.is_idle

    def append(self, event: Input | None = None, samples: bytes = b"") -> None:
        """Run an input to completion. One that is raised meanwhile waits its turn."""
        if self.busy:
            if event is not None:
                self._raised.append((event, samples))
            return
        self.busy = True
        try:
            while not self.ended:
                now = self.now()
                if now > self.state.wake and self._meet_deadlines(now) and event is not None:
                    # What a deadline raised, such as the speaker's position, is older news.
                    self._raised.append((event, samples))
                elif event is not None:
                    self._run(event, now, samples)
                if not self._raised:
                    break
                event, samples = self._raised.popleft()
        finally:
            self.busy = False

    def _run(self, event: Input, now: int, samples: bytes = b"") -> None:
        event.seq = self._seq
        event.t = now
        decisions: list[Decision] = []
        try:
            decisions = step(self.state, event)
        except Exception:
            self.ended = True  # The state is in doubt. The input is logged, so the fault replays.
            raise
        finally:
            self._seq += 1 + len(decisions)
            self._observe(event, decisions, samples)
        if type(event) is SessionEnded:
            self.ended = True

    def _meet_deadlines(self, now: int) -> bool:
        """Fire what was due before `now`. An input at the very moment of a deadline goes first."""
        queued = len(self._raised)
        excused = False
        while (deadline := next_deadline(self.state)) and deadline.due < now:
            due = max(deadline.due, self.state.now)
            if not excused and now - due > self.state.policy.late_loop_ms * MS:
                excused = True
                self._run(Stall(now - due), due)
            else:
                self._run(Timer(deadline.waited_for), due)
        return not queued and bool(self._raised)
