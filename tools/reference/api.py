"""The Python API."""

from collections.abc import Iterator
from typing import get_args

from orchestrator.runtime.ports import Command
from tools.reference.objects import module_section

PORTS = ("Asr", "Llm", "Tts", "PhoneLine", "Realtime", "Codec", "Socket")
LOG_TYPES = (
    "Log",
    "Recording",
    "SessionInfo",
    "StoredSession",
    "json_schema",
    "type_name",
)
LOG_READING = ("claims", "export", "list_sessions", "mask", "masked", "open_sessions")
LOG_CHANGING = ("forget", "stop_action")
COMMANDS = [kind.__name__ for kind in get_args(Command)]
# What the guides tell users to import: a module, and its names if not all that it exports.
MODULES: list[tuple[str, ...]] = [
    ("orchestrator",),
    ("orchestrator.botfile", "load_bot"),
    ("orchestrator.ledger.records", "Timings"),
    ("orchestrator.ledger.transcript", "Line"),
    ("orchestrator.ledger.usage", "CallUsage"),
    ("orchestrator.runtime.call", "Status"),
    ("orchestrator.runtime.ports", *PORTS, *COMMANDS),
    ("orchestrator.transports",),
    ("orchestrator.rerun",),
    ("orchestrator.testing",),
    ("orchestrator.testing.openai_realtime",),
    ("orchestrator.testing.phone", "RecordedCall", "phoning"),
    ("orchestrator.testing.twilio", "PhoneCall", "SimulatedTwilio"),
    ("orchestrator.testing.simulation", "Result", "simulate_call", "simulate_one"),
    ("orchestrator.analysis.check", "Checker", "Finding", "check", "score"),
    ("orchestrator.analysis.executors", "Executor", "Failed"),
    ("orchestrator.analysis.replay", "replay"),
    ("orchestrator.analysis.stats", "gather"),
    ("orchestrator.analysis.stats_turns", "measure_call"),
    ("orchestrator.analysis.summary", "transcript_of", "usage_of"),
    ("orchestrator.analysis.what_if", "what_if"),
    ("orchestrator.gates",),
    ("orchestrator.gates.probe", "probe"),
    ("orchestrator.gates.readiness", "Evidence", "Manifest", "decide"),
    ("orchestrator.gates.regression",),
    ("orchestrator.gates.regression.running", "Suite"),
    ("orchestrator.gates.regression.starter", "starter_suite"),
    ("orchestrator.integrations.livekit", "Recorder"),
    ("orchestrator.integrations.otel", "Telemetry"),
    ("orchestrator.integrations.pipecat", "Recorder"),
    ("orchestrator.text.chunker", "Chunker"),
    ("orchestrator.text.reasoning", "ReasoningFilter"),
    ("turn_events", "Traits", *LOG_TYPES, *LOG_READING, *LOG_CHANGING),
]
INTRO = """\
Each section is a module to import from. The services are in [Providers](providers.md), and the
classes of events are in [Events](events.md)."""


def page() -> Iterator[str]:
    yield from ("# Python API", "", INTRO)
    for path, *names in MODULES:
        yield from module_section(path, names)
