"""How much of a long call its LLM is shown, and what it is told of the rest."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import anyio

from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message, last_turn_start, size_of, with_short_results
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.tools import ActionRecord
from orchestrator.runtime.call_config import CallConfig
from orchestrator.runtime.loggable import countable, diagnose, storable
from orchestrator.runtime.ports import Llm, Request, Tagged
from orchestrator.runtime.tasks import Supervisor, close_stream
from orchestrator.text.messages import EARLIER_ACTIONS, SUMMARIZE, SUMMARY
from orchestrator.text.reasoning import ReasoningFilter
from turn_events.base import Input
from turn_events.inputs import LeftOut, Summarized, Usage

# Shares of `history_chars`. The start moves seldom and far: each move costs a server its cache.
KEPT = 0.5
SUMMARY_DUE = 0.85
LONGEST_SUMMARY = 0.25
SUMMARY_S = 60
_RESULT_CHARS = 300
_SPEAKERS = {"user": "User", "assistant": "Assistant", "tool": "Tool", "system": "Application"}


@dataclass
class Memory:
    """Its work for a request depends on what is shown, and not on the length of the call."""

    _config: CallConfig
    _ledger: Ledger
    _supervisor: Supervisor
    _submit: Callable[[Input], None]
    _left_out: int = 0
    _tried_at: int | None = None
    """The start for which a summary was last asked, so that one that fails is not asked again."""
    _summarizing: asyncio.Task[None] | None = None

    def forget(self) -> None:
        """The user has deleted the history."""
        if self._summarizing:
            self._summarizing.cancel()
        self._left_out, self._tried_at, self._summarizing = 0, None, None

    def recent(self) -> list[Message]:
        """Whole turns that fit `history_chars`, and the last one whatever its size."""
        bot, history = self._config.bot, self._ledger.history
        start = max(self._left_out, history.summary.messages if history.summary else 0)
        messages, room = history.messages(start), bot.history_chars
        if room is None or size_of(messages) <= room * SUMMARY_DUE:
            return messages
        short = with_short_results(messages, room * KEPT)
        cut = _start_within(short, room * KEPT)
        if bot.summarizer and cut and size_of(short) > room * SUMMARY_DUE:
            self._begin_summary(bot.summarizer, start, start + cut, room)
        if size_of(messages) <= room:
            return messages
        if size_of(short) <= room:
            cut = 0
        elif cut:
            self._left_out = start + cut
            self._submit(LeftOut(self._left_out))
        last = last_turn_start(messages)
        return short[cut:last] + messages[last:]

    def preface(self, shown: Sequence[Message]) -> list[Message]:
        """The summary, and the actions that `shown` lacks, lest one be done twice."""
        summary = self._ledger.history.summary
        notes = [SUMMARY + summary.text] if summary else []
        calls = {(it.call, it.name, it.arguments) for message in shown for it in message.calls}
        if lacking := [
            _outcome(it)
            for it in self._ledger.tools.actions.values()
            if it.state in ("running", "executed", "unknown")
            and not it.forgotten
            and (it.call.call, it.call.name, it.call.arguments) not in calls
        ]:
            notes.append(EARLIER_ACTIONS + "\n".join(lacking))
        return [Message("system", "\n\n".join(notes))] if notes else []

    def _begin_summary(self, llm: Llm, start: int, end: int, room: int) -> None:
        if self._tried_at == start or (self._summarizing and not self._summarizing.done()):
            return
        self._tried_at = start
        ledger, earlier = self._ledger, self._ledger.history.summary
        covered = earlier.messages if earlier else 0
        # What was left out while summaries failed is made up for, within a bound.
        first = max(covered, end - room // 8)
        messages = with_short_results(ledger.history.messages(first)[: end - first], room * KEPT)
        record = "\n".join(map(_line, messages))[-2 * room :]
        request = Request(
            id=f"{ledger.start.session}-summary-{ledger.events}",
            session=f"{ledger.conversation}-summary",
            instructions=SUMMARIZE,
            messages=[
                Message("user", f"{SUMMARY}{earlier.text}\n\n{record}" if earlier else record)
            ],
        )
        work = self._summarize(llm, request, Summarized("", end), int(room * LONGEST_SUMMARY))
        self._summarizing = self._supervisor.spawn(work)

    async def _summarize(self, llm: Llm, request: Request, made: Summarized, most: int) -> None:
        try:
            with anyio.move_on_after(SUMMARY_S):
                made.text = await _answer(llm, request, made, most)
            if not made.text:
                raise ServiceError("service", f"the summarizer gave nothing within {SUMMARY_S} s")
        except Exception as error:
            made.problem = diagnose(error, "summarizer")[1]
        if asyncio.current_task() is self._summarizing:  # It may have ignored its cancellation.
            self._submit(made)


async def _answer(llm: Llm, request: Request, tokens: Summarized, most_chars: int) -> str:
    text, reasoning, stream = "", ReasoningFilter(), llm(request)
    try:
        async for piece in stream:
            if isinstance(piece, Tagged) and piece.request_id == request.id:
                piece = piece.text
            if isinstance(piece, str):
                text = (text + reasoning.feed(storable(piece)))[:most_chars]
            elif isinstance(piece, Usage):
                tokens.input_tokens = countable(piece.input_tokens)
                tokens.cached_tokens = countable(piece.cached_tokens)
                tokens.output_tokens = countable(piece.output_tokens)
    finally:
        await close_stream(stream)
    return (text + reasoning.finish())[:most_chars].strip()


def _start_within(messages: Sequence[Message], chars: float) -> int:
    """Where the latest turns that fit begin."""
    start, size = last_turn_start(messages), 0
    for at in reversed(range(len(messages))):
        if (size := size + messages[at].size) > chars:
            break
        if messages[at].is_prompt:
            start = at
    return start


def _outcome(action: ActionRecord) -> str:
    told = action.told()
    told = told if len(told) <= _RESULT_CHARS else f"{told[:_RESULT_CHARS]}…"
    return f"{action.call.name}({action.call.arguments}): {told}"


def _line(message: Message) -> str:
    calls = (f"[calls {call.name}({call.arguments})]" for call in message.calls)
    return " ".join((f"{_SPEAKERS[message.role]}:", *message.text.split(), *calls))
