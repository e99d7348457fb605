"""Every threshold of the turn rules."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from turn_events.base import Route

DAY_MS = 86_400_000
Ms = Annotated[int, Meta(ge=0, le=DAY_MS)]
PositiveMs = Annotated[int, Meta(ge=1, le=DAY_MS)]
Few = Annotated[int, Meta(ge=0, le=100)]


class Policy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The first event of a log holds all of it. `docs/policy.md` explains each field."""

    # Delivery, where output has no ids
    quiet_ms: Ms = 1200
    silent_ms: Ms = 6000
    reply_ms: Ms = 3000
    guard_ms: Ms = 200

    # Deadlines of services
    chat_ms: PositiveMs = 8000
    search_ms: PositiveMs = 15_000
    action_ms: PositiveMs = 20_000
    waiting_ms: PositiveMs = 3000
    stalled_ms: PositiveMs = 6000
    tts_ms: PositiveMs = 6000
    tool_ms: PositiveMs = 30_000
    hang_up_ms: PositiveMs = 30_000
    late_loop_ms: PositiveMs = 10
    late_loop_grace_ms: PositiveMs = 100

    # The user's turns
    barge_in: bool = True
    speculate: bool = False
    endpoint_ms: Ms = 500
    final_wait_ms: Ms = 2000
    no_words_ms: Ms = 2000
    late_final_ms: Ms = 2000
    echo_ms: Ms = 250
    mic_stall_ms: PositiveMs = 1000
    max_speech_ms: PositiveMs = 30_000
    idle_ms: Ms = 0
    idle_prompts: Few = 2

    # Playback
    read_ahead_ms: PositiveMs = 5000
    playback_check_ms: PositiveMs = 1000
    speaker_stall_ms: PositiveMs = 3000

    # Actions
    confirm_ms: Ms = 600
    action_expiry_ms: PositiveMs = 120_000
    intent_ms: PositiveMs = 5000

    # Recovery
    retries: Few = 1
    reconnects: Few = 5
    on_timeout: Route = "retry"
    on_connection: Route = "retry"
    on_auth: Route = "person"
    on_malformed: Route = "retry"
    on_service: Route = "retry"
    on_no_audio: Route = "retry"
    on_vetoed: Route = "retry"
    waiting_mode: bool = False

    # Bounds
    tool_rounds: Few = 5
    max_turns: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    max_queued_ms: PositiveMs = 600_000
    max_reply_chars: Annotated[int, Meta(ge=1)] = 100_000


def read_policy(fields: Mapping[str, Any]) -> Policy:
    """A checked policy. Numbers and booleans may be given as text."""
    try:
        return msgspec.convert(fields, Policy, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"policy: {error}".replace("`$.", "`")) from None
