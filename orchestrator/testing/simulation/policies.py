"""The policy of a simulated call."""

from random import Random
from typing import Any, get_args

from orchestrator.core.policy import Policy
from turn_events.base import Failure, Route

# A short wait for a service is still longer than a simulated one takes when it has no fault.
_CHOICES: dict[str, tuple[int | str, ...]] = {
    "quiet_ms": (1500, 2500),
    "silent_ms": (3000, 9000),
    "reply_ms": (4000,),
    "chat_ms": (3500, 20_000),
    "search_ms": (3500,),
    "action_ms": (3500,),
    "waiting_ms": (300, 1000, 10_000),
    "stalled_ms": (2000, 12_000),
    "tts_ms": (700, 12_000),
    "tool_ms": (500, 2000),
    "hang_up_ms": (300, 2000),
    "endpoint_ms": (0, 100, 1500),
    "final_wait_ms": (3500,),
    "no_words_ms": (300, 4000),
    "late_final_ms": (0, 5000),
    "mic_stall_ms": (600, 2500),
    "idle_ms": (1000, 4000),
    "idle_prompts": (0, 1, 3),
    "idle_hang_up": (True,),
    "noise_ms": (1500,),
    "finish_ms": (0, 400),
    "go_aheads": (0, 1),
    "playback_check_ms": (200, 2500),
    "confirm_ms": (0, 2000),
    "action_expiry_ms": (2000, 8000),
    "retries": (0, 3),
    "reconnects": (0, 1),
    "tool_rounds": (0, 1, 1),
    "max_turns": (8,),
    "max_queued_ms": (900,),
    "max_reply_chars": (24,),
    **{f"on_{failure}": get_args(Route) for failure in get_args(Failure)},
}


def random_policy(random: Random, **fixed: Any) -> Policy:
    """Half of all calls keep the defaults. In the others, about a third of the fields change."""
    share = random.choice((0, 0.35))
    changed = {name: random.choice(it) for name, it in _CHOICES.items() if random.random() < share}
    return Policy(**{**changed, **fixed})
