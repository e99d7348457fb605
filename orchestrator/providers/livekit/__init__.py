"""LiveKit Agents' STT, LLM and TTS plugins as services. Nothing else of LiveKit runs."""

from orchestrator.runtime.extras import need_extra

need_extra("livekit", "a LiveKit plugin", "livekit")
