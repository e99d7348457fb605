"""Runs tools, and does for actions what the core cannot: reading words and writing to disk."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import anyio
import msgspec
from msgspec.structs import replace

from orchestrator.errors import ToolError
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.tools import ActionRecord
from orchestrator.runtime.call_config import CallConfig
from orchestrator.runtime.loggable import storable
from orchestrator.runtime.parameters import Arguments, BadArguments
from orchestrator.runtime.ports import Command, ToolAnswer
from orchestrator.runtime.tasks import Supervisor
from orchestrator.runtime.tools import Tool, Unavailable, UnknownOutcome
from orchestrator.text.consent import UnclearJudge
from orchestrator.text.messages import SAY_EXACTLY
from orchestrator.text.read_back import was_read_back
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Answer, Input
from turn_events.log.store import Recording

logger = logging.getLogger("orchestrator")

STOP_POLL_S = 0.5
JUDGE_S = 2.5
_OPEN = ("proposed", "confirmed", "running")
_TOOL_RUN = ContextVar[object]("tool run", default=None)


@dataclass
class ToolRunner:
    _session: object
    _config: CallConfig
    _ledger: Ledger
    _recording: Recording | None
    _supervisor: Supervisor
    _append: Callable[[Input], None]
    _send: Callable[[Command], None]
    _bindings: dict[tuple[str, str], int] = field(default_factory=dict)
    _checked: dict[int, tuple[Tool, Arguments]] = field(default_factory=dict)
    _reading: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    _notes: dict[int | str, str] = field(default_factory=dict)
    _judging: asyncio.Task[None] | None = None
    _runs: set[object] = field(default_factory=set)

    @property
    def in_tool(self) -> bool:
        """Whether the code that asks is part of a tool of this call that is still running."""
        return _TOOL_RUN.get() in self._runs

    def prepare(self, call: i.ToolCall) -> i.ToolCall:
        """Add what the core must know about a call's arguments without reading them."""
        call = replace(call, arguments=storable(call.arguments), name=storable(call.name))
        call.call = storable(call.call)
        call.binding = 0  # One that came with the call could name an action that had no yes.
        if self._config.bot.llm and self._id_is_in_use(call):
            call.call += f"-{call.request}"  # Some servers number calls from 0 in every reply.
        if repeat := self._as_repeat(call):
            return repeat
        tool = self._config.tools.get(call.name)
        if tool is None:
            return call
        try:
            arguments = tool.check(call.arguments)
            if tool.declaration.read_only:
                return call
            read_back = storable(tool.describe(arguments, self._config.bot.spoken_language))
        except BadArguments as error:
            return replace(call, problem=storable(str(error)))
        except Exception:
            logger.exception("the read-back of %s failed", call.name)
            return replace(call, problem="These arguments could not be read back.")
        binding = self._bind(call.name, arguments.canonical)
        self._checked[binding] = tool, arguments
        if any(_took_effect(action, binding) for action in self._ledger.tools.actions.values()):
            if (words := self._config.bot.spoken_language.read_back) is None:
                return replace(call, problem="This may already be done, and cannot be repeated.")
            read_back = words.done_before + read_back
        return replace(call, binding=binding, read_back=read_back)

    def _as_repeat(self, call: i.ToolCall) -> i.ToolCall | None:
        """An open action keeps the tool that it was proposed with, though the bot has changed."""
        action = next(reversed(self._ledger.tools.actions.values()), None)
        if action is None or action.state not in _OPEN or action.call.name != call.name:
            return None
        with suppress(BadArguments, KeyError):
            tool, proposed = self._checked[action.call.binding]
            if tool.check(call.arguments).canonical == proposed.canonical:
                return replace(call, binding=action.call.binding, read_back=action.call.read_back)
        return None

    def _id_is_in_use(self, call: i.ToolCall) -> bool:
        """Whether a result may still come for an earlier request's call with this id."""
        book = self._ledger.tools
        unsettled = (*_OPEN, "unknown")
        earlier = [action.call for action in book.actions.values() if action.state in unsettled]
        earlier += [record.call for record in book.open_calls.values()]
        return any(it.call == call.call and it.request != call.request for it in earlier)

    def rebind(self, call: i.ToolCall) -> i.ToolCall:
        """Number an earlier session's call as this one does, even if its tool has changed."""
        call = self.prepare(call)
        return (
            call if call.binding else replace(call, binding=self._bind(call.name, call.arguments))
        )

    def _bind(self, tool: str, arguments: str) -> int:
        return self._bindings.setdefault((tool, arguments), len(self._bindings) + 1)

    def take_notes(self) -> list[str]:
        """Outcomes that no open call could carry to the model."""
        notes, self._notes = list(self._notes.values()), {}
        return notes

    def _run(self, decision: d.RunTool) -> None:
        book = self._ledger.tools
        action = book.actions.get(decision.action)
        call = action.call if action else book.open_calls[decision.call].call
        key = action.key if action else f"{self._ledger.start.session}-call-{decision.seq}"
        task = self._supervisor.spawn(
            self._execute(call, self._config.tools, key, acts=action is not None)
        )
        if action is None:
            self._reading[call.call] = task

    async def _execute(
        self, call: i.ToolCall, tools: dict[str, Tool], key: str, *, acts: bool
    ) -> None:
        _TOOL_RUN.set(run := object())
        self._runs.add(run)
        try:
            # What was read back: a validator or a default may give another value the next time.
            tool, arguments = self._checked.get(call.binding) or (tools[call.name], None)
            arguments = arguments or tool.check(call.arguments)
            result = i.ToolResult(call.call, await tool.run(arguments, key, self._session))
            result.silent = tool.silent
        except ToolError as error:
            result = i.ToolResult(call.call, _error(str(error)), failed=True)
            result.unavailable = isinstance(error, Unavailable)
        except UnknownOutcome as error:
            result = i.ToolResult(call.call, _error(str(error)), True, uncertain=True)
        except Exception as error:
            logger.exception("the tool %s failed", call.name)
            # It may have raised after its side effect, as when an answer to it was lost.
            result = i.ToolResult(call.call, _error(type(error).__name__), True, uncertain=True)
        finally:
            self._runs.remove(run)  # What the result sets off is no part of the tool.
        if acts:
            self._append(result)
        elif self._reading.get(call.call) is asyncio.current_task():  # An id may be used again.
            del self._reading[call.call]
            self._append(result)

    def _answer(self, decision: d.AnswerTool) -> None:
        record = self._ledger.tools.answered[decision.call]
        if task := self._reading.pop(decision.call, None):
            task.cancel()
        call = record.call
        if decision.reason == "withdrawn":
            return
        self._notes.pop(decision.action, None)
        if decision.orphaned or decision.late:
            self._note(call.call, call, record.result)
        if not decision.orphaned:
            self._send(
                ToolAnswer(call.call, call.name, record.result, record.failed, decision.silent)
            )

    def _changed(self, decision: d.ActionChanged) -> None:
        action = self._ledger.tools.actions[decision.action]
        if decision.state == "confirmed":
            self._supervisor.spawn(self._claim(action))
        elif decision.state == "proposed":
            self._supervisor.spawn(self._watch_for_stop(action))
        elif decision.state != "running" and decision.reason != "restored" and not action.forgotten:
            self._note(action.id, action.call, action.told())

    def _note(self, about: int | str, call: i.ToolCall, result: str) -> None:
        self._notes[about] = f"[Result of the tool call {call.name}({call.arguments}): {result}]"

    async def _claim(self, action: ActionRecord) -> None:
        claim = await self._recording.claim(action.key) if self._recording else "ours"
        self._append(i.Claimed(action.id, claim))

    async def _watch_for_stop(self, action: ActionRecord) -> None:
        while self._recording and action.state == "proposed":
            if await self._recording.is_stopped(action.key):
                self._append(i.ActionControl(action.id, "stop"))
                return
            await anyio.sleep(STOP_POLL_S)

    def _question(self, decision: d.ReadBack | d.CheckReadBack) -> str:
        whole = self._ledger.tools.actions[decision.action].call.read_back
        return (decision.short and self._config.bot.message(decision.short)) or whole

    def _read_back(self, decision: d.ReadBack) -> None:
        question, start = self._question(decision), self._ledger.start
        if start.traits.speaks and not start.voices:
            cue = f"{SAY_EXACTLY}: {question}"
            self._append(i.Cue(cue, notice=decision.short, action=decision.action))
        else:
            self._append(i.Say((question,), action=decision.action))

    def _check_read_back(self, decision: d.CheckReadBack) -> None:
        said = self._ledger.turns[decision.turn].heard_text
        spoken = was_read_back(self._question(decision), said, self._config.bot.spoken_language)
        self._append(i.ReadBackChecked(decision.action, spoken))

    def _judge(self, decision: d.JudgeAnswer) -> None:
        question = self._ledger.tools.actions[decision.action].call.read_back
        words = self._ledger.users.since(decision.user_turn)
        if self._judging is not None:  # Its answer would be taken for this one's.
            self._judging.cancel()
            self._judging = None
        answer, decide = (
            self._config.bot.consent.judge(words, question),
            self._config.bot.consent.unclear,
        )
        if answer == "unclear" and decide is not None:
            work = self._ask_application(decide, decision.action, question, words)
            self._judging = self._supervisor.spawn(work)
        else:
            self._append(i.Consent(decision.action, answer))

    async def _ask_application(
        self, decide: UnclearJudge, action: int, question: str, words: str
    ) -> None:
        """A judge that fails, is late or is unsure leaves the answer unclear."""
        agreed, task = None, asyncio.current_task()
        try:
            with anyio.fail_after(JUDGE_S):
                agreed = await decide(question, words)
        except Exception:
            logger.exception("the judge of unclear answers failed")
        if self._judging is task:
            self._judging = None
            answer: Answer = "yes" if agreed is True else "no" if agreed is False else "unclear"
            self._append(i.Consent(action, answer))


TOOL_EFFECTS: dict[type[d.Decision], Callable[[ToolRunner, Any], None]] = {
    d.RunTool: ToolRunner._run,
    d.AnswerTool: ToolRunner._answer,
    d.ActionChanged: ToolRunner._changed,
    d.ReadBack: ToolRunner._read_back,
    d.CheckReadBack: ToolRunner._check_read_back,
    d.JudgeAnswer: ToolRunner._judge,
}


def _took_effect(action: ActionRecord, binding: int) -> bool:
    return action.call.binding == binding and action.state in ("executed", "unknown")


def _error(message: str) -> str:
    return msgspec.json.encode({"error": storable(message)}).decode()
