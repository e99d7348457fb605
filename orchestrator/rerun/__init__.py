"""Tests today's bot on recorded calls.

    recording ──▶ doings ──▶ script ──▶ caller ──▶ Session(today's bot) ──▶ exchanges ──▶ problems
         └──────▶ tools, voice, answers: stand-ins (`staging`) ──┘

The caller's moves wait for the bot's turns, and not for the clock, which skips every silence.
"""

from os import PathLike
from typing import Any

from orchestrator.errors import blaming
from orchestrator.providers.network.secrets import keys_optional
from orchestrator.rerun.clock import run_skipping
from orchestrator.rerun.expectations import Expect, Reply, load_expectations
from orchestrator.rerun.results import Rerun
from orchestrator.rerun.runner import rerun
from orchestrator.rerun.staging import Options
from orchestrator.runtime.bot import Bot
from turn_events import LogError, StoredSession, open_session, open_sessions

__all__ = [
    "Expect",
    "Options",
    "Reply",
    "Rerun",
    "assert_not_worse",
    "keys_optional",
    "load_expectations",
    "rerun_call",
]

Recorded = StoredSession | str | PathLike[str]


def rerun_call(call: Recorded, bot: Bot, **options: Any) -> Rerun:
    """Have the recorded caller speak to `bot`. No tool runs. `options` are those of `Options`.

    `call` is a stored call, or a log whose latest call is meant. It runs an event loop of its own,
    so call it from a plain function. Raises `ConfigError` for a call that cannot be rerun, such as
    a masked one, and `LogError` for one that cannot be read.
    """
    stored = open_session(call) if isinstance(call, str | PathLike) else call
    chosen = Options(**options)
    chosen.check(bot)
    with blaming(f"session {stored.start.session[:8]}"):
        return run_skipping(rerun(stored, bot, chosen))[0]


def assert_not_worse(calls: Recorded, bot: Bot, **options: Any) -> list[Rerun]:
    """Rerun a stored call, or every call of a log, and give the results.

    Raises `AssertionError`, which names the calls and turns, if any went worse. A log with no
    call raises `LogError`.
    """
    __tracebackhide__ = True
    every = open_sessions(calls) if isinstance(calls, str | PathLike) else [calls]
    if not (results := [rerun_call(call, bot, **options) for call in every]):
        raise LogError(f"{calls}: holds no sessions")
    if worse := [it for it in results if it.verdict == "worse"]:
        head = f"{len(worse)} of {len(results)} calls went worse"
        raise AssertionError("\n".join([head, *(line for it in worse for line in it.describe())]))
    return results
