import os
import socket
from contextlib import contextmanager

import pytest

from orchestrator.analysis import executors
from orchestrator.analysis.executors import Executor
from tests.analysis import jobs
from tests.fleet.calls import damage, record_calls
from tests.turn_events.calls import exported

pytestmark = pytest.mark.full


@contextmanager
def cluster_of(workers):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",  # Its HTTP server listens even with no dashboard.
        scheduler_kwargs={"dashboard": False},
        memory_limit=None,
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def scheduler():
    with cluster_of(2) as address:
        yield address


def test_both_workers_take_part(scheduler):
    numbers, pids = zip(*Executor(dask=scheduler).map(jobs.where, range(500)), strict=True)
    assert numbers == tuple(range(500)) and len(set(pids) - {os.getpid()}) == 2


def test_a_thousand_calls_give_the_same_results_as_in_one_process(scheduler, cli, place):
    ids = record_calls(place, 1000)
    for command in (["replay", "--all"], ["check", "--all"], ["tune"]):
        alone = cli(*command, place, "--json", "--workers", 1)
        assert cli(*command, place, "--json", "--dask", scheduler)[:2] == alone[:2]
        assert alone.code == 0 and not alone.json["failed"]
        if "--all" in command:
            assert [each["session"] for each in alone.json["sessions"]] == ids


def test_simulate_gives_the_same_as_in_one_process(scheduler, cli):
    command = "simulate", "--seeds", 12, "--json"
    assert cli(*command, "--dask", scheduler).json == cli(*command, "--workers", 1).json


def test_workers_find_a_file_named_from_another_directory(scheduler, cli, tmp_path):
    ids = record_calls(tmp_path / "calls.db", 3)
    damage(tmp_path / "calls.db", ids[0])
    for source, code in [("calls.db", 2), (exported(tmp_path / "calls.db").name, 0)]:
        alone = cli("replay", source, "--all")
        assert cli("replay", source, "--all", "--dask", scheduler)[:2] == (code, alone.out)


def test_a_cluster_that_cannot_work_is_an_error_not_a_hang(cli, tmp_path, monkeypatch):
    record_calls(tmp_path / "calls.db", 1)
    monkeypatch.setattr(executors, "CLUSTER_WAIT_S", 1)
    with cluster_of(0) as idle, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (idle, f"tcp://127.0.0.1:{closed.getsockname()[1]}"):
            code, out, err = cli("check", "calls.db", "--all", "--dask", address)
            assert (code, out) == (2, "") and f"the Dask cluster at {address}: " in err
