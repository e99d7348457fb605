"""A request that came through the bridge, and what an agent is told of it."""

from datetime import UTC, datetime, timedelta

import anyio

from orchestrator.runtime.ports import Request


class BridgedRequest(Request, frozen=True, kw_only=True):
    """The bridge gives up at these times of the event loop's clock."""

    client_request_id: str
    """Empty if the client gave none."""
    first_text_by: float
    finish_by: float

    def metadata(self) -> dict[str, str]:
        told = {
            "clientRequestId": self.client_request_id,
            "purpose": self.purpose,
            "firstTextDeadlineAt": _timestamp(self.first_text_by),
            "deadlineAt": _timestamp(self.finish_by),
        }
        return {name: value for name, value in told.items() if value}

    def headers(self) -> dict[str, str]:
        return id_header(self.client_request_id)


def id_header(request_id: str) -> dict[str, str]:
    """None for an id that not every HTTP library would take."""
    fit = request_id and request_id.isascii() and request_id.isprintable()
    return {"X-Request-Id": request_id} if fit else {}


def _timestamp(loop_time: float) -> str:
    at = datetime.now(UTC) + timedelta(seconds=min(loop_time - anyio.current_time(), 10**9))
    return at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
