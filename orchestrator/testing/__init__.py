"""For testing bots with no key. Each simulated service is in the module of its name."""

from orchestrator.testing.clock import run_virtual
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.pytest_helper import (
    Call,
    assert_no_violation,
    assert_replays,
    assert_sound,
    calling,
    rerun,
    virtual,
)
from orchestrator.testing.scripted import ScriptedLlm, ScriptedTts
from orchestrator.testing.speaker import TapeSpeaker
from orchestrator.testing.voice import voice, voices_in

__all__ = [
    "Call",
    "MemoryLog",
    "ScriptedLlm",
    "ScriptedTts",
    "TapeSpeaker",
    "assert_no_violation",
    "assert_replays",
    "assert_sound",
    "calling",
    "rerun",
    "run_virtual",
    "virtual",
    "voice",
    "voices_in",
]
