import multiprocessing
import os
import subprocess
import sys

import pytest

from orchestrator import ConfigError
from orchestrator.analysis import executors
from orchestrator.analysis.executors import Executor, Failed
from tests.analysis import jobs
from tests.fleet.calls import damage, record_calls

COMMANDS = [
    ["replay", "--all"],
    ["replay", "--all", "--set", "quiet_ms=300"],
    ["check", "--all"],
    ["tune"],
]


@pytest.mark.parametrize("workers", [None, 1, 2])
def test_results_keep_their_order_and_a_failure_its_place(workers):
    texts = [*map(str, range(3000)), "x", "7"]
    failure = Failed(repr(ValueError("invalid literal for int() with base 10: 'x'")))
    assert list(Executor(workers).map(int, texts)) == [*range(3000), failure, 7]
    assert list(Executor(workers).map(int, [])) == []


def test_processes_start_only_when_the_job_pays_for_them(monkeypatch):
    monkeypatch.setattr(executors, "_cores", lambda: 2)
    monkeypatch.setattr(executors, "TRIAL_S", 0)
    for worth, workers, here in [(1e9, None, 20), (0, None, 1), (0, 1, 20), (1e9, 2, 0)]:
        monkeypatch.setattr(executors, "WORTH_PROCESSES_S", worth)
        numbers, pids = zip(*Executor(workers).map(jobs.where, range(20)), strict=True)
        assert (numbers, pids.count(os.getpid())) == (tuple(range(20)), here)


def test_stopping_early_leaves_no_process_and_a_long_job_is_not_queued_whole():
    others = multiprocessing.active_children()
    results = Executor(2).map(abs, range(10**12))
    assert next(results) == 0
    results.close()
    assert multiprocessing.active_children() == others


def test_stopping_early_does_not_wait_for_the_work_under_way():
    results = Executor(2).map(jobs.hang_unless_first, range(9))
    assert next(results) == 0
    results.close()


def test_a_dead_worker_is_an_error_not_a_hang():
    with pytest.raises(ConfigError, match="a worker process died"):
        list(Executor(2).map(jobs.die, range(9)))


def test_a_worker_of_another_version_is_refused(monkeypatch):
    monkeypatch.setattr(executors, "VERSION", "99")
    with pytest.raises(ConfigError, match=r"a worker has turn-orchestrator \S+, not 99"):
        list(Executor(2).map(abs, [1]))


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_damaged_call_hides_no_other_in_any_number_of_processes(cli, tmp_path, command):
    ids = record_calls(tmp_path / "calls.db", 6)
    damage(tmp_path / "calls.db", ids[1])
    one, two = (cli(*command, "calls.db", "--workers", count) for count in (1, 2))
    assert one == two and one.code == 2
    assert one.err.count("\n") == 1 and f"calls.db: session {ids[1]}: events 0 to" in one.err
    report = cli(*command, "calls.db", "--json").json
    assert [failure["session"] for failure in report["failed"]] == [ids[1]]
    if command == ["tune"]:
        assert report["calls"] == 5
    else:
        assert [each["session"] for each in report["sessions"]] == ids[:1] + ids[2:]
        assert not report.get("ok") and not report.get("identical")


def test_simulate_gives_the_same_in_any_number_of_processes(cli):
    one, two = (cli("simulate", "--seeds", 12, "--json", "--workers", count) for count in (1, 2))
    assert one == two and sum(one.json["kinds"].values()) == 12


def test_the_bar_is_on_the_terminal_and_the_results_are_in_the_pipe(cli, tmp_path):
    record_calls(tmp_path / "calls.db", 3)
    screen, terminal = os.openpty()
    main = "from orchestrator.cli.app import main; main()"
    command = [sys.executable, "-c", main, "replay", "calls.db", "--all"]
    out = subprocess.check_output(command, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    shown = os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)
    assert b"0/3" in shown and b"identical" not in shown
    assert cli("replay", "calls.db", "--all") == (0, out.decode(), "")


def test_options_that_cannot_work_are_named(cli, tmp_path, monkeypatch):
    record_calls(tmp_path / "calls.db", 2)
    monkeypatch.setitem(sys.modules, "distributed", None)
    dask = "--dask", "tcp://127.0.0.1:1"
    for options, said in [
        (dask, 'pip install ".[dask]"'),
        ((*dask, "--workers", 2), "give either"),
        (("--set", "quiet=1"), "quiet"),
    ]:
        code, out, err = cli("replay", "calls.db", "--all", *options)
        assert (code, out, err.count("\n")) == (2, "", 1) and said in err


def test_no_extra_is_imported_until_it_is_used(tmp_path):
    script = """
import sys
from orchestrator.cli.app import main
for command in ["--help", "demo", "replay demo.db --all", "tune demo.db", "forget demo.db --all"]:
    try:
        main(command.split())
    except SystemExit as stop:
        assert not stop.code
print([name for name in sys.modules if any(map(name.count, ["psycopg", "postgres", "dask"]))])
"""
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert out.splitlines()[-1] == "[]"
