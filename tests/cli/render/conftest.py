import pytest

from tests.cli.timed import match, run_command, write_call
from tests.transports.talk.browser import DESKTOP, chromium, open_page

# Notes each piece of sound that the page starts: when, from where in it, its length and its level.
LISTEN = """
window.sounds = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when, offset) {
  const level = Math.abs(this.buffer.getChannelData(0)[0] * 32768);
  sounds.push({ when, offset, seconds: this.buffer.duration, mark: level - 2000 });
  start.call(this, when, offset);
};
"""
# Notes where each text was last written on the timeline.
WATCH = """
window.written = {};
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
  written[text] = { x, y };
  fillText.call(this, text, x, y);
};
"""


@pytest.fixture
def log(tmp_path):
    return write_call(tmp_path / "calls.jsonl", match())


@pytest.fixture
def html(capsys, tmp_path):
    def write(source, *options):
        run_command(capsys, "show", source, "--html", tmp_path / "call.html", *options)
        return tmp_path / "call.html"

    return write


@pytest.fixture
def visit(html):
    pages = []
    with chromium() as browser:

        def run(*arguments, viewport=DESKTOP, **context):
            url, script = html(*arguments).as_uri(), LISTEN + WATCH
            options = {"microphone": False, "script": script, "viewport": viewport, **context}
            pages.append(open_page(browser, url, **options))
            return pages[-1]

        yield run
        for page in pages:
            assert page.errors == []
            assert page.evaluate("performance.getEntriesByType('resource')") == []
