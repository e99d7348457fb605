"""Notices the faults past which a call is known to go wrong.

After these, no client could tell whose output it has, as it has no ids.

Each is recognised from what the provider, the microphone and the loop did, and never from a
decision of the core, so that a wrong decision cannot excuse itself.
"""

from math import inf

from orchestrator.core.policy import Policy
from turn_events import inputs as i
from turn_events.base import Input

# All that a limit can excuse. It is output put down to the wrong turn.
_MISATTRIBUTION = (
    "stale_audio",
    "lost_audio",
    "mixed",
    "stale_tool",
    "unheard_text",
    "wrong_report",
    "dead_air",
)


class Limits:
    """`passed` names the first limit that the call went past."""

    def __init__(self, policy: Policy) -> None:
        self._guard_s = policy.guard_ms / 1000
        self._late_loop_s = policy.late_loop_ms / 1000
        self._final_wait_s = policy.final_wait_ms / 1000
        self.passed = ""
        self.excuses: set[str] = set()
        self.stalled_until = -inf
        self.follows_ignored = False
        """The reply under way answers speech, and the request before it was ignored."""
        self._output_at = self._loud_at = self._began = -inf

    def note(self, limit: str) -> None:
        self.passed = self.passed or limit
        self.excuses.update(_MISATTRIBUTION)

    def reply_begins(self, now: float) -> None:
        """A stall may swallow the gap that is all that parts two replies."""
        if self.stalled_until <= self._output_at and now < self.stalled_until + self._guard_s:
            self.note("stall")

    def arrived(self, event: Input, now: float) -> None:
        match event:
            case i.SessionStarted():
                self._began = now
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
