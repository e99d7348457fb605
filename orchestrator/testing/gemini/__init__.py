"""A simulated Gemini Live server, on a loopback WebSocket or in memory."""

from orchestrator.testing.gemini.replies import Reply
from orchestrator.testing.gemini.server import SimulatedGemini

__all__ = ["Reply", "SimulatedGemini"]
