"""A simulated OpenAI Realtime server, on a loopback WebSocket or in memory."""

from orchestrator.testing.openai_realtime.conversation import Reply
from orchestrator.testing.openai_realtime.server import SimulatedRealtime

__all__ = ["Reply", "SimulatedRealtime"]
