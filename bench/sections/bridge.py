"""The bridge, recording, between an agent and a client: three processes on loopback."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing
from statistics import median, quantiles

import msgspec

from bench.processes import KEY, BenchError, server_process
from bench.trial import Row, Trial
from orchestrator import Message, Request, ServiceError
from orchestrator.providers.a2a import A2AAgent
from orchestrator.providers.network.http import HttpService, read_documents
from orchestrator.providers.openai.completion import Completion
from orchestrator.testing.a2a import SimulatedAgent
from orchestrator.text.chunker import Chunker

STREAMS = 200
LONG_PIECES = 100
GAP_MS = 40
WARM_UP = 10


def measure(trial: Trial) -> Iterator[Row]:
    with server_process("bench.sections.bridge") as agent:
        options = ("--port", "0", "--db", str(trial.new_file()), "--prompt", "{nonce}")
        with server_process("orchestrator", "bridge", agent, *options) as bridge:
            yield from asyncio.run(_latency(agent, bridge, 30 if trial.quick else 200))
            yield from asyncio.run(_load(bridge, trial))


async def _latency(agent: str, bridge: str, rounds: int) -> list[Row]:
    """The ways take turns, so that each meets the same noise."""
    direct = A2AAgent(agent).ungated
    times: dict[str, list[float]] = {"Direct": [], "Bridge": [], "Bridge, new conversation": []}
    assert isinstance(direct, AbstractAsyncContextManager)
    async with direct, HttpService(f"{bridge}/chat/completions", KEY) as http:
        for number in range(WARM_UP + rounds):
            asked = [Message("user", "hi")]
            request = Request(id=f"s-{number}", session="s", instructions="", messages=asked)
            ways = (direct(request), _ask(http, "hi", "one"), _ask(http, "hi", f"new-{number}"))
            for samples, way in zip(times.values(), ways, strict=True):
                samples.append(await _first_chunk_ms(way))
    times = {way: samples[WARM_UP:] for way, samples in times.items()}
    p50 = {way: median(samples) for way, samples in times.items()}
    return [
        Row("First speakable chunk, p50 ms", dict(p50)),
        Row("First speakable chunk, p95 ms", {w: quantiles(s, n=20)[-1] for w, s in times.items()}),
        Row("Added at p50, ms", {way: p50[way] - p50["Direct"] for way in list(p50)[1:]}),
    ]


async def _first_chunk_ms(outputs: AsyncIterator[object]) -> float:
    chunker, began = Chunker(), time.perf_counter()
    times = [
        time.perf_counter() - began
        async for output in outputs
        if isinstance(output, str) and chunker.feed(output)
    ]
    if not times:
        raise BenchError("an answer had no speakable chunk")
    await asyncio.sleep(0.01)  # So that one request's tidying up is not charged to the next.
    return times[0] * 1000


async def _load(bridge: str, trial: Trial) -> list[Row]:
    flowing = most = 0

    async def is_intact(number: int) -> bool:
        nonlocal flowing, most
        text = f"long-{number}"
        pieces: list[str] = []
        try:
            async for piece in _ask(http, text, text):
                flowing += not pieces
                most = max(most, flowing)
                pieces.append(piece)
        except ServiceError:
            return False
        finally:
            flowing -= bool(pieces)
        return "".join(pieces) == "".join(_answer(text))

    async with HttpService(f"{bridge}/chat/completions", KEY) as http:
        wrong = STREAMS - sum(await asyncio.gather(*map(is_intact, range(STREAMS))))
    if wrong or most < STREAMS:
        trial.failures.append(f"bridge: {wrong} streams lost or mixed, and {most} flowed at once")
    return [
        Row("Streams flowing at once", {"Bridge": most}),
        Row("Streams lost or mixed", {"Bridge": wrong}),
    ]


async def _ask(http: HttpService, text: str, conversation: str) -> AsyncIterator[str]:
    body = msgspec.json.encode({"messages": [{"role": "user", "content": text}], "stream": True})
    headers = {"X-Task-Id": conversation, "X-Request-Id": uuid.uuid4().hex}
    completion = Completion("")
    async with (
        http.request("POST", http.url, headers, content=body) as response,
        aclosing(read_documents(response)) as documents,
    ):
        async for document in documents:
            for output in completion.read(document):
                if isinstance(output, str):
                    yield output
    completion.close()


def _answer(text: str) -> Sequence[str]:
    """The first piece releases a chunk by itself, and every piece says whose it is."""
    rest = LONG_PIECES if text.startswith("long") else 1
    return [f"You said {text}. And", *(f" {text}/{number}" for number in range(rest))]


async def _serve_agent() -> None:
    async with SimulatedAgent(answer=_answer, first_ms=0, gap_ms=GAP_MS).serve() as url:
        print(url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve_agent())
