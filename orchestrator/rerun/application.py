"""Does again what the recorded application, or one of its tools, did with the call."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from orchestrator.errors import ConfigError
from orchestrator.rerun.tools import RecordedTools
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.session import Session
from turn_events import inputs as i
from turn_events.base import Input


class Application:
    """`stages` are today's bots, one of which a call becomes when the recorded one changed."""

    def __init__(self, tools: RecordedTools, stages: Sequence[Bot]) -> None:
        self.as_recorded: list[str] = []
        """The tools of each stage that none of `stages` stood for."""
        self._tools, self._stages = tools, stages
        self._unused = list(stages)

    async def finish(self, session: Session, event: Input) -> None:
        """Like `do`, but it can also wait for keys."""
        if type(event) is not i.KeysWanted:
            self.do(session, event)
        elif event.timeout_ms:
            await session.read_keys(event.count, secret=event.secret, timeout_ms=event.timeout_ms)

    def do(self, session: Session, event: Input) -> None:
        if type(event) is i.KeyPressed:
            session.press(event.key)
        elif type(event) is i.Changed:
            self._change(session, event)
        elif type(event) is i.ActionControl:
            if proposed := [it.id for it in session.actions if it.state == "proposed"]:
                session.append(replace(event, action=proposed[-1]))
        elif type(event) is i.Say:
            if session.bot.tts or not session.bot.realtime:
                session.append(replace(event, resumes=0))
        else:
            session.append(replace(event, sent=False) if type(event) is i.Cue else event)

    def _change(self, session: Session, change: i.Changed) -> None:
        if change.tools is not None:
            names = {tool.name for tool in change.tools}
            stage = self._stage_like(names)
        else:  # Only their order tells apart the stages that have the same tools.
            names = set(session.bot.tools_by_name)
            alike = (it for it in self._unused if it.tools_by_name.keys() == names)
            stage = None if change.instructions is None else next(alike, None)
        if stage is not None:
            self._unused = [it for it in self._unused if it is not stage]
            session.change(instructions=stage.instructions, tools=self._tools.standing_in(stage))
        elif change.instructions is not None or change.tools is not None:
            self.as_recorded.append(", ".join(sorted(names)) or "no tools")
            tools = None if change.tools is None else [*map(self._tools.as_declared, change.tools)]
            session.change(instructions=change.instructions, tools=tools)
        if change.policy or change.voice:
            with suppress(ConfigError):  # Today's kind of bot has no use for it.
                session.change(policy=change.policy, voice=change.voice)

    def _stage_like(self, names: set[str]) -> Bot | None:
        """The one whose tools are most like these, if they share at least half."""

        def likeness(stage: Bot) -> float:
            own = stage.tools_by_name.keys()
            return len(own & names) / len(own | names) if own or names else 1

        best = max(self._stages, key=likeness, default=None)
        return best if best and likeness(best) >= 0.5 else None
