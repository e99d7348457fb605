"""One process of a fleet, which takes calls in real time until its input closes: URL."""

import asyncio
import json
import os
import sys
from hashlib import sha256

from orchestrator import Session, open_log
from tests.runtime.harness import Llm, Tts, cascade
from turn_events.codec import encode

LINES = 5


class Witness:
    """A log that notes what each call appends, apart from the store."""

    def __init__(self, log):
        self.log, self.calls, self.troubles = log, {}, []
        self.keeps_audio = log.keeps_audio

    def record(self, session, on_failure):
        recording = self.log.record(session, self.troubles.append)
        keep, (events, audio) = recording.append, self.calls.setdefault(session, ([], []))

        def append(event, decisions, samples=b""):
            events.extend([event, *decisions])
            audio.extend([(event.seq, bytes(samples))] * bool(samples))
            keep(event, decisions, samples)

        recording.append = append
        return recording


def digest(events, audio):
    return sha256(encode([events, audio])).hexdigest()


async def converse(log):
    bot = cascade(Llm("Hello.", first_ms=10), Tts(first_ms=10))
    async with Session(bot, log=log) as session:
        return (await session.cue("Greet").finished()).outcome


async def take_calls(log, closing):
    while not closing.done():
        os.write(1, f"{await converse(log)}\n".encode())  # In one piece.


async def main(url):
    closing = asyncio.ensure_future(asyncio.to_thread(sys.stdin.read))
    async with open_log(url, audio=True) as log:
        witness = Witness(log)
        await asyncio.gather(*[take_calls(witness, closing) for _ in range(LINES)])
    calls = {session: digest(*call) for session, call in witness.calls.items()}
    print(json.dumps({"calls": calls, "troubles": witness.troubles}))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
