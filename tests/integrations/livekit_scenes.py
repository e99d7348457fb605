"""Calls on a real LiveKit `AgentSession`. It runs in LiveKit's venv."""

import asyncio

from livekit import rtc
from livekit.agents import Agent, function_tool, llm, stt
from livekit.agents.voice import io

from bench.harness.call import Reply
from bench.peers.livekit import TURN_HANDLING, Completion, LiveKitPeer, Model, Output
from tests.integrations import scenes
from tests.integrations.scenes import SENTENCE_BYTES, ask, heard, new_call


def play(scene, db):
    return scenes.run(globals()[scene](db))


async def begin(db, peer, agent=None):
    peer.record(db)
    await peer.start(agent)
    return peer


async def end(call, peer):
    await scenes.until(lambda: peer.session.current_speech is None)
    await peer.session.aclose()
    await peer.recorder.aclose()
    return call


async def healthy(db):
    call = new_call()
    peer = await begin(db, LiveKitPeer(call))
    await scenes.converse(call, peer)
    return await end(call, peer)


class ToolCompletion(Completion):
    """Looks the order up before it answers."""

    async def _run(self):
        if self.chat_ctx.items[-1].type == "function_call_output":
            await super()._run()
            return
        tool = llm.FunctionToolCall(name="find_order", arguments='{"number":1}', call_id="c1")
        tokens = llm.CompletionUsage(prompt_tokens=12, completion_tokens=3, total_tokens=15)
        delta = llm.ChoiceDelta(role="assistant", tool_calls=[tool])
        self._event_ch.send_nowait(llm.ChatChunk(id="c", delta=delta, usage=tokens))


class Caller(Model):
    completion = ToolCompletion


class Clerk(Agent):
    async def on_enter(self):
        self.session.say("Welcome to shop number 9")

    @function_tool
    async def find_order(self, number: int):
        """Find an order."""
        return "Tuesday"

    async def llm_node(self, chat_ctx, tools, model_settings):
        """An application's own node, which gives its stream from a coroutine."""
        return Agent.default.llm_node(self, chat_ctx, tools, model_settings)


async def greeting_and_tool(db):
    call = new_call()
    greeting = call.replies[9] = Reply()
    peer = await begin(db, LiveKitPeer(call, Caller(call)), Clerk(instructions="Be brief."))
    await heard(greeting, SENTENCE_BYTES // 2)
    await asyncio.sleep(0.5)
    await heard(await ask(call, peer, 1))
    return await end(call, peer)


async def stored_greeting_and_handoff(db):
    async def stored():
        for _ in range(10):
            yield rtc.AudioFrame(b"\x09\x00" * 960, 24_000, 1, 960)

    call = new_call()
    call.replies[9] = Reply()
    peer = await begin(db, LiveKitPeer(call))
    await peer.session.say("Welcome", audio=stored())
    peer.session.update_agent(Agent(instructions="Be kind."))
    await asyncio.sleep(0.5)
    call.replies[1] = Reply()
    await peer.session.generate_reply(user_input=scenes.question(1))
    return await end(call, peer)


class PausingOutput(Output):
    def __init__(self, call):
        super().__init__(call)
        self._capabilities = io.AudioOutputCapabilities(pause=True)
        self._running = asyncio.Event()
        self._running.set()

    def pause(self):
        self._running.clear()

    def resume(self):
        self._running.set()

    async def capture_frame(self, frame):
        await self._running.wait()
        await super().capture_frame(frame)


async def pause_and_speculation(db):
    """LiveKit's defaults: a cough pauses the reply, and a reply begins before the endpoint."""
    resuming = {"resume_false_interruption": True, "false_interruption_timeout": 0.3}
    handling = TURN_HANDLING | {
        "interruption": TURN_HANDLING["interruption"] | resuming,
        "endpointing": {"min_delay": 0.3, "max_delay": 0.3},
        "preemptive_generation": {"enabled": True},
    }
    call = new_call()
    peer = LiveKitPeer(call, handling=handling)
    peer.session.output.audio = PausingOutput(call)
    await begin(db, peer)
    reply = call.replies[2] = Reply()
    await peer.speech_started()
    for words in (scenes.question(1), scenes.question(2)):
        peer.report(stt.SpeechEventType.PREFLIGHT_TRANSCRIPT, words)
        await asyncio.sleep(0.3)
    await peer.final(scenes.question(2))
    await heard(reply, SENTENCE_BYTES // 4)
    await scenes.speak(peer, 1.5)
    peer.report(stt.SpeechEventType.END_OF_SPEECH)
    await heard(reply, 4 * SENTENCE_BYTES)
    return await end(call, peer)


class Refusal(Completion):
    async def _run(self):
        raise PermissionError("key secret")


async def failing_llm(db):
    call = new_call()
    model = Model(call)
    model.completion = Refusal
    peer = await begin(db, LiveKitPeer(call, model))
    await ask(call, peer, 1)
    await asyncio.sleep(1)
    return await end(call, peer)


class BrokenNode(Agent):
    """Unlike a service, an application's own node reports no error to the session."""

    async def llm_node(self, chat_ctx, tools, model_settings):
        yield "Answer 1 is that your order will arrive on Tuesday. And"
        await asyncio.sleep(0.3)
        raise PermissionError("key secret")


async def failing_node(db):
    call = new_call()
    peer = await begin(db, LiveKitPeer(call), BrokenNode(instructions="Be brief."))
    await heard(await ask(call, peer, 1))
    return await end(call, peer)


class SlowClerk(Agent):
    @function_tool
    async def find_order(self, number: int):
        """Find an order."""
        await asyncio.sleep(1.5)
        return "Tuesday"


async def speech_during_a_tool(db):
    call = new_call()
    peer = await begin(db, LiveKitPeer(call, Caller(call)), SlowClerk(instructions="Be brief."))
    await ask(call, peer, 2)
    await asyncio.sleep(0.3)
    await heard(await ask(call, peer, 1, seconds=0.1))
    return await end(call, peer)


async def deaf_llm(db):
    call = new_call(scenes.DeafLlm)
    peer = await begin(db, LiveKitPeer(call))
    await heard(await ask(call, peer, 2), SENTENCE_BYTES // 2)
    await heard(await ask(call, peer, 3, seconds=0.1))
    return await end(call, peer)


async def deaf_tts(db):
    call = new_call(scenes.DeafTts)
    peer = await begin(db, LiveKitPeer(call))
    await heard(await ask(call, peer, 2), 1)
    await heard(await ask(call, peer, 3, seconds=0.1))
    return await end(call, peer)
