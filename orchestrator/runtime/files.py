"""Reading the text files that users write."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TextIO

from orchestrator.errors import ConfigError, blaming
from orchestrator.text.language import Language, check_answers, parse_language

MAX_LINE_CHARS = 32_000_000
"""The length of one line of a cue sheet, or of a frame log that `import` reads."""
MAX_LANGUAGE_CHARS = 1_000_000
"""The length of a language file."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed write, unlike a failed open, does not say which file it was."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Trouble with the file itself, while opening or reading it, becomes a `ConfigError`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_text(path: Path, max_chars: int) -> str:
    with open_text(path) as file:
        text = file.read(max_chars + 1)
    if len(text) > max_chars:
        raise ConfigError(f"{path}: the file may have at most {max_chars} characters")
    return text


def load_language(path: str | PathLike[str]) -> Language:
    """A language from its TOML file. A `ConfigError` names the file and the key."""
    language = parse_language(read_text(Path(path), MAX_LANGUAGE_CHARS), str(path))
    with blaming(path):
        check_answers(language)
    return language


def json_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number."""
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARS:
                raise ConfigError(f"{path}, line {number}: over {MAX_LINE_CHARS} characters long")
            if not line.isspace():
                yield number, line
