"""LiveKit Agents' STT, LLM and TTS plugins as services. Nothing else of LiveKit runs."""
# ruff: noqa: E402

from orchestrator.runtime.extras import need_extra

need_extra("livekit", "a LiveKit plugin", "livekit")

from orchestrator.providers.livekit.asr import LiveKitAsr
from orchestrator.providers.livekit.llm import LiveKitLlm
from orchestrator.providers.livekit.tts import LiveKitTts

__all__ = ["LiveKitAsr", "LiveKitLlm", "LiveKitTts"]
