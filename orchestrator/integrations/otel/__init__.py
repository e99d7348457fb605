"""OpenTelemetry spans and metrics, derived from a call's events, live or stored."""
# ruff: noqa: E402

from collections.abc import Callable, Sequence
from datetime import datetime

from orchestrator.runtime.extras import need_extra

need_extra("otel", "OpenTelemetry", "opentelemetry")

from opentelemetry import metrics, trace

from orchestrator.analysis.stats_turns import TurnMeasures
from orchestrator.integrations.otel.stages import Attributes, Stage, TurnTrace, over
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from orchestrator.version import VERSION
from turn_events.base import Event
from turn_events.inputs import SessionStarted, UserControl
from turn_events.log.store import LogError, StoredSession

SCOPE = "turn-orchestrator"
BUCKETS_S = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1, 1.25, 1.5, 2, 3, 5, 8, 15)

_WELL_KNOWN = {"gemini": "gcp.gemini"}


class Telemetry:
    """Turns any number of calls into spans and metrics, by default for the global providers.

    A call is one trace: a `call` span, a `turn` for each turn of the bot, and its stages under it.
    All have `session.id`, and all but `call` have `voice.turn.id`.

    - `call` has `voice.call.ended`, `gen_ai.provider.name` and `gen_ai.request.model`. Its status
      is `ERROR` if it ended in an error.
    - `turn` has `voice.turn.origin`, `voice.turn.outcome`, `voice.turn.reason`,
      `voice.audio.dropped_ms`, and each latency of `stats` as `voice.latency.NAME_ms`. Its events
      are `speech_end`, `request`, `first_event`, `second_event`, `first_chunk`, `first_audio`,
      `interrupt` and `last_stale_event`. It is `ERROR` if it failed or timed out.
    - `asr` runs from the start of the user's speech to its last final.
    - `llm` runs from the request to the end of the output, or the cut. It has
      `gen_ai.usage.input_tokens`, `gen_ai.usage.output_tokens`, `voice.retries` and
      `gen_ai.operation.name`, which is `chat`, or `generate_content` if the model speaks.
    - `tool` runs from the call to its answer. It has `gen_ai.tool.name`, and the operation
      `execute_tool`. It is `ERROR` if it failed or was refused.
    - `tts` runs from the first speech chunk to the last audio, and has `voice.audio.received_ms`.
    - `playback` runs from the first sound to the end of the turn, and has `voice.audio.played_ms`.

    `words` adds `voice.transcript`, `voice.prompt`, `voice.text`, `voice.heard_text`, a tool's
    `voice.arguments` and `voice.result`, and a failure's `voice.detail`.

    The metrics are the histogram `voice.turn.latency` in seconds, by `voice.measure`;
    `voice.turns`, by `voice.turn.outcome`; `voice.missed_deadlines`, by `voice.stage`; and
    `voice.tokens`, by `gen_ai.token.type`. Each also names the provider (Gemini is `gcp.gemini`)
    and the model. They carry the time of their export, also for a stored call.
    """

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        *,
        words: bool = False,
    ) -> None:
        self._words = words
        self._tracer = trace.get_tracer(SCOPE, VERSION, tracer_provider)
        meter = metrics.get_meter(SCOPE, VERSION, meter_provider)
        self._latency = meter.create_histogram(
            "voice.turn.latency",
            "s",
            "A turn's latencies, by measure.",
            explicit_bucket_boundaries_advisory=BUCKETS_S,
        )
        self._turns = meter.create_counter("voice.turns", "{turn}", "Turns, by outcome.")
        self._late = meter.create_counter("voice.missed_deadlines", "{turn}", "Turns, by stage.")
        self._tokens = meter.create_counter("voice.tokens", "{token}", "Tokens, by type.")

    def watcher(self) -> Callable[[Sequence[Event]], None]:
        """For one live call: `session.subscribe(telemetry.watcher())`, before it is entered.

        A turn is exported when it is over. A cut one is held for 30 s more, or until the call
        ends, to count its stale output. Once the user withdraws consent, spans have no words.
        """
        call: _Call | None = None

        def watch(events: Sequence[Event]) -> None:
            nonlocal call
            if call is None:
                if not isinstance(events[0], SessionStarted):
                    raise ValueError("subscribe the watcher before the session is entered")
                call = _Call(events[0], self)
            if isinstance(events[0], UserControl) and events[0].control == "withdraw_consent":
                call.words = False
            call.feed(events)

        return watch

    def export(self, session: StoredSession) -> None:
        """A stored call, with the times that it had. An incomplete one stops at its last event."""
        call = _Call(session.start, self)
        try:
            for block in session.blocks():
                call.feed(block)
        finally:
            call.finish()  # Or the turns of a damaged log would have no parent.

    def _record(self, turn: TurnMeasures, service: Attributes) -> None:
        for name, latency in turn.latencies.items():
            self._latency.record(latency / 1_000_000, service | {"voice.measure": name})
        self._turns.add(1, service | {"voice.turn.outcome": turn.outcome or "open"})
        for stage in turn.late_stages:
            self._late.add(1, service | {"voice.stage": stage})
        for kind, tokens in (("input", turn.input_tokens), ("output", turn.output_tokens)):
            if tokens:
                self._tokens.add(tokens, service | {"gen_ai.token.type": kind})


class _Call:
    def __init__(self, start: SessionStarted, telemetry: Telemetry) -> None:
        self._tracer, self._record = telemetry._tracer, telemetry._record
        self.words = telemetry._words
        self._ledger = Ledger(start, forget=True, measure=True)
        self._origin_ns = _nanoseconds(start)
        provider = _WELL_KNOWN.get(start.provider, start.provider)
        named = {"gen_ai.provider.name": provider, "gen_ai.request.model": start.model}
        self._service: Attributes = {key: value for key, value in named.items() if value}
        self._ids: Attributes = {"session.id": start.session}
        self._span: trace.Span | None = self._tracer.start_span(
            "call", attributes=self._ids | self._service, start_time=self._origin_ns
        )

    def feed(self, events: Sequence[Event]) -> None:
        self._ledger.feed(events)
        for turn in over(self._ledger):
            self._ledger.finished.remove(turn.id)
            self._emit(turn)
        if self._ledger.ended:
            self.finish()

    def finish(self) -> None:
        if self._span is None:
            return
        for turn in list(self._ledger.turns.values()):
            self._emit(turn)
        ledger, span, self._span = self._ledger, self._span, None
        span.set_attribute("voice.call.ended", ledger.ended or "incomplete")
        if ledger.ended == "error":
            span.set_status(trace.StatusCode.ERROR)
        span.end(self._at(ledger.duration))

    def _emit(self, record: TurnRecord) -> None:
        del self._ledger.turns[record.id]
        turn = TurnTrace(self._ledger, record, self.words)
        ids = self._ids | {"voice.turn.id": f"{self._ledger.start.session}-{record.id}"}
        parent = self._stage(turn.whole, self._span, ids)
        for stage in turn.stages:
            self._stage(stage, parent, ids)
        self._record(turn.measures, self._service)

    def _stage(self, stage: Stage, parent: trace.Span | None, ids: Attributes) -> trace.Span:
        context = trace.set_span_in_context(parent) if parent else None
        span = self._tracer.start_span(
            stage.name, context, attributes=ids | stage.attributes, start_time=self._at(stage.start)
        )
        for name, at in stage.moments.items():
            span.add_event(name, timestamp=self._at(at))
        if stage.failed:
            span.set_status(trace.StatusCode.ERROR)
        span.end(self._at(stage.end))
        return span

    def _at(self, t: int) -> int:
        return self._origin_ns + 1000 * t


def _nanoseconds(start: SessionStarted) -> int:
    try:
        return 1000 * round(datetime.fromisoformat(start.started_at).timestamp() * 1_000_000)
    except ValueError:
        raise LogError(f"session {start.session}, event 0: started_at is not a time") from None
