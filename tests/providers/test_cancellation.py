"""Each provider cleans up under a native cancellation and under anyio's, which never lets up."""

import asyncio
import threading

import anyio
import pytest

from orchestrator.providers import A2AAgent, Cartesia, Deepgram, Gemini, OpenAITranscription
from orchestrator.providers.local.loading import Worker
from orchestrator.testing.a2a import SimulatedAgent
from orchestrator.testing.cartesia import SimulatedCartesia, Speech
from orchestrator.testing.deepgram import SimulatedDeepgram
from orchestrator.testing.gemini import SimulatedGemini
from orchestrator.testing.openai import SimulatedOpenAI, Transcript
from orchestrator.testing.scripted import pause
from tests.providers.a2a.peers import request
from tests.providers.microphone import RATE, sound


async def natively(work):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(work, 1)


async def by_a_scope(work):
    with pytest.raises(TimeoutError), anyio.fail_after(1):
        await work


@pytest.fixture(params=[natively, by_a_scope])
def cancel(request):
    """Cancels its work after a second, and checks that the cancellation came out of it."""
    return request.param


class Microphone:
    rate = RATE

    async def __aiter__(self):
        yield sound(400)
        yield b""
        await anyio.sleep_forever()


async def drain(stream):
    async for _ in stream:
        pass


async def left_running(before):
    await asyncio.sleep(0.1)
    return asyncio.all_tasks() - before


async def test_a_realtime_connection_is_closed(cancel):
    async def listen(provider):
        async with provider.connect() as socket:
            await socket.recv()

    server = SimulatedGemini()
    async with server.serve() as url:
        before = asyncio.all_tasks()
        await cancel(listen(Gemini(url=url)))
        assert not await left_running(before)
        assert server.connections[0].closed_at == pytest.approx(1)


async def test_deepgram_is_told_that_the_stream_is_over(cancel):
    server = SimulatedDeepgram()
    async with server.serve() as url:
        before = asyncio.all_tasks()
        await cancel(drain(Deepgram(url=url)(Microphone())))
        assert server.controls[-1] == {"type": "CloseStream"}
        assert not await left_running(before)


async def test_an_upload_is_abandoned(cancel):
    server = SimulatedOpenAI(transcripts=[Transcript(first_ms=5000)])
    async with server.serve() as url:
        before = asyncio.all_tasks()
        await cancel(drain(OpenAITranscription("m", url=url)(Microphone())))
        assert not await left_running(before)
        assert server.uploads[0].abandoned


async def test_cartesia_is_told_to_cancel_and_its_last_user_hangs_up(cancel):
    server = SimulatedCartesia([Speech(first_ms=5000)])
    async with server.serve() as url:
        tts, before = Cartesia(voice="v", url=url), asyncio.all_tasks()
        async with tts:
            await cancel(drain(tts("One")))
            await asyncio.sleep(0.1)
            assert server.received[-1]["cancel"]
        await cancel(drain(tts("Two")))
        assert [each.closed_at is not None for each in server.connections] == [True, True]
        assert not await left_running(before)


async def test_an_agents_task_is_cancelled_before_its_client_is_left(cancel):
    async def ask(client):
        async with client:
            await drain(client(request()))

    agent = SimulatedAgent(first_ms=1100)
    async with agent.serve() as url:
        before = asyncio.all_tasks()
        await cancel(ask(A2AAgent(url).ungated))
        assert [task.cancelled for task in agent.tasks] == [True]
        assert not await left_running(before)


async def test_a_stubborn_pause_outlasts_a_cancelled_scope():
    with anyio.move_on_after(1):
        await pause(3000, stubborn=True)
    assert anyio.current_time() == pytest.approx(3)


def test_a_worker_abandons_its_job_drops_the_next_and_serves_another_loop():
    worker, began, release, ran = Worker(), threading.Event(), threading.Event(), []

    def job(name):
        ran.append(name)
        began.set()
        return release.wait(10)

    async def give_up():
        async with anyio.create_task_group() as group:
            group.start_soon(worker.run, job, "first")
            group.start_soon(worker.run, job, "second")
            await anyio.to_thread.run_sync(began.wait)
            group.cancel_scope.cancel()

    asyncio.run(give_up())
    assert ran == ["first"]
    release.set()
    assert asyncio.run(asyncio.wait_for(worker.run(job, "third"), 10))
    assert ran == ["first", "third"]
