"""The LLM and the TTS. A reply to a whole turn gets a voice of its own, so a caller can tell it."""

from collections.abc import Iterator, Sequence
from math import inf

import anyio
import msgspec
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from bench.phone.asr import bare, is_filler
from bench.phone.line import ANSWER_MARK, EARLY_MARK, Line, Said
from orchestrator.providers.network.messages import Json, to_json
from orchestrator.testing.cartesia import SimulatedCartesia
from orchestrator.testing.openai import ChatReply
from orchestrator.testing.servers.websocket import Close, Peer
from orchestrator.testing.voice import voice
from orchestrator.transports.twilio.stream import audioop

Piece = tuple[float, Json]
"""A request to the TTS, after the time at which it came."""

FIRST_TOKEN_MS, TOKEN_MS = 300, 16
FIRST_AUDIO_MS, WORD_MS, SPEED = 90, 120, 4
PROMPT_WORDS = 12

ANSWER = "Thank you for telling me about all of that today."
EARLY = "Let me stop you there and take a quick note. Please go on when you are ready to."
_TALK_ON = " There are a few more things that I should go through with you first." * 3
_ENDING_WORDS = 3
_TAGS = ("yeah", "yep", "yes", "ok", "okay", "right")


def reply(lines: Sequence[Line], request: Json) -> ChatReply:
    """To the caller who has last finished with these words, ask what they will answer next."""
    asked = " ".join(it["content"] for it in request["messages"] if it["role"] == "user")
    heard = [bare(word) for word in asked.split() if not is_filler(word)]
    finished = {
        line.position - end: said
        for line in lines
        for said in line.said[-1:]
        for ending, end in _endings(said)
        if heard[-len(ending) :] == ending and end <= line.position
    }
    text = EARLY
    if finished:
        said, text = finished[min(finished)], ANSWER
        said.answered_at = min(said.answered_at, anyio.current_time() + FIRST_TOKEN_MS / 1000)
        if said.following:
            prompt = " ".join(said.following.prompt.split()[-PROMPT_WORDS:])
            text += _TALK_ON * said.following.kind.endswith("barge_in")
            text += f" {prompt[0].upper()}{prompt[1:]}"
    return ChatReply(text, first_ms=FIRST_TOKEN_MS, token_ms=TOKEN_MS)


def _endings(said: Said) -> Iterator[tuple[list[str], int]]:
    """The words with which the whole turn may end, and where. A last "yeah" adds nothing."""
    words = [it for it in said.words if not is_filler(it.text)] or said.words[:]
    while words:
        yield [bare(it.text) for it in words[-_ENDING_WORDS:]], words[-1].end
        if bare(words.pop().text) not in _TAGS:
            return


class StreamingCartesia(SimulatedCartesia):
    """Speaks each piece of a context as it comes, since the peers send a reply as one context."""

    async def _converse(self, peer: Peer) -> Close:
        contexts: dict[str, MemoryObjectSendStream[Piece]] = {}
        try:
            while True:
                request = msgspec.json.decode(await peer.recv())
                if (name := request["context_id"]) not in contexts:
                    contexts[name], pieces = anyio.create_memory_object_stream[Piece](inf)
                    peer.tasks.start_soon(_speak, peer, pieces)
                contexts[name].send_nowait((anyio.current_time(), request))
                if not request.get("continue"):
                    contexts.pop(name).close()
        finally:
            for context in contexts.values():
                context.close()


async def _speak(peer: Peer, pieces: MemoryObjectReceiveStream[Piece]) -> None:
    async def send(kind: str, **fields: object) -> None:
        head = {"type": kind, "context_id": request["context_id"], "done": kind == "done"}
        await peer.send(to_json(head | {"status_code": 200 if kind == "done" else 206} | fields))

    spoken = 0
    with pieces:
        async for at, request in pieces:
            text = request.get("transcript", "").strip()
            for word in text.split():
                await anyio.sleep_until(at + FIRST_AUDIO_MS / 1000)
                await send("chunk", data=_word(text, request["output_format"]), step_time=1.0)
                if request.get("add_timestamps"):
                    start, end = ([edge * WORD_MS / 1000] for edge in (spoken, spoken + 1))
                    timed = {"words": [word], "start": start, "end": end}
                    await send("timestamps", word_timestamps=timed)
                spoken += 1
                await anyio.sleep(WORD_MS / SPEED / 1000)
        await send("done")


def _word(text: str, form: Json) -> bytes:
    pcm = voice(EARLY_MARK if text in EARLY else ANSWER_MARK, WORD_MS, form["sample_rate"])
    return audioop.lin2ulaw(pcm, 2) if form["encoding"] == "pcm_mulaw" else pcm
