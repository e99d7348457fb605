"""`shrink`: from a bad call to a small fixture and a test."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from msgspec import Struct, structs

from orchestrator.analysis import shrink as shrinks
from orchestrator.cli.arguments import BOT_HELP, AsJson, SessionPrefix, Source, option
from orchestrator.cli.files import check_directory, replacing
from orchestrator.cli.output import complain, print_json, printable
from orchestrator.cli.rerunning import (
    Chosen,
    ExpectFile,
    LiveAgent,
    RecordedAnswers,
    Stages,
    each_error_once,
)
from orchestrator.errors import ConfigError, blaming
from orchestrator.rerun import Expect, load_expectations
from orchestrator.rerun.clock import run_skipping
from orchestrator.rerun.shrinking import shrink_for_bot
from turn_events import StoredSession, export, open_session

_TEST = '''"""A recorded call, cut down to the inputs that show its {kind}."""

from pathlib import Path

from orchestrator.testing import {assertion}

CALL = Path(__file__).with_name("{name}.jsonl")


def test_{name}():
    {assertion}(CALL)
'''
_BOT_TEST = '''"""A recorded call, up to the turn in which the bot went wrong: {kind}."""

from pathlib import Path

from orchestrator.botfile import load_bot
from orchestrator.rerun import {names}

HERE = Path(__file__).parent


def test_{name}():
    with keys_optional():
{loading}    assert_not_worse(HERE / "{name}.jsonl", {arguments})
'''
_ASSERTIONS = {"no_violation": "assert_no_violation", "same_decisions": "assert_replays"}


def shrink(
    source: Source,
    session: SessionPrefix = None,
    finding: Annotated[
        str | None,
        option("KIND", "A kind that `check` names, crash or divergence. [default: the worst]"),
    ] = None,
    output: Annotated[
        Path, option("DIR", "An existing directory for the test and its fixture.", "-o", "--output")
    ] = Path(),
    bot: Annotated[
        str | None, option("BOT", f"Write a test of this bot. {BOT_HELP}", "--bot")
    ] = None,
    recorded: RecordedAnswers = False,
    expect: ExpectFile = None,
    stages: Stages = None,
    live_agent: LiveAgent = False,
    as_json: AsJson = False,
) -> None:
    """Turn a bad call into a pytest test.

    With --bot, the test reruns the caller against your bot, up to the turn that goes wrong.
    It fails while the fault is there. Its fixture holds the caller's words.

    Without it, the test is of the turn rules, and its fixture is masked. It keeps the fewest inputs
    that show the fault. The call is held in memory.

    A divergence is cut less far, because the rules that made the log cannot be asked what they
    would do with fewer inputs.
    """
    check_directory(output)
    call, kind = open_session(source, session), finding and finding.strip().lower()
    suffix = re.sub(r"[^0-9A-Za-z]", "_", call.start.session[:8])
    if bot is not None:
        expected = load_expectations(expect) if expect else Expect()
        chosen = Chosen(bot, tuple(stages or ()), expected, recorded, live_agent)
        today, options = chosen.load()
        chosen.warn_of_missing_keys()
        with blaming(source), each_error_once():
            cut = run_skipping(shrink_for_bot(call, today, options, kind))
        kind, name = cut.problem.kind, f"{cut.problem.kind}_{suffix}"
        test = _bot_test(kind, name, replace(chosen, expect=cut.expect), output)
        paths = _write(output, name, cut.call, test, raw=True)
        counts = {"exchanges_before": cut.exchanges_before, "exchanges": cut.exchanges}
        summary = f"{cut.problem}\n{cut.exchanges_before} exchanges cut to {cut.exchanges}"
        complain(f"{paths[0]} holds the caller's words: read it before you commit it")
    elif recorded or expect or stages or live_agent:
        raise ConfigError("--recorded, --expect, --stage and --live-agent need --bot")
    else:
        with blaming(source):
            shrunk = shrinks.shrink(call, kind)
        kind, name = shrunk.kind, f"{shrunk.kind}_{suffix}"
        test = _TEST.format(kind=kind, name=name, assertion=_ASSERTIONS[shrunk.expects])
        paths = _write(output, name, shrunk.call, test, raw=False)
        counts = {"inputs_before": shrunk.inputs_before, "inputs": shrunk.inputs}
        summary = f"{kind}: {shrunk.inputs_before} inputs cut to {shrunk.inputs}"
    if as_json:
        print_json({"kind": kind, **counts, "fixture": paths[0], "test": paths[1]})
    else:
        print(*map(printable, (*summary.splitlines(), *paths)), sep="\n")


def _write(folder: Path, name: str, call: StoredSession, text: str, *, raw: bool) -> list[str]:
    fixture, test = folder / f"{name}.jsonl", folder / f"test_{name}.py"
    if taken := next((path for path in (fixture, test) if path.exists()), None):
        raise ConfigError(f"{taken}: exists already; delete it, or give another directory")
    with replacing(fixture) as file:
        export(call, file, raw=raw)
    test.write_text(text, "utf-8")
    return [str(fixture), str(test)]


def _bot_test(kind: str, name: str, chosen: Chosen, folder: Path) -> str:
    loading, arguments = [f"bot = {_loading(chosen.bot, folder)}"], ["bot"]
    if chosen.expect != Expect():
        arguments.append(f"expect={_written(chosen.expect)}")
    if chosen.stages:
        loading.append(f"stages = [{', '.join(_loading(it, folder) for it in chosen.stages)}]")
        arguments.append("stages=stages")
    arguments += [f"{it}=True" for it in ("recorded_answers", "live_agent") if getattr(chosen, it)]
    names = ["Expect"] * (chosen.expect != Expect()) + ["Reply"] * bool(chosen.expect.replies)
    return _BOT_TEST.format(
        kind=kind,
        name=name,
        names=", ".join([*names, "assert_not_worse", "keys_optional"]),
        loading="".join(f"        {it}\n" for it in loading),
        arguments=", ".join(arguments),
    )


def _loading(bot: str, folder: Path) -> str:
    """A file is found from the test's own folder, wherever pytest is started."""
    if Path(bot).exists() or Path(bot.rpartition(":")[0]).is_file():
        return f"load_bot(str(HERE / {Path(os.path.relpath(bot, folder)).as_posix()!r}))"
    return f"load_bot({bot!r})"


def _written(value: object) -> str:
    """As Python, without the fields that have their defaults."""
    if isinstance(value, Struct):
        given = (it for it in structs.fields(value) if getattr(value, it.name) != it.default)
        fields = ", ".join(f"{it.name}={_written(getattr(value, it.name))}" for it in given)
        return f"{type(value).__name__}({fields})"
    return f"[{', '.join(map(_written, value))}]" if isinstance(value, tuple) else repr(value)
