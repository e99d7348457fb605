"""Phone calls through Twilio: its voice webhook, and its Media Stream."""

from orchestrator.runtime.extras import need_extra

need_extra("talk", "Taking calls", "starlette", "uvicorn", "soxr")

from orchestrator.transports.twilio.app import twilio_app  # noqa: E402
from orchestrator.transports.twilio.dialling import place_call  # noqa: E402

__all__ = ["place_call", "twilio_app"]
