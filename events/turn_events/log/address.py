"""Naming a log, by a file or a PostgreSQL URL whose secrets are never shown, and a call in it."""

import os
import re

from turn_events.log.store import LogError

# Also what only looks like a connection string: as a file's name, it would be shown whole.
_NOT_A_FILE = re.compile(r"\s*([a-z][\w+.-]+://|(\w+:)?postgres[\w+]*:/)|.*\bpassword\s*=", re.I)
_HOST = r"(?:\[[\w:.%]*\]|[^@/?:,\[]*)(?::\d*)?"
# Stricter than libpq, which takes the rest of a password with an @ or / in it for a host's name.
_URL = re.compile(
    r"(?i:postgres(?:ql)?)://(?:(?P<user>[^:@/?]*)(?::[^@/?]*)?@)?"
    rf"(?P<database>{_HOST}(?:,{_HOST})*(?:/[^@?]*)?)(?:\?[^@]*)?"
)
_SECRET_URL = re.compile(r"postgres[\w+]*:/\S*(?::\S*@|password=)\S*", re.I)


class Address(os.PathLike[str]):
    """`url` is empty for a file. As text or as a path, a URL has no password and no query."""

    def __init__(self, place: str | os.PathLike[str]) -> None:
        self._name = os.fspath(place)
        self.url: str = place.url if isinstance(place, Address) else ""
        if not self.url and _NOT_A_FILE.match(self._name):
            self._name, self.url = _read_url(self._name.strip())

    def __fspath__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return self._name


def hide_urls(text: str) -> str:
    """For a message that may quote an argument, which may be a URL in the wrong place."""
    return _SECRET_URL.sub("postgresql://[hidden]", text)


def matching_id(address: Address, ids: list[str], prefix: str) -> str | None:
    """The id that is, or begins with, `prefix` in any letter case. Several are an error."""
    wanted = prefix.casefold()
    found = [each for each in ids if each.casefold().startswith(wanted)]
    found = [each for each in found if each.casefold() == wanted] or found
    if len(found) > 1:
        some = f"{found[0]!r} and {found[1]!r}"
        raise LogError(f"{address}: {len(found)} session ids begin with {prefix!r}, such as {some}")
    return found[0] if found else None


def _read_url(text: str) -> tuple[str, str]:
    found = _URL.fullmatch(text)
    if not found or not text.isprintable():
        raise LogError(
            "a log is a file, or a URL of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "given as text, with any @, / or ? in a value percent-encoded"
        )
    user = f"{found['user']}@" if found["user"] else ""
    return f"postgresql://{user}{found['database']}", f"postgresql://{text.partition('://')[2]}"
