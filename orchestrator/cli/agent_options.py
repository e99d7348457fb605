"""How `probe` and `bridge` reach an agent and judge it."""

from typing import Annotated, Any

import typer

from orchestrator.cli.arguments import argument, choice, option
from orchestrator.gates.readiness import PROFILES
from turn_events.base import Purpose


def _budget(text: str, name: str) -> Any:
    return option("MS", f"{text} [default: {getattr(PROFILES['chat'], name)} for chat]")


Url = Annotated[str, argument("URL", "The agent's base URL.")]
KeyEnv = Annotated[str | None, option("NAME", "The variable that holds the agent's key.")]
KeyHeader = Annotated[str | None, option("NAME", "The header for that key, if not the card's.")]
StatusText = Annotated[
    bool, typer.Option(help="Speak the messages of a task that is working. [default: on]")
]
Profile = Annotated[Purpose, choice("|".join(PROFILES), "Which budgets apply.")]
FirstMs = Annotated[int | None, _budget("The budget for the first piece of text.", "first_ms")]
SecondMs = Annotated[int | None, _budget("The budget from there to the second.", "second_ms")]
TimeoutMs = Annotated[int | None, _budget("The longest silence.", "timeout_ms")]
Samples = Annotated[int, option("N", "How many requests are timed.")]
Prompt = Annotated[
    str, option("TEXT", "What the probe asks. {nonce} becomes a random code.", show_default=False)
]
