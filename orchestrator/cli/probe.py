"""`probe`: whether an agent is fit for live voice."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from enum import StrEnum
from typing import Annotated, Any, cast

import typer

from orchestrator.cli.common import FINDING, AsJson, db_option, print_json, printable
from orchestrator.gates import probe as probing
from orchestrator.gates.readiness import PROMPT, ProbeSettings, Report
from orchestrator.runtime.ports import ConfigError, Llm
from turn_events import Log, open_log
from turn_events.address import Address
from turn_events.base import Purpose


class Protocol(StrEnum):
    a2a = "a2a"
    openai = "openai"


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


Url = Annotated[str, typer.Argument(metavar="URL", help="The agent's base URL.")]
KeyEnv = Annotated[str | None, _option("NAME", "The variable that holds the agent's key.")]
KeyHeader = Annotated[str | None, _option("NAME", "The header for that key, if not the card's.")]
StatusText = Annotated[bool, typer.Option(help="Speak the messages of a task that is working.")]
Profile = Annotated[str, _option("NAME", "The budgets: chat (the default), search or action.")]
FirstMs = Annotated[int | None, _option("N", "The budget for the first piece of text (800).")]
SecondMs = Annotated[int | None, _option("N", "The budget from there to the second (800).")]
TimeoutMs = Annotated[int | None, _option("N", "The longest silence (5000).")]
Samples = Annotated[int, typer.Option(metavar="N", help="How many requests are timed.")]
Prompt = Annotated[str, _option("TEXT", "What the probe asks. {nonce} becomes a random code.")]


def probe(
    url: Url,
    protocol: Annotated[
        Protocol, typer.Option(case_sensitive=False, help="What the agent speaks.")
    ] = Protocol.a2a,
    model: Annotated[str, typer.Option(metavar="NAME", help="For --protocol openai.")] = "default",
    api_key_env: KeyEnv = None,
    api_key_header: KeyHeader = None,
    status_text: StatusText = True,
    purpose: Profile = "chat",
    first_ms: FirstMs = None,
    second_ms: SecondMs = None,
    timeout_ms: TimeoutMs = None,
    samples: Samples = 3,
    prompt: Prompt = PROMPT,
    environment: Annotated[str, _option("NAME", "A label, such as staging.")] = "unspecified",
    db: Annotated[Address | None, db_option("Record the probe here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether an agent is fit for live voice. It is sent a few real requests."""
    settings = ProbeSettings(
        purpose=cast(Purpose, purpose.lower()),
        first_ms=first_ms,
        second_ms=second_ms,
        timeout_ms=timeout_ms,
        samples=samples,
        prompt=prompt,
        environment=environment,
    )
    llm: Llm
    if protocol is Protocol.a2a:
        from orchestrator.providers.a2a import A2AAgent

        llm = A2AAgent(
            url, api_key_env=api_key_env, api_key_header=api_key_header, status_text=status_text
        )
    elif api_key_header:
        raise ConfigError("--api-key-header is for A2A; an OpenAI endpoint takes a bearer key")
    else:
        from orchestrator.providers.openai_chat import OpenAIChat

        llm = OpenAIChat(model, url=url, api_key_env=api_key_env)
    report = asyncio.run(_probe(llm, settings, db))
    if as_json:
        print_json(report)
    else:
        print("\n".join(map(printable, _lines(report))))
    if report.admission != "VOICE_READY":
        raise typer.Exit(FINDING)


def optional_log(db: Address | None) -> AbstractAsyncContextManager[Log | None]:
    return open_log(db) if db else nullcontext()


async def _probe(llm: Llm, settings: ProbeSettings, db: Address | None) -> Report:
    async with optional_log(db) as log:
        return await probing.probe(llm, settings, log)


def _lines(report: Report) -> list[str]:
    evidence, budgets = report.evidence, report.budgets
    first, second = evidence.first_text_ms, evidence.second_text_ms
    facts = {"declares streaming": "yes" if report.manifest.declared_streaming else "no"}
    if first is not None:
        facts["first text"] = f"{first:.0f} ms (budget {budgets.first_ms})"
        facts["pieces"] = str(evidence.pieces)
        if second is not None:
            facts["second text"] = f"{second - first:.0f} ms later (budget {budgets.second_ms})"
    if evidence.stopped_on_cancel is not None:
        facts["stops on cancel"] = "yes" if evidence.stopped_on_cancel else "no"
    rows = [f"  {name:<20}{fact}" for name, fact in facts.items()]
    return [str(report), *rows] if evidence.reachable else [str(report)]
