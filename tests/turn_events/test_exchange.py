import json
import subprocess
import sys
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from msgspec import Struct, inspect

import turn_events
from tests.turn_events.calls import Call, events_of, exported, record, stored
from turn_events import (
    Input,
    LogError,
    SessionStarted,
    Unknown,
    json_schema,
    list_sessions,
    mask,
    masked,
    open_log,
    open_session,
)
from turn_events.base import Words
from turn_events.codec import EVENT_TYPES, decode_event

SECRET = "hidden 秘密"


def example(kind):
    """A value of any type that events use, with SECRET wherever words go."""
    match kind:
        case inspect.Metadata():
            return SECRET if isinstance(kind.type, inspect.StrType) else example(kind.type)
        case inspect.StructType():
            return kind.cls(**{field.name: example(field.type) for field in kind.fields})
        case inspect.CollectionType():
            return (example(kind.item_type),)
        case inspect.UnionType():
            return example(kind.types[0])
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.FloatType():
            return 0.5
        case inspect.IntType():
            return kind.ge or 1
    return {inspect.StrType: "name", inspect.BoolType: True, inspect.DictType: {}}[type(kind)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calls.db"


async def test_every_event_type_survives_export_and_matches_the_schema(path):
    async with open_log(path, audio=True) as log:
        call = Call(log, tools=(turn_events.ToolDeclaration("tool", SECRET, SECRET),), user=SECRET)
        for kind in EVENT_TYPES.values():
            if kind is not SessionStarted:
                call.add(example(inspect.type_info(kind)), samples=b"\xff\0")
    assert stored(path) == call.events
    Draft202012Validator.check_schema(json_schema())
    validator = Draft202012Validator(json_schema())
    for raw in (True, False):
        target = exported(path, raw=raw)
        text = target.read_text("utf-8")
        lines = [json.loads(line) for line in text.splitlines()]
        assert all(validator.is_valid(line) for line in lines)
        assert all(list(line)[:3] == ["seq", "t", "type"] for line in lines)
        assert stored(target) == (call.events if raw else list(map(masked, call.events)))
        assert ["hidden" in text, "秘密" in text, "samples" in text] == [raw] * 3
    assert not validator.is_valid({"seq": 1, "t": 1, "type": "cue"})


def test_a_raw_export_holds_the_audio(path):
    record(path, chunks=600, samples=b"\xff\0")
    target = exported(path, raw=True)
    assert list(open_session(target).samples()) == list(open_session(path).samples())
    assert list_sessions(target) == list_sessions(path)
    assert events_of(open_session(target), 700) == stored(path)[701:]


@given(st.text())
def test_a_mask_keeps_both_lengths_and_nothing_else(text):
    hidden = mask(text)
    assert [len(char.encode()) for char in hidden] == [len(char.encode()) for char in text]
    assert set(hidden) <= set(mask("aéあ😀"))


def test_words_are_masked_wherever_they_are_or_refused():
    class Part(Struct):
        text: Words | None
        kind: Literal["words"] = "words"

    class Nested(Input):
        parts: list[Part]

    class Keyed(Input):
        table: dict[str, Words]

    assert masked(Nested([Part("a あ"), Part(None)])) == Nested([Part("**＊"), Part(None)])
    with pytest.raises(TypeError, match="cannot be masked"):
        masked(Keyed({}))


@pytest.mark.parametrize(
    "line",
    [
        '{"seq":7,"t":9,"type":"wave","secret":"secret"}',
        '{"seq":7,"t":9,"type":"cue","text":"secret","purpose":"secret"}',
    ],
)
def test_an_unknown_event_is_kept_raw_and_hidden_when_masked(path, line):
    record(path)
    source = exported(path).rename(path.with_name("newer.txt"))
    source.write_text(source.read_text() + line)
    assert stored(source)[-1] == Unknown(json.loads(line)["type"], line, seq=7, t=9)
    assert exported(source, raw=True).read_text().splitlines()[-1] == line
    hidden = exported(source)
    assert "secret" not in hidden.read_text()
    assert stored(hidden)[-1] == masked(stored(source)[-1])


def test_unknown_fields_are_ignored():
    assert decode_event(b'{"type":"interrupt","new":[1]}') == turn_events.Interrupt()


def test_a_file_saved_by_an_editor_reads_the_same(path):
    events = record(path)
    target = exported(path, raw=True)
    lines = target.read_bytes().splitlines()
    del lines[2], events[2]  # A gap is for replay to report.
    target.write_bytes(b"\xef\xbb\xbf\r\n" + b"\r\n \r\n".join(lines))
    assert stored(target) == events


def test_joined_exports_are_separate_sessions(path):
    first = record(path, "first")
    text = exported(path, raw=True).read_bytes()
    second = record(path, "second", chunks=1)
    target = exported(path, raw=True)
    target.write_bytes(text + target.read_bytes())
    assert (stored(target, "F"), stored(target)) == (first, second)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:-9], "line 7: not a valid event"),
        (lambda text: text + b"\n[1]", "line 9: not a valid event"),
        (lambda text: text + b'{"type":"cue","text":"\xff"}', "line 8: not a valid event"),
        (lambda text: text + b'{"x":' + b"[" * 100_000, "line 8: not a valid event"),
        (lambda text: text + b'{"type":"cue","seq":7,"t":0}', "line 8: .*missing.*`text`"),
        (lambda text: text + b'{"type":"interrupt"}', "line 8: an event needs a `seq`"),
        (lambda text: text.partition(b"\n")[2], "line 1: a log must begin with session_started"),
        (lambda text: text.replace(b'"format":1', b'"format":2'), "format 2, newer"),
        (lambda text: b'{"type":"session_started","format":2}', "format 2, newer"),
        (lambda text: text.decode().encode("utf-16"), "UTF-16"),
        (lambda text: b"\n\n", "is empty"),
    ],
)
def test_a_bad_line_is_named(path, spoil, cause):
    record(path)
    target = exported(path)
    target.write_bytes(spoil(target.read_bytes()))
    with pytest.raises(LogError, match=rf"calls\.jsonl: .*{cause}"):
        stored(target)


def test_the_types_import_without_the_stores():
    script = "import sys, turn_events; print({'asyncio', 'sqlite3'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"
