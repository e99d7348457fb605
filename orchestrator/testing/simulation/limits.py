"""Notices the faults after which no client could tell whose output it has, as they have no ids.

Each is recognised from what the provider, the microphone and the loop did, and never from a
decision of the core, so that a wrong decision cannot excuse itself.
"""

from math import inf

from orchestrator.core.policy import Policy
from turn_events import inputs as i
from turn_events.base import Input

_GUARD_S = Policy().guard_ms / 1000
_LATE_LOOP_S = Policy().late_loop_ms / 1000
_FINAL_WAIT_S = Policy().final_wait_ms / 1000


class Limits:
    """`passed` names the first limit that the call went past."""

    def __init__(self) -> None:
        self.passed = ""
        self.stalled_until = -inf
        self.follows_ignored = False
        """The reply under way answers speech, and the request before it was ignored."""
        self._output_at = self._loud_at = -inf

    def note(self, limit: str) -> None:
        self.passed = self.passed or limit

    def reply_begins(self, now: float) -> None:
        """A stall may swallow the gap that is all that parts two replies."""
        if self.stalled_until <= self._output_at and now < self.stalled_until + _GUARD_S:
            self.note("stall")

    def arrived(self, event: Input, now: float) -> None:
        match event:
            case i.TurnComplete(request=0) | i.AudioChunk(request=0):
                self._output_at = now
            case i.Timer() if now == self.stalled_until and now - event.t / 1e6 <= _LATE_LOOP_S:
                self.note("stall")  # It ended so soon after a deadline that it passes for none.
            case i.MicAudio(loud=True):
                self._loud_at = now
            case i.UserText():
                self.follows_ignored = False
                if self._loud_at < self.stalled_until and now > self._loud_at + _FINAL_WAIT_S:
                    self.note("stall")
            case i.TextChunk() | i.ToolCall() if self.follows_ignored:
                self.note("overtaken_transcript")
