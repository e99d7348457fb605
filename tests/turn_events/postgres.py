"""A PostgreSQL server of the tests' own, on loopback, and a line to it that can be cut."""

import os
import select
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

PASSWORD = "hunter2-s3cret"
USER = "nobody" if os.getuid() == 0 else None  # PostgreSQL refuses to run as root.


class Postgres:
    def __init__(self, folder):
        self._folder = folder
        self._numbers = count()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (folder / "password").write_text(PASSWORD)
        if USER:
            shutil.chown(folder, USER)
            shutil.chown(folder / "password", USER)
        login = "-U", "tester", "--pwfile=password", "--auth=scram-sha-256"
        self._run("initdb", "-D", "data", "-E", "UTF8", "--no-locale", "--no-sync", *login)
        # Commits that are not synced by default, to show that the store asks for its own.
        (folder / "data/postgresql.auto.conf").write_text(
            f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n"
            "synchronous_commit = off\nwal_writer_delay = 10s\nshared_buffers = 32MB\n"
            "fsync = off\n"  # Only processes crash here, never the machine.
        )

    @property
    def pid(self):
        return int((self._folder / "data/postmaster.pid").read_text().split()[0])

    def start(self):
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "start")

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")

    @contextmanager
    def down(self, mode="immediate"):
        """`immediate` is a crash, and `fast` the usual restart."""
        self.stop(mode)
        try:
            yield
        finally:
            self.start()

    def new_database(self, options=""):
        name, server = f"calls{next(self._numbers)}", f"tester:{PASSWORD}@127.0.0.1:{self.port}"
        sql(f"postgresql://{server}/postgres", f"CREATE DATABASE {name} {options}")
        return f"postgresql://{server}/{name}"

    def _run(self, program, *arguments):
        folders = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
        path = shutil.which(program) or shutil.which(program, path=folders)
        assert path, "PostgreSQL is not installed: run tools/test --full"
        done = subprocess.run([path, *arguments], cwd=self._folder, user=USER, capture_output=True)
        assert done.returncode == 0, done.stderr


@contextmanager
def running():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def pooled(url, port):
    """The URL through PgBouncer in transaction mode, where all clients share one connection."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    assert program, "PgBouncer is not installed: run tools/test --full"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        front = probe.getsockname()[1]
    with tempfile.NamedTemporaryFile("w") as config:
        config.write(
            f"[databases]\n* = host=127.0.0.1 port={port} user=tester password={PASSWORD}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {front}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
            "log_connections = 0\nlog_disconnections = 0\n"
        )
        config.flush()
        os.fchmod(config.fileno(), 0o644)
        with subprocess.Popen([program, config.name], user=USER, stderr=subprocess.PIPE) as pooler:
            try:
                assert any(b"process up" in line for line in pooler.stderr)
                yield url.replace(f":{port}", f":{front}")
            finally:
                pooler.kill()


@pytest.fixture(scope="session")
def postgres():
    with running() as server:
        yield server


@pytest.fixture
def url(postgres):
    yield (url := postgres.new_database())
    server, _, name = url.rpartition("/")
    sql(f"{server}/postgres", f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.full)])
def place(request, tmp_path):
    """An empty store of each kind."""
    return tmp_path / "calls.db" if request.param == "sqlite" else request.getfixturevalue("url")


def sql(url, query):
    import psycopg

    with psycopg.connect(url, autocommit=True) as db:
        db.execute("SET synchronous_commit = on")
        cursor = db.execute(query)
        return cursor.fetchall() if cursor.description else None


class LossyLine:
    """A relay that hangs up in place of the answer to the next `losses` commits of a `request`.

    While `hung`, it stays connected and passes on no answer to a `request`.
    """

    def __init__(self, port, request):
        self.losses = 0
        self.hung = False
        self._port, self._request = port, request
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._threads = [threading.Thread(target=self._accept)]
        self._threads[0].start()

    def url(self, direct):
        return direct.replace(f":{self._port}", f":{self.port}")

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                self._threads.append(threading.Thread(target=self._relay, args=(client,)))
                self._threads[-1].start()

    def _relay(self, client):
        doomed = False
        with client, socket.create_connection(("127.0.0.1", self._port)) as server:
            while ready := select.select([client, server], [], [], 60)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    return
                if ready[0] is client:
                    doomed |= (self.hung or self.losses > 0) and self._request in data
                    server.sendall(data)
                elif not doomed:
                    client.sendall(data)
                elif self.losses and data.endswith(b"Z\0\0\0\5I"):  # Ready again: it has committed.
                    self.losses -= 1
                    return
                elif self.losses:
                    client.sendall(data)
