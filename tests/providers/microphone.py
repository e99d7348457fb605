import asyncio

from orchestrator.testing.voice import voice

RATE = 16_000
FRAME_MS = 20
FRAME_BYTES = 2 * RATE * FRAME_MS // 1000


def quiet(ms):
    return bytes(2 * RATE * ms // 1000)


def sound(ms):
    return voice(1, ms, RATE)


def frames(pcm):
    return [pcm[at : at + FRAME_BYTES] for at in range(0, len(pcm), FRAME_BYTES)]


async def speak(session, *pieces):
    """Feed the microphone at the pace of speech."""
    for frame in frames(b"".join(pieces)):
        await asyncio.sleep(FRAME_MS / 1000)
        session.hear(frame)
