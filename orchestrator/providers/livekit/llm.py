"""A LiveKit LLM plugin as an LLM."""

from collections.abc import AsyncGenerator, Iterator
from typing import Any

from livekit.agents import llm
from msgspec import json

from orchestrator.providers.livekit.loading import Maker
from orchestrator.providers.livekit.plugin import ONE_TRY, PluginService
from orchestrator.providers.network.messages import Json, remember
from orchestrator.providers.seeding import heard_text, with_marked_notes
from orchestrator.runtime.ports import LlmOutput, Request
from turn_events.inputs import ToolCall, ToolDeclaration, Usage

MAX_SIGNATURES = 4096
"""A LiveKit LLM's sealed reasoning is kept in memory for this many of the latest tool calls."""


class LiveKitLlm(PluginService):
    """A LiveKit LLM plugin as a bot's LLM. The plugin is told of the tools, and the session runs
    them.

    - `plugin` is a package in `livekit.plugins`, such as `"openai"`, or a class or method in one,
      such as `"deepgram.STTv2"` or `"openai.LLM.with_azure"`. In Python it may also be the class,
      or a function that makes an instance. It cannot be an instance, since a closed one could not
      serve the next call.
    - `api_key_env` names the variable whose value the plugin gets as `api_key`. Without it the
      plugin reads its vendor's variable, and sends that key to any `base_url`.
    - `language` is passed as `language`, `language_code` or `languages`, whichever the plugin
      takes. It defaults to the bot's, such as `ja`. Set it for a vendor that wants `ja-JP`.
    - Every other setting goes to the plugin.

    Each stream has a plugin instance and an HTTP session to itself, which are kept for the next
    stream and closed when the last call ends. An instance is replaced if it fails with anything but
    an HTTP error, or is given up after 2 s with no output.

    HTTP 401 and 403 fail as `auth`, and `Retry-After` is followed where the plugin keeps the
    response. Messages hide long runs of letters and digits, and the values of settings and
    variables whose names end in `key`, `token`, `secret` or `password`.

    A tool's result that is a list is sent as `{"result": [...]}`. Making one raises `ConfigError`
    if the plugin is missing, or refuses its settings.
    """

    kind = llm.LLM
    acts_alone = False
    """Set it to True if the plugin wraps an agent with tools of its own."""

    def __init__(self, plugin: str | Maker, **settings: Any) -> None:
        super().__init__(plugin, **settings)
        self._signatures: dict[tuple[str, str], Json] = {}
        """What a model wants back with each of its tool calls, such as its sealed reasoning."""

    async def __call__(self, request: Request, language: str = "") -> AsyncGenerator[LlmOutput]:
        """Stream one reply. Its tool calls come last, and only if the stream ended well."""
        calls, usage = [], None
        async with self._instance(language) as instance:
            stream = instance.context.run(
                instance.plugin.chat,
                chat_ctx=llm.ChatContext(list(self._items(request))),
                tools=[_declared(tool) for tool in request.tools],
                conn_options=ONE_TRY,
            )
            async with stream:
                async for chunk in stream:
                    instance.answered, usage = True, chunk.usage or usage
                    if chunk.delta:
                        calls += chunk.delta.tool_calls
                        if chunk.delta.content:
                            yield chunk.delta.content
        for number, call in enumerate(calls):
            name = call.call_id or f"{request.id}-{number}"
            if call.extra:
                remember(self._signatures, (request.session, name), call.extra, MAX_SIGNATURES)
            yield ToolCall(name, call.name, call.arguments or "{}")
        if usage:
            yield Usage(
                usage.prompt_tokens,
                usage.completion_tokens,
                cached_tokens=usage.prompt_cached_tokens,
            )

    def _items(self, request: Request) -> Iterator[Any]:
        if request.instructions:
            yield llm.ChatMessage(id="instructions", role="system", content=[request.instructions])
        tools: dict[str, str] = {}
        # Some plugins move a system message to the instructions, out of its place in the call.
        for number, message in enumerate(with_marked_notes(request.messages)):
            item = f"item_{number}"
            if message.role == "tool":
                yield llm.FunctionCallOutput(
                    call_id=message.call,
                    name=tools.get(message.call, ""),
                    output=_not_a_list(message.text),
                    is_error=False,
                )
            elif message.text:
                yield llm.ChatMessage(id=item, role=message.role, content=[heard_text(message)])
            for call in message.calls:
                tools[call.call] = call.name
                yield llm.FunctionCall(
                    call_id=call.call,
                    name=call.name,
                    arguments=call.arguments,
                    group_id=item,
                    extra=self._signatures.get((request.session, call.call), {}),
                )


def _not_a_list(result: str) -> str:
    """LiveKit would send a list to Anthropic as content blocks."""
    return f'{{"result":{result}}}' if result.startswith("[") else result


def _declared(tool: ToolDeclaration) -> Any:
    async def never_run(raw_arguments: Json) -> None:
        raise RuntimeError("only the session runs tools")

    parameters = json.decode(tool.parameters)
    schema = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return llm.function_tool(never_run, raw_schema=schema)
