"""Every threshold of the turn rules."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from turn_events.base import Purpose, Route

DAY_MS = 86_400_000
Ms = Annotated[int, Meta(ge=0, le=DAY_MS)]
PositiveMs = Annotated[int, Meta(ge=1, le=DAY_MS)]
Few = Annotated[int, Meta(ge=0, le=100)]


class Policy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The first event of a log holds all of it."""

    # Delivery, where output has no ids
    quiet_ms: Ms = 1200
    """Silence after which a turn with turnComplete and audio has settled."""
    silent_ms: Ms = 6000
    """How long after turnComplete the first audio may come."""
    reply_ms: Ms = 3000
    """Age at which a cut turn's cue with no output counts as ignored."""
    guard_ms: Ms = 200
    """After a turnComplete: no cue goes, and a cut turn's audio may still trail."""

    # Deadlines of services
    chat_ms: PositiveMs = 8000
    """Deadline of a reply's first speakable output."""
    search_ms: PositiveMs = 15_000
    """The same, for a cue whose purpose is search."""
    action_ms: PositiveMs = 20_000
    """The same, for a cue whose purpose is action."""
    waiting_ms: PositiveMs = 3000
    """The longest silence while the user is owed something. Then they are asked to wait."""
    stalled_ms: PositiveMs = 6000
    """How long a reply that has begun may send nothing. Reasoning extends it up to `action_ms`."""
    tts_ms: PositiveMs = 6000
    """How long a TTS may take over its next 100 ms of audio."""
    tool_ms: PositiveMs = 30_000
    """Deadline of a tool's result."""
    hang_up_ms: PositiveMs = 30_000
    """How long a hang-up waits for speech to be heard."""
    late_loop_ms: PositiveMs = 10
    """Lateness of the event loop that counts as a stall."""
    late_loop_grace_ms: PositiveMs = 100
    """Time given after a stall to read what is waiting."""

    # The user's turns
    barge_in: bool = True
    """Whether the user's speech pauses and cuts the bot."""
    speculate: bool | None = None
    """Whether a reply is begun before the user's turn is over. None: if no LLM can act alone."""
    endpoint_ms: Ms = 1200
    """Silence that ends the user's turn, at even odds that they have finished."""
    final_wait_ms: Ms = 2000
    """How long a final is waited for before the last partial stands in."""
    no_words_ms: Ms = 2000
    """How long words are waited for after speech, before playback resumes."""
    late_final_ms: Ms = 2000
    """How long after a commit a final with no times may still belong to it."""
    echo_ms: Ms = 250
    """How long after playback speech may begin and still be an echo."""
    finish_ms: Ms = 250
    """Speech that begins this close to the end of the bot's turn does not pause it."""
    noise_ms: PositiveMs = 3000
    """How long in all sound with no words may keep the bot waiting."""
    mic_stall_ms: PositiveMs = 1000
    """Gap in the microphone's frames that ends the user's speech."""
    max_speech_ms: PositiveMs = 30_000
    """How long speech may go on with no words from the ASR."""
    max_turn_ms: Ms = 0
    """How long the user may talk before the bot answers over them, or 0 for no limit."""
    key_gap_ms: PositiveMs = 2000
    """Pause after which the keys that the user has pressed are a turn."""
    sound_ms: Ms = 5000
    """With no voice detector, how long a loud microphone may be speech. After that it is noise."""
    idle_ms: Ms = 0
    """Silence before an idle prompt, or 0 for none."""
    idle_prompts: Few = 2
    """Idle prompts in a row."""
    idle_hang_up: bool = False
    """Whether silence after the last idle prompt ends the call, with a goodbye."""

    # Playback
    read_ahead_ms: PositiveMs = 5000
    """Unplayed audio above which no further chunk is synthesised."""
    playback_check_ms: PositiveMs = 1000
    """Longest time between two readings of the speaker's position."""
    speaker_stall_ms: PositiveMs = 3000
    """How long the speaker may make no progress."""

    # Actions
    confirm_ms: Ms = 900
    """How long a correction is waited for after a yes."""
    go_aheads: Few = 2
    """How often an early or unclear answer is met with a short question, for one action."""
    action_expiry_ms: PositiveMs = 120_000
    """How long an action stays proposed."""
    intent_ms: PositiveMs = 5000
    """How long storing an action's intent may take."""

    # Recovery
    retries: Few = 1
    """Retries of a request, for each service."""
    reconnects: Few = 5
    """Attempts in a row to make a lost connection again."""
    on_timeout: Route = "retry"
    """The route after this failure."""
    on_connection: Route = "retry"
    """The route after this failure."""
    on_auth: Route = "person"
    """The route after this failure."""
    on_malformed: Route = "retry"
    """The route after this failure."""
    on_service: Route = "retry"
    """The route after this failure."""
    on_no_audio: Route = "retry"
    """The route after this failure."""
    on_vetoed: Route = "retry"
    """The route after this failure."""
    waiting_mode: bool = False
    """Whether a TEXT_ONLY agent is spoken, after a waiting message."""

    # Bounds
    tool_rounds: Few = 5
    """Rounds of tool calls in one turn. Then the model must answer from what it has."""
    max_turns: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    """Turns open at once. One more fails."""
    max_queued_ms: PositiveMs = 600_000
    """Unplayed audio of one turn. More fails it."""
    max_reply_chars: Annotated[int, Meta(ge=1)] = 100_000
    """Text of one turn. More fails it."""

    @property
    def longest_stall_ms(self) -> int:
        """How long a reply that keeps sending may give next to nothing to say."""
        return max(self.action_ms, self.stalled_ms)

    def first_output_ms(self, purpose: Purpose) -> int:
        """How long a turn may take to have something to say."""
        return {"chat": self.chat_ms, "search": self.search_ms, "action": self.action_ms}[purpose]


def read_policy(fields: Mapping[str, Any]) -> Policy:
    """A checked policy. Numbers and booleans may be given as text."""
    try:
        return msgspec.convert(fields, Policy, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"policy: {error}".replace("`$.", "`")) from None
