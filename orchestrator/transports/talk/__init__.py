"""Calls over a WebSocket: the browser's page, and what it shares with Twilio."""

from orchestrator.runtime.extras import need_extra

need_extra("talk", "Taking calls", "starlette", "uvicorn", "soxr")
