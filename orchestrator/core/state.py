"""The state of a call. Times are microseconds since the session began."""

from collections import deque
from collections.abc import Callable

from msgspec import Struct, field

from orchestrator.core.policy import Policy, read_policy
from orchestrator.structs import often_written
from turn_events.base import ActionState, Admission, Failure, Notice, Outcome, Purpose
from turn_events.decisions import Decision, Reason
from turn_events.inputs import SessionStarted, Traits

MS = 1000
NEVER = 1 << 62
LONG_AGO = -NEVER
# A microphone that is quiet for longer than this parts one sound from the next.
BREATH_MS = 400

Deadline = tuple[int, Reason, Callable[[], None]]
"""When it is due, what is waited for, and what to do then. The action must end the wait."""


@often_written
class Chunk(Struct, gc=False):
    """A stretch of speech: its length, and where its audio lies in its turn's."""

    chars: int = 0
    utf8_bytes: int = 0
    start: int | None = None
    end: int | None = None
    timings: list[tuple[int, int]] = []


@often_written
class Round(Struct, gc=False):
    """What has come since a turn's request, or since its last tool result."""

    since: int = 0
    last_output: int | None = None
    first_audio: int | None = None
    last_audio: int | None = None
    audio_bytes: int = 0
    longest_gap: int = 0
    has_text: bool = False
    generated_at: int | None = None
    complete_at: int | None = None
    has_speech: bool = False
    no_tokens: bool = False
    hushed: bool = False
    talked_over: bool = False
    """The latest sound on the microphone began before there was any output."""


@often_written
class Attempt(Struct, gc=False):
    """One service's request in flight (0 for none), and how its retries stand."""

    request: int = 0
    service: int = 0
    retries: int = 0
    progress_at: int = 0


@often_written
class Turn(Struct, gc=False, eq=False):
    """One reply of the bot. Being generated, delivered and heard are separate facts."""

    id: int
    origin: Reason
    fixed: bool
    """Its words were given, so no model is asked."""
    purpose: Purpose = "chat"
    answers: int = 0
    notice: Notice | None = None
    speculative: bool = False
    voiced: bool = True
    uses_tts: bool = False

    started_at: int | None = None
    waits: Reason | None = None
    cut: Reason | None = None
    settled: Reason | None = None
    outcome: Outcome | None = None
    ended: bool = False

    reply: Attempt = field(default_factory=Attempt)
    round: Round = field(default_factory=Round)
    acknowledged: bool = False
    audio_starts: dict[int, int] = {}
    told_to_wait: bool = False
    text_chars: int = 0
    open_calls: int = 0
    tool_rounds: int = 0
    wants_round: bool = False
    used_tools: bool = False

    had_complete: bool = False
    provider_cut: bool = False
    skip_complete: bool = False
    guarded: bool = False

    chunks: list[Chunk] = []
    synthesized: int = 0
    synthesis: Attempt = field(default_factory=Attempt)

    received: int = 0
    played: int = 0

    @property
    def live(self) -> bool:
        return self.cut is None and not self.ended

    @property
    def abandoned(self) -> bool:
        """Whatever still comes for it is dropped."""
        return self.cut is not None or self.outcome in ("timed_out", "failed")

    @property
    def unplayed(self) -> int:
        """Bytes of whole samples that are still to be heard."""
        return (self.received & ~1) - self.played


@often_written
class Playback(Struct, gc=False):
    """The one turn that has the speaker. It is paused while neither flowing nor clearing."""

    turn: Turn | None = None
    flowing: bool = False
    clearing: bool = False
    checked_at: int = 0
    progress_at: int = 0
    last_audible: int = LONG_AGO


@often_written
class Floor(Struct, gc=False):
    """The user's side of the conversation."""

    speaking: bool = False
    final_owed: bool = False
    partial: bool = False
    open_turn: int = 0
    has_words: bool = False
    amends: int = 0
    continues: int = 0

    has_detector: bool = False
    spoke_since_commit: bool = False
    sound_since_text: bool = False
    muted: bool = False
    started_at: int = LONG_AGO
    ended_at: int = LONG_AGO
    text_at: int = LONG_AGO
    mic_at: int | None = None
    mic_us: int = 0
    loud_at: int = LONG_AGO
    sound_began: int = LONG_AGO
    """The start of the latest unbroken sound."""
    untold_since: int = LONG_AGO
    """The start of the latest sounds that no transcript has followed."""
    utterance_at: int | None = None
    ended_ms: int | None = None
    earlier_ended_ms: int | None = None

    last_turn: int = 0
    turn_began_at: int = LONG_AGO
    speech_lost_at: int = LONG_AGO
    """When speech last went without a final transcript."""
    joins: int = 0
    joined_at: int = LONG_AGO
    committed_at: int = LONG_AGO
    committed_by: Reason | None = None
    committed_spans: list[tuple[int, int]] = []

    @property
    def taken(self) -> bool:
        """The user is speaking, or what they said is not yet settled."""
        return self.speaking or self.final_owed or self.partial or self.open_turn != 0


@often_written
class OpenCall(Struct, gc=False):
    """A tool call that has no outcome yet."""

    turn: Turn
    since: int
    orphaned: bool = False


@often_written
class Asking(Struct, gc=False):
    """One reading back of an action, and the user's answer to it."""

    read_back: Turn | None = None
    heard_at: int | None = None
    checking: bool = False
    closed_at: int | None = None
    """When the bot went on to say something else."""
    began_at: int | None = None
    user_turn: int = 0
    judged: int = 0
    judging: bool = False
    answer: str = ""
    yes_at: int | None = None


@often_written
class Action(Struct, gc=False, eq=False):
    id: int
    call: str
    binding: int
    since: int
    state: ActionState = "proposed"
    proposer: Turn | None = None
    asking: Asking = field(default_factory=Asking)
    waiting_calls: list[str] = []
    reminded_in: int = 0
    told_to_wait: bool = False
    silent: bool = False


@often_written
class State(Struct, gc=False):
    policy: Policy
    traits: Traits
    sample_rate: int
    llms: int
    voices: int
    read_only: dict[str, bool]
    """Each tool, and whether it is free of side effects."""
    imported: bool
    max_queued: int
    """`max_queued_ms`, in bytes."""
    service_wait: int
    """The shortest of the policy's waits for an LLM or a TTS."""

    now: int = 0
    wake: int = NEVER
    """No deadline is earlier than this. `next_deadline` gives the exact one."""
    decisions: list[Decision] = []

    turns: list[Turn] = []
    """Oldest first. A turn leaves once it has both settled and ended."""
    backlog: deque[Turn] = field(default_factory=deque)
    """Turns that wait behind a waiting one of `turns`. Kept apart, so that no input visits them."""
    last_turn: int = 0
    last_request: int = 0
    requests: dict[int, Turn] = {}
    calls: dict[str, OpenCall] = {}
    recent_calls: list[tuple[int, str]] = []
    action: Action | None = None
    last_action: int = 0
    done_actions: dict[int, Action] = {}
    """By binding: those that took effect, or may have."""
    outcome_untold: bool = False
    last_spoken: int = 0
    playback: Playback = field(default_factory=Playback)
    floor: Floor = field(default_factory=Floor)

    wire: list[Turn] = []
    """Turns whose output has no ids. The first owns whatever arrives."""
    last_owner: Turn | None = None
    complete_at: int = LONG_AGO
    reply_has_cause: bool = False

    connected: bool = False
    lost: Failure | None = None
    connected_at: int = 0
    leave_by: int | None = None
    text_only: bool = False
    admissions: dict[int, Admission] = {}
    told_of_text: bool = False
    grace_until: int = LONG_AGO
    stalls: int = 0
    active_at: int = 0
    idle_prompts: int = 0
    closing_since: int | None = None
    closed: bool = False

    @property
    def pending_turns(self) -> int:
        """Turns whose delivery has not settled."""
        pending = len(self.backlog)
        for turn in self.turns:
            pending += turn.settled is None
        return pending

    @property
    def open_turns(self) -> list[Turn]:
        """`turns` and `backlog` together, oldest first."""
        return sorted((*self.turns, *self.backlog), key=lambda turn: turn.id)

    @property
    def transcript_due(self) -> int:
        """Until when a provider that takes the user's turns may yet answer a sound."""
        floor, policy = self.floor, self.policy
        if not (floor.sound_since_text and self.traits.starts_replies):
            return LONG_AGO
        noise_from = floor.untold_since + policy.sound_ms * MS
        answered_by = max(floor.loud_at, floor.untold_since) + policy.final_wait_ms * MS
        return max(min(answered_by, noise_from), self.grace_until)

    def duration(self, audio_bytes: int) -> int:
        return audio_bytes * 500_000 // self.sample_rate

    def audio_bytes(self, ms: int) -> int:
        return ms * self.sample_rate // 1000 * 2


def initial_state(start: SessionStarted) -> State:
    """The state before any input, `start` itself included."""
    policy = read_policy(start.policy)
    first_output_ms = min(policy.chat_ms, policy.search_ms, policy.action_ms, policy.waiting_ms)
    return State(
        policy=policy,
        max_queued=policy.max_queued_ms * start.sample_rate // 500,
        service_wait=min(first_output_ms, policy.stalled_ms, policy.tts_ms) * MS,
        traits=start.traits,
        sample_rate=start.sample_rate,
        llms=start.llms,
        voices=start.voices,
        read_only={tool.name: tool.read_only for tool in start.tools},
        imported=start.imported,
    )
