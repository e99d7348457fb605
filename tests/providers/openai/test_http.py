import asyncio
import logging
import ssl
import subprocess
import sys
import time
from email.utils import formatdate
from functools import partial

import pytest
import trustme

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.network.http import MAX_BODY_BYTES, HttpService, read_documents
from orchestrator.providers.openai.chat import OpenAIChat
from orchestrator.providers.openai.realtime import OpenAIRealtime
from orchestrator.providers.openai.speech import OpenAISpeech
from orchestrator.providers.openai.transcription import OpenAITranscription
from orchestrator.testing.servers.http import serve_http

KEY = "Tok3n-of-the-test"
LOCAL = "http://127.0.0.1:1/v1"


def answering(status=200, body=b"data: 1\n\ndata: [DONE]\n\n", seen=None, delay=0, **headers):
    async def handle(exchange):
        if seen is not None:
            seen.append(exchange)
        exchange.start(status, "text/event-stream", **headers)
        exchange.write(body)
        await asyncio.sleep(delay)
        exchange.finish()

    return serve_http(handle)


async def fetch(service):
    async with service.request("POST", service.url) as response:
        return [document async for document in read_documents(response)]


async def failure_of(service):
    with pytest.raises(ServiceError) as raised:
        await fetch(service)
    return raised.value.failure, str(raised.value)


async def test_a_connection_is_kept_until_the_last_session_leaves():
    seen = []
    async with answering(seen=seen, delay=0.01) as url:
        service = HttpService(url, None)
        async with service:
            async with service:
                await fetch(service)
            await asyncio.sleep(20)
            await fetch(service)
        await fetch(service)
    first, second, third = (exchange.client_port for exchange in seen)
    assert first == second != third


async def test_no_request_waits_for_another():
    arrived = asyncio.Barrier(120)

    async def handle(exchange):
        await arrived.wait()
        exchange.respond(200, "application/json", b"1")

    async with serve_http(handle) as url, HttpService(url, None) as service:
        assert await asyncio.gather(*(fetch(service) for _ in range(120))) == [[b"1"]] * 120


async def test_a_request_cancelled_at_any_point_stops_and_hangs_up():
    seen = []
    async with (
        answering(body=b"data: 1\n\n", seen=seen, delay=100) as url,
        HttpService(url, None) as service,
    ):
        for steps in range(40):
            task = asyncio.create_task(fetch(service))
            for _ in range(steps):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task], timeout=1)
            assert task.cancelled(), steps
        await asyncio.sleep(1)
        assert seen
        assert all(exchange.client_left.is_set() for exchange in seen)


async def test_a_stream_left_open_after_done_is_not_waited_for():
    async with answering(delay=100) as url:
        assert await fetch(HttpService(url, None)) == [b"1", b"[DONE]"]
        assert asyncio.get_running_loop().time() < 1


@pytest.mark.parametrize(
    ("status", "body", "failure", "cause"),
    [
        (401, b"Bad key Tok3***est", "auth", "the API key is missing or wrong"),
        (403, b'{"error":"%b is barred"}' % KEY.encode(), "auth", "[hidden] is barred"),
        (400, b'[{"error":{"code":400,"message":"No model"}}]', "service", "No model"),
        (429, b'{"error":{"message":"sk-ab***cd is spent"}}', "service", "[hidden] is spent"),
        (504, b"<b>\x1b[31m\nlate", "timeout", "<b> [31m late"),
        (500, b"x" * 100_000, "service", ""),
    ],
    ids=range(6),
)
async def test_an_error_status_names_its_cause_and_no_key(status, body, failure, cause):
    async with answering(status, body) as url:
        found = await failure_of(OpenAIChat("m", url=url, api_key=KEY))
    assert found == (failure, f"{url}/chat/completions: HTTP {status}: {cause}".strip())


@pytest.mark.parametrize(
    ("headers", "wait_ms"),
    [
        ({}, None),
        ({"Retry-After": "2"}, 2000),
        ({"Retry-After": "1", "Retry-After-Ms": "250.4"}, 250),
        ({"Retry-After": "0.5", "Retry-After-Ms": "soon"}, 500),
        ({"Retry-After": formatdate(1_000_030, usegmt=True)}, 30_000),
        ({"Retry-After": formatdate(0, usegmt=True)}, 0),
        ({"Retry-After": "1e30"}, 3_600_000),
        *(({"Retry-After": bad}, None) for bad in ("nan", "inf", "", "1 Jan 99999 00:00 GMT")),
    ],
)
async def test_a_refusal_says_how_long_to_wait(headers, wait_ms, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    async with answering(429, **headers) as url:
        with pytest.raises(ServiceError) as raised:
            await fetch(HttpService(url, None))
    assert raised.value.retry_after_ms == wait_ms


async def test_a_redirect_is_not_followed():
    elsewhere = []
    async with answering(seen=elsewhere) as other, answering(307, location=other) as url:
        _, message = await failure_of(HttpService(url, KEY))
    assert "redirects are not followed" in message
    assert not elsewhere


async def test_an_endless_line_is_refused():
    async with answering(body=b"data: " + b"x" * MAX_BODY_BYTES) as url:
        assert (await failure_of(HttpService(url, None)))[0] == "malformed"


async def test_a_url_keeps_its_query_and_login_and_shows_neither(caplog):
    caplog.set_level(logging.DEBUG)
    seen = []
    async with answering(seen=seen) as url:
        secret_url = url.replace("//", "//me:Passw0rd@") + "/v1/?token=Qu3ryS3cret"
        llm = OpenAIChat("m", url=secret_url)
        await fetch(llm)
    assert seen[0].target == "/v1/chat/completions?token=Qu3ryS3cret"
    assert seen[0].headers["authorization"] == "Basic bWU6UGFzc3cwcmQ="
    failure, message = await failure_of(llm)
    assert failure == "connection"
    assert message.startswith(f"{url}/v1/chat/completions: cannot connect")
    assert not [s for s in ("Passw0rd", "Qu3ryS3cret") if s in message + repr(llm) + caplog.text]


async def test_a_local_server_gets_neither_the_vendors_key_nor_a_proxy(monkeypatch):
    seen, proxied = [], []
    async with answering(seen=seen) as url, answering(seen=proxied) as proxy:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        await fetch(OpenAIChat("m", url=url))
        await fetch(OpenAIChat("m", url=url, api_key_env="OPENAI_API_KEY"))
    assert [each.headers.get("authorization") for each in seen] == [None, f"Bearer {KEY}"]
    assert not proxied


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: OpenAIChat("m"), "set the environment variable OPENAI_API_KEY"),
        (lambda: OpenAIChat(" ", url=LOCAL), "model is empty"),
        (lambda: OpenAIChat("m", url="localhost:8080"), "url must look like"),
        (lambda: OpenAIChat("m", url="http://127.0.0.1:99999"), "url must look like"),
        (lambda: OpenAIChat("m", url=LOCAL, options={"stream": False}), "cannot set stream"),
        (lambda: OpenAIChat("m", url=LOCAL, options={"a": object()}), "cannot be sent as JSON"),
        (lambda: OpenAISpeech("m", url=LOCAL, options={"response_format": "mp3"}), "cannot set"),
        (lambda: OpenAITranscription("m", url=LOCAL, silence_ms=0), "from 100 to 5000"),
        (lambda: OpenAIRealtime(url="ws://127.0.0.1:1", language=1), "language must be a code"),
        (lambda: OpenAIRealtime("m", url=LOCAL), "url must look like wss://"),
        (
            lambda: OpenAIRealtime(
                "m", url="ws://127.0.0.1:1", options={"audio": {"input": {"turn_detection": None}}}
            ),
            "switch turn_detection off",
        ),
    ],
)
def test_bad_settings_are_refused_at_once(make, message, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(ConfigError, match=message):
        make()


def test_the_realtime_codec_needs_no_network_library():
    code = "import sys, orchestrator.providers.openai.realtime; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"httpx2", "websockets"} & set(modules)


def test_a_tls_connection_is_ready_for_the_first_request_and_after_a_hang_up(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setattr(asyncio, "start_server", partial(asyncio.start_server, ssl=tls))
    seen = []

    async def handle(exchange):
        seen.append((exchange.method, exchange.client_port))
        if exchange.method == "POST":
            await exchange.client_left.wait()
        exchange.respond(405, "text/plain", b"no")

    async def until_seen(count):
        while len(seen) < count:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)  # For the answer to be read.

    async def run():
        async with (
            asyncio.timeout(20),
            serve_http(handle) as url,
            HttpService(url.replace("http", "https"), KEY) as service,
        ):
            for count in (1, 3):
                await until_seen(count)
                asking = asyncio.create_task(fetch(service))
                await until_seen(count + 1)
                asking.cancel()

    asyncio.run(run())
    methods, ports = zip(*seen[:4], strict=True)
    assert methods == ("OPTIONS", "POST", "OPTIONS", "POST")
    assert ports[0] == ports[1] != ports[2] == ports[3]


async def test_one_dead_connection_retires_the_idle_ones_and_spares_those_in_use():
    seen, dead = [], set()

    async def handle(exchange):
        seen.append(exchange.client_port)
        slow = len(seen) == 5
        await asyncio.sleep(1000 if exchange.client_port in dead and not slow else 0.1)
        exchange.start(200, "text/event-stream")
        await asyncio.sleep(10 * slow)
        exchange.write(b"data: 1\n\n")
        exchange.finish()

    async with serve_http(handle) as url, HttpService(url, None) as service:
        await asyncio.gather(*(fetch(service) for _ in range(4)))
        dead.update(seen)
        in_use = asyncio.create_task(fetch(service))
        await asyncio.sleep(1)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(fetch(service), 3)
        assert await asyncio.wait_for(fetch(service), 1) == await in_use == [b"1"]
    assert [port in dead for port in seen[4:]] == [True, True, False]
