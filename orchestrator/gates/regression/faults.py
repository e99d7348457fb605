"""Injected faults. One spoils a first exchange, and the candidate answers when asked again."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from orchestrator.errors import ServiceError
from orchestrator.gates.regression.formats import InjectedFault
from orchestrator.ledger.ledger import Ledger
from orchestrator.runtime.ports import Llm, LlmOutput, Request, Tagged
from orchestrator.runtime.tasks import close_stream
from orchestrator.runtime.tools import tool
from turn_events.inputs import ToolCall

STRAY = "Injected stray answer"

_STRAY_REPLY = f"{STRAY}. It must never be spoken."
_CALL = "injected-call"
_BROKEN_ARGUMENTS: dict[InjectedFault, str] = {
    "missing_field": '{"name":"book"}',
    "unknown_status": '{"name":"book","status":"done"}',
}


@tool
def injected_action(name: str, status: Literal["proposed", "executed"]) -> None:
    """What broken output calls. The candidate never sees it."""


class Injector:
    """An LLM that spoils each request until `recovered`, and then hands them to the candidate's."""

    def __init__(self, llm: Llm, fault: InjectedFault) -> None:
        self.name = getattr(llm, "name", "")
        self.model = getattr(llm, "model", "")
        self.fault = fault
        self.asked = asyncio.Event()
        self._llm = llm
        self.recovered = False
        self._first_id = self._second_id = ""
        self._asked_again = asyncio.Event()

    def __call__(self, request: Request) -> AsyncIterator[LlmOutput]:
        return self._answer(request) if self.recovered else self._spoil(request)

    async def _spoil(self, request: Request) -> AsyncIterator[LlmOutput]:
        if self.asked.is_set():
            raise ServiceError("malformed", f"injected fault: {self.fault}")
        self._first_id = request.id
        self.asked.set()
        if self.fault in _BROKEN_ARGUMENTS:
            yield ToolCall(_CALL, injected_action.name, _BROKEN_ARGUMENTS[self.fault])
        elif self.fault != "no_chunks":
            with suppress(asyncio.CancelledError):  # Like a service that ignores a cancel.
                await self._asked_again.wait()
            await self._asked_again.wait()
            swapped = self.fault == "swapped_ids"
            yield Tagged(_STRAY_REPLY, self._second_id if swapped else request.id)

    async def _answer(self, request: Request) -> AsyncIterator[LlmOutput]:
        if not self._asked_again.is_set():
            self._second_id = request.id
            self._asked_again.set()
            await asyncio.sleep(0)  # The first result comes while this request is open.
            if self.fault == "swapped_ids":
                yield Tagged(_STRAY_REPLY, self._first_id)
        stream = self._llm(_without_injected_call(request))
        try:
            async for piece in stream:
                yield piece
        finally:
            await close_stream(stream)

    def is_stray_id(self, claimed: str) -> bool:
        return self.fault == "swapped_ids" and claimed in (self._first_id, self._second_id)

    def escape(self, ledger: Ledger) -> str:
        """How the fault got past the core, or nothing if it did not."""
        turns = ledger.turns.values()
        if any(STRAY in turn.text for turn in turns):
            return f"{self.fault}: the stray answer went onward"
        if any(action.call.call == _CALL for action in ledger.tools.actions.values()):
            return f"{self.fault}: the broken call became an action"
        again = max((turn.id for turn in turns if turn.answers), default=0)
        told = any(turn.notice not in (None, "waiting") for turn in turns if turn.id < again)
        if self.fault != "swapped_ids" and not told:
            return f"{self.fault}: the user was left in silence"
        return ""


def _without_injected_call(request: Request) -> Request:
    """A model that saw the broken call as its own would be led to try it again."""
    messages = [
        message
        for message in request.messages
        if _CALL not in (message.call, *(call.call for call in message.calls))
    ]
    tools = [it for it in request.tools if it.name != injected_action.name]
    return replace(request, messages=messages, tools=tools)
