"""`probe`: whether an agent is fit for live voice."""

from typing import Annotated, Literal

import anyio
import typer

from orchestrator.cli import agent_options as shared
from orchestrator.cli.arguments import AsJson, db_option, option
from orchestrator.cli.files import optional_log
from orchestrator.cli.output import FINDING, print_json, printable
from orchestrator.errors import ConfigError
from orchestrator.gates import probe as probing
from orchestrator.gates.readiness import PROMPT, ProbeSettings, Report
from orchestrator.runtime.ports import Llm
from turn_events.log.address import Address


def probe(
    url: shared.Url,
    protocol: Annotated[
        Literal["a2a", "openai"],
        option("a2a|openai", "What the agent speaks.", case_sensitive=False),
    ] = "a2a",
    model: Annotated[str, option("NAME", "The model, for --protocol openai.")] = "default",
    api_key_env: shared.KeyEnv = None,
    api_key_header: shared.KeyHeader = None,
    status_text: shared.StatusText = True,
    purpose: shared.Profile = "chat",
    first_ms: shared.FirstMs = None,
    second_ms: shared.SecondMs = None,
    timeout_ms: shared.TimeoutMs = None,
    samples: shared.Samples = 3,
    prompt: shared.Prompt = PROMPT,
    environment: Annotated[str, option("NAME", "A label, such as staging.")] = "unspecified",
    db: Annotated[Address | None, db_option("the probe")] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether an agent is fit for live voice.

    The agent really runs a few requests, so aim this at a read-only skill or at staging. --json
    prints `admission`, `reason`, `manifest`, `evidence` and `budgets`.

    Exit 1 unless it is VOICE_READY.
    """
    settings = ProbeSettings(
        purpose=purpose,
        first_ms=first_ms,
        second_ms=second_ms,
        timeout_ms=timeout_ms,
        samples=samples,
        prompt=prompt,
        environment=environment,
    )
    llm: Llm
    if protocol == "a2a":
        from orchestrator.providers.a2a import A2AAgent

        llm = A2AAgent(
            url, api_key_env=api_key_env, api_key_header=api_key_header, status_text=status_text
        )
    elif api_key_header:
        raise ConfigError("--api-key-header is for A2A; an OpenAI endpoint takes a bearer key")
    else:
        from orchestrator.providers.openai.chat import OpenAIChat

        llm = OpenAIChat(model, url=url, api_key_env=api_key_env)
    report = anyio.run(_probe, llm, settings, db)
    if as_json:
        print_json(report)
    else:
        print("\n".join(map(printable, _lines(report))))
    if report.admission != "VOICE_READY":
        raise typer.Exit(FINDING)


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
