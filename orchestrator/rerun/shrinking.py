"""Cuts a call down to the part in which today's bot shows a fault."""

from dataclasses import replace

from msgspec import Struct, structs

from orchestrator.analysis.check import check
from orchestrator.analysis.shrink.rerun import EventList
from orchestrator.errors import ConfigError
from orchestrator.rerun.expectations import FAILURE, Expect
from orchestrator.rerun.problems import NOT_RERUN
from orchestrator.rerun.recording import Recording
from orchestrator.rerun.results import Remark, Rerun
from orchestrator.rerun.runner import rerun
from orchestrator.rerun.staging import Options
from orchestrator.runtime.bot import Bot
from turn_events import inputs as i
from turn_events.log.store import StoredSession

# Each costs a run of the bot's model. A yes, or the end of the call, may be part of the fault.
_EXTRA_EXCHANGES = (0, 1, 3)


class ShrunkForBot(Struct, frozen=True):
    """Today's bot is worse on `call`, given `expect`, for as long as it has the `problem`."""

    problem: Remark
    call: EventList
    expect: Expect
    exchanges_before: int
    exchanges: int


async def shrink_for_bot(
    stored: StoredSession, bot: Bot, options: Options, kind: str | None = None
) -> ShrunkForBot:
    """The fault is what makes the call worse today, or else one that it had and still has."""
    whole, _ = await rerun(stored, bot, options)
    if not _problem(whole, kind):
        options = _with_old_faults(stored, options, kind)
        whole, _ = await rerun(stored, bot, options)
    if not (problem := _problem(whole, kind)):
        if untested := next((it for it in options.expect.fixed if it in NOT_RERUN), None):
            raise _cannot_tell(untested)
        raise ConfigError(
            f"today's bot shows no {kind or 'fault'} in this call. If its words are wrong, say "
            "what they should be with --expect"
        )
    if options.expect.fixed:
        expect = structs.replace(options.expect, fixed=(problem.kind,))
        options = replace(options, expect=expect)
    recorded = Recording(stored, as_text=options.speaks_as_text(bot, stored.start))
    turns = [it.turn for it in whole.pairs if it.recorded]
    call, kept = EventList(recorded.events), len(turns)
    needed = sum(turn <= problem.turn for turn in turns)
    for count in (needed + extra for extra in _EXTRA_EXCHANGES if needed + extra < len(turns)):
        start = _until_after(recorded, turns[count - 1])
        if _problem((await rerun(start, bot, options))[0], problem.kind):
            call, kept = start, count
            break
    return ShrunkForBot(problem, call, options.expect, len(turns), kept)


def _problem(result: Rerun, kind: str | None) -> Remark | None:
    return next((it for it in result.problems if kind in (None, it.kind)), None)


def _cannot_tell(kind: str) -> ConfigError:
    return ConfigError(
        f"{kind}: a rerun runs no tool or hook, so it cannot tell when one is fixed. Test that "
        "with a scripted call, or say with --expect what the bot should reply"
    )


def _with_old_faults(stored: StoredSession, options: Options, kind: str | None) -> Options:
    if kind in NOT_RERUN:
        raise _cannot_tell(kind)
    kinds = [FAILURE, *dict.fromkeys(it.kind for it in check(stored))]
    fixed = tuple(it for it in kinds if kind in (None, it))
    return replace(options, expect=structs.replace(options.expect, fixed=fixed))


def _until_after(recorded: Recording, turn: int) -> EventList:
    """Up to the first move that the caller begins once that turn has been heard."""
    times = recorded.ledger.turns[turn].timings if turn in recorded.ledger.turns else None
    over = (times and (times.ended or times.opened)) or 0
    later = (it.event for it in recorded.moves if it.begins and it.event.t > over)
    end = next((it.t for it in later if type(it) is not i.KeyPressed), recorded.ledger.duration + 1)
    return EventList(it for it in recorded.events if it.t < end)
