"""A caller who pauses in mid-turn, on services whose delays are known."""

import asyncio
from itertools import count

from orchestrator import Bot, Policy, Session
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.scripted import ScriptedLlm, ScriptedTts
from orchestrator.testing.voice import voice
from orchestrator.text.verdicts import Listener
from turn_events import SpeechEnded, SpeechStarted, TurnEstimate, UserText

DETECTOR_MS, FINAL_MS, LLM_MS, TTS_MS = 200, 100, 300, 100
FRAME_MS, RATE = 20, 16000


def pausing_call(turns, *, report="ago", endings=False, estimate=None, **policy):
    """Each turn is a list of its pauses in ms. `report` is how the detector dates a sound's end."""
    llm = ScriptedLlm("Yes, that is a very good choice, and I will see to it.", first_ms=LLM_MS)
    policy = Policy(**{"endpoint_ms": 600, "speculate": False} | policy)
    log, numbers, heard_ms = MemoryLog(), count(), 0

    async def send(session, ms, frame=bytes(RATE * FRAME_MS // 500)):
        nonlocal heard_ms
        for _ in range(ms // FRAME_MS):
            await asyncio.sleep(FRAME_MS / 1000)
            session.hear(frame)
            heard_ms += FRAME_MS

    async def say(session, then_quiet_ms):
        session.append(SpeechStarted())
        await send(session, 1000, voice(1, FRAME_MS, RATE))
        dates = {"ago": {"ago_ms": DETECTOR_MS}, "place": {"audio_ms": heard_ms}, "nothing": {}}
        await send(session, DETECTOR_MS)
        session.append(SpeechEnded(**dates[report]))
        if estimate:
            session.append(TurnEstimate(estimate))
        await send(session, FINAL_MS)
        session.append(UserText(f"part {next(numbers)} of my order"))
        await send(session, then_quiet_ms - DETECTOR_MS - FINAL_MS)

    async def call():
        tts, listener = ScriptedTts(first_ms=TTS_MS), Listener(endings=endings)
        bot = Bot(llm=llm, tts=tts, listener=listener, policy=policy, mic_rate=RATE)
        async with Session(bot, log=log) as session:
            for pauses in turns:
                for quiet_ms in (*pauses, 8000):
                    await say(session, quiet_ms)

    run_virtual(call())
    (recorded,) = log.calls.values()
    if report == "place":  # As 0.1.0 logged it.
        for event in recorded.events:
            if isinstance(event, SpeechEnded):
                event.ago_ms = 0
    return recorded
