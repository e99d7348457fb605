"""Faults that simulated calls meet and that are not mended. The manual lists them."""

import pytest

from orchestrator import Bot
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.voice import voice
from tests.runtime.harness import calling
from turn_events import (
    AudioChunk,
    TextChunk,
    TurnComplete,
    UserText,
)

pytestmark = pytest.mark.xfail(strict=True, raises=AssertionError)


def said_by(role, call):
    return " ".join(message.text for message in call.history if message.role == role).strip()


async def test_a_gemini_reply_with_no_audio_is_not_kept_as_heard():
    """The user's next words join a turn that awaits its turnComplete, and so does their answer."""
    async with calling(Bot(realtime=SimulatedGemini().provider())) as call:
        call.append(UserText("The weather?"))
        call.append(TextChunk("Sunny."))
        call.append(AudioChunk(19_200, 24_000), voice(1, 400))
        await call.at(3000)
        call.append(UserText("And tomorrow?"))
        await call.at(4000)
        call.append(TextChunk(" Rain."))
        call.append(TurnComplete())
        await call.at(15_000)
    assert said_by("assistant", call) == "Sunny."


async def test_a_gemini_turn_whose_turn_complete_overtook_its_transcript_takes_no_other_reply():
    """The turnComplete goes to the turn before, so the next cue's reply is taken for this one's."""
    async with calling(Bot(realtime=SimulatedGemini([Reply(ignore=True)]).provider())) as call:
        call.append(TurnComplete())
        call.append(UserText("The weather?"))
        await call.at(800)
        call.append(AudioChunk(19_200, 24_000), voice(1, 400))
        await call.at(5000)
        call.interrupt()
        call.cue("Greet them.")
        await call.at(5500)
        call.append(TextChunk("Hello."))
        call.append(AudioChunk(19_200, 24_000), voice(2, 400))
        call.append(TurnComplete())
        await call.at(9000)
    assert said_by("assistant", call) == "Hello."
