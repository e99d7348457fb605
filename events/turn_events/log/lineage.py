"""Calls that resume one another. They share words, so they are erased together."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import Raw, Struct, json

from turn_events.codec import UNREADABLE

if TYPE_CHECKING:
    from turn_events.log.backends import Backend

RESUMES = b'"resumes":"'
"""The first block of a call that resumes another has this in it. Words cannot: they are escaped."""


class _Start(Struct):
    resumes: str = ""


def lineage(backend: "Backend", ids: Iterable[str]) -> dict[int, str]:
    """The key and id of these calls and of all that are joined to them, nearest first.

    Erased in the opposite order, what an erasure that fails leaves behind can still be found.
    """
    found = list(dict.fromkeys(ids))
    since = None
    while True:
        keys = backend.keys(found)
        # A call is recorded after the one that it resumes. If that is gone, it could be anywhere.
        if (
            oldest := next(iter(keys)) if len(keys) == len(found) > 0 else ""
        ) == since or not found:
            return {keys[id]: id for id in found if id in keys}
        since = oldest
        _spread(found, backend.resuming(since))


def erase_lineage(backend: "Backend", ids: list[str]) -> None:
    backend.erase(list(reversed(lineage(backend, ids))))


def _spread(found: list[str], first_blocks: Iterable[tuple[str, bytes]]) -> None:
    joined = defaultdict[str, list[str]](list)
    for id, block in first_blocks:
        if earlier := _resumed_by(block):
            joined[id].append(earlier)
            joined[earlier].append(id)
    seen = set(found)
    for id in found:
        new = [other for other in joined[id] if other not in seen]
        seen.update(new)
        found.extend(new)


def _resumed_by(block: bytes) -> str:
    """A damaged call must not keep others from being erased."""
    try:
        return json.decode(json.decode(block, type=list[Raw])[0], type=_Start).resumes
    except (*UNREADABLE, IndexError):
        return ""
