"""Users' code sees the context variables of its own call, whoever sets it off."""

import asyncio
import threading
from contextvars import Context, ContextVar

import pytest

from orchestrator import Bot, Session, tool
from turn_events import ToolCall

customer = ContextVar("customer", default="nobody")


def directly(act, *args):
    act(*args)


def from_a_thread(act, *args):
    thread = threading.Thread(target=act, args=args)
    thread.start()
    thread.join()


@pytest.mark.parametrize("through", [directly, from_a_thread])
async def test_a_shared_task_lends_its_context_to_no_call(through):
    seen = []

    def note(who):
        seen.append((who, customer.get()))

    @tool(read_back=lambda: note("read_back") or "Pay?")
    async def pay():
        note("tool")
        customer.set("only the tool's own")

    async def llm(request):
        note("llm")
        yield ToolCall("c", "pay", "{}") if len(request.messages) == 1 else "Done."

    async def tts(text):
        note("tts")
        yield bytes(4800)

    async def enter(name):
        customer.set(name)
        return await Session(Bot(llm=llm, tts=tts, tools=[pay])).__aenter__()

    sessions = {name: await asyncio.create_task(enter(name), context=Context()) for name in "ab"}
    customer.set("operator")
    for name, session in sessions.items():
        seen.clear()
        through(session.user_said, "Pay")
        await asyncio.sleep(2)
        through(session.confirm, 1)
        await asyncio.sleep(2)
        await session.__aexit__(None, None, None)
        assert set(seen) == {(who, name) for who in ("llm", "tts", "read_back", "tool")}
    assert customer.get() == "operator"
