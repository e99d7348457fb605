"""Records a call in real time: PATH SESSION CHUNKS."""

import asyncio
import sys

from tests.turn_events.calls import Call
from turn_events import open_log


async def main(path, session, chunks):
    async with open_log(path) as log:
        call = Call(log, session)
        assert await call.recording.sync()
        for _ in range(int(chunks)):
            print(len(call.speak().events), flush=True)
            await asyncio.sleep(0.002)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
