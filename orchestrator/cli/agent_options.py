"""How `probe` and `bridge` reach an agent and judge it."""

from typing import Annotated, Any, cast

import typer

from orchestrator.gates.readiness import PROFILES, ProbeSettings
from turn_events.base import Purpose


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def _budget(text: str, name: str) -> Any:
    return _option("MS", f"{text} [default: {getattr(PROFILES['chat'], name)} for chat]")


Url = Annotated[str, typer.Argument(metavar="URL", help="The agent's base URL.")]
KeyEnv = Annotated[str | None, _option("NAME", "The variable that holds the agent's key.")]
KeyHeader = Annotated[str | None, _option("NAME", "The header for that key, if not the card's.")]
StatusText = Annotated[
    bool, typer.Option(help="Speak the messages of a task that is working. [default: on]")
]
Profile = Annotated[str, _option("|".join(PROFILES), "Which budgets apply.")]
FirstMs = Annotated[int | None, _budget("The budget for the first piece of text.", "first_ms")]
SecondMs = Annotated[int | None, _budget("The budget from there to the second.", "second_ms")]
TimeoutMs = Annotated[int | None, _budget("The longest silence.", "timeout_ms")]
Samples = Annotated[int, _option("N", "How many requests are timed.")]
Prompt = Annotated[
    str,
    typer.Option(
        metavar="TEXT",
        help="What the probe asks. {nonce} becomes a random code.",
        show_default=False,
    ),
]


def probe_settings(
    purpose: str, first_ms: int | None, second_ms: int | None, timeout_ms: int | None, **more: Any
) -> ProbeSettings:
    return ProbeSettings(
        purpose=cast(Purpose, purpose.lower()),
        first_ms=first_ms,
        second_ms=second_ms,
        timeout_ms=timeout_ms,
        **more,
    )
