"""Commentates on a video with Gemini Live, and never talks about a scene that is over.

    GEMINI_API_KEY=... python examples/commentator.py FRAMES [WAV]

FRAMES has a folder for each scene, with a .jpg for each second; both are taken in name order.
It plays aloud, which needs the `console` extra, or else writes what a viewer hears to WAV.
The call is recorded in commentary.db.
"""

import asyncio
import sys
from itertools import groupby
from pathlib import Path

from orchestrator import Bot, ConfigError, ServiceError, Session, WavSpeaker, open_log
from orchestrator.providers import Gemini
from orchestrator.transports import DeviceSpeaker

INSTRUCTIONS = "You commentate on a video as it plays. Say one or two lively sentences at a time."


async def commentate(session: Session, frames: list[Path]) -> None:
    for scene, pictures in groupby(frames, key=lambda frame: frame.parent.name):
        # This drops what is playing, and all that is still to arrive about the old scene.
        session.flush_scene(scene)
        cue, turn = f"A new scene begins: {scene}. Describe it.", None
        for picture in pictures:
            session.see(picture.read_bytes())
            if turn is None or (turn.record and turn.record.outcome):
                turn, cue = session.cue(cue), "Say what is happening now."
            await asyncio.sleep(1)
    await session.idle()


async def main(folder: Path, wav: Path | None = None) -> None:
    if not (frames := sorted(folder.glob("*/*.jpg"))):
        raise ConfigError(f"{folder} has no frames such as 1-kick-off/001.jpg")
    bot = Bot(instructions=INSTRUCTIONS, realtime=Gemini())
    speaker = WavSpeaker(wav) if wav else DeviceSpeaker()
    async with open_log("commentary.db") as log, Session(bot, speaker=speaker, log=log) as session:
        await commentate(session, frames)
    for message in session.history:
        if message.role == "assistant":
            print(message.text + "…" * message.cut)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    try:
        asyncio.run(main(*map(Path, sys.argv[1:])))
    except (ConfigError, ServiceError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
