"""The Voice Readiness Gate's decision: a pure function of a manifest and evidence."""

from typing import Literal, Protocol, runtime_checkable

from msgspec import Struct

from orchestrator.core.policy import DAY_MS
from orchestrator.errors import ConfigError
from turn_events.base import Admission, Purpose

NONCE = "{nonce}"
PROMPT = (
    "This is a connection test. Use no tools and take no action. "
    f"Repeat the code {NONCE}, then count from one to ten in words."
)
MAX_PROMPT_CHARS = 10_000
MAX_SAMPLES = 10

Error = Literal["unreachable", "refused", "failed", "first_event_timeout", "stalled", "no_text"]
Why = Literal[
    Error,
    "miscorrelated",
    "streaming_not_declared",
    "one_piece",
    "burst",
    "first_text_late",
    "second_text_late",
    "ready",
    "not_probed",
    "expired",
]


class Budgets(Struct, frozen=True):
    """`second_ms` counts from the first piece. `timeout_ms` is the longest silence."""

    first_ms: int
    second_ms: int
    timeout_ms: int


PROFILES: dict[Purpose, Budgets] = {
    "chat": Budgets(800, 800, 5000),
    "search": Budgets(2000, 1200, 10_000),
    "action": Budgets(3000, 1500, 15_000),
}


class ProbeSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A budget that is not given comes from the profile that `purpose` names.

    A value out of range raises `ConfigError`.
    """

    purpose: Purpose = "chat"
    first_ms: int | None = None
    second_ms: int | None = None
    timeout_ms: int | None = None
    samples: int = 3
    prompt: str = PROMPT
    environment: str = "unspecified"
    valid_ms: int = 900_000

    def __post_init__(self) -> None:
        if self.purpose not in PROFILES:
            raise ConfigError(f"purpose is one of {', '.join(PROFILES)}")
        for name in Budgets.__struct_fields__:
            if (ms := getattr(self, name)) is not None and not 1 <= ms <= DAY_MS:
                raise ConfigError(f"{name} must be from 1 to {DAY_MS}")
        if not 1000 <= self.valid_ms <= DAY_MS:
            raise ConfigError(f"valid_ms must be from 1000 to {DAY_MS}")
        if not 1 <= self.samples <= MAX_SAMPLES:
            raise ConfigError(f"samples must be from 1 to {MAX_SAMPLES}")
        if not self.prompt.strip() or len(self.prompt) > MAX_PROMPT_CHARS:
            raise ConfigError(f"prompt must have from 1 to {MAX_PROMPT_CHARS} characters")

    @property
    def budgets(self) -> Budgets:
        profile = PROFILES[self.purpose]
        return Budgets(
            self.first_ms or profile.first_ms,
            self.second_ms or profile.second_ms,
            self.timeout_ms or profile.timeout_ms,
        )


class Manifest(Struct, frozen=True, kw_only=True):
    """What an agent says of itself. By itself it admits nothing."""

    agent_id: str
    declared_streaming: bool
    environment: str = ""
    protocol: str = ""


class Conduct(Struct, frozen=True, kw_only=True):
    """What an agent's client saw of a request, beyond the text that it yielded."""

    answer: range | None = None
    """Which pieces of text were the answer itself, if others were status messages about it."""
    status_text: bool = False
    rewrote: bool = False
    stopped: bool | None = None


@runtime_checkable
class Agent(Protocol):
    """An LLM that has more to tell the probe than its text."""

    async def manifest(self) -> Manifest:
        """Ask the agent what it declares, or raise `ServiceError`."""

    async def conduct(self, session: str) -> Conduct:
        """Of the session's latest request, once any cancelling of it is over."""


@runtime_checkable
class Pingable(Protocol):
    """An LLM whose server can be asked something that runs no model."""

    async def ping(self) -> str:
        """A word for how the server refused, or "" if it answered."""


class _Observed(Struct, frozen=True, kw_only=True):
    """Times are from the sending of a request."""

    correlated: bool
    error: Error | None = None
    detail: str = ""
    pieces: int = 0
    first_event_ms: float | None = None
    first_text_ms: float | None = None
    second_text_ms: float | None = None


class Sample(_Observed, frozen=True, kw_only=True):
    """One request, and the `session` in which it is recorded."""

    session: str


class Evidence(_Observed, frozen=True, kw_only=True):
    """What was observed. Times are the samples' medians, and the rest must hold for all."""

    reachable: bool
    observed_incremental: bool
    status_text: bool = False
    rewrote: bool = False
    stopped_on_cancel: bool | None = None
    samples: tuple[Sample, ...] = ()


def decide(manifest: Manifest, evidence: Evidence, budgets: Budgets) -> tuple[Admission, Why]:
    """The verdict, and the first reason that applies."""
    first, second = evidence.first_text_ms, evidence.second_text_ms
    if not evidence.reachable:
        return "BLOCKED", evidence.error or "unreachable"
    if not evidence.correlated:  # Any error is likely to follow from this.
        return "BLOCKED", "miscorrelated"
    if evidence.error or first is None:
        return "BLOCKED", evidence.error or "no_text"
    if not manifest.declared_streaming:
        return "TEXT_ONLY", "streaming_not_declared"
    if not evidence.observed_incremental or second is None:
        return "TEXT_ONLY", "burst" if evidence.pieces > 1 else "one_piece"
    if first > budgets.first_ms:
        return "TEXT_ONLY", "first_text_late"
    if second - first > budgets.second_ms:
        return "TEXT_ONLY", "second_text_late"
    return "VOICE_READY", "ready"


EXPLANATIONS: dict[Why, str] = {
    "unreachable": "it cannot be reached, or its connection broke",
    "refused": "it refused the credentials",
    "failed": "it failed the request",
    "first_event_timeout": "it gave no answer in time",
    "stalled": "it stopped in mid-answer",
    "no_text": "its answer has nothing to say",
    "miscorrelated": "it sent output that belongs to another request",
    "streaming_not_declared": "it does not declare streaming",
    "one_piece": "its answer comes in one piece",
    "burst": "the pieces of its answer come all at once",
    "first_text_late": "its first piece of text is over the budget",
    "second_text_late": "its second piece of text is over the budget",
    "ready": "its answer streams within the budgets",
    "not_probed": "it has not been probed yet",
    "expired": "its verdict has expired",
}


class Report(Struct, frozen=True, kw_only=True):
    """A verdict, with what it rests on. As text it is one sentence."""

    admission: Admission
    reason: Why
    manifest: Manifest
    evidence: Evidence
    budgets: Budgets

    def __str__(self) -> str:
        cause = f" ({self.evidence.detail})" if self.evidence.detail else ""
        return f"{self.manifest.agent_id} is {self.admission}: {EXPLANATIONS[self.reason]}{cause}"
