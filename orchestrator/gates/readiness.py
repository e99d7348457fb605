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
"""Characters in the probe's prompt."""
MAX_SAMPLES = 10
"""Timed requests in one probe."""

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
    """What a probe asks, and its budgets. Each field is also a key of a bot file's `[llm.probe]`.

    A value out of range raises `ConfigError`.
    """

    purpose: Purpose = "chat"
    """`chat`, `search` or `action`. It supplies the budgets that you do not give."""
    first_ms: int | None = None
    """From the request to the first piece of text: 800, 2000 or 3000, by purpose."""
    second_ms: int | None = None
    """From the first piece to the second: 800, 1200 or 1500."""
    timeout_ms: int | None = None
    """The longest silence: 5000, 10000 or 15000. An answer is cut off at three times this."""
    samples: int = 3
    """How many requests are timed."""
    prompt: str = PROMPT
    """`{nonce}` becomes a random code. Without it, only request ids can show a mix-up."""
    environment: str = "unspecified"
    """A label for the report, such as `staging`."""
    valid_ms: int = 900_000
    """How long a `Gate` trusts a verdict."""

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
    """No answer carried another request's id or code. A missing code is not held against it."""
    error: Error | None = None
    """The first failure's reason. `detail` has its text."""
    detail: str = ""
    pieces: int = 0
    """Pieces of speakable text. For a whole probe, the fewest in any sample."""
    first_event_ms: float | None = None
    first_text_ms: float | None = None
    second_text_ms: float | None = None


class Sample(_Observed, frozen=True, kw_only=True):
    """One request, and the `session` in which it is recorded."""

    session: str


class Evidence(_Observed, frozen=True, kw_only=True):
    """What was observed. Times count from the request, and are the medians of the samples.

    That forgives a cold start. Everything else must hold in every sample.
    """

    reachable: bool
    observed_incremental: bool
    """The text came in several pieces, over more than 25 ms and 4 ms or more apart on average."""
    status_text: bool = False
    """The agent spoke in status messages, which are timed only when they are the whole answer."""
    rewrote: bool = False
    """It changed text that it had already sent."""
    stopped_on_cancel: bool | None = None
    """It reported a cancelled task as canceled, and sent no more text for 250 ms.

    None if no task was cancelled in time. It does not affect the verdict.
    """
    samples: tuple[Sample, ...] = ()


def decide(manifest: Manifest, evidence: Evidence, budgets: Budgets) -> tuple[Admission, Why]:
    """The verdict, and the first reason that applies.

    - `BLOCKED`: there was no connection (`unreachable`), the credentials were `refused`, or another
      error came (`failed`). Or no text came for `timeout_ms`, at the start (`first_event_timeout`)
      or later (`stalled`). Or the answer had no letter or digit (`no_text`), or had another
      request's id or code (`miscorrelated`).
    - `TEXT_ONLY`: the card does not declare streaming, the text came in `one_piece` or in a
      `burst`, or a budget was missed.
    """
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
