"""What every machine of the core is made of: a table of phases, deadlines and a base class."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Final, Generic, Literal, TypeVar

from msgspec import Struct

from turn_events.decisions import Reason

if TYPE_CHECKING:
    from orchestrator.core.state import State

# Times are microseconds since the session began.
MS = 1000
NEVER = 1 << 62
LONG_AGO = -NEVER

ONLY_COUNTS: Final = "only_counts"
"""The one fast path. A handler returns this to promise that its input changed only counts and
times: no machine can move because of it, and no deadline has come closer. `step` then asks nobody.
The simulator and the table tests check the promise at every use."""

Change = Literal["only_counts"] | None
"""What a handler returns. With `None`, which is always safe, every machine is asked."""

Phase = TypeVar("Phase", bound=str)


class IllegalMove(RuntimeError):
    """A machine tried a move that its table does not have. That is a bug in the core."""


class Table(Generic[Phase]):
    """A machine's phases, the first being its start, and where each trigger leads from them."""

    def __init__(self, name: str, moves: Mapping[Phase, Mapping[str, Phase]]) -> None:
        self.name = name
        self.moves = moves

    def after(self, phase: Phase, trigger: str) -> Phase:
        """The next phase. Raises `IllegalMove` if there is none."""
        if trigger not in self.moves[phase]:
            raise IllegalMove(f"{self.name}: `{trigger}` cannot happen in `{phase}`")
        return self.moves[phase][trigger]


class Deadline(Struct, gc=False):
    """When a wait ends, and what to do then. `meet` must end the wait, or `step` would not return.

    The default does nothing, for a wait whose end some machine's `advance` sees by the clock.
    """

    due: int
    waited_for: Reason
    meet: Callable[[], None] = lambda: None


class Machine(Struct, eq=False):
    """One part of the rules. It reads all of `state`, and writes only what its module declares."""

    state: State

    def __post_init__(self) -> None:
        if type(self).deadlines is not Machine.deadlines:
            self.state.timed.append(self)

    def deadlines(self) -> Iterable[Deadline]:
        """What it is waiting for now. Asking changes nothing."""
        return ()
