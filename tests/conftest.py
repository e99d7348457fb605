import inspect
import json
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from orchestrator.cli.app import main
from orchestrator.testing.clock import run_virtual

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CAPTURES = Path(__file__).resolve().parents[2] / "shared" / "captures"


def captures(pattern):
    """Parameters for the real captures that match, or one skipped parameter without them."""
    found = sorted(CAPTURES.glob(pattern))
    absent = pytest.param(None, marks=pytest.mark.skip(reason="../shared/captures is absent"))
    return [pytest.param(path, id=str(path.relative_to(CAPTURES))) for path in found] or [absent]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: needs more than PyPI, such as Chromium or models")


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and not item.config.getoption("--full"):
        pytest.skip("needs a browser, models, a server or the peers: run tools/test --full")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run `async def` tests on the virtual clock."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    run_virtual(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """`talk` keeps its tokens there, and no test may touch the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        code = 0
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        return Result(code, *capsys.readouterr())

    return run
