"""Keeps a call's history within what its LLM can take."""

import logging
import math
import re
from collections.abc import AsyncGenerator, Callable, Sequence
from itertools import accumulate

from msgspec.structs import replace

from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message, size_of, with_short_results
from orchestrator.runtime.ports import Llm, LlmOutput, Request
from orchestrator.runtime.retrieval import with_context
from orchestrator.runtime.tasks import close_stream

logger = logging.getLogger("orchestrator")

# No status or code says it for all servers, and a user's own LLM may raise any SDK's error.
_TOO_LONG = re.compile(
    r"(maximum|exceed\w*|than)\b[^.]{0,40}\bcontext[ _](length|window|size|limit)"
    r"|context[ _](length|window|size)[ _](\w+ ){0,2}exceeded"
    r"|(prompt|input) is too long|maximum (model|prompt) length|input token count.{0,30}exceeds"
    r"|reduce the length of the messages|HTTP 413",
    re.IGNORECASE,
)
_MARGIN = 0.75


class ContextWindow:
    """One call's use of one LLM. Its size is learnt from refusals, in characters of history.

    `preface` gives what must be said of the call besides the messages that are kept.
    """

    def __init__(
        self, llm: Llm, preface: Callable[[Sequence[Message]], list[Message]] = lambda kept: []
    ) -> None:
        self._llm, self._preface = llm, preface
        self._chars = math.inf

    async def __call__(self, request: Request) -> AsyncGenerator[LlmOutput]:
        """The LLM's reply. A history that is too long is asked again in a shorter form."""
        known, share, began = self._chars, _MARGIN, False
        kept = _latest(request.messages, known)
        while True:
            try:
                messages = [*self._preface(kept), *with_context(kept, request.context)]
                stream = self._llm(replace(request, messages=messages))
                try:
                    async for piece in stream:
                        began = True
                        yield piece
                    return
                finally:
                    await close_stream(stream)
            except Exception as error:
                final = isinstance(error, ServiceError) and error.final
                if began or final or not _TOO_LONG.search(str(error)):
                    raise
                self._chars, share = share * size_of(kept), 0.5
                refused, kept = kept, _latest(request.messages, self._chars)
                if size_of(kept) >= size_of(refused):
                    self._chars = known  # The last turn is too long by itself.
                    if not request.context:
                        raise
                    logger.warning("call %s: its LLM has no room for the context", request.session)
                    request, share = replace(request, context=""), _MARGIN
                    kept = _latest(request.messages, known)
                    continue
                logger.warning(
                    "call %s outgrew its LLM's context, so long tool results are shortened and its "
                    "first %d messages are left out",
                    request.session,
                    len(request.messages) - len(kept),
                )


def _latest(history: Sequence[Message], chars: float) -> Sequence[Message]:
    """The latest turns that fit, and at least the last.

    The start moves seldom and far, since each move costs a server its cache of the prompt.
    """
    if chars == math.inf or size_of(history) <= chars:
        return history
    history = with_short_results(history, chars)
    before = [0, *accumulate(message.size for message in history)]
    turns = [at for at, message in enumerate(history) if message.is_prompt]
    start, later = 0, iter(turns)
    for turn, end in zip(turns, [*turns[1:], len(history)], strict=False):
        if before[end] - before[start] > chars:
            while start < turn and before[end] - before[start] > _MARGIN * chars:
                start = next(later)
    return history[start:]
