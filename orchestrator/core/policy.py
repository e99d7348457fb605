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
    """The timings and limits of a call. Each call's log begins with the values that it used."""

    # Delivery, where output has no ids
    quiet_ms: Ms = 1200
    """Gemini: a reply is over once turnComplete has come and its audio has paused this long."""
    silent_ms: Ms = 6000
    """Gemini: how long to wait for audio when turnComplete comes before any."""
    reply_ms: Ms = 3000
    """Gemini: how long to wait for an interrupted request's reply, so as to discard it."""
    guard_ms: Ms = 200
    """Gemini: how long the next request waits after turnComplete, as old audio may follow."""

    # Deadlines of services
    chat_ms: PositiveMs = 8000
    """How long the model may take to begin a reply. After that, the request has timed out."""
    search_ms: PositiveMs = 15_000
    """Replaces `chat_ms` for a cue with `purpose="search"`."""
    action_ms: PositiveMs = 20_000
    """Replaces `chat_ms` for `purpose="action"`. Also the limit on reasoning in mid-reply."""
    waiting_ms: PositiveMs = 3000
    """How long a user who awaits an answer hears silence before "One moment, please"."""
    stalled_ms: PositiveMs = 6000
    """How long the model may send nothing in mid-reply before it has timed out."""
    tts_ms: PositiveMs = 6000
    """How long the TTS may take to send the next 100 ms of audio before it has timed out."""
    tool_ms: PositiveMs = 30_000
    """How long a tool may run before it has timed out."""
    hang_up_ms: PositiveMs = 30_000
    """How long a hang-up waits for the bot to finish speaking."""
    late_loop_ms: PositiveMs = 10
    """A timer that fires this late means that the event loop was blocked."""
    late_loop_grace_ms: PositiveMs = 100
    """After a blocked loop, deadlines wait this long so that queued input is read first."""

    # The user's turns
    barge_in: bool = True
    """Whether the user can interrupt the bot. If not, it finishes and then answers."""
    speculate: bool | None = None
    """Whether to prepare a reply during a pause. Unset: if every LLM has `acts_alone = False`."""
    endpoint_ms: Ms = 1200
    """The silence that ends the user's turn when their words give no hint. Other waits scale."""
    final_wait_ms: Ms = 2000
    """How long to wait for the ASR's final transcript before using its last partial."""
    no_words_ms: Ms = 2000
    """How long the bot stays paused after a sound for which the ASR sends no words."""
    late_final_ms: Ms = 2000
    """A final with no timestamps that comes this soon after the user's turn can still join it."""
    echo_ms: Ms = 250
    """Speech that begins this soon after the bot stops may be an echo of the bot."""
    finish_ms: Ms = 250
    """With no more than this left to say, the bot does not pause when the user speaks."""
    noise_ms: PositiveMs = 3000
    """How long, in all, sounds with no words may hold the bot up before it ignores them."""
    mic_stall_ms: PositiveMs = 1000
    """If microphone frames stop for this long in mid-speech, the speech counts as ended."""
    max_speech_ms: PositiveMs = 30_000
    """If speech goes on this long with no new words from the ASR, it counts as ended."""
    max_turn_ms: Ms = 0
    """How long the user may talk before the bot answers over them. 0 means no limit."""
    key_gap_ms: PositiveMs = 2000
    """The pause after a keypad press that ends the entry and makes it the user's turn."""
    sound_ms: Ms = 5000
    """With no voice detector, as on Gemini: how long a loud microphone may hold the bot up."""
    idle_ms: Ms = 0
    """How long nobody speaks before the bot asks "Are you still there?". 0 means never."""
    idle_prompts: Few = 2
    """How many times in a row the bot asks "Are you still there?"."""
    idle_hang_up: bool = False
    """Whether the bot says goodbye and hangs up when the last idle prompt gets no answer."""

    # Playback
    read_ahead_ms: PositiveMs = 5000
    """The TTS gets no further sentence while this much audio is waiting to be played."""
    playback_check_ms: PositiveMs = 1000
    """The session asks the speaker how much it has played at least this often."""
    speaker_stall_ms: PositiveMs = 3000
    """How long the speaker may hold audio without playing any before it has failed."""

    # Actions
    confirm_ms: Ms = 900
    """How long an action waits after a spoken yes, in case the user adds "but..."."""
    go_aheads: Few = 2
    """How often the bot asks again after an unclear answer, before the model takes over."""
    action_expiry_ms: PositiveMs = 120_000
    """How long a proposed action waits for the user's yes before it expires."""
    intent_ms: PositiveMs = 5000
    """How long the log may take to record that an action will run. If late, it does not run."""

    # Recovery
    retries: Few = 1
    """How many times a failed request is sent again to the same service."""
    reconnects: Few = 5
    """How many times in a row to try to restore a lost realtime connection. 0 means never."""
    on_timeout: Route = "retry"
    """The route to take when a service misses its deadline."""
    on_connection: Route = "retry"
    """The route to take when a service cannot be reached, or its connection is lost."""
    on_auth: Route = "person"
    """The route to take when a service refuses its key."""
    on_malformed: Route = "retry"
    """The route to take when a service's answer cannot be read."""
    on_service: Route = "retry"
    """The route to take when a service reports an error of its own."""
    on_no_audio: Route = "retry"
    """The route to take when a reply that should be spoken has no sound."""
    on_vetoed: Route = "retry"
    """The route to take when the bot's `moderate` function refuses a reply."""
    waiting_mode: bool = False
    """Whether an agent that a gate rates TEXT_ONLY is still spoken, after a waiting message."""

    # Bounds
    tool_rounds: Few = 5
    """How many rounds of tool calls one turn may make. Then the model is told to answer."""
    max_turns: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    """How many of the bot's turns may be queued or under way at once. One more fails."""
    max_queued_ms: PositiveMs = 600_000
    """How much of one turn's audio may wait to be played. With more, the turn fails."""
    max_reply_chars: Annotated[int, Meta(ge=1)] = 100_000
    """How many characters one reply may have. With more, the turn fails."""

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
