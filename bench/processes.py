"""Child processes: their time and peak memory, and the venvs that the peers run in."""

import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = Path(sys.executable).with_name("orchestrator")
KEY = uuid.uuid4().hex
"""The bridge's."""
PACKAGES = {"pipecat": "pipecat-ai", "livekit": "livekit-agents", "eventsourcing": "eventsourcing"}
RECORDED = ("pipecat", "livekit")
DEADLINE_S = 900
SCREEN_LINES = 24
RSS_UNITS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10

versions: dict[str, str] = {}
"""Of each peer's package that has been used."""


class BenchError(Exception):
    """A measurement could not be made."""


class Finished(Struct):
    seconds: float
    first_screen_s: float
    peak_mib: float
    output: bytes


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def execute(*command: object) -> Finished:
    """Only the output's last line is kept: a child's peak memory starts from its parent's."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        with subprocess.Popen(words, cwd=ROOT, stdout=subprocess.PIPE, stderr=errors) as child:
            assert child.stdout is not None
            deadline = threading.Timer(DEADLINE_S, child.kill)
            deadline.daemon = True
            deadline.start()
            last = list(islice(child.stdout, SCREEN_LINES))[-1:]
            first_screen_s = time.perf_counter() - began
            for line in child.stdout:
                last = [line]
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - began
            deadline.cancel()
        if code := os.waitstatus_to_exitcode(status):
            errors.seek(0)
            said = errors.read().decode(errors="replace").splitlines()[-10:]
            raise BenchError("\n".join([f"{' '.join(words)} ended with {code}", *said]))
    return Finished(seconds, first_screen_s, usage.ru_maxrss / RSS_UNITS_PER_MIB, b"".join(last))


@contextmanager
def server_process(*arguments: str) -> Iterator[str]:
    """Run a module that serves, and give the address with which its first line ends."""
    command, env = [sys.executable, "-m", *arguments], os.environ | {"ORCHESTRATOR_BRIDGE_KEY": KEY}
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True) as child:
        try:
            if not (child.stdout and (words := child.stdout.readline().split())):
                raise BenchError(f"{arguments[0]} did not start")
            yield words[-1]
        finally:
            child.terminate()


def run_worker(peer: str, module: str, function: str, *arguments: object) -> Finished:
    """Call a function of `bench.workers` in a new process, in the venv that `peer` needs."""
    python = peer_python(peer) if peer in PACKAGES else sys.executable
    return execute(python, "-m", "bench.workers", f"bench.workers.{module}", function, *arguments)


def result(kind: type[T], worker: Finished) -> T:
    return msgspec.json.decode(worker.output, type=kind)


@cache
def peer_python(peer: str) -> Path:
    """A framework is installed as this project's extra, so that it can be recorded."""
    package = PACKAGES[peer]
    wanted = ["--editable", f"{ROOT}[{peer}]"] if peer in RECORDED else [package]
    note_version(python := venv_python(peer, *wanted), package)
    return python


def venv_python(name: str, *wanted: str) -> Path:
    """`wanted` is given to pip, unless its last word is the one that was installed before."""
    venv = ROOT / ".bench" / name
    python, installed = venv / "bin" / "python", venv / "installed"
    if not python.exists():
        execute(sys.executable, "-m", "venv", "--clear", venv)
    if not installed.exists() or installed.read_text() != wanted[-1]:
        progress(f"Installing {wanted[-1]} in {venv}")
        execute(python, "-m", "pip", "install", "--quiet", *wanted)
        installed.write_text(wanted[-1])
    return python


def note_version(python: Path, package: str) -> None:
    asking = f"from importlib.metadata import version; print(version({package!r}))"
    versions[package] = execute(python, "-c", asking).output.decode().strip()
