"""`orchestrator talk`, as a process."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import zipfile

import pytest
from twilio.request_validator import RequestValidator

from orchestrator.cli.app import main
from orchestrator.cli.talk_token import saved_token
from orchestrator.testing.twilio import SimulatedTwilio
from tests.transports.talk.browser import ROOT, talk_server
from tests.transports.talk.serving import TOKEN, closed, dial
from turn_events import list_sessions

BOT = "tests.transports.talk.bots:speaking"
PUBLIC = "https://voice.example.test"


def test_stopping_the_server_ends_an_open_call_and_completes_its_log(tmp_path):
    async def call():
        with talk_server(BOT, "--db", tmp_path / "calls.db") as link:
            line = await dial(*link.split("/#token="))
            session = json.loads(await line.recv())["session"]
        await closed(line)
        return session

    session = asyncio.run(call())
    assert [(it.id, it.ended) for it in list_sessions(tmp_path / "calls.db")] == [(session, True)]


def test_it_answers_phone_and_page_and_prints_no_secret_of_the_users(tmp_path):
    async def call(url):
        twilio = SimulatedTwilio(url + "/twilio", PUBLIC + "/twilio", sign)
        assert "recorded" not in (await twilio.ring("CA1")).find("Say").text
        async with twilio.dial(), dial(url) as line:
            assert "ready" in await line.recv()

    sign = RequestValidator("twilio-key").compute_signature
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = "--port", port, "--twilio", "--public-url", PUBLIC, "--no-log"
    keys = {"TWILIO_AUTH_TOKEN": "twilio-key\n", "ORCHESTRATOR_TALK_TOKEN": TOKEN}
    env = keys | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "events")])}
    with talk_server(BOT, *options, env=env, cwd=tmp_path) as link:
        assert link == f"{PUBLIC}/#token=$ORCHESTRATOR_TALK_TOKEN"
        asyncio.run(call(f"http://127.0.0.1:{port}"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.toml"], "missing.toml"),
        ([BOT, "--twilio"], "--twilio needs --public-url"),
        ([BOT, "--public-url", "voice.example.test"], "the public URL must be like"),
        ([BOT, "--audio", "--no-log"], "cannot go with --no-log"),
        ([BOT, "--port", "70000"], "cannot listen"),
        ([BOT, "--db", "no/such/folder/calls.db"], "cannot be written"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause, capsys):
    with pytest.raises(SystemExit) as ending:
        main(["talk", "--port", "0", *arguments])
    [complaint] = capsys.readouterr().err.splitlines()
    assert ending.value.code == 2
    assert cause in complaint


def test_a_link_outlasts_a_restart_until_its_token_is_replaced():
    def token(*options):
        with talk_server(BOT, "--no-log", *options) as link:
            return link.partition("=")[2]

    assert token() == token() != token("--new-token") == token()


def test_each_bot_and_address_has_its_own_token_that_others_cannot_read(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    served = [("a.toml", ""), ("./a.toml", ""), ("b.toml", ""), ("a.toml", PUBLIC), (None, "")]
    tokens = [saved_token(*it, renew=False) for it in served]
    assert tokens[0] == tokens[1] and len(set(tokens)) == 4
    files = [it for it in tmp_path.rglob("*") if it.is_file()]
    assert [it.stat().st_mode & 0o777 for it in files] == [0o600] * 4
    for file in files:
        file.write_bytes(b"\xff")
    assert len(saved_token(None, "", renew=False)) == len(tokens[0])


def test_a_token_that_cannot_be_kept_still_serves(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    assert saved_token(None, "", renew=False) != saved_token(None, "", renew=False)
    assert "will not outlast a restart" in capsys.readouterr().err


def test_the_users_own_token_is_not_replaced(cli, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_TALK_TOKEN", TOKEN)
    code, _, err = cli("talk", BOT, "--new-token")
    assert code == 2 and "--new-token cannot replace the token in ORCHESTRATOR_TALK_TOKEN" in err


def test_the_page_ships_in_the_wheel(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = set(wheel.namelist())
    static = list((ROOT / "orchestrator/transports/talk/static").iterdir())
    assert static
    assert {path.relative_to(ROOT).as_posix() for path in static} <= shipped


@pytest.mark.parametrize(("signals", "grace", "code"), [(1, 1, 1000), (2, 1000, 1012)])
def test_sigterm_drains_calls_and_a_second_one_ends_them(signals, grace, code, tmp_path):
    async def call(link):
        async with dial(*link.strip().removeprefix("Open ").split("/#token=")) as line:
            await line.recv()
            for _ in range(signals):
                server.terminate()
                await asyncio.sleep(0.3)
            await closed(line)
        return line.close_code

    options = "--port", "0", "--db", tmp_path / "calls.db", "--grace", str(grace), "--goodbye", ""
    command = [sys.executable, "-m", "orchestrator", "talk", BOT, *options]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert asyncio.run(call(server.stdout.readline())) == code
            assert server.wait(20) == 0
        finally:
            server.kill()
    assert [call.ended for call in list_sessions(tmp_path / "calls.db")] == [True]
