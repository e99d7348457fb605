"""For testing bots with no key. Each simulated service is also in the module of its name.

`Reply` is Gemini's. `openai_realtime` has one of its own, and `phone` and `twilio` need the `talk`
extra, so those are imported from their modules.
"""

from orchestrator.testing.a2a import SimulatedAgent
from orchestrator.testing.cartesia import SimulatedCartesia, Speech
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.deepgram import SimulatedDeepgram
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.openai import ChatReply, SimulatedOpenAI, SpeechReply, Transcript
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
    "ChatReply",
    "MemoryLog",
    "Reply",
    "ScriptedLlm",
    "ScriptedTts",
    "SimulatedAgent",
    "SimulatedCartesia",
    "SimulatedDeepgram",
    "SimulatedGemini",
    "SimulatedOpenAI",
    "Speech",
    "SpeechReply",
    "TapeSpeaker",
    "Transcript",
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
