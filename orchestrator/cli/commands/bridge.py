"""`bridge`: serve an A2A agent as an OpenAI-compatible LLM."""

import os
import sys
from typing import Annotated, Any

import anyio

from orchestrator.cli import agent_options as shared
from orchestrator.cli.arguments import Host, Port, choice, db_option
from orchestrator.cli.files import optional_log
from orchestrator.cli.output import printable
from orchestrator.cli.stopping import run_until_signal
from orchestrator.errors import ConfigError
from orchestrator.gates.readiness import PROMPT, ProbeSettings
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
    # Not `Mode`, whose import needs the extra: the help must print without that.
    mode: Annotated[Any, choice("voice|waiting|text", _MODES)] = "voice",
    language: Annotated[str, choice("en|ja", "The language of fixed messages.")] = "en",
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
    from orchestrator.transports import serve_bridge

    if not (key := os.environ.get(KEY_VARIABLE, "").strip()):
        raise ConfigError(f"set {KEY_VARIABLE} to the key that the bridge's clients will send")
    settings = ProbeSettings(
        purpose=purpose,
        first_ms=first_ms,
        second_ms=second_ms,
        timeout_ms=timeout_ms,
        samples=samples,
        prompt=prompt,
    )
    agent = A2AAgent(
        url,
        api_key_env=api_key_env,
        api_key_header=api_key_header,
        status_text=status_text,
        probe=settings,
    )

    async def serve() -> None:
        """A first signal lets open answers finish, and a second cuts them short."""
        async with (
            optional_log(db) as log,
            serve_bridge(
                agent, key, host=host, port=port, mode=mode, language=language, log=log
            ) as base_url,
        ):
            admission = agent.admitted().admission
            if admission == "TEXT_ONLY" and mode == "voice":
                print("It gets no request until it is VOICE_READY; see --mode.", file=sys.stderr)
            print(printable(f"Serving {agent.model} ({admission}) at {base_url}"), flush=True)
            await anyio.sleep_forever()

    run_until_signal(serve)
