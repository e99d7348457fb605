"""For the browser tests: Chromium, and a server on a thread whose bot a test can hold up."""

from contextlib import ExitStack, asynccontextmanager, nullcontext

import pytest
from anyio.from_thread import start_blocking_portal

from orchestrator import open_log
from orchestrator.transports import listen, serve_calls, talk_app
from tests.transports.talk.browser import chromium
from tests.transports.talk.network import proxy
from tests.transports.talk.serving import TOKEN


@pytest.fixture
def db(tmp_path):
    return tmp_path / "calls.db"


@pytest.fixture(scope="module")
def module_browser():
    with chromium() as running:
        yield running


@pytest.fixture
def browser(module_browser):
    yield module_browser
    for context in module_browser.contexts:
        context.close()


@pytest.fixture
def network():
    with proxy() as running:
        yield running


@pytest.fixture
def serve(db, network):
    """Serves a bot behind `network`, and gives the page's link."""

    @asynccontextmanager
    async def serving(bot, recorded, options):
        async with open_log(db) if recorded else nullcontext() as log:
            app, listener = talk_app(bot, token=TOKEN, log=log, **options), listen("127.0.0.1", 0)
            network.target = listener.getsockname()[1]
            async with serve_calls(app, listener, grace_s=0, goodbye=""):
                yield

    def start(bot, *, recorded=True, **options):
        stack.enter_context(portal.wrap_async_context_manager(serving(bot, recorded, options)))
        return f"http://127.0.0.1:{network.port}/#token={TOKEN}"

    with start_blocking_portal() as portal, ExitStack() as stack:
        yield start
        network.drop()
