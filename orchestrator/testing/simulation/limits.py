"""Notices the faults past which a reply is known to go wrong.

After these, no client could tell whose output it has on one connection, as it has no ids.

Each is recognised from what the provider, the microphone and the loop did, and never from a
decision of the core, so that a wrong decision cannot excuse itself.
"""

from math import inf

from msgspec import Struct

from orchestrator.core.policy import Policy
from turn_events import inputs as i
from turn_events.base import Input

# All that a limit can excuse. It is output put down to the wrong turn, and never a silence.
_MISATTRIBUTION = (
    "stale_audio",
    "lost_audio",
    "mixed",
    "stale_tool",
    "unheard_text",
    "wrong_report",
)


class Problem(Struct, frozen=True):
    """`reply` is the mark of the one that it concerns, or 0."""

    kind: str
    message: str
    reply: int = 0


class Limits:
    """A limit excuses the reply that passed it and the one it was mixed up with, but no flush."""

    def __init__(self, policy: Policy) -> None:
        self._guard_s = policy.guard_ms / 1000
        self._reply_s = policy.reply_ms / 1000
        self._late_loop_s = policy.late_loop_ms / 1000
        self._final_wait_s = policy.final_wait_ms / 1000
        self.passed = ""
        """The first limit that the call went past."""
        self.flushes: list[float] = []
        """Those for which the provider did not refuse a second connection."""
        self.stalled_until = -inf
        self.follows_ignored = False
        """The reply under way answers speech, and the request before it was ignored."""
        self._replies: list[tuple[int, float]] = []
        self._past: set[int] = set()
        self._hasty: set[int] = set()
        self._output_at = self._loud_at = self._began = -inf

    def reply_made(self, mark: int, now: float) -> None:
        if mark not in dict(self._replies):
            self._replies.append((mark, now))

    def note(self, limit: str, mark: int = 0) -> None:
        """The latest reply has passed it, unless another is named."""
        self.passed = self.passed or limit
        self._past.add(mark or (self._replies[-1][0] if self._replies else 0))

    def note_haste(self, mark: int) -> None:
        """Its audio begins within `guard_ms`, where that of a cut reply may still trail."""
        if self._before(mark):
            self.passed = self.passed or "guard_ms"
            self._hasty.add(mark)

    def _before(self, mark: int) -> int:
        """The reply before it, unless a flush lies between them."""
        made = dict(self._replies)
        earlier = max((it for it in made if it < mark), default=0)
        if not earlier or mark not in made:
            return earlier
        return 0 if any(made[earlier] <= at <= made[mark] for at in self.flushes) else earlier

    def excuses(self, problem: Problem) -> bool:
        if not problem.reply or problem.kind not in _MISATTRIBUTION:
            return False
        if problem.reply in self._hasty and problem.kind == "lost_audio":
            return True
        return bool(self._past & {problem.reply, self._before(problem.reply) or -1})

    def reply_begins(self, mark: int, asked_at: float, now: float) -> None:
        if now - max(asked_at, self._output_at) >= self._reply_s:  # It was queued behind another.
            self.note("reply_ms", mark)
        # A stall may swallow the gap that is all that parts two replies.
        hidden = self.stalled_until <= self._output_at and now < self.stalled_until + self._guard_s
        if hidden and self._before(mark):
            self.note("stall", self._before(mark))

    def arrived(self, event: Input, now: float) -> None:
        match event:
            case i.SessionStarted():
                self._began = now
            case i.Flush():
                self.flushes.append(now)
            case i.SwitchFailed():
                self.flushes.pop()
            case i.TurnComplete(request=0) | i.AudioChunk(request=0):
                self._output_at = now
            case i.Timer() if now == self.stalled_until:
                if now - self._began - event.t / 1e6 <= self._late_loop_s:
                    self.note("stall")  # It ended so soon after a deadline that it passes for none.
            case i.MicAudio(loud=True):
                self._loud_at = now
            case i.UserText():
                self.follows_ignored = False
                if self._loud_at < self.stalled_until and now > self._loud_at + self._final_wait_s:
                    self.note("stall")
            case i.TextChunk() | i.ToolCall() if self.follows_ignored:
                self.note("overtaken_transcript")
