"""What the doctor finds of one service."""

from typing import Literal

from msgspec import Struct

from orchestrator.errors import ConfigError
from orchestrator.runtime.loggable import diagnose
from turn_events.base import Failure

Cause = Literal[Failure, "empty", "config"]


class Check(Struct, kw_only=True):
    """How one service did. `role` is its field of `Bot`, and a `status` of None is still open."""

    role: str
    service: str
    status: Literal["ok", "failed", "unsure"] | None = None
    latency_ms: int | None = None
    cause: Cause | None = None
    detail: str = ""

    @property
    def kind(self) -> str:
        return self.role.removeprefix("fallback_")


def failure_of(error: Exception) -> tuple[Cause, str]:
    """The cause, and words that hold no secret."""
    return ("config", str(error)) if isinstance(error, ConfigError) else diagnose(error, "service")
