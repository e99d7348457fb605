"""The computer's microphone."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from orchestrator.runtime.groups import first_of
from orchestrator.runtime.resampling import resampler
from orchestrator.runtime.session import Session
from orchestrator.transports.console.devices import Choice, DeviceStream, Transfer
from turn_events.inputs import SessionEnded

logger = logging.getLogger("orchestrator")

FRAME_MS = 20
# A working microphone has some noise. One that the system withholds gives zeros, and no error.
DEAD_S = 5
# The microphone's own latency, and a room's reverberation.
ECHO_S = 0.3


async def feed_microphone(
    session: Session, device: Choice = None, *, half_duplex: bool = False
) -> None:
    """Have an open session hear an input device, until the session ends or this is cancelled.

    With `half_duplex` it hears silence while the bot speaks, so no echo and no interruption.

    Raises `ConfigError` if PortAudio or the device is missing, or if it does not open in 10 s.
    Raises `ServiceError` if the device is unplugged, or does not respond for 2 s.
    """
    loop, rate = asyncio.get_running_loop(), session.bot.input_rate
    hear = framer(rate, _between_replies(session) if half_duplex else session.hear)

    def prepare(device_rate: int) -> Transfer:
        resample = resampler(device_rate, rate)

        def read(buffer: memoryview, _: float) -> None:
            with suppress(RuntimeError):  # A device that would not close outlives the loop.
                loop.call_soon_threadsafe(hear, resample(bytes(buffer)))

        return read

    stream = DeviceStream("microphone", device, rate, prepare)
    await stream.open()
    try:
        await first_of(stream.watch(), _ended(session))
    finally:
        await stream.close()


def framer(rate: int, hear: Callable[[bytes], None]) -> Callable[[bytes], None]:
    """Cuts a device's buffers, of any size, into frames. It warns once of a dead microphone."""
    size, held = 2 * (rate * FRAME_MS // 1000), bytearray()
    zeros_left = DEAD_S * 1000 // FRAME_MS

    def add(pcm: bytes) -> None:
        nonlocal zeros_left
        held.extend(pcm)
        while len(held) >= size:
            frame = bytes(held[:size])
            del held[:size]
            hear(frame)
            if zeros_left and any(frame):
                zeros_left = 0
            elif zeros_left and not (zeros_left := zeros_left - 1):
                logger.warning("the microphone gives only silence: is it muted, or not permitted?")

    return add


def _between_replies(session: Session) -> Callable[[bytes], None]:
    """It leaves `Session.mute` to the user."""
    clock = asyncio.get_running_loop().time
    deaf_until = clock()

    def hear(frame: bytes) -> None:
        nonlocal deaf_until
        if session.status().activity == "speaking":
            deaf_until = clock() + ECHO_S
        session.hear(bytes(len(frame)) if clock() < deaf_until else frame)

    return hear


async def _ended(session: Session) -> None:
    await anext(session.events(SessionEnded), None)
