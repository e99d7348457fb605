"""Delete my history and Stop recording, in Chromium: the page says only what the log has done."""

import sqlite3
from contextlib import closing, contextmanager

import pytest

from tests.transports.talk.bots import Gate, deaf, typist
from tests.transports.talk.browser import (
    agree,
    chat,
    press_start,
    reach,
    replies,
    see,
    start_call,
    talk_server,
    user_turns,
)
from turn_events import forget, list_sessions
from turn_events.log.sqlite.sink import SqliteSink

pytestmark = pytest.mark.full

SECRET = "My street is Pomegranate Row."
DELETED = "Your history was deleted."


def is_stored(db, word="Pomegranate"):
    return any(word.encode() in file.read_bytes() for file in db.parent.glob(f"{db.name}*"))


def hang_up(page):
    page.click("#end")
    reach(page, "ended")


@contextmanager
def locked(db):
    with closing(sqlite3.connect(db, isolation_level=None, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("when", ["in the call", "after it", "in the next", "after a reload"])
def test_it_empties_the_page_and_the_log(browser, serve, db, when):
    page = start_call(browser, serve(typist()))
    assert "records the words" in page.text_content("#recording")
    chat(page, SECRET)
    if when == "after a reload":
        page.reload()
    elif when != "in the call":
        hang_up(page)
    if when == "in the next":
        press_start(page)
    agree(page, "#delete")
    see(page, DELETED)
    assert (user_turns(page), replies(page), list_sessions(db)) == ([], [], [])
    assert not is_stored(db)
    in_call = when.startswith("in")
    assert ("is erased" if in_call else "records the words") in page.text_content("#recording")
    assert page.is_enabled("#delete") == in_call
    assert not page.errors


def test_it_works_after_the_server_has_restarted(browser, db):
    with talk_server("tests.transports.talk.bots:deaf", "--db", db) as url:
        page = start_call(browser, url)
        chat(page, SECRET)
    assert is_stored(db)
    port = url.split("/")[2].partition(":")[2]
    with talk_server("tests.transports.talk.bots:deaf", "--db", db, "--port", port):
        page.reload()
        agree(page, "#delete")
        see(page, DELETED)
        assert not is_stored(db)


def test_a_visitor_who_takes_anothers_id_deletes_only_their_own_calls(browser, serve, db):
    url = serve(typist())
    first = start_call(browser, url)
    chat(first, SECRET)
    hang_up(first)
    user = first.text_content("#user")
    second = start_call(browser, url, script=f"localStorage.setItem('user', '{user}')")
    chat(second, "I like quinces.")
    hang_up(second)
    assert len(forget(db, user=user, dry_run=True)) == 2
    second.reload()
    agree(second, "#delete")
    see(second, DELETED)
    assert (len(list_sessions(db)), is_stored(db), is_stored(db, "quinces")) == (1, True, False)


def test_a_call_in_another_tab_is_deleted_too_and_says_so(browser, serve, db):
    url = serve(typist())
    page = start_call(browser, url)
    chat(page, SECRET)
    other = page.context.new_page()
    other.goto(url)
    agree(other, "#delete")
    see(other, DELETED)
    see(page, "is erased from this server")
    assert (user_turns(page), is_stored(db)) == ([], False)


def test_a_locked_database_is_never_called_deleted_and_the_call_goes_on(
    browser, serve, db, monkeypatch
):
    heard, erase = Gate(), SqliteSink.erase

    async def erase_once_heard(sink, ids):
        """However slow the machine is, the erasure outlasts the reply."""
        await heard.passed()
        await erase(sink, ids)

    monkeypatch.setattr(SqliteSink, "erase", erase_once_heard)
    page = start_call(browser, serve(deaf))
    chat(page, SECRET)
    with locked(db):
        agree(page, "#delete")
        page.wait_for_selector(".user .said", state="detached")
        chat(page, "Hello again.")
        assert page.text_content("#progress") == "Deleting…"
        heard.set()
        assert replies(page) == [
            {"heard": "Right, 7 it is.", "unheard": "", "outcome": "completed"}
        ]
        see(page, "may not have been deleted")
        assert not page.get_by_text(DELETED).count()
    agree(page, "#delete")
    see(page, DELETED)
    assert (list_sessions(db), is_stored(db)) == ([], False)


def test_a_deletion_that_failed_can_be_tried_again_after_a_reload(browser, serve, db):
    page = start_call(browser, serve(typist()))
    chat(page, SECRET)
    hang_up(page)
    with locked(db):
        agree(page, "#delete")
        see(page, "may not have been deleted")
        assert user_turns(page) == [SECRET]
    page.reload()
    agree(page, "#delete")
    see(page, DELETED)
    assert not is_stored(db)


def test_a_deletion_outlasts_a_connection_that_stalls_and_drops(browser, serve, network, db):
    page = start_call(browser, serve(typist()))
    chat(page, SECRET)
    network.stall()
    agree(page, "#delete")
    see(page, "Deleting")
    network.drop()
    see(page, DELETED)
    assert (user_turns(page), list_sessions(db), is_stored(db)) == ([], [], False)


def test_stop_recording_erases_this_call_alone_and_keeps_the_conversation(browser, serve, db):
    page = start_call(browser, serve(typist()))
    chat(page, "I like quinces.")
    hang_up(page)
    chat(press_start(page), SECRET)
    agree(page, "#withdraw")
    see(page, "is erased from this server")
    assert (user_turns(page), is_stored(db), is_stored(db, "quinces")) == ([SECRET], False, True)
    hang_up(page)
    assert "records the words" in page.text_content("#recording")  # As the next call will be.


def test_a_server_that_records_nothing_claims_only_to_have_forgotten(browser, serve):
    page = start_call(browser, serve(typist(), recorded=False))
    chat(page, SECRET)
    agree(page, "#delete")
    see(page, "has forgotten this call")
    assert user_turns(page) == []
    assert page.evaluate("Object.keys(localStorage)") == ["/ token"]
