import pickle
import sys
from pathlib import Path

import pytest

from turn_events import LogError, list_sessions
from turn_events.log.address import Address, hide_urls


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("postgresql://me:secret@db:5432/calls", "postgresql://me@db:5432/calls"),
        (" POSTGRES://me:se:cr%40et@db/calls\r\n", "postgresql://me@db/calls"),
        ("postgresql://a:1,[::1]:2/calls?password=secret", "postgresql://a:1,[::1]:2/calls"),
        ("postgresql:///calls?sslpassword=secret", "postgresql:///calls"),
    ],
)
def test_a_url_is_shown_without_its_secrets(given, shown):
    address = pickle.loads(pickle.dumps(Address(Address(given))))
    assert (str(address), repr(address), Path(address)) == (shown, shown, Path(shown))
    assert address.url == "postgresql://" + given.strip().partition("://")[2]
    assert "secret" not in hide_urls(f"extra argument ({given})")


@pytest.mark.parametrize(
    "given",
    [
        "postgresql://me:a@secret@db/calls",
        "postgresql://me:12/secret@db/calls",
        "postgresql://me:12?secret@db/calls",
        "postgresql://me:secret/calls",
        "postgresql://db:1?password=a@secret",
        "postgresql://me:secret\0@db/calls",
        "postgresql+psycopg://me:secret@db/calls",
        "jdbc:postgresql://db/calls?password=secret",
        "mysql://me:secret@db/calls",
        "host=db password=secret",
        Path("postgresql://me:secret@db/calls"),
    ],
)
def test_what_is_nearly_a_url_is_refused_unseen(given):
    with pytest.raises(LogError, match="a URL of the form") as caught:
        Address(given)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("given", ["calls.db", "postgres/calls.db", "a:b@c.db", "C://calls.db"])
def test_anything_else_is_a_file(given):
    assert (Address(given).url, str(Address(given)), hide_urls(given)) == ("", given, given)


def test_without_the_driver_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(LogError, match=r'me@127.0.0.1:1/x: .* pip install "\.\[postgres\]"'):
        list_sessions("postgresql://me:secret@127.0.0.1:1/x")
