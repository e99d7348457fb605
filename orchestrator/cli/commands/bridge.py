"""`bridge`: serve an A2A agent as an OpenAI-compatible LLM."""

import asyncio
import os
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer

from orchestrator.cli import agent_options as shared
from orchestrator.cli.arguments import Host, Port, db_option
from orchestrator.cli.files import optional_log
from orchestrator.cli.output import printable
from orchestrator.cli.stopping import cancel_on_signals
from orchestrator.errors import ConfigError
from orchestrator.gates.admission import Gate
from orchestrator.gates.readiness import PROMPT
from orchestrator.runtime.extras import need_extra
from turn_events.log.address import Address

KEY_VARIABLE = "ORCHESTRATOR_BRIDGE_KEY"

_MODES = (
    "voice: VOICE_READY only. waiting: also TEXT_ONLY, after a waiting message. text: no voice."
)


def bridge(
    url: shared.Url,
    port: Port = 8080,
    host: Host = "127.0.0.1",
    mode: Annotated[str, typer.Option(metavar="voice|waiting|text", help=_MODES)] = "voice",
    language: Annotated[
        str, typer.Option(metavar="en|ja", help="The language of fixed messages.")
    ] = "en",
    db: Annotated[Address | None, db_option("calls and probes")] = None,
    api_key_env: shared.KeyEnv = None,
    api_key_header: shared.KeyHeader = None,
    status_text: shared.StatusText = True,
    purpose: shared.Profile = "chat",
    first_ms: shared.FirstMs = None,
    second_ms: shared.SecondMs = None,
    timeout_ms: shared.TimeoutMs = None,
    samples: shared.Samples = 3,
    prompt: shared.Prompt = PROMPT,
) -> None:
    """Serve an A2A agent to Tencent or any OpenAI client.

    Clients need the bearer key that is in ORCHESTRATOR_BRIDGE_KEY.
    """
    need_extra("bridge", "the bridge", "starlette", "uvicorn")
    from orchestrator.providers.a2a import A2AAgent

    if not (key := os.environ.get(KEY_VARIABLE, "").strip()):
        raise ConfigError(f"set {KEY_VARIABLE} to the key that the bridge's clients will send")
    agent = A2AAgent(
        url,
        api_key_env=api_key_env,
        api_key_header=api_key_header,
        status_text=status_text,
        probe=shared.probe_settings(
            purpose, first_ms, second_ms, timeout_ms, samples=samples, prompt=prompt
        ),
    )
    with suppress(asyncio.CancelledError):
        asyncio.run(
            _serve(
                agent, key, db, host=host, port=port, mode=mode.lower(), language=language.lower()
            )
        )


async def _serve(agent: Gate, key: str, db: Address | None, **options: Any) -> None:
    """A first signal lets open answers finish, and a second cuts them short."""
    from orchestrator.transports.bridge.app import serve_bridge

    cancel_on_signals()
    async with optional_log(db) as log, serve_bridge(agent, key, log=log, **options) as url:
        admission = agent.admitted().admission
        if admission == "TEXT_ONLY" and options["mode"] == "voice":
            print("It gets no request until it is VOICE_READY; see --mode.", file=sys.stderr)
        print(printable(f"Serving {agent.model} ({admission}) at {url}"), flush=True)
        await asyncio.Event().wait()
