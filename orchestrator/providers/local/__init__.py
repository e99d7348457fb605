"""Speech that runs on this machine, with no key. It needs the `local` extra."""

from orchestrator.providers.local.default import default_bot
from orchestrator.providers.local.piper import Piper
from orchestrator.providers.local.whisper import Whisper

__all__ = ["Piper", "Whisper", "default_bot"]
