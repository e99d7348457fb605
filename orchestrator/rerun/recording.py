"""A recorded call, read once for all that a rerun takes from it."""

from functools import cached_property

from orchestrator.analysis.check import Finding, check
from orchestrator.analysis.shrink.rerun import EventList
from orchestrator.analysis.summary import events_of, summarize
from orchestrator.errors import ConfigError
from orchestrator.rerun.doings import Doings
from orchestrator.rerun.script import moves_of
from turn_events import inputs as i
from turn_events.base import Unknown
from turn_events.log.store import StoredSession
from turn_events.masking import mask

MAX_EVENTS = 5_000_000
"""Events in a call that is rerun, which is held in memory. An hour's call has about 250,000."""


class Recording:
    """With `as_text`, the caller types. Raises `ConfigError` for a call that cannot be rerun."""

    def __init__(self, stored: StoredSession, *, as_text: bool) -> None:
        self.start = stored.start
        self._log = EventList()
        self.events = self._log.events
        for event in events_of(stored):
            self.events.append(event)
            if event.seq >= MAX_EVENTS:
                raise ConfigError(f"a call of over {MAX_EVENTS:,} events cannot be rerun")
        self.kinds = set(map(type, self.events))
        if Unknown in self.kinds:
            raise ConfigError("it has events of a later version, so the caller is not known whole")
        self.ledger = summarize(self._log)
        self._refuse_masked()
        doings = Doings(self.events, self.ledger, as_text=as_text)
        self.tool_runs = doings.tool_runs
        self.moves = list(moves_of(doings.deeds, self.events))

    @cached_property
    def findings(self) -> list[Finding]:
        return check(self._log)

    @property
    def tool_calls(self) -> list[i.ToolCall]:
        return [it for it in self.ledger.marks if type(it) is i.ToolCall]

    @property
    def past(self) -> StoredSession | None:
        """The history and actions that it began with, as a call that can be resumed."""
        if not self.kinds & {i.Remembered, i.ActionRestored}:
            return None
        kept = (i.Remembered, i.ActionRestored)
        last = max(it.seq for it in self.events if isinstance(it, kept))
        later = (it.seq for it in self.events[last + 1 :] if isinstance(it, i.Connected))
        return EventList(self.events[: next(later, len(self.events))])

    def _refuse_masked(self) -> None:
        said = (it for it in self.events if isinstance(it, i.UserText | i.Cue | i.TextChunk))
        texts = [it.text for it in said if it.text]
        if texts and all(mask(text) == text for text in texts):
            raise ConfigError("its words are masked; use its database, or an export with --raw")
