"""Speech that runs on this machine, with no key. It needs the `local` extra."""

from orchestrator.providers.local.default import default_bot

__all__ = ["default_bot"]
