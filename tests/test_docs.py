"""The docs' examples run, their links lead somewhere, and generated pages are current."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.botfile import load_bot
from tests.walkthrough import blocks_of, follow
from tools.reference import DOCS, pages

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
MANUAL = {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")}
BOT_FILE_PAGES = [
    ROOT / "docs/guides/bot-files.md",
    ROOT / "docs/guides/tools.md",
]


def blocks(language, pages=PAGES):
    """Those that stand alone. A titled block is a file of its page's walkthrough."""
    return [
        pytest.param(block.text, id=f"{page.stem}-{block.line}")
        for page in pages
        for block in blocks_of(page.read_text())
        if block.language == language and not block.title
    ]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(block.mark for block in blocks_of(page.read_text()))],
    ids=lambda page: page.stem,
)
def test_a_walkthrough_goes_as_its_page_says(page, tmp_path):
    follow(page.read_text(), tmp_path)


@pytest.mark.parametrize("code", blocks("python"))
def test_an_example_runs(code, tmp_path):
    (tmp_path / "example.py").write_text(code)
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("text", blocks("toml", BOT_FILE_PAGES))
def test_a_bot_file_loads(text, tmp_path, monkeypatch):
    for name in ("GEMINI_API_KEY", "OPENAI_API_KEY", "DESK_TOKEN"):
        monkeypatch.setenv(name, "not-a-key")
    (tmp_path / "bot.toml").write_text(text)
    assert load_bot(str(tmp_path / "bot.toml")).services


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`]*`", "", page.read_text())
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_home_page_lists_every_page():
    links = re.findall(r"\]\(([^)#]+)", (DOCS / "index.md").read_text())
    assert sorted(MANUAL - {"index.md", *links}) == []


def test_the_nav_lists_every_page():
    nav = (ROOT / "mkdocs.yml").read_text().partition("\nnav:")[2]
    assert sorted(re.findall(r"\S+\.md", nav)) == sorted(MANUAL)


def test_generated_pages_are_current():
    assert [path.name for path, text in pages().items() if path.read_text() != text] == []
