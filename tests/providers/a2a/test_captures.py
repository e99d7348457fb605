"""Every recording, played over HTTP with its own read sizes and timing."""

import asyncio
import json

import pytest

from orchestrator import ServiceError
from orchestrator.gates.probe import probe
from orchestrator.providers.a2a import A2AAgent
from orchestrator.testing.servers.http import serve_http
from tests.conftest import captures
from tests.providers.a2a.peers import request

HELLO = "こんにちは。何をお手伝いしましょうか。"
WHOLE = [
    *("burst", "final-only", "fresh-ids", "incremental", "message-only", "replace", "status-text"),
    *("default", "default-cold", "default-extension", "default-thought", "rest-incremental"),
    *("sse-mode", "sse-mode-cold", "sse-mode-extension", "sse-mode-extension-thought"),
]
REFUSED = [
    *("append-first", "no-task", "raise-early", "failed", "send-to-finished-task", "wrong-task"),
    *("cancel-finished", "cancel-unknown", "missing-version-header"),
    *("new-method-name", "old-method-name"),
]
EXPECTED = {
    **dict.fromkeys(WHOLE, (HELLO, None)),
    **dict.fromkeys(REFUSED, ("", "service")),
    "client-context": ("承知しました。", None),
    "input-required": ("何名様ですか。", None),
    "input-required-followup": ("承知しました。", None),
    "idle-ping": ("late", None),
    "get-after-disconnect": ("0。1。2。3。4。5。6。7。8。9。", None),
    "cancel-response": ("", "service"),
    "cancel-stream": ("0。1。", "service"),
    "disconnect": ("0。", "connection"),
    "no-terminal": (HELLO, "connection"),
    "raise-mid": ("こんにちは。", "service"),
    "rest-raise-mid": ("こんにちは。", "service"),
}
OLD_SDK = {
    "append-first": (HELLO, None),
    "no-task": (HELLO, None),
    "raise-early": ("", "connection"),
    "raise-mid": ("こんにちは。", "connection"),
    "cancel-stream": ("0。1。", "connection"),
}
CARDS = ("card", "legacy-card-path")


def name_of(meta):
    return meta.name.removesuffix(".meta.json")


def body_of(meta):
    files = (meta.with_name(name_of(meta) + suffix) for suffix in (".sse", ".json"))
    return next(file for file in files if file.exists()).read_bytes()


def playing(path, calls):
    meta = json.loads(path.read_text())

    async def handle(exchange):
        if exchange.method == "GET":
            exchange.respond(200, "application/json", path.with_name("card.json").read_bytes())
            return
        call = json.loads(exchange.body)
        calls.append((call, exchange.headers))
        if "message" not in call["params"]:
            exchange.respond(404, "text/plain", b"")
            return
        body, now = body_of(path), 0
        exchange.start(meta["status"], meta["response_headers"]["content-type"])
        for ms, size in meta["reads_ms_bytes"]:
            await asyncio.sleep((ms - now) / 1000)
            read, body, now = body[:size], body[size:], ms
            for recorded in (b"rpc-1", b"rpc-2", b"req-1"):
                read = read.replace(recorded, call["id"].encode())
            exchange.write(read)
        if meta["end"] == "eof":
            exchange.finish()

    return serve_http(handle)


@pytest.mark.parametrize("path", captures("a2a/*/*.meta.json"))
async def test_a_recording_gives_its_text_once_or_its_failure(path):
    name, old_sdk = name_of(path), "0.3.26" in path.parent.name
    if name in CARDS:
        await check_card(path)
        return
    said, failure = "", None
    async with playing(path, []) as url, A2AAgent(url).ungated as client:
        try:
            async for output in client(request()):
                said += output if isinstance(output, str) else ""
        except ServiceError as error:
            failure = error.failure
    assert (said, failure) == (EXPECTED | (OLD_SDK if old_sdk else {}))[name]


async def check_card(path):
    meta = json.loads(path.read_text())

    async def handle(exchange):
        status = meta["status"] if exchange.target == meta["path"] else 404
        exchange.respond(status, "application/json", body_of(path))

    async with serve_http(handle) as url, A2AAgent(url).ungated as client:
        if meta["status"] == 404:
            with pytest.raises(ServiceError, match=r"agent-card\.json: HTTP 404"):
                await client.manifest()
            return
        manifest = await client.manifest()
    version = "0.3" if "0.3.26" in path.parent.name else "1.0"
    assert (manifest.agent_id, manifest.protocol) == ("demo", f"a2a {version}")
    assert manifest.declared_streaming


@pytest.mark.parametrize("path", captures("a2a/sdk-*[0-9]-wire-*/incremental.meta.json"))
async def test_our_request_is_the_one_that_the_server_accepted(path):
    calls, asked = [], request("incremental")
    async with playing(path, calls) as url, A2AAgent(url).ungated as client:
        async for _ in client(asked):
            pass
    meta = json.loads(path.read_text())
    recorded = json.dumps(meta["request"])
    for its_id in ("rpc-1", "req-1", "msg-incremental"):
        recorded = recorded.replace(its_id, asked.id)
    [(call, headers)] = calls
    assert call == json.loads(recorded)
    assert headers.get("a2a-version") == meta["request_headers"].get("A2A-Version")


VERDICTS = {
    **dict.fromkeys(["incremental", "replace", "fresh-ids", "status-text"], "ready"),
    **dict.fromkeys(["sse-mode", "sse-mode-extension", "sse-mode-extension-thought"], "ready"),
    **dict.fromkeys(["final-only", "message-only", "default", "default-thought"], "one_piece"),
    "default-extension": "one_piece",
    "burst": "burst",
    "failed": "failed",
    "wrong-task": "failed",
    "no-terminal": "unreachable",
    "idle-ping": "first_event_timeout",
}


@pytest.mark.parametrize(
    "path", [it for name in VERDICTS for it in captures(f"a2a/*/{name}.meta.json")]
)
async def test_the_verdict_on_a_recording(path):
    async with playing(path, []) as url:
        report = await probe(A2AAgent(url))
    assert report.reason == VERDICTS[name_of(path)]
