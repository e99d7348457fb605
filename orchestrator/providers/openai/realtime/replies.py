"""Ties OpenAI Realtime's responses to requests, and keeps its history to what was heard."""

from itertools import count

from msgspec import Struct

from orchestrator.errors import ServiceError
from orchestrator.providers.network.messages import Meaning, remember
from orchestrator.providers.network.secrets import Scrub
from orchestrator.providers.openai.protocol import SAMPLE_RATE, Problem, cached, checked_arguments
from orchestrator.providers.openai.realtime import frames
from orchestrator.providers.openai.realtime.frames import BYTES_PER_MS, MAX_REMEMBERED, Frame
from orchestrator.runtime.ports import KeepHeard, Samples
from turn_events.base import Failure, Input
from turn_events.inputs import (
    ProviderInterrupted,
    ReplyStarted,
    RequestFailed,
    TextChunk,
    ToolCall,
    TurnComplete,
    Usage,
)

MAX_TRIES = 4
"""How often a reply is asked for, while OpenAI Realtime says that the old one is still running."""
BUSY = "conversation_already_has_active_response"

_REQUEST_KEY = "turn_request"


class _Run(Struct):
    """Audio of one item that arrived in a row. Items can overlap, and play as they arrive."""

    item: str
    bytes: int = 0


class _Reply(Struct):
    request: int
    response: str = ""
    tries: int = 0
    awaited: bool = False
    """Its `response.create` has had no answer."""
    blocked: bool = False
    """It was refused, and is asked for again once the running response is done."""
    running: bool = False
    cancelled: bool = False
    settled: bool = False
    """The server's history has been cut down to what was heard."""
    messages: dict[str, bool] = {}
    """Each spoken item, and whether all its audio has come."""
    runs: list[_Run] = []
    tools: dict[str, str] = {}
    speaking: str = ""
    bad_call: str = ""


class Replies:
    """The latest replies on the present connection."""

    def __init__(self, scrub: Scrub) -> None:
        self._scrub = scrub
        self._by_request: dict[int, _Reply] = {}
        self._by_response: dict[str | None, _Reply] = {}
        self._unasked = count(-1, -1)

    def reset(self) -> None:
        self._by_request.clear()
        self._by_response.clear()

    def ask(self, request: int) -> str:
        return _create(remember(self._by_request, request, _Reply(request), MAX_REMEMBERED))

    def cancel(self, request: int) -> list[str]:
        reply = self._by_request.get(request)
        if reply is None or reply.cancelled:
            return []
        reply.cancelled, reply.blocked = True, False
        if reply.running:
            return [frames.frame("response.cancel", response_id=reply.response)]
        return [frames.frame("response.cancel")] if reply.awaited else []

    def keep_heard(self, request: int, heard_bytes: int) -> list[str]:
        reply = self._by_request.get(request)
        if reply is None or reply.settled:
            return []
        reply.settled = True
        edits = []
        for item, (heard, received) in _heard_by_item(reply, heard_bytes).items():
            if heard < BYTES_PER_MS:
                edits.append(frames.delete(item))
            elif heard < received or not reply.messages.get(item):
                place = {"item_id": item, "content_index": 0, "audio_end_ms": heard // BYTES_PER_MS}
                edits.append(frames.frame("conversation.item.truncate", **place))
        return edits

    def truncated(self, frame: Frame) -> list[KeepHeard]:
        """What a recorded client's truncate keeps of a reply, unless that is all of it."""
        for reply in self._by_request.values():
            heard, left = 0, max(0, frame.audio_end_ms) * BYTES_PER_MS
            for run in reply.runs:
                is_its_item = run.item == frame.item_id
                if is_its_item and left + BYTES_PER_MS <= run.bytes:
                    return [KeepHeard(reply.request, heard + left)]
                heard, left = heard + run.bytes, left - run.bytes * is_its_item
            if reply.running and frame.item_id in reply.messages:
                return [KeepHeard(reply.request, heard)]
        return []

    def created(self, frame: Frame) -> Meaning:
        response = frame.response
        if response.id in self._by_response:
            return []
        reply = self._awaited((response.metadata or {}).get(_REQUEST_KEY))
        if reply is None:
            request = next(self._unasked)
            reply = remember(self._by_request, request, _Reply(request), MAX_REMEMBERED)
        reply.response, reply.awaited, reply.running = response.id, False, True
        remember(self._by_response, response.id, reply, MAX_REMEMBERED)
        meaning: Meaning = [ReplyStarted(reply.request)]
        if reply.cancelled:  # The first cancel may have found nothing to stop.
            meaning.append(frames.frame("response.cancel", response_id=response.id))
        return meaning

    def item_added(self, frame: Frame) -> Meaning:
        reply, item = self._of(frame.response_id), frame.item
        if item.id and item.type == "function_call":
            reply.tools[item.id] = item.name or ""
        elif item.id and item.type == "message":
            if reply.settled:
                return [frames.delete(item.id)]
            reply.messages[item.id] = False
        return []

    def audio(self, frame: Frame) -> Meaning:
        reply, pcm = self._of(frame.response_id), frames.unbase64(frame.delta)
        if not reply.runs or reply.runs[-1].item != frame.item_id:
            reply.runs.append(_Run(frame.item_id))
        reply.runs[-1].bytes += len(pcm)
        return [Samples(pcm, SAMPLE_RATE, reply.request)] if pcm else []

    def audio_done(self, frame: Frame) -> Meaning:
        reply = self._of(frame.response_id)
        reply.messages[frame.item_id] = not reply.cancelled
        return []

    def text(self, frame: Frame) -> Meaning:
        reply, text = self._of(frame.response_id), frame.delta
        if not text:
            return []
        if reply.speaking not in ("", frame.item_id) and "!" <= text[0] <= "~":
            text = " " + text  # Nothing else parts one item's last word from the next one's first.
        reply.speaking = frame.item_id
        return [TextChunk(text, reply.request)]

    def call(self, frame: Frame) -> Meaning:
        reply = self._of(frame.response_id)
        name = reply.tools.get(frame.item_id, "")
        try:
            arguments = checked_arguments(name, frame.arguments)
        except ServiceError as error:
            reply.bad_call = str(error)
            return [frames.delete(frame.item_id)]  # It would never get a result.
        return [ToolCall(frame.call_id, name, arguments, reply.request)]

    def done(self, frame: Frame) -> Meaning:
        reply, usage = self._of(frame.response.id), frame.response.usage
        reply.running = False
        meaning: Meaning = []
        if usage:
            tokens = usage.input_tokens or 0, usage.output_tokens or 0
            meaning.append(Usage(*tokens, reply.request, cached(usage.input_token_details)))
        meaning.append(self._ending(reply, frame.response))
        return meaning + [_create(each) for each in self._by_request.values() if each.blocked]

    def refused(self, problem: Problem) -> Meaning | None:
        """What an error means for the request that caused it, or `None` if none did."""
        kind, _, request = (problem.event_id or "").partition("-")
        reply = self._awaited(request if kind == "ask" else None)
        if reply is None or (kind != "ask" and problem.code != BUSY):
            return None
        reply.awaited = False
        if reply.cancelled:
            return []
        if problem.code != BUSY or reply.tries >= MAX_TRIES:
            return [self._failed(reply, problem.failure, problem.detail)]
        # The refusal can come well after the response that caused it is done.
        # Or before it is announced.
        reply.blocked = any(each.running for each in self._by_response.values()) or any(
            each.awaited and each.request < reply.request for each in self._by_request.values()
        )
        return [] if reply.blocked else [_create(reply)]

    def _ending(self, reply: _Reply, response: frames.Response) -> Input:
        status = response.status_details or frames.Status()
        if response.status == "cancelled":
            return ProviderInterrupted(reply.request)
        if response.status == "failed":
            problem = status.error or Problem()
            return self._failed(reply, problem.failure, problem.detail)
        if reply.bad_call:
            return self._failed(reply, "malformed", reply.bad_call)
        why = (status.reason or "incomplete") if response.status == "incomplete" else ""
        return TurnComplete(reply.request, why=self._scrub(why))

    def _failed(self, reply: _Reply, failure: Failure, detail: str) -> RequestFailed:
        return RequestFailed(failure, self._scrub(detail), reply.request)

    def _awaited(self, request: object) -> _Reply | None:
        """The unanswered request of this number, or without a number the oldest."""
        awaited = (reply for reply in self._by_request.values() if reply.awaited)
        return next((each for each in awaited if request in (None, str(each.request))), None)

    def _of(self, response: str | None) -> _Reply:
        return self._by_response.get(response) or _Reply(0)


def _create(reply: _Reply) -> str:
    reply.tries += 1
    reply.awaited, reply.blocked = True, False
    response = {"metadata": {_REQUEST_KEY: str(reply.request)}}
    return frames.frame("response.create", event_id=f"ask-{reply.request}", response=response)


def _heard_by_item(reply: _Reply, heard_bytes: int) -> dict[str, tuple[int, int]]:
    """The bytes heard and the bytes received of each spoken item."""
    items = dict.fromkeys(reply.messages, (0, 0))
    for run in reply.runs:
        heard, received = items.get(run.item, (0, 0))
        share = min(run.bytes, heard_bytes)
        items[run.item] = heard + share, received + run.bytes
        heard_bytes -= share
    return items
