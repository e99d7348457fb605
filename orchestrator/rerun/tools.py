"""Tools that answer from the recording. No function of a real tool is ever called."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import anyio
import msgspec

from orchestrator.errors import ToolError
from orchestrator.gates.regression.stand_ins import StandIn, check_required
from orchestrator.rerun.doings import ToolRun
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.parameters import Arguments, canonical
from orchestrator.runtime.session import Session
from orchestrator.runtime.tools import Tool, Unavailable, UnknownOutcome
from orchestrator.text.language import Language
from turn_events import inputs as i
from turn_events.base import Input

NO_ANSWER = "The recording has no answer to this call."
# A tool that never answered is given this much longer, so that its deadline passes first.
GRACE_S = 1

Perform = Callable[[Session, Input], Awaitable[None]]


class SameArguments:
    """Tells calls that would do the same. `ignored` has names such as "search.query"."""

    def __init__(self, tools: Mapping[str, Tool], ignored: Iterable[str]) -> None:
        self._tools, self._ignored = tools, set(ignored)
        self._keys: dict[tuple[str, str], str] = {}

    def key(self, name: str, arguments: str) -> str:
        """The arguments as JSON in one form, with the defaults of today's tool."""
        if (name, arguments) not in self._keys:
            self._keys[name, arguments] = self._worked_out(name, arguments)
        return self._keys[name, arguments]

    def _worked_out(self, name: str, arguments: str) -> str:
        with suppress(Exception):  # Today's tool may be gone, or refuse them.
            arguments = self._tools[name].check(arguments).canonical
        try:
            values = msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any])
            return canonical(
                {k: v for k, v in values.items() if f"{name}.{k}" not in self._ignored}
            )
        except (ValueError, msgspec.DecodeError, RecursionError):
            return arguments


class RecordedTools:
    """One call's tools. `perform` does what a recorded tool did with its session."""

    perform: Perform

    def __init__(
        self, runs: Sequence[ToolRun], calls: Sequence[i.ToolCall], same: SameArguments
    ) -> None:
        self.unanswered: set[tuple[str, str]] = set()
        self._same = same
        self._runs: dict[tuple[str, str], list[ToolRun]] = {}
        for run in runs:
            self._runs.setdefault(self._key(run.call.name, run.call.arguments), []).append(run)
        self._read_backs = {self._key(it.name, it.arguments): it.read_back for it in calls}

    def standing_in(self, bot: Bot) -> list[Tool]:
        return [_RecordedTool(self, it.declaration, it) for it in bot.tools_by_name.values()]

    def as_declared(self, declaration: i.ToolDeclaration) -> Tool:
        """A tool that only the recording knows."""
        return _RecordedTool(self, declaration, None)

    def read_back(self, name: str, arguments: Arguments) -> str:
        return self._read_backs.get(self._key(name, arguments.canonical), "")

    def next_run(self, name: str, arguments: Arguments) -> ToolRun | None:
        """Calls that are the same get their answers in order, and then the last one again."""
        runs = self._runs.get(key := self._key(name, arguments.canonical))
        if not runs:
            self.unanswered.add(key)
            return None
        return runs.pop(0) if len(runs) > 1 else runs[0]

    def _key(self, name: str, arguments: str) -> tuple[str, str]:
        return name, self._same.key(name, arguments)


class _RecordedTool(StandIn):
    """Today's tool, if there is one, still checks the arguments and words the read-back."""

    def __init__(
        self, recorded: RecordedTools, declaration: i.ToolDeclaration, today: Tool | None
    ) -> None:
        super().__init__(declaration, today.check if today else check_required([]))
        self._recorded, self._today = recorded, today
        self.silent = bool(today and today.silent)

    def describe(self, arguments: Arguments, language: str | Language) -> str:
        if self._today:
            return self._today.describe(arguments, language)
        self._names = list(arguments.values)
        recorded = self._recorded.read_back(self.name, arguments)
        return recorded or super().describe(arguments, language)

    async def run(self, arguments: Arguments, idempotency_key: str, session: object = None) -> str:
        if (run := self._recorded.next_run(self.name, arguments)) is None:
            raise ToolError(NO_ANSWER)
        for wait, deed in run.deeds:
            await anyio.sleep(wait / 1e6)
            await self._recorded.perform(cast(Session, session), deed)
        if run.result is None:
            await anyio.sleep(run.last_wait / 1e6 + GRACE_S)
            raise ToolError(NO_ANSWER)
        await anyio.sleep(run.last_wait / 1e6)
        if run.result.failed:
            refusal = Unavailable if run.result.unavailable else ToolError
            raise (UnknownOutcome if run.result.uncertain else refusal)(_error(run.result))
        self.silent = self.silent if self._today else run.result.silent
        return run.result.result


def _error(result: i.ToolResult) -> str:
    try:
        return msgspec.json.decode(result.result, type=dict[str, str])["error"]
    except (msgspec.DecodeError, KeyError):  # An application's own form.
        return result.result
