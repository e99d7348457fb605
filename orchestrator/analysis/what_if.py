"""What a recorded call would have come to under another policy."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from orchestrator.analysis.offline import OfflineCall
from orchestrator.analysis.summary import events_of, summarize
from orchestrator.core.policy import read_policy
from orchestrator.errors import ConfigError
from orchestrator.ledger.ledger import Ledger
from orchestrator.replayer import refuse_hosted
from turn_events import decisions as d
from turn_events.base import Event, Input
from turn_events.inputs import Played, SessionEnded, Timer
from turn_events.log.store import StoredSession

# Decisions that reach the provider, the speaker or the application.
OUTWARD = (
    d.SendRequest,
    d.Synthesize,
    d.CancelRequest,
    d.Truncate,
    d.PassText,
    d.PlayAudio,
    d.QueueAudio,
    d.DropAudio,
    d.StartPlayback,
    d.CheckPlayback,
    d.ClearSpeaker,
    d.FinalizeSpeech,
    d.RunTool,
    d.AnswerTool,
    d.ActionChanged,
    d.Reconnect,
    d.Notify,
    d.CloseCall,
)


class Change(Struct, frozen=True):
    """The first outward decision that differs. Either side may have none."""

    t: int
    recorded: d.Decision | None
    replayed: d.Decision | None


class WhatIf(Struct, frozen=True):
    """`replayed` is exact until `change`, and hypothetical after it: the recorded provider was
    answering the old decisions."""

    recorded: Ledger
    replayed: Ledger
    change: Change | None


def what_if(session: StoredSession, settings: Mapping[str, Any]) -> WhatIf:
    """Run a call with these changes to its policy, as `replay --set` does.

    The result has the turns as `recorded` and as `replayed`, and the first outward `change`, if
    any: its time `t`, and the `recorded` and `replayed` decisions.
    """
    refuse_hosted(session.start)
    try:
        policy = asdict(read_policy({**session.start.policy, **settings}))
    except ValueError as error:
        raise ConfigError(str(error)) from None
    recorded = summarize(session)
    left_early = any(turn.reason == "session_ended" for turn in recorded.turns.values())
    rerun = _Rerun(session, policy)
    for event in events_of(session):
        if isinstance(event, SessionEnded) and not left_early:
            rerun.call.run_until(event.t)
            rerun.call.run_out()  # The application waited for its turns, and would have again.
        if isinstance(event, Input) and not isinstance(event, Timer):
            rerun.append(event)
    return WhatIf(recorded, rerun.ledger, rerun.change)


class _Rerun:
    def __init__(self, session: StoredSession, policy: dict[str, Any]) -> None:
        start = replace(session.start, policy=policy)
        self.ledger = Ledger(start)
        self.change: Change | None = None
        self.call = OfflineCall(start, self._observe)
        self.call.speaker_reports = False
        self._recorded = (event for event in events_of(session) if isinstance(event, OUTWARD))
        self._expected: d.Decision | None = next(self._recorded, None)

    def append(self, event: Input) -> None:
        self.call.run_until(event.t)
        if self.change is None and self._expected is not None and self._expected.seq < event.seq:
            self._diverge(self._expected.t, None)
        if self.change is None or not isinstance(event, Played):
            self.call.append(replace(event))

    def _observe(self, event: Input, decisions: list[d.Decision], samples: bytes) -> None:
        self.ledger.feed((event, *decisions))
        for decision in decisions:
            if self.change is None and isinstance(decision, OUTWARD):
                if _placeless(decision) == _placeless(self._expected):
                    self._expected = next(self._recorded, None)
                else:
                    self._diverge(decision.t, decision)

    def _diverge(self, t: int, made: d.Decision | None) -> None:
        self.change = Change(t, self._expected, made)
        self.call.speaker_reports = True


def _placeless(decision: d.Decision | None) -> Event | None:
    return decision and replace(decision, seq=0, cause=0)
