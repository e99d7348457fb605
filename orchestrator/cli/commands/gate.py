"""`gate`: release a model on conversation contracts."""

import math
import sys
from pathlib import Path
from typing import Annotated

import anyio
import typer

import turn_events
from orchestrator.cli.arguments import BOT_HELP, AsJson, argument, db_option, option
from orchestrator.cli.bots import bot_file, check_bot_names
from orchestrator.cli.files import check_output, replacing
from orchestrator.cli.output import FINDING, complain, print_json
from orchestrator.cli.render.gate import print_comparison, print_verdict
from orchestrator.cli.usage import Command, Group
from orchestrator.errors import ConfigError, blaming
from orchestrator.gates.regression import (
    Limits,
    Result,
    Verdict,
    check,
    read_deployments,
    read_results,
    read_scenarios,
)
from orchestrator.gates.regression.comparison import compare
from orchestrator.gates.regression.files import to_json
from orchestrator.gates.regression.formats import CONCURRENCY, DEADLINE_MS
from orchestrator.gates.regression.junit import junit
from orchestrator.runtime.bot import Bot
from turn_events.log.address import Address

gate = typer.Typer(help="Release a model on conversation contracts.", cls=Group)

_USUAL = Limits()
GATE_DB = Address("gate.db")

Scenarios = Annotated[Path, argument("SCENARIOS", "A JSON array of scenarios.")]
Results = Annotated[Path, argument("RESULTS", "A JSON array of results.")]
Deployments = Annotated[Path | None, option("FILE", "What each candidate is. Each owes results.")]
Junit = Annotated[Path | None, option("FILE", "Write JUnit XML here.", "--junit")]
FirstMs = Annotated[
    float,
    option(
        "MS",
        "A later first chunk fails.",
        "--max-first-chunk-ready-ms",
        envvar="MAX_FIRST_CHUNK_READY_MS",
    ),
]
FirstChars = Annotated[
    int,
    option(
        "N",
        "A longer first chunk is for review.",
        "--max-first-chunk-chars",
        envvar="MAX_FIRST_CHUNK_CHARS",
        min=0,
    ),
]


@gate.command("init", cls=Command)
def init(
    file: Annotated[Path, argument("FILE", "Write it here.")] = Path("scenarios.json"),
) -> None:
    """Write a starter suite, in Japanese and English.

    It has a correction, a barge-in, a booking with details missing, and each injected fault.
    """
    from orchestrator.gates.regression.starter import starter_suite

    check_output(file)
    if file.is_file():
        raise ConfigError(f"{file}: it exists already; name another file")
    scenarios = starter_suite()
    _write(file, to_json(scenarios))
    print(
        f"{len(scenarios)} scenarios. Next: orchestrator gate run {file} --bot BOT", file=sys.stderr
    )


@gate.command("check", cls=Command)
def check_results(
    scenarios: Scenarios,
    results: Results,
    deployments: Deployments = None,
    first_ms: FirstMs = _USUAL.first_chunk_ms,
    first_chars: FirstChars = _USUAL.first_chunk_chars,
    junit_file: Junit = None,
    as_json: AsJson = False,
) -> None:
    """Judge results by the rules.

    --json prints `findings`, each with `scenarioId`, `candidate`, `severity`, `rule` and
    `detail`, and with `session` if the result came from `gate run`.

    Exit 1 on any FAIL.
    """
    _check_outputs([junit_file], [scenarios, results, deployments])
    verdict = _judge(scenarios, results, deployments, _limits(first_ms, first_chars))
    if junit_file:
        _write(junit_file, junit(verdict).encode())
    if as_json:
        print_json({"findings": verdict.findings})
    else:
        print_verdict(verdict)
    _exit_on_failure(verdict)


@gate.command("run", cls=Command)
def run(
    scenarios: Scenarios,
    bots: Annotated[list[str], option("BOT", f"{BOT_HELP} Repeatable.", "--bot")],
    output: Annotated[Path, option("FILE", "Write the results here.", "-o", "--output")] = Path(
        "gate-results.json"
    ),
    db: Annotated[Address, db_option("each run")] = GATE_DB,
    repeats: Annotated[int, option("N", "How many runs of each scenario.", min=1)] = 1,
    concurrency: Annotated[
        int, option("N", "How many runs at once.", min=1, max=256)
    ] = CONCURRENCY,
    deadline_ms: Annotated[
        int, option("MS", "Give up on a silent model.", min=1, max=600_000)
    ] = DEADLINE_MS,
    own_prompts: Annotated[
        bool,
        typer.Option(
            "--own-prompts/--same-prompt",
            help="Each bot keeps its instructions and tools, or all get those of the first.",
        ),
    ] = True,
    first_ms: FirstMs = _USUAL.first_chunk_ms,
    first_chars: FirstChars = _USUAL.first_chunk_chars,
    junit_file: Junit = None,
    as_json: AsJson = False,
) -> None:
    """Run the scenarios against each bot, then judge and compare.

    A candidate is named after its file. Its results also record its provider and model, and
    digests of its prompt with tools, its policy and its LLM's `options`. A gated LLM is probed
    first, and is sent no scenario if it is BLOCKED. A run is stopped two minutes after its
    deadline. If you stop the command, the recorded calls stay but no results are written.

    Exit 1 on any FAIL.
    """
    from orchestrator.cli.batch import progress_bar
    from orchestrator.gates.regression.running import Suite

    limits = _limits(first_ms, first_chars)
    check_bot_names(*bots)
    _check_outputs([output, junit_file], [scenarios, *map(bot_file, bots), Path(db)])
    cases, candidates = read_scenarios(scenarios), _load_candidates(bots, own_prompts)
    suite = Suite(
        cases, candidates, repeats=repeats, deadline_ms=deadline_ms, own_prompts=own_prompts
    )

    async def record() -> list[Result]:
        async with turn_events.open_log(db) as log:
            with progress_bar("run", suite.runs) as advance:
                return await suite.run(log, concurrency, lambda _: advance())

    results = anyio.run(record)
    _write(output, to_json(results))
    verdict = check(cases, results, limits)
    if junit_file:
        _write(junit_file, junit(verdict).encode())
    if as_json:
        print_json({"findings": verdict.findings, "comparison": compare(verdict)})
    else:
        print_comparison(compare(verdict))
        print()
        print_verdict(verdict)
    print(f"{len(results)}/{suite.runs} results are in {output}.", file=sys.stderr)
    print(f"Open a run: orchestrator show {db} --session ID", file=sys.stderr)
    _exit_on_failure(verdict)


@gate.command("compare", cls=Command)
def compare_results(
    scenarios: Scenarios,
    results: Results,
    baseline: Annotated[
        Path | None, option("FILE", "Earlier results to show the change from.")
    ] = None,
    page: Annotated[Path | None, option("FILE", "Write a blind side-by-side page here.")] = None,
    key: Annotated[
        Path | None, option("FILE", "Add the page's key to this file. [default: PAGE.key.json]")
    ] = None,
    rounds: Annotated[
        int, option("N", "Show each scenario up to N times on the page, with other repeats.", min=1)
    ] = 1,
    deployments: Deployments = None,
    first_ms: FirstMs = _USUAL.first_chunk_ms,
    first_chars: FirstChars = _USUAL.first_chunk_chars,
    as_json: AsJson = False,
) -> None:
    """Compare the candidates that pass.

    Times are by nearest rank, so below 20 runs p95 is the worst. `errors` is the share of runs
    that ended in an error, and `format` the share with malformed output or a bad tool call.
    `retries` and `late` are totals; `late` counts requests dropped at the deadline, injected ones
    included. `in` and `out` are mean tokens, of the runs whose provider counted them. Results
    that `gate run` did not make have only the time to the first chunk.

    With --baseline, a candidate is set against the one of its name there, or else against the
    only one.

    Exit 1 if no candidate passes.
    """
    if not page and (key or rounds > 1):
        raise ConfigError(f"{'--key' if key else '--rounds'} needs --page")
    key = key or (page and page.parent / f"{page.stem}.key.json")
    _check_outputs([page, key], [scenarios, results, baseline, deployments])
    limits = _limits(first_ms, first_chars)
    verdict = _judge(scenarios, results, deployments, limits)
    earlier = check(verdict.scenarios, read_results(baseline), limits) if baseline else None
    comparison = compare(verdict, earlier)
    if page and key and comparison.compared:
        _write_review(verdict, rounds, page, key)
    if as_json:
        print_json(comparison)
    else:
        print_comparison(comparison)
    if not comparison.compared:
        complain("no candidate passed, so none is compared; `gate check` says why")
        raise typer.Exit(FINDING)


@gate.command("tally", cls=Command)
def tally_votes(
    key: Annotated[Path, argument("KEY", "The key that `gate compare --page` wrote.")],
    votes: Annotated[list[Path], argument("VOTES", "The file that each reviewer saved.")],
    as_json: AsJson = False,
) -> None:
    """Count the votes of a blind review, by candidate.

    A candidate's share is its part of a scenario's votes, ties left out, averaged over the
    scenarios. The 95% interval is Wilson's, with continuity correction, on the number of those
    scenarios. A candidate is preferred if its interval lies above all the others.

    The votes approve nothing, so the exit code is 0 whatever they say.
    """
    from orchestrator.cli.render.tally import print_tally
    from orchestrator.gates.regression.blind.tally import tally
    from orchestrator.gates.regression.blind.votes import read_ballots

    (print_json if as_json else print_tally)(tally(*read_ballots(key, votes)))


def _write_review(verdict: Verdict, rounds: int, page: Path, key_file: Path) -> None:
    """Earlier keys stay in the file, since their pages may still be with reviewers."""
    from orchestrator.gates.regression.blind.key import deal, read_keys
    from orchestrator.gates.regression.blind.page import blind_page

    with blaming("name another --key, as this file cannot be added to"):
        earlier = read_keys(key_file) if key_file.is_file() and key_file.stat().st_size else []
    key = deal(verdict, rounds)
    _write(key_file, to_json([*earlier, key]))
    _write(page, blind_page(key, verdict.scenarios).encode())
    print(f"The page is {page}. Keep its key, {key_file}, from its readers.", file=sys.stderr)
    print(f"With their votes: orchestrator gate tally {key_file} votes-*.json", file=sys.stderr)


def _load_candidates(given: list[str], own_prompts: bool) -> dict[str, Bot]:
    """Each is named after its file, or by its whole path if two files share a name."""
    from orchestrator.botfile import load_bot

    if len(set(given)) < len(given):
        raise ConfigError("a bot is given twice; use --repeats for more runs")
    names = [Path(it).name.removesuffix(".toml") for it in given]
    if len(set(names)) < len(names):
        names = given
    bots = dict(zip(names, map(load_bot, given), strict=True))
    for name in names if own_prompts else names[:1]:
        anyio.run(_list_tools, bots[name])
        if bots[names[0]].instructions and not bots[name].instructions:
            complain(f"{name} has no instructions; --same-prompt gives it those of {names[0]}")
    return bots


async def _list_tools(bot: Bot) -> None:
    """Candidates are shown an MCP server's tools, but only stand-ins run."""
    for source in bot.tool_sources:
        async with source:
            pass


def _limits(first_ms: float, first_chars: int) -> Limits:
    if not 0 <= first_ms < math.inf:
        raise ConfigError(f"MAX_FIRST_CHUNK_READY_MS must be a number from 0, not {first_ms}")
    return Limits(first_ms, first_chars)


def _judge(scenarios: Path, results: Path, deployments: Path | None, limits: Limits) -> Verdict:
    deployed = read_deployments(deployments) if deployments else ()
    return check(read_scenarios(scenarios), read_results(results), limits, deployed)


def _check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    for place, output in enumerate(outputs):
        if output:
            check_output(output, *filter(None, inputs + outputs[:place]))


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def _exit_on_failure(verdict: Verdict) -> None:
    if not verdict.passed:
        raise typer.Exit(FINDING)
