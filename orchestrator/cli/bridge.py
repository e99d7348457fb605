"""`bridge`: serve an A2A agent as an OpenAI-compatible LLM."""

import asyncio
import os
import sys
from contextlib import suppress
from typing import Annotated, Any, cast

import typer

from orchestrator.cli import probe as shared
from orchestrator.cli.common import db_option, printable
from orchestrator.cli.stopping import cancel_on_signals
from orchestrator.gates.admission import Gate
from orchestrator.gates.readiness import PROMPT, ProbeSettings
from orchestrator.runtime.extras import need_extra
from orchestrator.runtime.ports import ConfigError
from turn_events.address import Address
from turn_events.base import Purpose

KEY_VARIABLE = "ORCHESTRATOR_BRIDGE_KEY"

_MODES = (
    "voice: VOICE_READY only. waiting: also TEXT_ONLY, after a waiting message. text: no voice."
)


def bridge(
    url: shared.Url,
    port: Annotated[int, typer.Option(metavar="N", help="0 takes a free port.")] = 8080,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    mode: Annotated[str, typer.Option("--mode", metavar="NAME", help=_MODES)] = "voice",
    language: Annotated[str, typer.Option(metavar="en|ja", help="Of fixed sentences.")] = "en",
    db: Annotated[Address | None, db_option("Record calls and probes.")] = None,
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
        probe=ProbeSettings(
            purpose=cast(Purpose, purpose.lower()),
            first_ms=first_ms,
            second_ms=second_ms,
            timeout_ms=timeout_ms,
            samples=samples,
            prompt=prompt,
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
    async with shared.optional_log(db) as log, serve_bridge(agent, key, log=log, **options) as url:
        admission = agent.admitted().admission
        if admission == "TEXT_ONLY" and options["mode"] == "voice":
            print("It gets no request until it is VOICE_READY; see --mode.", file=sys.stderr)
        print(printable(f"Serving {agent.model} ({admission}) at {url}"), flush=True)
        await asyncio.Event().wait()
