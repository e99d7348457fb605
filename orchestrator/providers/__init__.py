"""The services that a bot can use. Each is imported when it is first asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "A2AAgent": "a2a",
    "Cartesia": "cartesia",
    "Deepgram": "deepgram",
    "Gemini": "gemini",
    "OpenAIChat": "openai.chat",
    "OpenAIRealtime": "openai.realtime",
    "OpenAISpeech": "openai.speech",
    "OpenAITranscription": "openai.transcription",
    "Piper": "local.piper",
    "Whisper": "local.whisper",
}

if TYPE_CHECKING:
    from orchestrator.providers.a2a import A2AAgent as A2AAgent
    from orchestrator.providers.cartesia import Cartesia as Cartesia
    from orchestrator.providers.deepgram import Deepgram as Deepgram
    from orchestrator.providers.gemini import Gemini as Gemini
    from orchestrator.providers.local.piper import Piper as Piper
    from orchestrator.providers.local.whisper import Whisper as Whisper
    from orchestrator.providers.openai.chat import OpenAIChat as OpenAIChat
    from orchestrator.providers.openai.realtime import OpenAIRealtime as OpenAIRealtime
    from orchestrator.providers.openai.speech import OpenAISpeech as OpenAISpeech
    from orchestrator.providers.openai.transcription import (
        OpenAITranscription as OpenAITranscription,
    )
else:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> type:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
