"""Real a2a-sdk servers with scripted agents, and ways to talk to any agent."""

import asyncio
import uuid
from contextlib import asynccontextmanager

from a2a.helpers.proto_helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part, TaskState
from starlette.applications import Starlette

from orchestrator import Message, Request
from orchestrator.gates.readiness import PROMPT
from orchestrator.transports.serving import listen, serve_asgi

PIECES = ["Hello there. ", "How can ", "I help?"]
ANSWER = "".join(PIECES)


def is_probe(text):
    return text.startswith(PROMPT[:20])


class Task(TaskUpdater):
    async def stream(self, pieces=PIECES, first=0.1, gap=0.1):
        for number, piece in enumerate(pieces):
            await asyncio.sleep(gap if number else first)
            await self.add_artifact([Part(text=piece)], "answer", append=bool(number))

    def message(self, text):
        return self.new_agent_message([Part(text=text)])

    async def working(self, text):
        await self.update_status(TaskState.TASK_STATE_WORKING, self.message(text))


async def incremental(task, text):
    await task.stream()


async def final_only(task, text):
    await task.stream([ANSWER], first=0.3)


class SdkAgent(AgentExecutor):
    """`script` gets a task that is working, which is completed unless the script returns True."""

    def __init__(self, script=incremental, *, version="1.0", streaming=True):
        self.script, self.version, self.streaming = script, version, streaming
        self.requests = []
        self.cancelled = []

    @property
    def heard(self):
        return [it.get_user_input() for it in self.requests if not is_probe(it.get_user_input())]

    async def execute(self, context, queue):
        self.requests.append(context)
        if context.current_task is None:
            await queue.enqueue_event(new_task_from_user_message(context.message))
        task = Task(queue, context.task_id, context.context_id)
        await task.start_work()
        if not await self.script(task, context.get_user_input()):
            await task.complete()

    async def cancel(self, context, queue):
        text = next(it.get_user_input() for it in self.requests if it.task_id == context.task_id)
        if not is_probe(text):
            self.cancelled.append(text)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()

    @asynccontextmanager
    async def serve(self):
        listener = listen("127.0.0.1", 0)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/rpc"
        card = AgentCard(
            name="demo",
            description="A scripted agent",
            version="1",
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[AgentSkill(id="chat", name="chat", description="chat", tags=["test"])],
            capabilities=AgentCapabilities(streaming=self.streaming),
            supported_interfaces=[
                AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=self.version)
            ],
        )
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), card)
        rpc = create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=self.version == "0.3")
        app = Starlette(routes=[*create_agent_card_routes(card), *rpc])
        try:
            async with serve_asgi(app, listener) as base:
                yield base
        finally:
            await handler.aclose()


def request(text="hi", session=None):
    session = session or uuid.uuid4().hex
    number = uuid.uuid4().int % 10**9
    return Request(
        id=f"{session}-{number}", session=session, instructions="", messages=[Message("user", text)]
    )


async def say(llm, text="hi", session=None):
    return "".join([it async for it in llm(request(text, session)) if isinstance(it, str)])


def logged(log, kind):
    return [
        event for call in log.calls.values() for event in call.events if isinstance(event, kind)
    ]
