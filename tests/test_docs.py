"""The docs' examples run, their links lead somewhere, and generated pages are current."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.botfile import load_bot
from tools.reference import pages

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
BOT_FILE_PAGES = [
    ROOT / "README.md",
    ROOT / "docs/guides/bot-files.md",
    ROOT / "docs/guides/tools.md",
]


def blocks(language, pages=PAGES):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in pages
        for number, code in enumerate(
            re.findall(f"(?ms)^```{language}\n(.*?)^```", page.read_text()), 1
        )
    ]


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


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    paths = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [path for path in paths if path not in readme] == []


def test_generated_pages_are_current():
    assert [path.name for path, text in pages().items() if path.read_text() != text] == []
