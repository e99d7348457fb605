"""Requests to a model or a TTS: their numbers, whose each is, and whether it is tried again."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from orchestrator.core.machine import Machine
from turn_events.base import Failure

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

# Late output is put down to its turn for this many requests; after that, to no turn.
REMEMBERED_REQUESTS = 128

_WORTH_RETRYING: tuple[Failure, ...] = ("connection", "service", "no_audio")


class Attempt(Struct):
    """What a turn is asking of one kind of service."""

    service: int = 0
    """0 is the main one, and 1 the fallback."""
    request: int = 0
    """The request in flight, or 0."""
    retries: int = 0

    def close(self) -> None:
        """Whatever still comes for the request is old."""
        self.request = 0

    def note_success(self) -> None:
        self.retries = 0


class Requests(Machine):
    turn_of: dict[int, Turn] = {}
    last_id: int = 0

    def open(self, turn: Turn, attempt: Attempt, request: int = 0) -> int:
        """Give an attempt the next request number, or the one that a codec chose."""
        if not request:
            request = self.last_id = self.last_id + 1
        attempt.request = request
        self.turn_of[request] = turn
        return request

    def forbid_retry(self, attempt: Attempt) -> None:
        attempt.retries = self.state.policy.retries

    def next_try(
        self, attempt: Attempt, failure: Failure, services: Sequence[int]
    ) -> Literal["retry", "fallback"] | None:
        """Move an attempt on to its retry or its fallback, if it has one left."""
        if failure in _WORTH_RETRYING and attempt.retries < self.state.policy.retries:
            attempt.retries += 1
            return "retry"
        fallback = next((service for service in services if service > attempt.service), None)
        if fallback is not None and failure != "vetoed":
            attempt.service = fallback
            attempt.retries = 0
            return "fallback"
        return None

    def forget_old(self) -> None:
        surplus = max(0, len(self.turn_of) - REMEMBERED_REQUESTS)
        over = (old for old, it in self.turn_of.items() if it.fate == "ended" and it.settled_by)
        for old in list(islice(over, surplus)):
            del self.turn_of[old]
