import pytest

from orchestrator.errors import ConfigError
from orchestrator.providers.network.secrets import (
    MAX_MESSAGE_CHARS,
    resolve_key,
    safe_url,
    scrubber,
)

KEY = "Test-key_0123456789abcdefXYZ"
URL = "ws://127.0.0.1:9"


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", "vendor")
    monkeypatch.setenv("MY_KEY", " mine\r\n")
    monkeypatch.setenv("BLANK_KEY", " ")
    monkeypatch.delenv("UNSET_KEY", raising=False)


@pytest.mark.parametrize(
    ("api_key", "api_key_env", "url", "expected"),
    [
        (" given\n", "MY_KEY", None, "given"),
        (None, "MY_KEY", None, "mine"),
        ("", "MY_KEY", URL, "mine"),
        (None, None, None, "vendor"),
        (None, None, URL, None),
        (None, "VENDOR_KEY", URL, "vendor"),
    ],
)
def test_where_the_key_comes_from(api_key, api_key_env, url, expected):
    assert resolve_key(api_key, api_key_env, default_env="VENDOR_KEY", url=url) == expected


@pytest.mark.parametrize(
    ("named", "default", "url", "shown"),
    [
        ("UNSET_KEY", "VENDOR_KEY", None, "UNSET_KEY"),
        ("UNSET_KEY", "VENDOR_KEY", URL, "UNSET_KEY"),
        ("BLANK_KEY", "VENDOR_KEY", URL, "BLANK_KEY"),
        (None, "UNSET_KEY", None, "UNSET_KEY"),
    ],
)
def test_a_missing_key_names_the_variable(named, default, url, shown):
    with pytest.raises(ConfigError, match=f"set the environment variable {shown}"):
        resolve_key(None, named, default_env=default, url=url)


@pytest.mark.parametrize("key", [KEY, "AbcdSyFakeFakeFake0123", "0123456789ABCDEF" * 2, "ab12" * 8])
def test_a_key_pasted_as_the_variable_is_not_echoed(key):
    with pytest.raises(ConfigError, match="not the key itself") as raised:
        resolve_key(None, key, default_env="VENDOR_KEY", url=None)
    assert key not in str(raised.value)


@pytest.mark.parametrize("bad", ["\r\nHost: x", " b", "é", "\u200b", "\0"])
def test_a_key_that_no_header_can_hold_is_refused_unseen(bad):
    with pytest.raises(ConfigError, match="the key in api_key") as raised:
        resolve_key(KEY + bad, None, default_env="VENDOR_KEY", url=None)
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "safe"),
    [
        ("wss://me:p@ss@host.test:8/a/b?key=k#f", "wss://host.test:8/a/b"),
        ("http://[::1]:80?k", "http://[::1]:80"),
        ("wss://me:pa/ss@host.test", "an invalid URL"),
        ("me:pass@host.test", "an invalid URL"),
        ("ws://[bad?key=k", "an invalid URL"),
    ],
)
def test_safe_url(url, safe):
    assert safe_url(url) == safe


def test_the_key_and_the_secrets_of_the_url_are_hidden_in_each_form():
    scrub = scrubber(KEY, "wss://alice:p%40ssword@host.test/?token=t%2Fok3n&v=1#fragment")
    text = f"{KEY} {KEY[:15]} alice p@ssword p%40ssword t/ok3n fragment YWxpY2U6cEBzc3dvcmQ= 1007"
    assert scrub(text) == "[hidden] " * 8 + "1007"


def test_text_becomes_one_bounded_line():
    assert scrubber(None, None)("a\r\n\x1b[2Jb") == "a [2Jb"
    cut = scrubber(KEY, None)("x" * (MAX_MESSAGE_CHARS - 10) + KEY + "y" * 10**6)
    assert len(cut) == MAX_MESSAGE_CHARS
    assert KEY[:4] not in cut
