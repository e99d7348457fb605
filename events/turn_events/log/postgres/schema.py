"""The layout of a log in PostgreSQL."""

from typing import Any

from psycopg import Connection

from turn_events.base import FORMAT
from turn_events.codec import check_format
from turn_events.log.store import LogError

_CREATION_LOCK = int.from_bytes(b"TURN")

# A session's key is drawn by its writer, who can then tell its own row from another's.
# Hash indexes take text of any length, so that one odd call cannot fail the commit of all.
_TABLES = rf"""
CREATE TABLE format AS SELECT {FORMAT} AS format;
CREATE TABLE sessions (
    key bigint PRIMARY KEY, ordinal bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    id text NOT NULL, started_at text NOT NULL, provider text NOT NULL, model text NOT NULL,
    user_id bytea, began timestamptz, audio_forgotten boolean NOT NULL DEFAULT false,
    EXCLUDE USING hash (id WITH =));
CREATE INDEX ON sessions USING hash (user_id);
CREATE TABLE blocks (
    session bigint, first_seq bigint NOT NULL, last_seq bigint, last_t bigint NOT NULL,
    ended boolean NOT NULL, events bytea NOT NULL, PRIMARY KEY (session, last_seq));
CREATE TABLE audio (session bigint, seq bigint, samples bytea NOT NULL, PRIMARY KEY (session, seq));
ALTER TABLE audio ALTER samples SET STORAGE EXTERNAL;
CREATE TABLE claims (key text PRIMARY KEY, claim text NOT NULL, attempt bigint);
CREATE VIEW events AS
    SELECT id AS session, (event->>'seq')::bigint AS seq, (event->>'t')::bigint AS t,
        event->>'type' AS type, event
    FROM sessions JOIN blocks ON session = key, jsonb_array_elements(
        -- jsonb cannot hold a NUL. Escaped backslashes go first, so that none is mistaken for one.
        replace(replace(
            convert_from(events, 'UTF8'), E'\\\\', E'\\u005c'), E'\\u0000', E'\\ufffd')::jsonb
    ) AS event;
"""


def check_log(db: Connection[Any]) -> None:
    """Refuse a database that holds no log that this version can read."""
    names = _names(db)
    if not names:
        raise LogError("holds no log")
    if "format" not in names:
        raise LogError("its schema turn_events is another program's, not a log")
    [(found,)] = db.execute("SELECT coalesce(max(format), 0) FROM turn_events.format")
    check_format(found)


def create_log(db: Connection[Any]) -> None:
    """Make the tables, unless they are there: a writer then needs no right to make any."""
    if db.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
        raise LogError("the database's encoding must be UTF8")
    db.execute(f"SELECT pg_advisory_xact_lock({_CREATION_LOCK})")
    names = _names(db)
    if names is None:
        db.execute("CREATE SCHEMA turn_events")
    if not names:
        db.execute(_TABLES)
    check_log(db)


def _names(db: Connection[Any]) -> list[str] | None:
    """What the schema holds, or None without one."""
    row = db.execute(
        """SELECT array(SELECT relname::text FROM pg_class WHERE relnamespace = space.oid)
        FROM pg_namespace AS space WHERE nspname = 'turn_events'"""
    ).fetchone()
    return row[0] if row else None
