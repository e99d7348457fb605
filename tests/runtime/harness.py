"""Runs a call on the virtual clock, and then holds it to what every call must satisfy."""

import asyncio
from contextlib import asynccontextmanager

from orchestrator import Bot, Policy
from orchestrator.analysis.summary import events_of, summarize
from orchestrator.testing import pytest_helper
from orchestrator.testing.memory_log import MemoryCall
from orchestrator.testing.pytest_helper import Call
from orchestrator.testing.scripted import ScriptedLlm as Llm
from orchestrator.testing.scripted import ScriptedTts as Tts
from turn_events import masked

__all__ = ["Call", "Llm", "Tts", "assert_sound", "calling", "cascade"]


@asynccontextmanager
async def calling(bot, speaker=None, log=None, **options):
    others = asyncio.all_tasks()
    async with pytest_helper.calling(bot, speaker, log, **options) as call:
        yield call
    assert asyncio.all_tasks() <= others
    if call.stored.events:
        assert_sound(call.stored)


def assert_sound(stored):
    pytest_helper.assert_replays(stored)
    pytest_helper.assert_replays(MemoryCall([masked(event) for event in events_of(stored)]))
    ledger = summarize(stored)
    assert ledger.pending_turns == 0
    for turn in ledger.turns.values():
        assert turn.outcome is not None
        assert turn.received_bytes == turn.played_bytes + turn.dropped_bytes


def cascade(llm, tts=None, policy=None, **fields):
    return Bot(llm=llm, tts=tts or Tts(), policy=Policy(**policy or {}), **fields)
