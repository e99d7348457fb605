"""The commands, as processes on the real clock."""

import asyncio
import json
import os
import signal
import sys
from subprocess import PIPE

import httpx2
import pytest

from orchestrator.analysis.replay import replay
from orchestrator.testing.a2a import SimulatedAgent
from orchestrator.testing.openai import SimulatedOpenAI
from orchestrator.transports.serving import listen
from tests.providers.a2a.peers import ANSWER
from turn_events import list_sessions, open_sessions

PATIENT = ("--first-ms", 5000, "--second-ms", 5000, "--samples", 1)


async def start(*arguments, **variables):
    command = [sys.executable, "-m", "orchestrator", *map(str, arguments)]
    env = os.environ | {"ORCHESTRATOR_BRIDGE_KEY": ""} | variables
    return await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE, env=env)


async def run(*arguments, **variables):
    process = await start(*arguments, **variables)
    output, errors = await process.communicate()
    return process.returncode, output.decode(), errors.decode()


def test_probe(tmp_path):
    async def main():
        agent, db = SimulatedAgent(api_key="k3y-value", gap_ms=200), tmp_path / "probe.db"
        async with agent.serve() as url, SimulatedOpenAI().serve() as openai_url:
            key = ("--api-key-env", "AGENT_KEY")
            code, output, _ = await run(
                "probe", url, *PATIENT, *key, "--json", "--db", db, AGENT_KEY="k3y-value"
            )
            report = json.loads(output)
            assert (code, report["admission"]) == (0, "VOICE_READY")
            assert report["manifest"]["declared_streaming"] and report["evidence"]["correlated"]
            assert [replay(call).identical for call in open_sessions(db)] == [True, True]

            code, output, _ = await run("probe", url)
            assert code == 1 and output.startswith("simulated is BLOCKED: it refused the cred")

            code, output, _ = await run(
                "probe", openai_url, "--protocol", "openai", "--first-ms", 1
            )
            assert code == 1 and "TEXT_ONLY" in output and "(budget 1)" in output

            code, _, errors = await run("probe", url, "--samples", 0)
            assert (code, errors) == (2, "orchestrator: samples must be from 1 to 10\n")

    asyncio.run(main())


def test_run_probes_an_agent_before_the_call(tmp_path):
    async def main():
        bot, sheet = tmp_path / "bot.toml", tmp_path / "sheet.jsonl"
        sheet.write_text('{"user": "hi"}')
        async with SimulatedAgent().serve() as url:
            bot.write_text(f'[llm]\nprovider = "a2a"\nurl = "{url}"\n')
            return await run("run", bot, sheet, "--db", tmp_path / "calls.db", "--json")

    code, output, _ = asyncio.run(main())
    assert (code, [turn["text"] for turn in json.loads(output)["turns"]]) == (0, [ANSWER])


def test_bridge_serves_records_and_stops_on_a_signal(tmp_path):
    db = tmp_path / "bridge.db"

    async def main():
        async with SimulatedAgent(gap_ms=200).serve() as agent:
            code, _, errors = await run("bridge", agent, "--port", 0)
            assert code == 2 and "ORCHESTRATOR_BRIDGE_KEY" in errors
            options = ("--port", 0, "--db", db, *PATIENT)
            bridge = await start("bridge", agent, *options, ORCHESTRATOR_BRIDGE_KEY="k")
            try:
                url = (await bridge.stdout.readline()).decode().split()[-1]
                body = {"messages": [{"role": "user", "content": "hi"}], "stream": True}
                headers = {"Authorization": "Bearer k", "X-Task-Id": "t"}
                async with (
                    httpx2.AsyncClient(base_url=url, trust_env=False) as http,
                    http.stream("POST", "/chat/completions", json=body, headers=headers) as reply,
                ):
                    bridge.send_signal(signal.SIGTERM)
                    assert b"I help?" in await reply.aread()
                assert (await bridge.stderr.read(), await bridge.wait()) == (b"", 0)
            finally:
                if bridge.returncode is None:
                    bridge.kill()

    asyncio.run(main())
    assert [call.ended for call in list_sessions(db)] == [True] * 3
    assert all(replay(call).identical for call in open_sessions(db))


def test_bridge_gives_each_of_several_agents_its_own_key():
    async def main():
        sales = SimulatedAgent(api_key="k3y-value", answer=lambda text: ["Buy ", "now."])
        async with sales.serve() as first, SimulatedAgent(api_key="k3y-value").serve() as second:
            agents = (f"sales={first}/?a=b", f"help={second}", "--api-key-env", "sales=THE_KEY")
            options = ("--port", 0, "--mode", "text", *PATIENT)
            keys = {"ORCHESTRATOR_BRIDGE_KEY": "k", "THE_KEY": "k3y-value"}
            bridge = await start("bridge", *agents, *options, **keys)
            try:
                line = (await bridge.stdout.readline()).decode()
                assert line.startswith("Serving sales (") and ", help (BLOCKED) at" in line
                body = {"model": "sales", "messages": [{"role": "user", "content": "hi"}]}
                async with httpx2.AsyncClient(base_url=line.split()[-1], trust_env=False) as http:
                    headers = {"Authorization": "Bearer k"}
                    reply = await http.post("/chat/completions", json=body, headers=headers)
                assert reply.json()["choices"][0]["message"]["content"] == "Buy now."
            finally:
                bridge.terminate()
                await bridge.communicate()

    asyncio.run(main())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("URL URL", "ID=URL"),
        ("a=URL URL", "ID=URL"),
        ("a=URL a=URL", "ids that differ"),
        ("a/b=URL", "an id of letters"),
        ("a=URL b=nowhere", "b: url must"),
        ("a=URL b=URL --api-key-env NAME", "ID=NAME, with one of the ids a, b"),
        ("a=URL --api-key-header c=NAME", "--api-key-header takes ID=NAME"),
        ("URL --api-key-env s3cret==", "--api-key-env takes a name"),
    ],
)
def test_agents_that_are_named_wrongly_are_bad_input(arguments, words, cli, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_BRIDGE_KEY", "k")
    with listen("127.0.0.1", 0) as ours:
        url = f"http://127.0.0.1:{ours.getsockname()[1]}"
        code, _, err = cli("bridge", *arguments.replace("URL", url).split(), "--port", 0)
    assert code == 2 and words in err and "s3cret" not in err
