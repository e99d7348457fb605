"""Calls on a real Pipecat pipeline. It runs in Pipecat's venv."""

import asyncio

from pipecat.frames import frames
from pipecat.metrics.metrics import LLMTokenUsage, LLMUsageMetricsData

from bench.harness.call import Reply
from bench.peers.pipecat import Model, PipecatPeer, Voice, host
from tests.integrations import scenes
from tests.integrations.scenes import SENTENCE_BYTES, ask, heard, new_call


def play(scene, db):
    host(db)
    return scenes.run(globals()[scene](db))


async def begin(db, call, **services):
    peer = PipecatPeer(call, **services)
    peer.record(db)
    await peer.start()
    return peer


async def end(call, peer):
    await peer.worker.queue_frame(frames.EndFrame())
    await peer.running
    return call


async def healthy(db):
    call = new_call()
    peer = await begin(db, call)
    await scenes.converse(call, peer)
    return await end(call, peer)


class Caller(Model):
    """Looks the order up before it answers."""

    async def _reply(self, messages):
        if messages[-1]["role"] != "user":
            await super()._reply(messages)
            return
        await self.push_frame(frames.LLMFullResponseStartFrame())
        tokens = LLMTokenUsage(prompt_tokens=12, completion_tokens=3, total_tokens=15)
        await self.push_frame(
            frames.MetricsFrame([LLMUsageMetricsData(processor=self.name, value=tokens)])
        )
        tool = frames.FunctionCallFromLLM("find_order", "c1", {"number": 1}, self.context)
        await self.run_function_calls([tool])
        await self.push_frame(frames.LLMFullResponseEndFrame())

    async def process_frame(self, frame, direction):
        if isinstance(frame, frames.LLMContextFrame):
            self.context = frame.context
        await super().process_frame(frame, direction)


async def greeting_and_tool(db):
    async def find_order(params):
        await params.result_callback({"day": "Tuesday"})

    call = new_call()
    model = Caller(call)
    model.register_function("find_order", find_order)
    peer = await begin(db, call, model=model)
    greeting = call.replies[9] = Reply()
    await peer.worker.queue_frame(frames.TTSSpeakFrame("Welcome to shop number 9"))
    await heard(greeting, SENTENCE_BYTES // 2)
    await asyncio.sleep(0.5)
    await heard(await ask(call, peer, 1))
    return await end(call, peer)


async def two_greetings_with_silence(db):
    """The silence after each belongs to no TTS context."""
    call = new_call()
    voice = Voice(call)
    voice._push_silence_after_stop, voice._silence_time_s = True, 0.2
    peer = await begin(db, call, voice=voice)
    greetings = call.replies[9] = Reply()
    texts = "Welcome to shop number 9", "Press 9 for some help"
    await peer.worker.queue_frames([frames.TTSSpeakFrame(text) for text in texts])
    await heard(greetings, SENTENCE_BYTES)
    return await end(call, peer)


class Korean(scenes.Services):
    async def llm(self, asked):
        for word in ["주문", "1", "입니다.", "화요일", "1", "입니다."]:
            yield f" {word}"


async def korean(db):
    call = new_call(Korean)
    peer = await begin(db, call)
    await heard(await ask(call, peer, 1), 1)
    return await end(call, peer)


class Refused(Model):
    async def _reply(self, messages):
        await self.push_frame(frames.LLMFullResponseStartFrame())
        await self.push_error("key secret", exception=PermissionError("key secret"))
        await self.push_frame(frames.LLMFullResponseEndFrame())


async def failing_llm(db):
    call = new_call()
    peer = await begin(db, call, model=Refused(call))
    await ask(call, peer, 1)
    await asyncio.sleep(1)
    return await end(call, peer)


async def deaf_tts(db):
    call = new_call()
    voice = Voice(call)
    contexts = []
    voice.add_event_handler("on_tts_request", lambda _, context, text: contexts.append(context))
    peer = await begin(db, call, voice=voice)
    reply = await ask(call, peer, 2)
    await heard(reply, SENTENCE_BYTES // 2)
    await scenes.speak(peer)
    # Like a service on a socket, it sends one more sentence after the interruption.
    before = reply.bytes
    async for frame in voice.run_tts(
        "Answer 2 is that your order will arrive on Tuesday.", contexts[0]
    ):
        await voice.push_frame(frame)
    await heard(reply, before + SENTENCE_BYTES)
    return await end(call, peer)


async def deaf_llm(db):
    call = new_call(scenes.DeafLlm)
    peer = await begin(db, call)
    reply = await ask(call, peer, 2)
    await heard(reply, SENTENCE_BYTES // 2)
    await ask(call, peer, 3)
    await heard(reply, 4 * SENTENCE_BYTES)
    await asyncio.sleep(5)
    await peer.recorder.aclose()  # The pipeline itself cannot be stopped.
    return call
