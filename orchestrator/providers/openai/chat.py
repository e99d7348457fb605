"""An LLM behind an OpenAI-compatible /chat/completions."""

from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message
from orchestrator.providers.network.messages import Json
from orchestrator.providers.openai.completion import Completion
from orchestrator.providers.openai.llm import NO_SYSTEM_TURNS, OpenAILlm
from orchestrator.providers.openai.protocol import declare
from orchestrator.providers.seeding import CUT_MARK, heard_text
from orchestrator.runtime.ports import Request

# Google's stand-in for the signature of a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class OpenAIChat(OpenAILlm):
    """An LLM behind an OpenAI-compatible `/chat/completions`. Its key is in `OPENAI_API_KEY`.

    - `model` is the server's name for the model.
    - `options` go into each request. `{"stream_options": None}` suits a server that refuses that
      field. They cannot set `model`, `messages`, `tools`, `stream` or `n`.
    - `url` is the server's base, such as `http://127.0.0.1:8080/v1`.

    One object can serve many sessions, which share its HTTP connections. Over https it opens one
    with an `OPTIONS` request when a session begins and after a reply is cancelled, so that no turn
    waits for a handshake.

    If a reply has `content` as a list of parts, as Mistral's do, the text parts are spoken.
    Gemini's thought signatures and OpenRouter's `reasoning_details` go back with their tool calls.

    Making one raises `ConfigError` for a missing key or a bad setting.

    A cue or note goes as a system message only to OpenAI's own models. Any other model, or one
    that refuses it, gets it as a marked user message.
    """

    path = "/chat/completions"
    reserved = ("messages", "tools", "stream", "n")
    quirks = {  # noqa: RUF012
        "strict_order": r"(?i)\balternat(e|ing)\b|successive user|role \W*user\W* after role"
        r"|call turn comes immediately after",
        "no_system_turns": NO_SYSTEM_TURNS,
        "tools_without_reasoning": r"(?i)tools with reasoning_effort",
        "reasoning_back": r"(?i)reasoning_content.*passed back|missing.*reasoning_content",
        "signed_calls": r"(?i)missing.*thought.signature",
    }

    def _reader(self, request: Request) -> Completion:
        return Completion(request.id)

    def _body(self, request: Request, quirks: frozenset[str]) -> Json:
        body = self.with_options(stream=True, stream_options={"include_usage": True})
        entries = [self._entry(request, it, quirks) for it in self._messages(request, quirks)]
        if "strict_order" in quirks:
            entries = _alternating(entries)
        if "reasoning_back" in quirks:  # The words are not kept, and an empty field will do.
            blank = {"reasoning_content": ""}
            entries = [it | blank if it["role"] == "assistant" else it for it in entries]
        if request.instructions:
            entries = [{"role": "system", "content": request.instructions}, *entries]
        if request.tools:
            body["tools"] = [{"type": "function", "function": declare(t)} for t in request.tools]
            if "tools_without_reasoning" in quirks and "reasoning_effort" not in self.options:
                body["reasoning_effort"] = "none"
        return body | {"messages": entries}

    def _entry(self, request: Request, message: Message, quirks: frozenset[str]) -> Json:
        text = heard_text(message)
        entry: Json = {"role": message.role, "content": text}
        if message.role == "tool":
            entry["tool_call_id"] = message.call
        calls: list[Json] = []
        for call in message.calls:
            function = {"name": call.name, "arguments": call.arguments}
            signature = dict(self._signature(request, call))
            if details := signature.pop("reasoning_details", None):
                entry["reasoning_details"] = details
            calls.append({"id": call.call, "type": "function", "function": function, **signature})
        if calls:
            entry |= {"content": text or None, "tool_calls": calls}
            if "signed_calls" in quirks:  # Gemini signs only the first of a batch.
                calls[0].setdefault("extra_content", _UNSIGNED)
        return entry

    def _explained(self, error: ServiceError, quirks: frozenset[str]) -> ServiceError:
        if "tools_without_reasoning" not in quirks or "reasoning_effort" not in str(error):
            return error
        way_out = 'use OpenAIResponses, which is provider = "openai_responses" in a bot file'
        return error.reworded(f"{error} (For tools with reasoning, {way_out}.)")


def _alternating(entries: list[Json]) -> list[Json]:
    """The history as strict servers want it.

    The user is first, no role comes twice running, and the assistant follows tools' results.
    """
    merged: list[Json] = []
    if entries and entries[0]["role"] != "user":
        merged.append({"role": "user", "content": CUT_MARK})
    for entry in entries:
        last = merged[-1]["role"] if merged else None
        if last == entry["role"] != "tool":
            texts = filter(None, (merged[-1]["content"], entry["content"]))
            merged[-1] = merged[-1] | entry | {"content": "\n".join(texts)}
        elif (last, entry["role"]) == ("tool", "user"):
            merged += {"role": "assistant", "content": CUT_MARK}, entry
        else:
            merged.append(entry)
    return merged
