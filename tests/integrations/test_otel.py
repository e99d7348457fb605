"""Spans and metrics, as the OpenTelemetry SDK's own exporter and reader receive them."""

import asyncio
from collections import defaultdict
from datetime import datetime

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

import turn_events as e
from orchestrator import Bot, ServiceError, Session, tool
from orchestrator.analysis.stats import gather
from orchestrator.analysis.stats_turns import LATENCIES, measure_call
from orchestrator.integrations import otel
from orchestrator.integrations.otel import Telemetry
from orchestrator.integrations.otel.stages import over
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.gemini import SimulatedGemini
from orchestrator.testing.memory_log import MemoryCall, MemoryLog
from tests.cli.timed import match, write_call
from tests.integrations.test_host import Host, conversation
from tests.runtime.harness import Call, Llm, Tts, calling, cascade


class Backend:
    def __init__(self, words=False):
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        tracing = TracerProvider(shutdown_on_exit=False)
        tracing.add_span_processor(SimpleSpanProcessor(self._exporter))
        metering = MeterProvider([self._reader], shutdown_on_exit=False)
        self.telemetry = Telemetry(tracing, metering, words=words)

    def spans(self, name=None):
        found = [it for it in self._exporter.get_finished_spans() if name in (None, it.name)]
        return sorted(found, key=lambda it: (it.attributes.get("voice.turn.id", ""), it.name))

    def points(self, name, key):
        (scope,) = self._reader.get_metrics_data().resource_metrics[0].scope_metrics
        (metric,) = (it for it in scope.metrics if it.name == name)
        return {point.attributes[key]: point for point in metric.data.data_points}

    @property
    def told(self):
        return [
            (it.name, it.start_time, it.end_time, dict(it.attributes), moments(it))
            for it in self.spans()
        ]


def moments(span):
    return {event.name: event.timestamp for event in span.events}


def exported(stored, **options):
    backend = Backend(**options)
    backend.telemetry.export(stored)
    return backend


@tool(read_only=True)
async def find_order(name: str) -> str:
    """Find an order."""
    await asyncio.sleep(0.25)
    return "zebra result"


async def live_call(*backends):
    """A tool round, a reply whose LLM goes on after a barge-in, and an LLM that fails."""
    calls_tool = [100, e.ToolCall("c1", "find_order", '{"name":"zebra"}')]
    answer = [100, "Reply 1 zebra. ", 50, "More.", e.Usage(12, 3)]
    stubborn = [100, "Reply 2 goes on and on and on and on. ", "Then ", 2000, "a stale zebra."]
    llm = Llm(calls_tool, answer, stubborn, [ServiceError("auth", "zebra key")], stubborn=True)
    log = MemoryLog()
    session = Session(cascade(llm, Tts(), tools=[find_order]), log=log)
    for backend in backends:
        session.subscribe(backend.telemetry.watcher())
    async with session:
        call = Call(session, None, log.calls[session.id])
        await call.speak("Where is my zebra?", 1000, 1800)
        await call.speak("And the other zebra?", 5000, 5600)
        await call.speak("No, stop, zebra.", 6500, 7000)
        await call.at(20_000)
    return call.stored


async def hosted_call():
    return await conversation(Host())


@pytest.fixture(params=["cascade", "recorder", "speech to speech"])
def stored(request, tmp_path):
    if request.param == "speech to speech":
        return e.open_session(write_call(tmp_path / "call.jsonl", match()))
    return run_virtual(live_call() if request.param == "cascade" else hosted_call())


def test_the_times_of_spans_are_those_of_stats(stored):
    backend, between = exported(stored), defaultdict(list)
    for span, measures in zip(backend.spans("turn"), measure_call(stored), strict=True):
        at = moments(span)
        assert all(span.start_time <= time <= span.end_time for time in at.values())
        at |= {"speech": at.get("speech_end"), "first": at.get("first_event")}
        at.setdefault("last_stale_event", at.get("interrupt"))
        for name, latency in measures.latencies.items():
            start, end = name.split("_to_")
            between[name].append((at[end] - at[start]) / 1e6)
            assert (
                between[name][-1] == span.attributes[f"voice.latency.{name}_ms"] == latency / 1000
            )
    stats, histogram = gather([stored]), backend.points("voice.turn.latency", "voice.measure")
    assert len(between) >= 4
    for name in LATENCIES:
        spread = stats.latency_ms[name]
        assert (spread.count, spread.max) == (len(between[name]), max(between[name], default=None))
        if spread.count:
            assert (histogram[name].count, histogram[name].max) == (
                spread.count,
                pytest.approx(spread.max / 1000),
            )
    outcomes = backend.points("voice.turns", "voice.turn.outcome")
    assert {name: it.value for name, it in outcomes.items()} == {
        name: it.turns for name, it in stats.outcomes.items()
    }


async def test_one_turn_id_and_one_parent_join_the_stages():
    stored = await live_call()
    backend = exported(stored)
    origin = datetime.fromisoformat(stored.start.started_at).timestamp()
    turn, (call,) = backend.spans("turn")[0], backend.spans("call")
    stages = [it for it in backend.spans() if it.parent and it.parent == turn.context]
    assert {it.attributes["voice.turn.id"] for it in stages} == {f"{stored.start.session}-1"}
    assert turn.parent == call.context
    assert {
        it.name: [round((ns / 1e9 - origin) * 1000) for ns in (it.start_time, it.end_time)]
        for it in stages
    } == {
        "asr": [1000, 1800],
        "llm": [1800, 2300],
        "tool": [1900, 2150],
        "tts": [2250, 2490],
        "playback": [2350, 3550],
    }
    tokens = backend.points("voice.tokens", "gen_ai.token.type")
    assert {kind: it.value for kind, it in tokens.items()} == {"input": 12, "output": 3}
    assert [it.status.status_code for it in backend.spans("turn")[:3]] == [
        StatusCode.UNSET,
        StatusCode.UNSET,
        StatusCode.ERROR,
    ]


async def test_operations_and_providers_have_their_well_known_names():
    backend = exported(await live_call())
    named = {(it.name, it.attributes.get("gen_ai.operation.name")) for it in backend.spans()}
    assert {it for it in named if it[1]} == {("llm", "chat"), ("tool", "execute_tool")}
    async with calling(Bot(realtime=SimulatedGemini().provider())) as call:
        await call.cue("Go").finished()
    backend = exported(call.stored)
    assert backend.spans("call")[0].attributes["gen_ai.provider.name"] == "gcp.gemini"
    assert backend.spans("llm")[0].attributes["gen_ai.operation.name"] == "generate_content"


async def test_a_live_call_gives_what_its_log_gives():
    live = Backend(words=True)
    stored = await live_call(live)
    assert live.spans("turn")[1].attributes["voice.latency.interrupt_to_last_stale_event_ms"] > 0
    assert live.told == exported(stored, words=True).told


async def test_there_are_no_words_unless_asked_for():
    stored = await live_call()
    assert "zebra" not in "".join(span.to_json() for span in exported(stored).spans())
    spans = exported(stored, words=True).spans()
    assert {
        key for it in spans for key, value in it.attributes.items() if "zebra" in str(value)
    } == {
        f"voice.{name}"
        for name in ("transcript", "prompt", "text", "heard_text", "arguments", "result", "detail")
    }


async def test_a_masked_log_has_the_same_spans():
    stored = await live_call()
    assert exported(MemoryCall(list(map(e.masked, stored.events)))).told == exported(stored).told


async def test_every_prefix_of_a_log_gives_whole_spans():
    events = (await live_call()).events
    for end in (it.seq for it in events[1:] if isinstance(it, e.Input)):
        backend = exported(MemoryCall(events[:end]))
        assert len(backend.spans("turn")) == sum(
            isinstance(it, e.TurnOpened) for it in events[:end]
        )
        assert backend.spans("call")[0].attributes["voice.call.ended"] == "incomplete"
        assert all(it.start_time <= it.end_time for it in backend.spans())


async def test_a_damaged_log_gives_a_whole_trace_of_what_could_be_read():
    class Damaged(MemoryCall):
        def blocks(self, after=-1):
            yield self.events[:-1]
            raise e.LogError("a block is damaged")

    backend = Backend()
    with pytest.raises(e.LogError):
        backend.telemetry.export(Damaged((await live_call()).events))
    (call,) = backend.spans("call")
    assert {it.parent.span_id for it in backend.spans("turn")} == {call.context.span_id}


async def test_turns_are_given_and_forgotten_as_the_call_goes_on(monkeypatch):
    ledgers = []
    monkeypatch.setattr(otel, "over", lambda ledger: ledgers.append(ledger) or over(ledger))
    backend = Backend()
    session = Session(cascade(Llm("Reply 1.")))
    session.subscribe(backend.telemetry.watcher())
    async with session:
        for count in range(1, 4):
            await session.cue("Go on").finished()
            assert (len(backend.spans("turn")), ledgers[-1].turns) == (count, {})


async def test_a_late_subscriber_is_told_so_and_the_call_goes_on(caplog):
    async with Session(cascade(Llm("Reply 1."))) as session:
        session.subscribe(Backend().telemetry.watcher())
        assert (await session.cue("Go on").finished()).outcome == "completed"
    assert "before the session is entered" in caplog.text


async def test_no_words_are_exported_once_consent_is_withdrawn():
    backend = Backend(words=True)
    session = Session(cascade(Llm(["Reply 1 ant."], ["Reply 2 zebra."], ["Reply 3 zebra."])))
    session.subscribe(backend.telemetry.watcher())
    async with session:
        await session.cue("ant").finished()
        await asyncio.sleep(60)
        session.user_said("A zebra?")
        await asyncio.sleep(0.1)
        await session.withdraw_consent()
        await session.cue("zebra").finished()
    told = "".join(span.to_json() for span in backend.spans())
    assert (len(backend.spans("turn")), "1 ant" in told, "zebra" in told) == (3, True, False)
