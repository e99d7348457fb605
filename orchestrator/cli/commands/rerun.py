"""`rerun`: would the recorded calls still go well with today's bot?"""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, get_args

import typer
from msgspec import structs

from orchestrator.cli.arguments import (
    BOT_HELP,
    AsJson,
    EverySession,
    SessionPrefix,
    Source,
    db_option,
    option,
)
from orchestrator.cli.batch import Batch, Dask, Workers, chosen_calls
from orchestrator.cli.bots import bot_file
from orchestrator.cli.files import check_output, replacing
from orchestrator.cli.output import print_json, printable
from orchestrator.cli.render.rerun import Report
from orchestrator.cli.rerunning import (
    Chosen,
    ExpectFile,
    LiveAgent,
    RecordedAnswers,
    Stages,
    each_error_once,
)
from orchestrator.errors import ConfigError
from orchestrator.rerun import Expect, Rerun, load_expectations, runner
from orchestrator.rerun.clock import run_skipping
from orchestrator.rerun.results import Verdict
from orchestrator.rerun.storing import store
from turn_events import Event, StoredSession
from turn_events.log.address import Address


def rerun(
    source: Source,
    bot: Annotated[str, option("BOT", f"Today's bot. {BOT_HELP}", "--bot")],
    session: SessionPrefix = None,
    every: EverySession = False,
    recorded: RecordedAnswers = False,
    audio: Annotated[
        bool,
        typer.Option(
            "--audio", help="Play the stored audio to the bot's own ASR or realtime model."
        ),
    ] = False,
    expect: ExpectFile = None,
    stages: Stages = None,
    live_agent: LiveAgent = False,
    page: Annotated[
        Path | None, option("FILE", "Write the calls that differ side by side, as HTML.", "--html")
    ] = None,
    junit: Annotated[Path | None, option("FILE", "Write JUnit XML, with a case a call.")] = None,
    db: Annotated[Address | None, db_option("today's calls")] = None,
    workers: Workers = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Play recorded callers to today's bot.

    Each call is the same, changed or worse. No tool runs: the recording answers them.
    Exit 1 if a call went worse, and 2 if one could not be rerun.

    --json prints {ok, same, changed, worse, calls, failed}. A call has the fields of `Rerun`, and
    of its `pairs` those that differ.
    """
    used = [Path(it) for it in (str(source), str(db or ""), str(expect or "")) if it]
    used += map(bot_file, (bot, *(stages or ())))
    for path, other in ((page, junit), (junit, page)):
        if path:
            check_output(path, *used, *filter(None, [other]))
    if db and Path(str(db)).resolve() == Path(str(source)).resolve():
        raise ConfigError(
            f"{db}: today's calls would be taken for recorded ones; give another --db"
        )
    expected = load_expectations(expect) if expect else Expect()
    chosen = Chosen(bot, tuple(stages or ()), expected, recorded, live_agent, audio)
    chosen.load()
    chosen.warn_of_missing_keys()
    batch, report = Batch(workers, dask), Report(bot)
    calls = chosen_calls(source, session, every)
    with store(db) as keep:
        for result, events in batch.calls(partial(_rerun, chosen, bool(db)), calls):
            keep(events)
            report.add(result)
            if not as_json and (result.verdict != "same" or result.notes or not every):
                print("\n".join(map(printable, _lines(result, db))))
    for path, text in ((page, report.page), (junit, report.junit)):
        if path:
            with replacing(path) as file:
                file.write(text(batch.failed).encode())
    counts = Counter(it.verdict for it in report.calls)
    totals = {verdict: counts[verdict] for verdict in get_args(Verdict)}
    if as_json:
        ok = not (counts["worse"] or batch.failed)
        print_json({"ok": ok, **totals, "calls": report.calls, "failed": batch.failed})
    elif every:
        print(report.summary(batch.failed))
    batch.exit(finding=bool(counts["worse"]))


def _lines(result: Rerun, db: Address | None) -> list[str]:
    stored = f"  today's call is {result.today_session[:8]} in {db}"
    return [*result.describe(), *[stored] * bool(db)]


def _rerun(chosen: Chosen, keep: bool, call: StoredSession) -> tuple[Rerun, list[Event]]:
    with each_error_once():
        result, log = run_skipping(runner.rerun(call, *chosen.load()))
    if result.verdict == "same":
        result = structs.replace(result, pairs=[])
    return result, log.events if keep else []
