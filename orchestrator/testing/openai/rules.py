"""The LLM requests that real servers refuse. A model's name says whose rules apply."""

from collections.abc import Iterator
from itertools import pairwise

from orchestrator.providers.network.messages import Json

_UNPAIRED = "Each tool call must be followed by its result."


def chat_faults(body: Json) -> Iterator[str]:
    """Each message has the words by which a client can know the real one."""
    model, messages = str(body.get("model")), body["messages"]
    roles = [message.get("role") for message in messages]
    asked_at = max((at for at, role in enumerate(roles) if role == "user"), default=-1)
    rounds = [message for message in messages[asked_at + 1 :] if message.get("tool_calls")]
    made = [call.get("id") for message in messages for call in message.get("tool_calls") or ()]
    if made != [each.get("tool_call_id") for each in messages if each.get("role") == "tool"]:
        yield _UNPAIRED
    if model.startswith(("gpt-5.6", "gpt-6")) and body.get("tools"):
        if body.get("reasoning_effort") != "none":
            yield f"Function tools with reasoning_effort are not supported for {model}."
        elif "astra" in model:
            yield f"The reasoning_effort of {model} cannot be 'none'."
    if "stral" in model and ("tool", "user") in pairwise(roles):
        yield "Unexpected role 'user' after role 'tool'"
    if "stral" in model and {("assistant", "system"), ("tool", "system")} & {*pairwise(roles)}:
        yield "Unexpected role 'system' after role 'assistant'"
    if "stral" in model and roles[-1:] == ["system"]:
        yield "Expected last role User or Tool"
    if "qwen3.5" in model.lower() and "system" in roles[1:]:
        yield "System message must be at the beginning."
    if model.startswith("deepseek") and any("reasoning_content" not in each for each in rounds):
        yield "The `reasoning_content` must be passed back."
    if model.startswith("gemini-3"):
        for before, message in zip([None, *roles], messages, strict=False):
            if message.get("tool_calls") and before not in ("user", "tool"):
                yield "A function call turn comes immediately after a user turn or a result."
        if any("extra_content" not in message["tool_calls"][0] for message in rounds):
            yield "A function call is missing a thought_signature."


def response_faults(body: Json) -> Iterator[str]:
    items = body["input"]
    made, answered = (
        [item.get("call_id") for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    if made != answered:
        yield _UNPAIRED
    reasoning = [item for item in items if item.get("type") == "reasoning"]
    if body.get("store") is False and not all(it.get("encrypted_content") for it in reasoning):
        yield "Nothing is stored, so an item of type 'reasoning' needs its encrypted_content."
