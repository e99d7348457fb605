"""A call as one HTML page that needs no other file and may reach no network."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import BinaryIO

import msgspec

from orchestrator.analysis.browse.excerpt import Excerpt
from orchestrator.analysis.browse.listing import Listing
from orchestrator.analysis.heard_audio import Channel, Clip
from orchestrator.cli.render.page.data import page_data
from orchestrator.cli.render.screen import clock

MAX_AUDIO_BYTES = 100_000_000
"""The samples that a page of `show --html` holds, which is 20 minutes or more.

Past that its audio stops, with a warning, and `--since` gives the rest.
"""
PART_SECONDS = 5

_SCRIPTS = (
    *("call.js", "player.js", "viewport.js", "timeline.js", "lists.js", "details.js"),
    *("search.js", "main.js", "keys.js"),
)


def write_page(listing: Listing, file: BinaryIO) -> str:
    """Gives a warning if some audio had to be left out."""
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    head, tail = _asset("page.html").split("<!-- call -->")
    hashes = {"style_hash": _hash(style), "script_hash": _hash(script)}
    file.write(Template(head).substitute(hashes, style=style).encode())
    excerpt = Excerpt(listing)
    warning = _write_audio(excerpt, file)
    # With no "<" in it, nothing that anyone said can end the element.
    data = msgspec.json.encode(page_data(listing, excerpt, warning)).replace(b"<", rb"\u003c")
    file.write(b'<script type="application/json" id="call">%s</script>' % data)
    file.write(Template(tail).substitute(script=script).encode())
    return warning


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + b64encode(sha256(text.encode()).digest()).decode()


def _write_audio(excerpt: Excerpt, file: BinaryIO) -> str:
    room, parts = MAX_AUDIO_BYTES, _Parts(file)
    for clip in excerpt.clips():
        if clip.pcm.count(0) == len(clip.pcm):  # Digital silence.
            continue
        room -= len(clip.pcm)
        if room < 0:
            parts.close()
            reached = clock(clip.at * 1_000_000 // clip.rate)
            limit = f"{MAX_AUDIO_BYTES // 1_000_000} MB"
            return f"the page's audio stops near {reached}, at {limit}: --since gives the rest"
        parts.add(clip)
    parts.close()
    return ""


class _Parts:
    """Joins each channel's clips into parts that the page can decode one at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._open: dict[Channel, list[Clip]] = {"user": [], "bot": []}

    def add(self, clip: Clip) -> None:
        part = self._open[clip.channel]
        if part:
            joins = (clip.rate, clip.at) == (part[-1].rate, part[-1].end)
            if not joins or clip.at - part[0].at >= PART_SECONDS * clip.rate:
                self._write(part)
        part.append(clip)

    def close(self) -> None:
        for part in filter(None, self._open.values()):
            self._write(part)

    def _write(self, part: list[Clip]) -> None:
        first, pcm = part[0], b"".join(clip.pcm for clip in part)
        self._file.write(
            f'<script type="text/plain" data-channel="{first.channel}" data-rate="{first.rate}" '
            f'data-at="{first.at}" data-count="{len(pcm) // 2}">'.encode()
        )
        self._file.write(b64encode(pcm) + b"</script>\n")
        part.clear()
