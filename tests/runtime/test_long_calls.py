"""What only shows in a call that goes on: memory that grows, and a microphone that pauses."""

import asyncio

import pytest

from bench.workers import long_call
from orchestrator import Bot, Session, open_log, open_session
from orchestrator.analysis.heard_audio import clips
from orchestrator.testing.voice import voice


@pytest.mark.parametrize("kind", long_call.KINDS)
def test_memory_is_flat_but_for_the_history(kind, tmp_path, monkeypatch):
    """The first stretch fills the tables of recent requests."""
    monkeypatch.setattr(long_call, "FRAME_MS", 1000)
    monkeypatch.setattr("orchestrator.core.tools.calls.REMEMBERED_CALLS", 16)
    _, early, late = long_call.stretches(kind, tmp_path / "calls.db", 20, 3)
    assert late.history_bytes > early.history_bytes * 1.4
    assert late.held_bytes < early.held_bytes + 3000
    assert late.held_references < early.held_references + 10


@pytest.mark.parametrize("resumes", [True, False])
async def test_audio_before_a_pause_of_the_microphone_keeps_its_place(tmp_path, resumes):
    async def speak():
        for _ in range(10):
            await asyncio.sleep(0.02)
            session.hear(voice(1, 20, 16_000))

    db = tmp_path / "calls.db"
    async with open_log(db, audio=True) as log, Session(Bot(), log=log) as session:
        await speak()
        await asyncio.sleep(5)
        if resumes:
            await speak()
    heard = [ms for clip in clips(open_session(db)) for ms in range(clip.at // 16, clip.end // 16)]
    assert heard == [*range(200), *(range(5200, 5400) if resumes else ())]
