"""A call as one HTML page that needs no other file and may reach no network."""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from orchestrator.analysis.browse.listing import Listing
from orchestrator.analysis.heard_audio import Channel, Clip, clips
from orchestrator.cli.render.page.data import page_data
from orchestrator.cli.render.screen import clock

MAX_AUDIO_BYTES = 100_000_000
PART_SECONDS = 5

_SCRIPTS = ("call.js", "player.js", "timeline.js", "events.js", "main.js")


def write_page(listing: Listing, file: BinaryIO) -> str:
    """Gives a warning if some audio had to be left out."""
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    head, tail = _asset("page.html").split("<!-- call -->")
    hashes = {"style_hash": _hash(style), "script_hash": _hash(script)}
    file.write(Template(head).substitute(hashes, style=style).encode())
    warning = _write_audio(listing, file)
    # With no "<" in it, nothing that anyone said can end the element.
    data = msgspec.json.encode(page_data(listing, warning)).replace(b"<", rb"\u003c")
    file.write(b'<script type="application/json" id="call">%s</script>' % data)
    file.write(Template(tail).substitute(script=script).encode())
    return warning


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + b64encode(sha256(text.encode()).digest()).decode()


def _write_audio(listing: Listing, file: BinaryIO) -> str:
    room, parts = MAX_AUDIO_BYTES, _Parts(file)
    for clip in _selected(listing):
        room -= len(clip.pcm)
        if room < 0:
            parts.close()
            reached = clock(clip.at * 1_000_000 // clip.rate)
            limit = f"{MAX_AUDIO_BYTES // 1_000_000} MB"
            return f"the page's audio stops near {reached}, at {limit}: --since gives the rest"
        parts.add(clip)
    parts.close()
    return ""


def _selected(listing: Listing) -> Iterator[Clip]:
    """The audio that is not digital silence, and lies in the time that the page shows."""
    start, end = listing.extent()
    for clip in clips(listing.session):
        first = max(clip.at, start * clip.rate // 1_000_000)
        last = min(clip.end, end * clip.rate // 1_000_000)
        if first < last:
            pcm = clip.pcm[2 * (first - clip.at) : 2 * (last - clip.at)]
            if pcm.count(0) < len(pcm):
                yield replace(clip, at=first, pcm=pcm)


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
