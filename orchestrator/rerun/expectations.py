"""What a team wants of today's bot, beyond doing no worse than the recording."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from orchestrator.analysis.check.kinds import KINDS
from orchestrator.errors import ConfigError, blaming
from orchestrator.runtime.files import read_text

MAX_EXPECTATIONS_CHARS = 1_000_000
"""The length of a file of expectations."""

FAILURE = "failure"

Ms = Annotated[int, Meta(ge=0)]


class Reply(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A rule for the bot's words. Phrases are found as the regression gate finds them."""

    when_asked: tuple[str, ...] = ()
    """It holds for replies to a caller or cue that has one of these. With none, for all replies."""
    must_mention_any: tuple[str, ...] = ()
    """The reply must have one of these, unless it was cut."""
    must_not_mention_any: tuple[str, ...] = ()
    """The reply must have none of these."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            _check_list(name, getattr(self, name))
        if not (self.must_mention_any or self.must_not_mention_any):
            raise ConfigError("a reply needs `must_mention_any` or `must_not_mention_any`")


class Expect(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What counts as worse. A rule that is broken counts even if the recording broke it too."""

    replies: tuple[Reply, ...] = ()
    """Rules for the bot's words."""
    slower_ms: Ms = 2000
    """A first word that comes more than this much later than in the recording is worse."""
    max_wait_ms: Ms | None = None
    """No first word may come later than this after the caller has stopped."""
    fixed: tuple[str, ...] = ()
    """Kinds of finding, or `failure`, that count even where the recording has them."""
    ignore_findings: tuple[str, ...] = ()
    """Kinds of finding that never count."""
    ignore_arguments: tuple[str, ...] = ()
    """Arguments that may differ, each as `tool.argument`. Use it for free text."""

    def __post_init__(self) -> None:
        for name in ("fixed", "ignore_findings", "ignore_arguments"):
            _check_list(name, getattr(self, name))
        for kind in (*(it for it in self.fixed if it != FAILURE), *self.ignore_findings):
            if kind not in KINDS:
                raise ConfigError(f"there is no finding called {kind}; `check` prints the names")
        if wrong := [it for it in self.ignore_arguments if "." not in it]:
            raise ConfigError(f"ignore_arguments: write {wrong[0]} as tool.argument")


def load_expectations(path: str | PathLike[str]) -> Expect:
    """An `Expect` from a TOML file with the same keys. A `ConfigError` names the file and key."""
    text = read_text(Path(path), MAX_EXPECTATIONS_CHARS)
    with blaming(path, ValueError, msgspec.ValidationError, RecursionError):
        return msgspec.convert(tomllib.loads(text), Expect)


def _check_list(name: str, texts: object) -> None:
    if not isinstance(texts, tuple | list) or not all(type(it) is str for it in texts):
        raise ConfigError(f"{name} must be a list of strings")
    if not all(map(str.strip, texts)):
        raise ConfigError(f"{name} must not have a blank entry")
