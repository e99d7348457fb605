"""Holds a log to the invariants of a call, and says what a listener would have noticed.

It reads only stored inputs and decisions, and shares no code with the core that it judges.
"""

from collections.abc import Iterable

from orchestrator.analysis.check import (
    audio,
    consent,
    debts,
    diagnoses,
    endings,
    failures,
    friction,
    noise,
    pace,
    speech,
    text,
    tools,
    transcripts,
    turns,
    users,
    words,
)
from orchestrator.analysis.check.call import Call, Rules
from orchestrator.analysis.check.facts import facts
from orchestrator.analysis.check.findings import Finding, score
from turn_events import inputs as i
from turn_events.base import Event, Input
from turn_events.decisions import Decision
from turn_events.log.store import StoredSession

__all__ = ["Checker", "Finding", "check", "score"]

_RULES = Rules(
    *(it.rules for it in (turns, audio, users, tools, words, transcripts)),
    *(it.rules for it in (failures, endings, friction, pace)),  # They see a debt before it ends.
    *(it.rules for it in (debts, noise, consent, text, diagnoses)),
    speech.facts,
    facts,
    friction.after_facts,
    pace.after_facts,
)
_MEDIA = (i.MicAudio, i.VideoFrame)


def check(session: StoredSession) -> list[Finding]:
    """Every finding, in the order in which they show. An incomplete log owes no endings.

    Slow turns come last, since only the whole call says what is slow.
    """
    checker = Checker(session.start)
    for block in session.blocks():
        checker.feed(block)
    return checker.findings()


class Checker:
    """`check` for a log that is still growing."""

    def __init__(self, start: i.SessionStarted) -> None:
        self._call = Call(start)
        self._decisions: list[Decision] = []
        self._readable = True
        self._longest_wait = turns.longest_wait(self._call)

    def feed(self, events: Iterable[Event]) -> None:
        call, of_call, of_turn = self._call, _RULES.of_call, _RULES.of_turn
        for event in events:
            kind = type(event)
            if isinstance(event, Decision):
                self._decisions.append(event)
                call.active_at = event.t
                if kind in of_turn and (turn := call.turns.get(event.turn)):
                    for rule in of_call.get(kind, ()):
                        rule(call, event)
                    for turn_rule in of_turn[kind]:
                        turn_rule(call, event, turn)
                    continue
            elif isinstance(event, Input):
                self._begin(event)
            else:
                self._readable = False
            for rule in of_call.get(kind, ()):
                rule(call, event)

    def findings(self) -> list[Finding]:
        if isinstance(self._call.cause, i.SessionEnded) and self._readable:
            turns.all_have_ended(self._call)
            tools.all_are_answered(self._call)
        debts.line_is_not_silent(self._call, self._call.cause)
        return [*self._call.findings.values(), *pace.slow_turns(self._call)]

    def _begin(self, event: Input) -> None:
        """The input before this one has now had all its decisions."""
        call, cause = self._call, self._call.cause
        if self._readable and type(cause) is i.AudioChunk:
            audio.chunk_is_placed(call, cause, self._decisions)
        elif self._readable and type(cause) is i.UserText:
            users.final_is_placed(call, cause, self._decisions)
        if event.t - call.active_at > self._longest_wait:
            turns.waits_end(call, event, self._longest_wait)
        if type(cause) is i.Changed:
            self._longest_wait = max(self._longest_wait, turns.longest_wait(call))
        if type(event) not in _MEDIA:
            call.active_at = event.t + (event.late_us if type(event) is i.Stall else 0)
        call.cause, self._readable = event, True
        self._decisions.clear()
