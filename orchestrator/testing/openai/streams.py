"""One scripted reply as the events of Chat Completions, or of the Responses API."""

from collections.abc import Iterator, Sequence
from itertools import count

from orchestrator.providers.network.messages import Json, arguments_text
from orchestrator.testing.script import ToolUse, tokens


class ChatStream:
    """`output` gives the events that go out together for each token. One of the endings follows."""

    def __init__(self, body: Json, number: int) -> None:
        self._body, self._number = body, number
        self._head = {"id": f"chat-{number}", "created": 0, "model": body.get("model", "")}
        self._head["object"] = "chat.completion.chunk"
        self._tokens, self._reason = 0, "stop"

    def output(self, reasoning: str, text: str, tools: Sequence[ToolUse]) -> Iterator[list[Json]]:
        deltas: list[Json] = [{"reasoning_content": token} for token in tokens(reasoning)]
        deltas += [{"content": token} for token in tokens(text)]
        for index, (name, arguments) in enumerate(tools):
            self._reason, whole = "tool_calls", arguments_text(arguments)
            first = {"id": f"call-{self._number}-{index}", "type": "function"}
            for fragment in (
                first | {"function": {"name": name, "arguments": whole[:2]}},
                {"function": {"arguments": whole[2:]}},
            ):
                deltas.append({"tool_calls": [{"index": index, **fragment}]})
        for self._tokens, delta in enumerate(deltas, 1):
            role = {"role": "assistant"} if self._tokens == 1 else {}
            yield [self._head | {"choices": [{"index": 0, "delta": role | delta}]}]

    def done(self) -> Iterator[Json]:
        yield self._head | {"choices": [{"index": 0, "delta": {}, "finish_reason": self._reason}]}
        if self._body.get("stream_options"):
            prompt = len(self._body["messages"])
            usage = {"prompt_tokens": prompt, "completion_tokens": self._tokens}
            usage["total_tokens"] = prompt + self._tokens
            yield self._head | {"choices": [], "usage": usage}

    def failed(self, message: str) -> Iterator[Json]:
        yield error_body(message)


class ResponseStream:
    """As `ChatStream`."""

    def __init__(self, body: Json, number: int) -> None:
        self._body, self._number = body, number
        self._sequence = count()
        self._items: list[Json] = []
        self._tokens = 0

    def output(self, reasoning: str, text: str, tools: Sequence[ToolUse]) -> Iterator[list[Json]]:
        batch = [self._response("created", status="in_progress")]
        for event in self._events(reasoning, text, tools):
            batch.append(event)
            if event["type"].endswith(".delta"):
                self._tokens += 1
                yield batch
                batch = []
        yield batch

    def done(self) -> Iterator[Json]:
        prompt = len(self._body["input"])
        usage = {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": self._tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": prompt + self._tokens,
        }
        yield self._response("completed", status="completed", usage=usage)

    def failed(self, message: str) -> Iterator[Json]:
        error = {"code": "server_error", "message": message}
        yield self._response("failed", status="failed", error=error)

    def _events(self, reasoning: str, text: str, tools: Sequence[ToolUse]) -> Iterator[Json]:
        if reasoning:
            item: Json = {"type": "reasoning", "id": f"rs_{self._number}", "summary": []}
            yield self._event("output_item.added", item=item, output_index=0)
            for token in tokens(reasoning):
                yield self._within(item, "reasoning_text.delta", content_index=0, delta=token)
            yield self._finish(item | {"encrypted_content": f"sealed-{self._number}"})
        if text:
            item = {"type": "message", "id": f"msg_{self._number}", "role": "assistant"}
            part, place = {"type": "output_text", "annotations": []}, {"content_index": 0}
            yield self._begin(item | {"content": []})
            yield self._within(item, "content_part.added", part=part | {"text": ""}, **place)
            for token in tokens(text):
                yield self._within(item, "output_text.delta", delta=token, logprobs=[], **place)
            yield self._within(item, "output_text.done", text=text, logprobs=[], **place)
            yield self._within(item, "content_part.done", part=part | {"text": text}, **place)
            yield self._finish(item | {"content": [part | {"text": text}]})
        for index, (name, arguments) in enumerate(tools):
            call, whole = f"{self._number}-{index}", arguments_text(arguments)
            item = {"type": "function_call", "id": f"fc_{call}", "call_id": f"call-{call}"}
            yield self._begin(item | {"name": name, "arguments": ""})
            for piece in (whole[:2], whole[2:]):
                yield self._within(item, "function_call_arguments.delta", delta=piece)
            yield self._within(item, "function_call_arguments.done", arguments=whole)
            yield self._finish(item | {"name": name, "arguments": whole})

    def _begin(self, item: Json) -> Json:
        begun = item | {"status": "in_progress"}
        return self._event("output_item.added", item=begun, output_index=len(self._items))

    def _within(self, item: Json, kind: str, **fields: object) -> Json:
        return self._event(kind, item_id=item["id"], output_index=len(self._items), **fields)

    def _finish(self, item: Json) -> Json:
        self._items.append(whole := item | {"status": "completed"})
        return self._event("output_item.done", item=whole, output_index=len(self._items) - 1)

    def _response(self, kind: str, **fields: object) -> Json:
        response = {
            "id": f"resp_{self._number}",
            "object": "response",
            "created_at": 0,
            "model": self._body.get("model", ""),
            "output": list(self._items),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": self._body.get("tools", []),
        }
        return self._event(kind, response=response | fields)

    def _event(self, kind: str, **fields: object) -> Json:
        return {"type": f"response.{kind}", "sequence_number": next(self._sequence), **fields}


def error_body(message: str) -> Json:
    return {"error": {"message": message, "type": "simulated_error"}}
