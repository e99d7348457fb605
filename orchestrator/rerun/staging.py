"""Today's bot, made ready for one recorded call: with nothing that could act."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from orchestrator.errors import ConfigError
from orchestrator.gates.admission import Gate
from orchestrator.rerun.clock import RealLlm, in_real_time
from orchestrator.rerun.expectations import Expect
from orchestrator.rerun.models import RecordedAnswers, RecordedLlm, RecordedRealtime
from orchestrator.rerun.tools import RecordedTools
from orchestrator.rerun.voice import RecordedVoice
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.ports import Llm
from turn_events.inputs import SessionStarted

# The stand-in's silence is cheapest at the lowest rate.
RATE = 8000


@dataclass(frozen=True, kw_only=True)
class Options:
    """How calls are rerun. `rerun_call` and `assert_not_worse` take these by name."""

    expect: Expect = field(default_factory=Expect)
    """What counts as worse."""
    recorded_answers: bool = False
    """Serve the recorded answers in place of the bot's model. No model is asked."""
    audio: bool = False
    """Play the caller's stored audio to the bot's own ASR or realtime model, in real time."""
    stages: Sequence[Bot] = ()
    """Bots with today's instructions and tools for the later stages of a call."""
    live_agent: bool = False
    """Allow an LLM that may act by itself, such as an A2A agent. Point it at a staging system."""

    def speaks_as_text(self, bot: Bot, recorded: SessionStarted) -> bool:
        """A realtime model takes no transcripts, and one that ends the turns gives none to use."""
        is_realtime = bool(bot.realtime) and not self.recorded_answers
        return (is_realtime or recorded.traits.starts_replies) and not self.audio

    def check(self, bot: Bot) -> None:
        """Refuse what no call could be rerun with."""
        for each in (bot, *self.stages):
            if not isinstance(each, Bot):
                raise ConfigError(f"give a Bot, not a {type(each).__name__}; `load_bot` loads one")
        if not isinstance(self.expect, Expect):
            raise ConfigError("`expect` must be an Expect; `load_expectations` reads a file")
        if not (bot.llm or bot.realtime):
            raise ConfigError("the bot has neither an `llm` nor a `realtime` model")
        acts = any(getattr(llm, "acts_alone", False) for llm in bot.llms)
        if acts and not (self.recorded_answers or self.live_agent):
            raise ConfigError(
                "the bot's LLM is an agent whose own tools would really run. Use recorded answers "
                "(--recorded), or point it at a staging system and allow it (--live-agent)"
            )
        if self.audio and not (bot.asr or (bot.realtime and not self.recorded_answers)):
            raise ConfigError("stored audio needs the bot's own `asr` or `realtime` model to hear")


def rate_for(bot: Bot, options: Options) -> int:
    return int(bot.sample_rate) if bot.realtime and not options.recorded_answers else RATE


def staged(
    bot: Bot,
    start: SessionStarted,
    options: Options,
    tools: RecordedTools,
    voice: RecordedVoice,
    answers: RecordedAnswers,
) -> Bot:
    rate = rate_for(bot, options)
    consent = copy(bot.consent)
    consent.unclear = consent.unclear and in_real_time(consent.unclear)
    fields: dict[str, Any] = {
        "tools": tools.standing_in(bot),
        "tts": bot.tts and voice,
        "fallback_tts": None,
        "sample_rate": rate,
        "context": bot.context and answers.context,
        "moderate": bot.moderate and in_real_time(bot.moderate),
        "consent": consent,
    }
    if not options.audio:
        fields |= {"asr": None, "fallback_asr": None, "vad": False, "turn_detector": None}
    for role in ("llm", "fallback_llm", "summarizer"):
        if (llm := getattr(bot, role)) and options.recorded_answers:
            recorded = RecordedLlm(answers, getattr(llm, "acts_alone", None))
            fields[role] = None if role == "summarizer" else recorded
        elif llm:
            fields[role] = RealLlm(_ungated(llm))
    if bot.realtime and options.recorded_answers:
        fields["realtime"] = RecordedRealtime(answers, voice, rate, start.traits)
    if not bot.policy.idle_ms:  # A phone line adds idle prompts that the bot does not ask for.
        idle = {it: start.policy[it] for it in ("idle_ms", "idle_hang_up") if it in start.policy}
        fields["policy"] = msgspec.structs.replace(bot.policy, **idle)
    return replace(bot, **fields)


def _ungated(llm: Llm) -> Llm:
    """Its probes would run on a clock that skips."""
    return llm.ungated if isinstance(llm, Gate) else llm
