"""Real models, for the tests marked `full`. Each is fetched once, into the hub's own cache."""

import asyncio

import pytest

from orchestrator.providers import Piper, Whisper
from tests.providers.microphone import RATE


@pytest.fixture(scope="session")
def whisper():
    return Whisper(language="en")


@pytest.fixture(scope="session")
def piper():
    return Piper()


@pytest.fixture(scope="session")
def user_voice():
    """Text as PCM at the microphone's rate, in another voice than the bot's."""
    tts = Piper("en_US-john-medium", sample_rate=RATE)

    async def speak(text):
        return b"".join([piece async for piece in tts(text) if isinstance(piece, bytes)])

    return lambda text: asyncio.run(speak(text))
