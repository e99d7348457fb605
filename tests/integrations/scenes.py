"""What the scripted bots of both frameworks share. It runs in their venvs."""

import asyncio
from contextlib import suppress

from bench.harness.call import Call, Reply
from bench.harness.workload import Workload, question

PATIENCE_S = 60
SENTENCE_BYTES = 32 * 1920


class Services(Workload):
    """A reply of four sentences, or of one for a question with an odd number."""

    async def llm(self, asked):
        turn = int(asked.split()[-2])
        words = f"Answer {turn} is that your order will arrive on Tuesday.".split()
        for number, word in enumerate(words * (1 if turn % 2 else 4)):
            yield f" {word}" if number else word
            await self.llm_gap(turn)

    async def llm_gap(self, turn):
        await asyncio.sleep(self.token_gap_s)


class DeafLlm(Services):
    """Its second reply takes 10 s, and goes on through any cancellation."""

    async def llm_gap(self, turn):
        if turn == 2:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.25)


class DeafTts(Services):
    """A sentence of its second reply takes 8 s, and goes on through any cancellation."""

    async def tts(self, text):
        async for chunk in super().tts(text):
            yield chunk
            if chunk[0] == 2:
                with suppress(asyncio.CancelledError):
                    await asyncio.sleep(0.25)


def new_call(services=Services):
    return Call(services([[]], 0, 0, token_gap_s=0.002, chunk_gap_s=0.002), 0)


async def until(condition):
    async with asyncio.timeout(PATIENCE_S):
        while not condition():
            await asyncio.sleep(0.005)


async def speak(peer, seconds=0.5):
    await peer.speech_started()
    await peer.partial("Where is")
    await asyncio.sleep(seconds)


async def ask(call, peer, turn, seconds=0.5):
    reply = call.replies[turn] = Reply()
    await speak(peer, seconds)
    await peer.final(question(turn))
    return reply


async def heard(reply, size=SENTENCE_BYTES):
    await until(lambda: reply.bytes >= size)


async def converse(call, peer):
    """A whole reply, one that is barged in on, and another whole one."""
    await heard(await ask(call, peer, 1))
    await asyncio.sleep(0.5)
    await heard(await ask(call, peer, 2), SENTENCE_BYTES // 2)
    await heard(await ask(call, peer, 3))
    await asyncio.sleep(0.5)


def run(scene):
    """Gives the bytes of each reply that reached the speaker."""
    call = asyncio.new_event_loop().run_until_complete(scene)
    return {turn: reply.bytes for turn, reply in call.replies.items()}
