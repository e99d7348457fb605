"""Loopback servers that speak as much of Anthropic's and ElevenLabs' protocols as plugins use."""

import io
import json
from base64 import b64encode
from itertools import count

import anyio
import av

from orchestrator.providers.network.messages import to_json
from orchestrator.testing.script import tokens
from orchestrator.testing.servers.http import serve_http
from orchestrator.testing.servers.websocket import SimulatedServer
from orchestrator.testing.voice import voice

KEY = "sk-Not-a-real-KEY"
WORD_MS = 200


class Anthropic:
    """Each reply is a list of texts and (tool, arguments) pairs, or (status, message, headers)."""

    def __init__(self, *replies, token_s=0.0):
        self.replies, self.token_s = replies, token_s
        self.requests = []
        self._calls = count()
        self.abandoned = anyio.Event()

    def serve(self):
        return serve_http(self._handle)

    async def _handle(self, exchange):
        if exchange.method == "GET":
            return exchange.respond_json({"data": []})
        self.requests.append(json.loads(exchange.body))
        reply = self.replies[min(len(self.requests), len(self.replies)) - 1]
        if (key := exchange.headers["x-api-key"]) != KEY:
            reply = 401, f"invalid x-api-key: {key}", {}
        if isinstance(reply, tuple):
            status, message, headers = reply
            error = {"type": "error", "error": {"type": "api_error", "message": message}}
            return exchange.respond_json(error, status, **headers)
        exchange.start(200, "text/event-stream")
        for event in self._events(reply):
            exchange.write(f"event: {event['type']}\n".encode())
            exchange.event(event)
            await anyio.sleep(self.token_s)
            if exchange.client_left.is_set():
                return self.abandoned.set()
        return exchange.finish()

    def _events(self, reply):
        usage = {"input_tokens": 20, "cache_read_input_tokens": 5, "output_tokens": 0}
        yield {"type": "message_start", "message": {"id": "msg", "content": [], "usage": usage}}
        for index, part in enumerate(reply):
            if part is None:
                yield {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
                return
            if isinstance(part, str):
                block = {"type": "text", "text": ""}
                deltas = [{"type": "text_delta", "text": it} for it in tokens(part)]
            else:
                call = f"toolu_{next(self._calls)}"
                block = {"type": "tool_use", "id": call, "name": part[0], "input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": it} for it in part[1]]
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 7}}
        yield {"type": "message_stop"}


class ElevenLabs(SimulatedServer):
    """Every word lasts `WORD_MS`, however long it is, so an estimate by letters would be wrong."""

    def __init__(self):
        super().__init__(KEY)
        self.texts = []

    def _has_key(self, handshake):
        return handshake.headers.get("xi-api-key") == KEY

    async def _converse(self, peer):
        texts = {}
        while True:
            request = json.loads(await peer.recv())
            context = request["context_id"]
            texts[context] = texts.get(context, "") + request.get("text", "")
            if request.get("close_context"):
                peer.tasks.start_soon(self._speak, peer, context, texts.pop(context).strip())

    async def _speak(self, peer, context, text):
        self.texts.append(text)
        codec, rate, *_ = peer.handshake.query["output_format"][0].split("_")
        chars, starts, lengths = [], [], []
        for number, word in enumerate(text.split()):
            chars += word + " "
            starts += [number * WORD_MS] * len(word) + [(number + 1) * WORD_MS]
            lengths += [WORD_MS] * len(word) + [0]
        pcm = voice(len(self.texts), WORD_MS * len(text.split()), int(rate))
        audio = b64encode(mp3(pcm, int(rate)) if codec == "mp3" else pcm).decode()
        timed = {"chars": chars, "charStartTimesMs": starts, "charDurationsMs": lengths}
        spoken = {"audio": audio, "alignment": timed, "normalizedAlignment": timed}
        for answer in (spoken, {"isFinal": True}):
            await peer.send(to_json({"contextId": context, **answer}))


def mp3(pcm, rate):
    frame = av.AudioFrame("s16", "mono", len(pcm) // 2)
    frame.planes[0].update(pcm)
    frame.sample_rate = rate
    with av.open(file := io.BytesIO(), "w", "mp3") as container:
        stream = container.add_stream("mp3", rate, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()
