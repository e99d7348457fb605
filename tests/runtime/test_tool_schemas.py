import asyncio
import json
import sys
import threading
from dataclasses import dataclass
from datetime import date
from enum import Enum
from functools import partial
from typing import Annotated, Any, Literal

import jsonschema
import pytest
from msgspec import Meta, Struct

from orchestrator.errors import ConfigError, ToolError
from orchestrator.runtime.parameters import BadArguments
from orchestrator.runtime.tools import Tool, tool
from orchestrator.text.read_back import was_read_back


class Seat(Enum):
    INSIDE = "inside"
    TERRACE = "terrace"


@dataclass
class Guest:
    name: str
    age: int = 30


class Node(Struct):
    children: "list[Node]"


@tool
async def book_table(
    people: Annotated[int, Meta(ge=1, description="How many")],
    day: Annotated[date, "Which day"],
    idempotency_key: str,
    seat: Seat = Seat.INSIDE,
    guests: list[Guest] | None = None,
    tip: float = 0,
):
    """Book a table."""
    return {"day": day, "key": idempotency_key}


def booking(**more):
    return json.dumps({"people": 4, "day": "2026-03-04"} | more)


def greet(name: str, times: int = 1):
    return name * times


def test_the_declaration_comes_from_the_signature():
    declaration = book_table.declaration
    schema = json.loads(declaration.parameters)
    assert (declaration.name, declaration.description) == ("book_table", "Book a table.")
    assert not declaration.read_only and "$ref" not in declaration.parameters
    assert list(schema["properties"]) == ["people", "day", "seat", "guests", "tip"]
    assert schema["required"] == ["people", "day"]
    assert schema["properties"]["people"]["description"] == "How many"
    assert schema["properties"]["day"]["description"] == "Which day"
    assert schema["properties"]["seat"]["default"] == "inside"
    jsonschema.validate(json.loads(booking(guests=[{"name": "A"}])), schema)


def test_a_type_that_holds_itself_keeps_a_reference_that_resolves():
    def plant(tree: Node): ...

    validator = jsonschema.Draft202012Validator(json.loads(Tool(plant).declaration.parameters))
    assert validator.is_valid({"tree": {"children": [{"children": [{"children": []}]}]}})
    assert not validator.is_valid({"tree": {"children": [{"children": [1]}]}})


def test_options_and_plain_calls():
    made = tool(name="hello", description="Hi.", read_only=True, silent=True)(greet)
    assert (made.declaration.name, made.declaration.description) == ("hello", "Hi.")
    assert made.declaration.read_only and made.silent and made("a", times=2) == "aa"


def test_what_a_partial_binds_is_hidden_from_the_model():
    made = Tool(partial(greet, times=2), name="twice")
    with pytest.raises(BadArguments, match="unknown key 'times'"):
        made.check('{"name": "a", "times": 9}')


def test_the_same_call_has_one_canonical_form():
    plain = book_table.check(booking(guests=[{"name": "A"}]))
    full = book_table.check(
        booking(tip=0.0, people=4.0, seat="inside", guests=[{"age": 30.0, "name": "A"}])
    )
    assert plain == full != book_table.check(booking(guests=[{"name": "a"}]))
    assert plain.canonical == (
        '{"day":"2026-03-04","guests":[{"age":30,"name":"A"}],"people":4,"seat":"inside","tip":0}'
    )
    assert [type(value) for value in full.values.values()] == [int, date, Seat, list, float]


def test_sets_of_enums_and_maps_with_number_keys():
    def plan(seats: set[Seat], prices: dict[int, str]): ...

    made = Tool(plan).check('{"seats": ["terrace", "inside"], "prices": {"2": "b", "1": "a"}}')
    assert made.canonical == '{"prices":{"1":"a","2":"b"},"seats":["inside","terrace"]}'


def test_sets_free_objects_and_no_arguments():
    def tag(tags: set[str] = frozenset(), extra: Any = None): ...

    check = Tool(tag).check
    one = check('{"tags": ["b", "a"], "extra": {"y": 1.0, "x": 2}}')
    assert one.canonical == '{"extra":{"x":2,"y":1},"tags":["a","b"]}'
    assert check("") == check("{}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (booking(colour="red"), "unknown key 'colour'; the keys are: people, day"),
        (booking(idempotency_key="mine"), "unknown key"),
        (booking(guests=[{"name": "A", "vegan": True}]), "unknown key 'vegan'"),
        ('{"people": 4}', "missing required field `day`"),
        *[(booking(people=bad), "people") for bad in ("4", 4.5, True, None, 0)],
        (booking(seat="x" * 5000), "Invalid enum value"),
        *[(bad, "must be a JSON object") for bad in ("[]", "null", "4")],
        *[(bad, "not valid JSON") for bad in ("{", '{"tip": NaN}', '{"day": "\ud800"}')],
        ('{"tip": 1e999}', "out of range"),
        (booking(day="x" * 100_000), "longer than"),
        *[('{"tip":' + "[" * deep + "]" * deep + "}", "nested") for deep in (40, 40_000)],
    ],
    ids=lambda value: ascii(value[-30:]),
)
def test_bad_arguments(arguments, message):
    with pytest.raises(BadArguments, match=message) as caught:
        book_table.check(arguments)
    assert len(str(caught.value)) <= 300


def test_the_default_read_back_names_every_argument():
    arguments = book_table.check(booking(guests=[{"name": "A\n\x1b{tip}"}]))
    assert book_table.describe(arguments, "en") == (
        "Shall I go ahead with book table: people is 4, day is 2026-03-04, seat is inside, "
        "guests is age is 30, name is A {tip}, tip is 0?"
    )
    made = Tool(greet)
    question = made.describe(made.check('{"name": "花"}'), "ja")
    assert question == "nameは花、timesは1で、greetを実行してよろしいですか？"
    assert was_read_back(question, question)


@pytest.mark.parametrize(
    ("read_back", "question"),
    [
        ("Greet {name} {times} times?", "Greet {times} 1 times?"),
        (lambda name, times: f"{name}/{times + 1}", "{times}/2"),
        (lambda language, **values: language, "ja"),
    ],
)
def test_a_read_back_of_ones_own(read_back, question):
    made = Tool(greet, read_back=read_back)
    assert made.describe(made.check('{"name": "{times}"}'), "ja") == question


def untyped(a): ...
def starred(*a: int): ...
def keywords(**a: int): ...
def positional(a: int, /): ...
def custom(a: threading.Event): ...
def undefined(a: "Absent"): ...  # noqa: F821
def wrong_default(a: Literal["x"] = "y"): ...
def generator():
    yield


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (untyped, {}, "a has no type annotation"),
        *[(each, {}, "must be named") for each in (starred, keywords, positional)],
        (custom, {}, "a has an unsupported type"),
        (undefined, {}, "Absent"),
        (wrong_default, {}, "default of a"),
        (generator, {}, "a generator"),
        (lambda: 0, {}, "name="),
        (greet, {"name": "a b"}, "name="),
        (greet, {"read_back": "{name}?"}, "leaves out times"),
        (greet, {"read_back": "{name} {times} {x}"}, "not an argument"),
        (greet, {"read_back": "{name.__class__} {times}"}, "not an argument"),
        (greet, {"read_back": "{name:.1} {times}"}, "use a function"),
        (greet, {"read_back": "{name"}, "expected '}'"),
        (greet, {"read_back": lambda name: name}, "must take the tool's arguments"),
    ],
)
def test_a_bad_tool_is_refused_by_name(function, options, message):
    with pytest.raises(ConfigError, match=message) as caught:
        Tool(function, **options)
    assert str(caught.value).startswith(f"tool {options.get('name', function.__name__)}: ")


async def test_a_coroutine_gets_typed_values_and_its_key():
    result = await book_table.run(book_table.check(booking()), "k-1")
    assert result == '{"day":"2026-03-04","key":"k-1"}'


async def run(function):
    made = Tool(function, name="any")
    return json.loads(await made.run(made.check("{}"), "k"))


async def test_plain_functions_never_wait_for_each_others_threads():
    barrier = threading.Barrier(40, timeout=10)
    places = await asyncio.gather(*[run(lambda: barrier.wait()) for _ in range(40)])
    assert sorted(places) == list(range(40))


async def test_a_plain_wrapper_round_a_coroutine_is_awaited():
    assert await run(lambda: asyncio.sleep(0, "done")) == "done"


@pytest.mark.parametrize("result", [object(), "x" * (1 << 20), "\ud800"], ids=type)
async def test_a_result_that_cannot_be_sent_is_still_a_success(result):
    answer = await run(lambda: result)
    assert answer["done"] is True and "left out" in answer["note"]


async def test_failures_come_out_as_ordinary_exceptions():
    def full():
        raise ToolError("no table")

    with pytest.raises(ToolError, match="no table"):
        await run(full)
    for function in (lambda: next(iter(())), lambda: sys.exit(1)):
        with pytest.raises(RuntimeError, match=r"tried to end|StopIteration"):
            await run(function)
