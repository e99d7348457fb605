import asyncio
import logging
import os
import socket
import ssl
import traceback
from contextlib import asynccontextmanager

import pytest
import trustme
from websockets.asyncio.server import serve

from orchestrator.errors import ServiceError
from orchestrator.providers.network import websocket
from orchestrator.providers.network.secrets import scrubber
from orchestrator.testing.servers.http import serve_http

KEY = "Test-key_0123456789abcdefXYZ"
TOKEN = "query-token-42"


def opened(url):
    url = f"{url}/path?token={TOKEN}"
    return websocket.open_websocket(
        url,
        {"x-key": KEY},
        scrub=scrubber(KEY, url),
        explain_close=lambda code, reason: ServiceError("service", f"closed {code}: {reason}"),
    )


async def failure_of(url, use=lambda connection: connection.recv()):
    with pytest.raises(ServiceError) as raised:
        async with opened(url) as connection:
            await use(connection)
    shown = "".join(traceback.format_exception(raised.value))
    assert KEY not in shown
    assert TOKEN not in shown
    return f"{raised.value.failure}: {raised.value}"


async def echo(connection):
    async for frame in connection:
        await connection.send(frame)


async def deaf(connection):
    connection.transport.pause_reading()
    await asyncio.sleep(100)
    connection.transport.abort()


@asynccontextmanager
async def server(handler=echo, **options):
    async with serve(handler, "127.0.0.1", 0, ping_interval=None, **options) as running:
        scheme = "wss" if options.get("ssl") else "ws"
        yield f"{scheme}://127.0.0.1:{running.sockets[0].getsockname()[1]}"


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def tls(authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


@pytest.fixture(params=["ws", "wss"])
def either(request, authority, tls, tmp_path, monkeypatch):
    if request.param == "ws":
        return None
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return tls


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


async def test_frames_pass_with_the_header_and_no_compression(caplog):
    caplog.set_level(logging.DEBUG)
    seen = []
    async with (
        server(process_request=lambda _, request: seen.append(request.headers)) as url,
        opened(url) as connection,
    ):
        await connection.send("こんにちは")
        assert await connection.recv() == "こんにちは"
    assert seen[0]["x-key"] == KEY
    assert "Sec-WebSocket-Extensions" not in seen[0]
    assert KEY not in str([r.getMessage() for r in caplog.records if "server" not in r.name])
    assert len(asyncio.all_tasks()) == 1


@pytest.mark.parametrize(
    ("status", "failure"),
    [(401, "auth"), (403, "auth"), (404, "service"), (429, "service"), (503, "service")],
)
async def test_a_refused_handshake(status, failure):
    async with server(process_request=lambda c, _: c.respond(status, KEY)) as url:
        found = await failure_of(url)
    assert found.startswith(f"{failure}: cannot connect to {url}/path: HTTP {status}: ")


@pytest.mark.parametrize(
    ("status", "body", "header", "cause"),
    [
        (400, f"No such\nmodel for {KEY}", "", "open a WebSocket (No such model for [hidden])"),
        (400, "<html>", "Bad language", "open a WebSocket (Bad language)"),
        (402, "", "", "the account has no credit left"),
        (401, "Bad key Test***XYZ", "", "the API key is missing or wrong"),
    ],
)
async def test_a_refused_handshake_gives_the_servers_cause(status, body, header, cause):
    def refuse(connection, _):
        response = connection.respond(status, body)
        response.headers["DG-Error"] = header
        return response

    async with server(process_request=refuse) as url:
        assert (await failure_of(url)).endswith(cause)


async def test_a_redirect_is_not_followed():
    seen = []

    def redirect(connection, _):
        response = connection.respond(307, "")
        response.headers["Location"] = elsewhere
        return response

    async with (
        server(process_request=lambda _, request: seen.append(request)) as elsewhere,
        server(process_request=redirect) as url,
    ):
        assert "redirects are not followed" in await failure_of(url)
    assert seen == []


async def test_all_proxy_applies_when_no_other_is_set(monkeypatch):
    async def refuse(exchange):
        asked.append((exchange.method, exchange.target))
        exchange.respond(403, "text/plain", b"")

    asked = []
    async with serve_http(refuse) as proxy:
        monkeypatch.setattr("orchestrator.providers.network.is_loopback", lambda host: False)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("ALL_PROXY", proxy)
        async with server() as url:
            assert "403" in await failure_of(url)
    assert asked == [("CONNECT", url.removeprefix("ws://"))]


async def test_it_trusts_what_http_trusts(authority, tls, tmp_path, monkeypatch):
    system = ssl.create_default_context()
    authority.configure_trust(system)
    monkeypatch.setattr("httpx2.create_ssl_context", lambda: system)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    async with server(ssl=tls) as url, opened(url) as connection:
        await connection.send("a")
        assert await connection.recv() == "a"


async def test_loopback_uses_no_proxy(monkeypatch, closed_port):
    monkeypatch.setenv("ws_proxy", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("no_proxy", "")
    async with server() as url, opened(url) as connection:
        await connection.send("direct")
        assert await connection.recv() == "direct"


async def test_a_refused_connection(closed_port):
    found = await failure_of(f"ws://127.0.0.1:{closed_port}")
    assert found.startswith("connection: ")
    assert "refused" in found


async def test_an_unknown_host(monkeypatch):
    async def not_found(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "not known")

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", not_found)
    assert "the host name was not found" in await failure_of("ws://localhost")


@pytest.mark.parametrize("url", ["http://127.0.0.1", "ws://127.0.0.1:port", "nonsense"])
async def test_a_bad_url(url):
    assert "must look like ws://" in await failure_of(url)


async def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        found = await failure_of(f"ws://127.0.0.1:{mute.getsockname()[1]}")
    assert found.startswith("timeout: ")
    assert asyncio.get_running_loop().time() == pytest.approx(websocket.OPEN_TIMEOUT_S)


async def test_an_untrusted_certificate(tls):
    async with server(ssl=tls) as url:
        assert "certificate is not trusted" in await failure_of(url)
        assert "needs wss://" in await failure_of(url.replace("wss", "ws"))


async def read_then_send(connection):
    with pytest.raises(ServiceError):
        await connection.recv()
    await asyncio.sleep(1)
    await connection.send("more")


async def test_a_close_frame_is_explained_and_scrubbed_on_both_methods(either):
    async with server(lambda c: c.close(1008, f"bad {KEY}\n{TOKEN}"), ssl=either) as url:
        found = {await failure_of(url), await failure_of(url, read_then_send)}
    assert found == {"service: closed 1008: bad [hidden] [hidden]"}


async def test_a_lost_connection(either):
    async def drop(connection):
        connection.transport.abort()

    async with server(drop, ssl=either) as url:
        found = await failure_of(url, read_then_send)
    assert found.startswith("connection: the connection was lost")


async def test_a_frame_over_the_limit(monkeypatch):
    monkeypatch.setattr(websocket, "MAX_FRAME_BYTES", 2**20)
    async with server(lambda c: c.send(bytes(2**20 + 1))) as url:
        assert await failure_of(url) == "malformed: the server sent a frame of over 1 MiB"


async def test_no_wait_on_a_deaf_server_is_endless(either):
    async def flood(connection):
        while True:
            await connection.send("x" * 2**18)

    loop = asyncio.get_running_loop()
    async with server(deaf, ssl=either) as url:
        async with opened(url):
            left = loop.time()
        assert loop.time() - left == pytest.approx(websocket.CLOSE_TIMEOUT_S)
        assert (await failure_of(url, flood)).startswith("timeout: the server did not take")
        assert await failure_of(url) == "timeout: the server stopped answering pings"
