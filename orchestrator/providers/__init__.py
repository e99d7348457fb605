"""The services that a bot can use. Each is imported when it is first asked for."""

from typing import TYPE_CHECKING

from turn_events.lazy import lazy_exports

if TYPE_CHECKING:
    from orchestrator.providers.a2a import A2AAgent as A2AAgent
    from orchestrator.providers.cartesia import Cartesia as Cartesia
    from orchestrator.providers.deepgram import Deepgram as Deepgram
    from orchestrator.providers.gemini import Gemini as Gemini
    from orchestrator.providers.local.piper import Piper as Piper
    from orchestrator.providers.local.silero import Silero as Silero
    from orchestrator.providers.local.smart_turn import SmartTurn as SmartTurn
    from orchestrator.providers.local.whisper import Whisper as Whisper
    from orchestrator.providers.mcp import MCPTools as MCPTools
    from orchestrator.providers.openai.chat import OpenAIChat as OpenAIChat
    from orchestrator.providers.openai.realtime import OpenAIRealtime as OpenAIRealtime
    from orchestrator.providers.openai.responses import OpenAIResponses as OpenAIResponses
    from orchestrator.providers.openai.speech import OpenAISpeech as OpenAISpeech
    from orchestrator.providers.openai.transcription import (
        OpenAITranscription as OpenAITranscription,
    )
else:
    _HOMES = {
        "A2AAgent": "a2a",
        "Cartesia": "cartesia",
        "Deepgram": "deepgram",
        "Gemini": "gemini",
        "MCPTools": "mcp",
        "OpenAIChat": "openai.chat",
        "OpenAIRealtime": "openai.realtime",
        "OpenAIResponses": "openai.responses",
        "OpenAISpeech": "openai.speech",
        "OpenAITranscription": "openai.transcription",
        "Piper": "local.piper",
        "Silero": "local.silero",
        "SmartTurn": "local.smart_turn",
        "Whisper": "local.whisper",
    }
    __all__, __getattr__, __dir__ = lazy_exports(__name__, _HOMES)
