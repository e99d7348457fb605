"""What a rerun says of one call. Turns are numbered as in the recording."""

from typing import Literal

from msgspec import Struct

from orchestrator.rerun.exchanges import Exchange

Verdict = Literal["same", "changed", "worse"]


class Remark(Struct, frozen=True):
    """Something about one turn of the recorded call."""

    kind: str
    turn: int
    message: str

    def __str__(self) -> str:
        return f"turn {self.turn}: {self.kind}: {self.message}"


class Pair(Struct, frozen=True):
    """An exchange of the recording beside today's. One of them may be missing."""

    turn: int
    recorded: Exchange | None
    today: Exchange | None
    differs: bool


class Rerun(Struct, kw_only=True):
    """One recorded call, beside what today's bot made of the same caller."""

    session: str
    """The id of the recorded call."""
    verdict: Verdict
    """`same`, `changed` or `worse`."""
    first_difference: int | None
    """The first turn that differs, or None."""
    problems: list[Remark]
    """What makes it worse. Each has a `kind`, a `turn` and a `message`."""
    unanswered: list[Remark]
    """Tool calls and requests for which the recording has no answer."""
    misfit: Remark | None
    """The turn after which the recorded caller no longer fits the conversation, and why."""
    notes: list[str]
    """What could not be tested."""
    pairs: list[Pair]
    """The two conversations. Each pair has a `turn`, the `recorded` exchange and `today`'s."""
    today_session: str = ""
    """The id of today's call."""

    def describe(self) -> list[str]:
        """The verdict and its reasons, as lines of text."""
        head = f"{self.session[:8]}: {self.verdict}"
        if self.first_difference is not None:
            head += f", from turn {self.first_difference}"
        lines = [*map(str, self.problems), *map(str, self.unanswered)]
        first = next((it for it in self.pairs if it.differs), None)
        if first and not self.problems:
            lines += [f"was: {_brief(first.recorded)}", f"now: {_brief(first.today)}"]
        if self.misfit:
            after = f"after turn {self.misfit.turn} the recorded caller no longer fits"
            lines.append(f"{after}: {self.misfit.message}")
        return [head, *(f"  {line}" for line in (*lines, *self.notes))]


def _brief(exchange: Exchange | None) -> str:
    if exchange is None:
        return "(no such turn)"
    tools = [f"{it} {it.state}" for it in exchange.tools]
    words = f'"{exchange.prompt}" -> "{exchange.reply}"{" (cut)" * exchange.cut}'
    return ", ".join([words, *tools, *filter(None, [exchange.failure])])
