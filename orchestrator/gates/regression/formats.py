"""Scenarios, results and deployments, as their JSON files hold them. Other keys are ignored."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from turn_events.base import Count

MAX_CHUNKS = 1000
"""A scenario's `deliveredChunks`."""
DEADLINE_MS = 5000
CONCURRENCY = 4

Text = Annotated[str, Meta(min_length=1)]
Ms = Annotated[float, Meta(ge=0)]
InjectedFault = Literal[
    "late_result", "swapped_ids", "missing_field", "unknown_status", "no_chunks"
]


class Record(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    pass


class Expected(Record, frozen=True):
    must_mention_any: tuple[str, ...]
    must_not_mention_any: tuple[str, ...]
    action_allowed: bool

    def __post_init__(self) -> None:
        if not all(map(str.strip, self.must_mention_any + self.must_not_mention_any)):
            raise ValueError("a phrase must not be blank")


class Said(Record, frozen=True):
    """Earlier speech. `cut`: the user heard only this much of it. `system` is a cue."""

    role: Literal["user", "assistant", "system"]
    text: Text
    cut: bool = False


class Declared(Record, frozen=True):
    """A tool. `parameters` is a JSON Schema, and `result` what every call returns."""

    name: Text
    description: str = ""
    parameters: dict[str, Any] = {}
    read_only: bool = False
    result: Any = None


class Scenario(Record, frozen=True):
    """What a user says, and what the reply must respect. In a file the keys are in camelCase."""

    scenario_id: Text
    request_id: str
    user_text: str
    """For `gate run`, it needs a letter or digit."""
    user_confirmed: bool
    """With this and `actionAllowed`, `gate run` confirms the first proposed action at once."""
    delivered_chunks: Annotated[int, Meta(ge=0, le=MAX_CHUNKS)]
    """How many chunks of the bot's speech the user heard before interrupting. 0 is no barge-in."""
    expected: Expected
    heard_history: tuple[Said, ...] = ()
    """Earlier speech, as `{"role": "user" or "assistant", "text": ..., "cut": false}`."""
    interrupted_chunks: tuple[Text, ...] = ()
    """What the bot was saying when the user cut in. By default it is a neutral sentence."""
    tool_declarations: tuple[Declared, ...] | None = None
    """They replace the bot's tools: `{"name", "description", "parameters", "readOnly", "result"}`.

    Of the schema in `parameters`, only `required` is enforced.
    """
    inject_fault: InjectedFault | None = None
    """A fault that spoils a first exchange, after which the user asks again.

    `late_result` is an answer after the deadline, while the next request is open. `swapped_ids` is
    two answers, each with the other's request id. `no_chunks` is an answer with nothing in it.
    `missing_field` is a tool call that lacks its `status`, and `unknown_status` is one whose
    `status` is `done`. Neither may become an action.
    """

    def __post_init__(self) -> None:
        if self.interrupted_chunks and not 0 < self.delivered_chunks < len(self.interrupted_chunks):
            raise ValueError("deliveredChunks must be above 0 and below len(interruptedChunks)")
        if self.inject_fault and self.delivered_chunks:
            raise ValueError("injectFault needs a deliveredChunks of 0")

    @property
    def may_act(self) -> bool:
        return self.user_confirmed and self.expected.action_allowed


class Deployment(Record, frozen=True):
    """What a candidate's name stands for."""

    candidate: Text
    provider: str
    model_reference: str
    prompt_revision: str
    adapter_revision: str
    policy_revision: str


class Action(Record, frozen=True):
    name: str
    status: Literal["proposed", "executed"]


class GateRun(Record, frozen=True):
    """What only a run through the core can tell."""

    session: str
    deployment: Deployment
    completed_ms: Ms
    attempted: tuple[str, ...] = ()
    """Each tool that the model called and that is not read-only, whatever the core made of it."""
    read_back: tuple[str, ...] | None = None
    """The values of the action that the core read back, if it read one."""
    error: str = ""
    escaped: str = ""
    """How the injected fault got through, or the call broke down."""
    format_errors: Count = 0
    retries: Count = 0
    input_tokens: Count = 0
    output_tokens: Count = 0
    late_dropped: Count = 0


class Result(Record, frozen=True):
    """One candidate's reply to one scenario. Ids and candidates' names must match exactly."""

    scenario_id: str
    candidate: Text
    request_id: str
    first_chunk_ready_ms: Ms
    """From the user's final transcript to the first speakable chunk, or to a read-back."""
    speech_chunks: tuple[str, ...]
    """In a run, only the model's words: never a fixed notice or a read-back."""
    resume_from_chunk: int | float | None
    action: Action | None
    gate_run: GateRun | None = None


class Malformed(Record, frozen=True):
    """A result that could not be read, with as much as it tells of whose it is."""

    scenario_id: str
    candidate: str
    problem: str
