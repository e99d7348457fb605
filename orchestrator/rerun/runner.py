"""One recorded caller against today's bot, as a call through the real session."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace

from orchestrator.analysis.check import Finding, check
from orchestrator.analysis.shrink.rerun import EventList
from orchestrator.errors import ServiceError
from orchestrator.gates.regression.conducting import conduct
from orchestrator.ledger.ledger import Ledger
from orchestrator.rerun.answers import answers_of
from orchestrator.rerun.application import Application
from orchestrator.rerun.caller import Caller
from orchestrator.rerun.clock import real_time
from orchestrator.rerun.exchanges import Conversation
from orchestrator.rerun.expectations import FAILURE
from orchestrator.rerun.lines import Line, StoredAudio, Transcripts
from orchestrator.rerun.models import NO_ANSWER, RecordedAnswers
from orchestrator.rerun.pairing import misfit, pairs_of
from orchestrator.rerun.problems import OF_MODELS, Side, problems_of
from orchestrator.rerun.recording import Recording
from orchestrator.rerun.results import Pair, Remark, Rerun, Verdict
from orchestrator.rerun.staging import Options, rate_for, staged
from orchestrator.rerun.tools import RecordedTools, SameArguments
from orchestrator.rerun.voice import RecordedVoice
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.session import Session
from turn_events import inputs as i
from turn_events.log.store import StoredSession


async def rerun(stored: StoredSession, bot: Bot, options: Options) -> tuple[Rerun, EventList]:
    """The result, and the log of today's call."""
    options.check(bot)
    for source in (it for each in (bot, *options.stages) for it in each.tool_sources):
        if source.tools is None:
            with real_time():
                async with source:  # Only to learn what tools it has.
                    pass
    run = _Run(stored, bot, options)
    await run.call()
    return run.result(), run.log


class _Run:
    def __init__(self, stored: StoredSession, bot: Bot, options: Options) -> None:
        self._options = options
        as_text = options.speaks_as_text(bot, stored.start)
        self._recorded = recorded = Recording(stored, as_text=as_text)
        known = {
            name: it for each in (*options.stages, bot) for name, it in each.tools_by_name.items()
        }
        self._same = SameArguments(known, options.expect.ignore_arguments)
        self._tools = RecordedTools(recorded.tool_runs, recorded.tool_calls, self._same)
        self._application = Application(self._tools, options.stages)
        self._tools.perform = self._application.finish
        needs_answers = options.recorded_answers or bot.context
        moves = [move.event for move in recorded.moves]
        answers = answers_of(recorded.events, recorded.ledger, moves) if needs_answers else []
        self._answers = RecordedAnswers(answers)
        voice = RecordedVoice(recorded.events, recorded.ledger, rate_for(bot, options))
        self._bot = staged(bot, recorded.start, options, self._tools, voice, self._answers)
        line: Line = Transcripts(has_microphone=i.MicAudio in recorded.kinds)
        if options.audio:
            line = StoredAudio(stored, recorded.events, recorded.moves)
            if self._bot.mic_rate != line.rate and _takes(self._bot, line.rate):
                self._bot = replace(self._bot, mic_rate=line.rate)
        self._caller = Caller(recorded.moves, line, self._application)
        self.log = EventList()

    async def call(self) -> None:
        bot, recorded = self._bot, self._recorded
        session = Session(bot, user=recorded.start.user, resume=recorded.past)
        self._ledger = self._answers.ledger = Ledger(bot.first_event(session.id))
        self._answers.place = lambda: self._caller.moves_made
        for follow in (self.log.events.extend, self._ledger.feed, self._answers.follow):
            session.subscribe(follow)
        session.subscribe(self._caller.follow)
        is_connected = self._options.audio or (bot.realtime and not self._options.recorded_answers)
        with real_time() if is_connected else nullcontext():
            self._error = await conduct(session, lambda: self._caller.call(session))

    def result(self) -> Rerun:
        recorded, events = self._recorded, self.log.events
        if recorded.ledger.ended is None:  # It owes no endings, so today's call owes none either.
            end = next((it.seq for it in reversed(events) if type(it) is i.SessionEnded), None)
            events = events[:end]
        was = self._side(recorded.ledger, recorded.findings)
        now = self._side(self._ledger, check(EventList(events)) if events else [])
        now.hung_up = self._caller.was_hung_up_on
        pairs = pairs_of(was.conversation.exchanges, now.conversation.exchanges)
        problems = problems_of(pairs, was, now, self._options.expect)
        if self._options.recorded_answers:
            problems = [it for it in problems if it.kind not in OF_MODELS]
        if self._error:
            at = next((it.turn for it in pairs if not it.today), pairs[-1].turn if pairs else 1)
            problems.insert(0, Remark(FAILURE, at, _broke_down(self._error)))
        turns = [it.turn for it in pairs if it.differs] + [it.turn for it in problems]
        verdict: Verdict = "worse" if problems else "changed" if turns else "same"
        return Rerun(
            session=recorded.start.session,
            verdict=verdict,
            first_difference=min(turns, default=None),
            problems=problems,
            unanswered=list(dict.fromkeys(self._unanswered(pairs))),
            misfit=misfit(pairs),
            notes=list(self._notes()),
            pairs=pairs,
            today_session=self._ledger.start.session,
        )

    def _side(self, ledger: Ledger, findings: Sequence[Finding]) -> Side:
        speaks = bool(ledger.start.voices or ledger.start.traits.speaks)
        return Side(Conversation(ledger, self._same), findings, speaks)

    def _unanswered(self, pairs: list[Pair]) -> Iterator[Remark]:
        for pair in pairs:
            for use in pair.today.tools if pair.today else ():
                if use.ran and (use.name, use.arguments) in self._tools.unanswered:
                    yield Remark("unanswered", pair.turn, f"the recording has no result of {use}")
            if pair.today and NO_ANSWER in pair.today.reply:
                yield Remark("unanswered", pair.turn, "the recorded model was not asked this")

    def _notes(self) -> Iterator[str]:
        asks_model = not self._options.recorded_answers
        remedy = "no --stage has those tools" if self._options.stages else "--stage gives today's"
        for tools in dict.fromkeys(self._application.as_recorded if asks_model else ()):
            yield f"the stage with {tools} had its recorded instructions and tools; {remedy}"
        if i.VideoFrame in self._recorded.kinds and asks_model:
            yield "pictures are not recorded, so today's model did not see them"
        if self._bot.context and i.ContextAdded not in self._recorded.kinds and asks_model:
            yield "the `context` hook does not run, and the recording has no context"


def _takes(bot: Bot, rate: int) -> bool:
    return bool(bot.asrs) and all(rate in getattr(it, "mic_rates", ()) for it in bot.asrs)


def _broke_down(error: Exception) -> str:
    is_ours = isinstance(error, ServiceError | TimeoutError)
    return f"the call broke down: {error if is_ours else type(error).__name__}"
