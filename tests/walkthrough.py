"""Follows a page as its reader would: saves its titled files, and runs its marked commands."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
# -P keeps the current folder off the import path, as the installed commands do.
PROGRAMS = {"python": "", "orchestrator": "-P -m orchestrator", "pytest": "-P -m pytest"}
MARK = re.compile(r"<!-- *((?:run|prints)\b.*?) *-->")


class Block(NamedTuple):
    line: int
    language: str
    title: str
    mark: str
    text: str


def blocks_of(markdown):
    """Each fenced block, with the `run` or `prints` comment before it."""
    mark = ""
    for token in MarkdownIt().parse(markdown):
        if token.type == "fence":
            title = re.search(r'title="(.+?)"', token.info)
            language = token.info.partition(" ")[0]
            yield Block(token.map[0] + 1, language, title[1] if title else "", mark, token.content)
        else:
            assert not mark, f"no fenced block follows <!-- {mark} -->"
        found = token.type == "html_block" and MARK.search(token.content)
        mark = found[1] if found else ""
    assert not mark, f"no fenced block follows <!-- {mark} -->"


def follow(markdown, scratch):
    folder, environment = scratch / "page", _environment(scratch / "bin")
    folder.mkdir()
    output = ""
    for block in blocks_of(markdown):
        if block.mark == "prints":
            _compare(block, output)
        elif block.mark:
            output = _run(block, folder, environment)
        elif block.title:
            (folder / block.title).parent.mkdir(parents=True, exist_ok=True)
            (folder / block.title).write_text(block.text, encoding="utf-8")


def _environment(programs):
    programs.mkdir()
    for name, arguments in PROGRAMS.items():
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)
    inherited = {name: it for name, it in os.environ.items() if not name.endswith("_API_KEY")}
    return inherited | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'events'}",
        "COLUMNS": "100",
    }


def _run(block, folder, environment):
    mark = re.fullmatch(r"run(?:: exit (\d+))?", block.mark)
    assert mark, f"line {block.line}: <!-- {block.mark} --> is not a mark"
    done = subprocess.run(
        ["sh", "-ec", block.text],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    problem = f"line {block.line} exited {done.returncode}:\n{done.stdout}"
    assert done.returncode == int(mark[1] or 0), problem
    return done.stdout


def _compare(block, output):
    for line in map(str.strip, block.text.splitlines()):
        is_printed = line == "..." or _without_ids(line) in _without_ids(output)
        assert is_printed, f"line {block.line}: {line!r} is not in:\n{output}"


def _without_ids(text):
    return re.sub(r"\b[0-9a-f]{8}\b", "<id>", text)
