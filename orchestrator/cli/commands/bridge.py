"""`bridge`: serve an A2A agent as an OpenAI-compatible LLM."""

import os
import sys
from contextlib import nullcontext
from typing import Annotated, Any

import anyio

from orchestrator.cli import agent_options as shared
from orchestrator.cli.arguments import Host, Port, argument, choice, db_option, option
from orchestrator.cli.files import optional_log
from orchestrator.cli.output import printable
from orchestrator.cli.stopping import run_until_signal
from orchestrator.errors import ConfigError, blaming
from orchestrator.gates.readiness import PROMPT, ProbeSettings
from orchestrator.runtime.extras import need_extra
from turn_events.log.address import Address

KEY_VARIABLE = "ORCHESTRATOR_BRIDGE_KEY"

_MODES = (
    "voice: VOICE_READY only. waiting: also TEXT_ONLY, after a waiting message. text: no voice."
)


def bridge(
    urls: Annotated[list[str], argument("URL", "The agent's base URL, or ID=URL for each agent.")],
    port: Port = 8080,
    host: Host = "127.0.0.1",
    # Not `Mode`, whose import needs the extra: the help must print without that.
    mode: Annotated[Any, choice("voice|waiting|text", _MODES)] = "voice",
    language: Annotated[str, choice("CODE", "The language of fixed messages, such as ja.")] = "en",
    db: Annotated[Address | None, db_option("calls and probes")] = None,
    api_key_env: Annotated[
        list[str] | None, option("[ID=]NAME", "The variable that holds an agent's key.")
    ] = None,
    api_key_header: Annotated[
        list[str] | None, option("[ID=]NAME", "The header for that key, if not the card's.")
    ] = None,
    status_text: shared.StatusText = True,
    purpose: shared.Profile = "chat",
    first_ms: shared.FirstMs = None,
    second_ms: shared.SecondMs = None,
    timeout_ms: shared.TimeoutMs = None,
    samples: shared.Samples = 3,
    prompt: shared.Prompt = PROMPT,
) -> None:
    """Serve A2A agents to Tencent or any OpenAI client.

    Clients need the bearer key that is in ORCHESTRATOR_BRIDGE_KEY. The bridge has no TLS, so put a
    reverse proxy before a public one. An agent's ID has ASCII letters, digits, `_`, `.` and `-`.

    With several agents, each key's option needs an ID, so that a key goes to one agent only. The
    other options apply to all. `/health` then has each one's state under `agents`, and a
    conversation is one recorded call for each agent that it uses.

    On SIGINT or SIGTERM, new requests get 503 and open answers have 5 s to finish. The rest end
    with a fixed sentence, their tasks are cancelled, the log is completed, and it exits 0.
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
    addresses = _by_id(urls)
    if len(addresses) < len(urls) or (len(urls) > 1 and "" in addresses):
        raise ConfigError("give one URL, or ID=URL for each agent, with ids that differ")
    variables = _for_agents("--api-key-env", api_key_env, addresses)
    headers = _for_agents("--api-key-header", api_key_header, addresses)
    agents = {}
    for name, url in addresses.items():
        with blaming(name) if name else nullcontext():
            agents[name] = A2AAgent(
                url,
                api_key_env=variables.get(name),
                api_key_header=headers.get(name),
                status_text=status_text,
                probe=settings,
            )
    served = agents.get("") or agents

    async def serve() -> None:
        """A first signal lets open answers finish, and a second cuts them short."""
        async with (
            optional_log(db) as log,
            serve_bridge(
                served, key, host=host, port=port, mode=mode, language=language, log=log
            ) as base_url,
        ):
            verdicts = {name or it.model: it.admitted().admission for name, it in agents.items()}
            for name, admission in verdicts.items():
                if admission == "TEXT_ONLY" and mode == "voice":
                    advice = f"{name} gets no request until it is VOICE_READY; see --mode."
                    print(printable(advice), file=sys.stderr)
            listed = ", ".join(f"{name} ({admission})" for name, admission in verdicts.items())
            print(printable(f"Serving {listed} at {base_url}"), flush=True)
            await anyio.sleep_forever()

    run_until_signal(serve)


def _by_id(values: list[str]) -> dict[str, str]:
    """A value with no id is under "". A URL's own "=" comes after its "://"."""
    pairs = (it.split("=", 1) if "=" in it.partition("://")[0] else ("", it) for it in values)
    return {name.strip(): value for name, value in pairs}


def _for_agents(flag: str, values: list[str] | None, agents: dict[str, str]) -> dict[str, str]:
    """One agent's key must not go to the others. A wrong value may be a key, so is not shown."""
    given = _by_id(values or [])
    if len(agents) == 1 and "" in given:
        given[next(iter(agents))] = given.pop("")
    if given.keys() - agents.keys():
        form = "a name" if "" in agents else f"ID=NAME, with one of the ids {', '.join(agents)}"
        raise ConfigError(f"{flag} takes {form}")
    return given
