"""Timelines over the core's `step`, with no event loop, service or speaker.

    def test_silence_ends_the_users_turn():
        call = Call(CASCADE, endpoint_ms=300)
        call.at(0, UserText("Hello"), "user_joined (words) user_turn=1")
        call.at(300, Timer("endpoint"), "user_committed (endpoint)", "turn_opened", "send_request")

A row is a time in ms, an input, and every decision that it must lead to, in order. A decision is
written as `orchestrator show` prints it, but its reason and any field may be left out.
A row that fails prints what was decided, in the same form.

A `Timer` row says that this deadline is due then. A deadline that decides something and has no row
fails the test. The test plays every other part, so the speaker has played only what `Played` says.
"""

from msgspec.structs import asdict, replace

from orchestrator.core.state import State
from orchestrator.core.step import next_deadline, step
from turn_events import (
    AudioChunk,
    Connected,
    Decision,
    Input,
    SessionStarted,
    Timer,
    ToolDeclaration,
    Traits,
    type_name,
)
from turn_events.base import FORMAT

RATE = 24_000
BYTES_PER_MS = 48

CASCADE = SessionStarted(
    format=FORMAT,
    session="test",
    started_at="2000-01-01T00:00:00.000+00:00",
    version="0",
    policy={},
    traits=Traits(has_ids=True, speaks=False, can_cancel=True),
    sample_rate=RATE,
    llms=1,
    voices=1,
    tools=(ToolDeclaration("look", read_only=True), ToolDeclaration("book")),
)
WITH_FALLBACKS = replace(CASCADE, llms=2, voices=2)
GEMINI = replace(
    CASCADE, traits=Traits(hears=True, starts_replies=True, can_reconnect=True), llms=0, voices=0
)
OPENAI = replace(
    GEMINI,
    traits=Traits(has_ids=True, hears=True, can_cancel=True, can_truncate=True, can_reconnect=True),
)


def audio(ms: int, request: int = 0) -> AudioChunk:
    return AudioChunk(ms * BYTES_PER_MS, RATE, request)


class Call:
    """A call of one kind of bot, connected at 0 ms. `policy` has the fields to change.

    Unless it is one of them, `endpoint_ms` is 500, which keeps the timelines short.
    """

    def __init__(self, kind: SessionStarted, **policy: object) -> None:
        start = replace(kind, policy={"endpoint_ms": 500, **policy})
        self._state = State(start)
        self._seq = self._now = 0
        self.given(0, start, Connected())

    def given(self, ms: int, *events: Input) -> None:
        """Set the scene: let time pass and give inputs, whatever is decided."""
        while self._next_due() < ms * 1000:
            self._meet_deadline()
        for event in events:
            self._step(event, ms * 1000)

    def at(self, ms: int, event: Input, *expected: str) -> None:
        """Give an input, or meet a deadline, and require exactly these decisions."""
        __tracebackhide__ = True
        self.nothing_until(ms)
        if isinstance(event, Timer):
            deadline = next_deadline(self._state)
            found = deadline and (deadline.due // 1000, deadline.waited_for)
            if found != (ms, event.waited_for):
                raise AssertionError(f"the next deadline is {found}")
            _, decisions = self._meet_deadline()
        else:
            decisions = self._step(event, ms * 1000)
        if len(decisions) != len(expected) or not all(map(_fits, decisions, expected)):
            raise AssertionError(f"at {ms} ms, {type_name(event)} led to:{_listed(decisions)}")

    def nothing_until(self, ms: int) -> None:
        """Let time pass. As in the dispatcher, an input goes before a deadline of the same time."""
        __tracebackhide__ = True
        if ms < self._now // 1000:
            raise ValueError(f"{ms} ms is earlier than the row before")
        while self._next_due() < ms * 1000:
            timer, decisions = self._meet_deadline()
            if decisions:
                row = f'at {timer.t // 1000} ms, Timer("{timer.waited_for}")'
                raise AssertionError(f"{row} has no row, and led to:{_listed(decisions)}")

    def _next_due(self) -> float:
        deadline = next_deadline(self._state)
        return deadline.due if deadline else float("inf")

    def _meet_deadline(self) -> tuple[Timer, list[Decision]]:
        deadline = next_deadline(self._state)
        timer = Timer(deadline.waited_for, t=deadline.due)
        return timer, self._step(timer, timer.t)

    def _step(self, event: Input, t: int) -> list[Decision]:
        self._now = max(self._now, t)
        decisions = step(self._state, replace(event, seq=self._seq, t=self._now))
        self._seq += 1 + len(decisions)
        return decisions


def _words(decision: Decision) -> list[str]:
    fields = asdict(decision)
    words = [type_name(decision), f"({fields.pop('reason')})"]
    told = ((name, it) for name, it in fields.items() if name not in ("seq", "t", "cause"))
    return words + [name if it is True else f"{name}={it}" for name, it in told]


def _fits(decision: Decision, expected: str) -> bool:
    name, *details = expected.replace('"', "").split()
    return name == type_name(decision) and set(details) <= set(_words(decision))


def _listed(decisions: list[Decision]) -> str:
    return "".join(f'\n  "{" ".join(_words(it))}",' for it in decisions) or " no decision"
