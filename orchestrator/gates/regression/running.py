"""Runs every scenario against every candidate, under the same conditions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from hashlib import sha256
from itertools import product

import msgspec

from orchestrator.errors import ConfigError, blaming
from orchestrator.gates.admission import Gate
from orchestrator.gates.regression import stand_ins
from orchestrator.gates.regression.formats import (
    CONCURRENCY,
    DEADLINE_MS,
    Deployment,
    Result,
    Scenario,
)
from orchestrator.gates.regression.trial import run_trial
from orchestrator.runtime.arguments import MAX_TEXT_CHARS
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.groups import task_group
from orchestrator.text.boundaries import is_speakable
from orchestrator.version import VERSION
from turn_events.log.store import Log

MAX_RUNS = 100_000
"""Runs in one `gate run`: scenarios times bots times repeats."""


class Suite:
    """Making one checks everything, so that nothing is refused once requests have been paid for.

    `bots` maps each candidate's name to its bot. Each keeps its own instructions and tools. To
    compare models alone, pass `own_prompts=False`, which gives them all those of the first bot.
    """

    def __init__(
        self,
        scenarios: Sequence[Scenario],
        bots: Mapping[str, Bot],
        *,
        repeats: int = 1,
        deadline_ms: int = DEADLINE_MS,
        own_prompts: bool = True,
    ) -> None:
        self.runs = len(scenarios) * len(bots) * repeats
        if not 0 < self.runs <= MAX_RUNS:
            raise ConfigError(f"scenarios × bots × repeats must be from 1 to {MAX_RUNS:,}")
        first = next(iter(bots.values()))
        self._repeats = repeats
        self._scenarios = [(it, _tools_of(it)) for it in scenarios]
        self._candidates: list[tuple[Bot, Deployment]] = []
        for name, bot in bots.items():
            if bot.llm is None:
                raise ConfigError(
                    f"{name}: the gate runs bots with an [llm], as a realtime model's speech has "
                    "no chunks to time or resume from"
                )
            with blaming(name):
                prompted = _prompted(bot, like=bot if own_prompts else first)
            self._candidates.append((_staged(prompted, deadline_ms), _identify(name, prompted)))

    async def run(
        self,
        log: Log | None = None,
        concurrency: int = CONCURRENCY,
        on_result: Callable[[Result], object] = lambda _: None,
    ) -> list[Result]:
        """Candidates take turns, so that a slow minute hits them all alike."""
        if concurrency < 1:
            raise ConfigError("concurrency must be 1 or more")
        trials = enumerate(product(range(self._repeats), self._scenarios, self._candidates))
        results: dict[int, Result] = {}

        async def work() -> None:
            for number, (_, (scenario, tools), (bot, deployment)) in trials:
                equipped = bot if tools is None else replace(bot, tools=tools)
                result = await run_trial(equipped, scenario, deployment, log)
                results[number] = result
                on_result(result)

        async with AsyncExitStack() as stack:
            for bot, _ in self._candidates:  # Its connections stay open between runs.
                await stack.enter_async_context(bot.services_open())
            async with task_group() as group:
                for _ in range(min(concurrency, self.runs)):
                    group.start_soon(work)
        return [results[number] for number in range(self.runs)]


def _prompted(bot: Bot, like: Bot) -> Bot:
    """Instructions speak of the tools, so the two go together."""
    if any(source.tools is None for source in like.tool_sources):
        raise ConfigError("its tools are not known yet: enter services_open() of their bot")
    tools = [stand_ins.StandIn(it.declaration, it.check) for it in like.tools_by_name.values()]
    return replace(bot, instructions=like.instructions, tools=tools)


def _tools_of(scenario: Scenario) -> list[stand_ins.StandIn] | None:
    """None if the scenario leaves the candidates their tools."""
    with blaming(f"scenario {scenario.scenario_id}"):
        if len(scenario.user_text) > MAX_TEXT_CHARS or not is_speakable(scenario.user_text):
            raise ConfigError(
                f"userText must have a letter or digit, and at most {MAX_TEXT_CHARS:,} characters"
            )
        if scenario.tool_declarations is None:
            return None
        tools = [stand_ins.for_declaration(it) for it in scenario.tool_declarations]
        Bot(tools=tools)
    return tools


def _staged(bot: Bot, deadline_ms: int) -> Bot:
    """The bot with nothing that could act, cost money or hide what its model does."""
    return replace(
        bot,
        asr=None,
        tts=stand_ins.instant_voice,
        fallback_asr=None,
        fallback_llm=None,
        fallback_tts=None,
        moderate=None,
        policy=msgspec.structs.replace(
            bot.policy, chat_ms=deadline_ms, stalled_ms=deadline_ms, idle_ms=0
        ),
    )


def _identify(name: str, bot: Bot) -> Deployment:
    start = bot.first_event()
    return Deployment(
        candidate=name,
        provider=start.provider,
        model_reference=start.model,
        prompt_revision=_digest(start.instructions, start.tools),
        adapter_revision=_adapter_revision(bot.llm),
        policy_revision=_digest(start.policy, dict(bot.messages)),
    )


def _adapter_revision(llm: object) -> str:
    if type(llm) is Gate:  # A subclass is an adapter itself.
        llm = llm.ungated
    adapter = f"{getattr(llm, '__qualname__', type(llm).__qualname__)}@{VERSION}"
    options = getattr(llm, "options", None)
    return f"{adapter}+{_digest(options)}" if options else adapter


def _digest(*values: object) -> str:
    """What JSON cannot hold counts by its type, as its repr may differ from run to run."""
    plain = msgspec.to_builtins(values, str_keys=True, enc_hook=lambda it: type(it).__name__)
    return sha256(msgspec.json.encode(plain, order="sorted")).hexdigest()[:12]
