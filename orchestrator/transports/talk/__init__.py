"""Calls from a browser: the page, and its WebSocket."""

from orchestrator.runtime.extras import need_extra

need_extra("talk", "Taking calls", "starlette", "uvicorn", "soxr")
