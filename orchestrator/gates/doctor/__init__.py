"""One short real exchange with each of a bot's services, each in a call of its own."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial

import anyio

from orchestrator.errors import ConfigError
from orchestrator.gates.doctor.exam import Exam
from orchestrator.gates.doctor.models import LlmExam, RealtimeExam, SummarizerExam
from orchestrator.gates.doctor.results import Check
from orchestrator.gates.doctor.speech import AsrExam, Speech, TtsExam
from orchestrator.gates.doctor.tool_sources import list_tools
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.groups import task_group

__all__ = ["Check", "Doctor"]

# The share of the time for which the other services wait for MCP servers to list their tools.
WAIT_FOR_TOOLS = 0.5

_KINDS = ("realtime", "asr", "llm", "tts", "summarizer")


class Doctor:
    """`checks` fills in during `run`, and can be read even if a service never lets that end."""

    def __init__(self, bot: Bot, timeout_ms: int) -> None:
        self._bot = bot
        self._timeout_s = timeout_ms / 1000
        self.checks = [
            Check(role=field.name, service=_name(service))
            for field in fields(bot)
            if field.name.removeprefix("fallback_") in _KINDS
            and (service := getattr(bot, field.name))
        ]
        if not self.checks:
            raise ConfigError("the bot has no service to try")
        self._sources = [(it, Check(role="tools", service=_name(it))) for it in bot.tool_sources]
        self.checks += [check for _, check in self._sources]

    async def run(self) -> list[Check]:
        """A service's failure is a result, not an exception."""
        speech = Speech(voices=sum(check.kind == "tts" for check in self.checks))
        exams: dict[str, Callable[[Bot, Check, float], Exam]] = {
            "realtime": RealtimeExam,
            "asr": partial(AsrExam, speech),
            "llm": LlmExam,
            "tts": partial(TtsExam, speech),
            "summarizer": SummarizerExam,
        }
        async with task_group() as group:
            left_s, began = self._timeout_s, anyio.current_time()
            if self._sources:  # First, since the models are to be shown their tools.
                await list_tools(self._sources, left_s * WAIT_FOR_TOOLS, group)
                left_s = round(left_s - (anyio.current_time() - began), 3)
            for check in self.checks:
                if exam := exams.get(check.kind):
                    group.start_soon(exam(self._bot, check, left_s).run)
        return self.checks


def _name(service: object) -> str:
    named = (getattr(service, part, "") for part in ("name", "model"))
    words = " ".join(it for it in named if isinstance(it, str)).strip()
    return words or str(getattr(service, "__name__", type(service).__name__))
