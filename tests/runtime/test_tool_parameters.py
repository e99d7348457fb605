"""Tools whose parameters come from Pydantic models or from a JSON Schema."""

import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import count
from typing import Annotated, Literal

import jsonschema
import pytest
from google.genai import types as genai
from msgspec import Meta
from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from orchestrator import Bot, ConfigError, Session, Tool, WavSpeaker, tool
from orchestrator.providers.gemini.schemas import parameters_of, restored
from orchestrator.runtime.parameters import BadArguments
from turn_events import ToolCall

NUMBERS = count()


class Guest(BaseModel):
    name: str = Field(alias="fullName")
    age: int = Field(30, ge=0)
    diets: set[str] = Field(default_factory=set)
    number: int = Field(default_factory=lambda: next(NUMBERS) + 1)

    @field_validator("name")
    @classmethod
    def titled(cls, name):
        if not name:
            raise ValueError("ask for their name")
        return name.title()


class Cash(BaseModel):
    kind: Literal["cash"]


class Card(BaseModel):
    kind: Literal["card"]
    pin: SecretStr
    tip: float = Field(0, exclude=True)


class Group(BaseModel):
    lead: Guest
    groups: "list[Group]" = []


@dataclass
class Party:
    guests: list[Guest]


@tool
async def book(
    party: Party,
    day: Annotated[date, "Which day"] = date(2026, 3, 4),
    pay: Annotated[Cash | Card, Field(discriminator="kind")] | None = None,
):
    return {"first": party.guests[0], "pay": pay}


def party(**guest):
    return {"party": {"guests": [{"fullName": "ann"} | guest]}}


def check(it, arguments):
    return it.check(json.dumps(arguments))


def from_schema(schema, **options):
    return Tool(lambda **arguments: arguments, name="book", parameters=schema, **options)


TABLE = {
    "properties": {
        "day": {"type": "string", "format": "date"},
        "people": {"type": "integer", "minimum": 1, "default": 2},
        "note": {"type": "string", "default": None, "pattern": r"^\p{L}+$"},
        "guests": {"type": "array", "items": {"$ref": "#/definitions/a~1guest"}},
    },
    "required": ["day"],
    "definitions": {"a/guest": {"type": "object", "properties": {"$ref": {"type": "string"}}}},
    "$schema": "http://json-schema.org/draft-07/schema#",
}
DAY = {"day": "2026-03-04"}


async def test_models_go_in_and_come_out():
    arguments = check(book, party(age=4.0) | {"pay": {"kind": "card", "pin": "12", "tip": 5}})
    assert book.describe(arguments, "en") == (
        "Shall I go ahead with book: party is guests is age is 4, diets is empty, name is Ann, "
        "day is 2026-03-04, pay is kind is card, pin is 12, tip is 5?"
    )
    result = json.loads(await book.run(arguments, "key"))
    assert result["first"]["name"] == "Ann"
    assert result["pay"] == {"kind": "card", "pin": "**********"}


def test_only_the_same_call_is_bound_alike():
    def card(**fields):
        return party() | {"pay": {"kind": "card", "pin": "1"} | fields}

    same = [party(), party(age=30.0, diets=[]), party(fullName="ANN") | DAY | {"pay": None}]
    assert len({check(book, it).canonical for it in same}) == 1
    others = [party(), party(number=7), party(diets=["a"]), card(), card(pin="2"), card(tip=1)]
    assert len({check(book, it).canonical for it in others}) == len(others)
    table = from_schema(TABLE)
    assert check(table, DAY) == check(table, {"people": 2.0} | DAY)


@pytest.mark.parametrize(
    ("it", "arguments", "message"),
    [
        (book, party(age=-1, fullName=""), "ask for their name; party.guests.0.age: .* equal to 0"),
        (book, party(agee=3), "party.guests.0.agee: Extra inputs"),
        (book, party() | {"when": 1}, "when: Extra inputs"),
        (book, party() | {"pay": {"kind": "card", "pin": "1", "tip": "nan"}}, "finite"),
        (book, {}, "party: Field required"),
        (from_schema(TABLE), {"people": 0}, "people: 0 is less .*; 'day' is a required"),
        (from_schema(TABLE), {"day": "Tuesday"}, "day: 'Tuesday' is not a 'date'"),
        (from_schema(TABLE), DAY | {"extra": 1}, "unknown key 'extra'; the keys are: day, people"),
        (from_schema(TABLE), DAY | {"note": "12"}, "note: it does not match"),
        (from_schema(TABLE), DAY | {"guests": [{"$ref": 1}]}, r"guests.0.\$ref: 1 is not"),
        (from_schema(TABLE | {"not": {"required": ["note"]}}), DAY | {"note": "é"}, "should not"),
        (
            from_schema({"properties": {"a": {"pattern": "^(a|aa)+$"}}}),
            {"a": "a" * 99 + "!"},
            "could not",
        ),
    ],
)
def test_the_model_is_told_what_to_mend(it, arguments, message):
    with pytest.raises(BadArguments, match=message):
        check(it, arguments)


def test_a_model_that_allows_other_keys_has_them_read_back():
    class Open(BaseModel):
        model_config = ConfigDict(extra="allow")

    def save(form: Open, copies: int = Field(1, gt=0)): ...

    arguments = check(it := Tool(save, read_back="{copies} of {form}?"), {"form": {"a": 1}})
    assert it.describe(arguments, "en") == "1 of a is 1?"
    with pytest.raises(BadArguments, match="other: Extra"):
        check(it, {"form": {}, "other": 1})


async def test_an_action_runs_once_with_the_objects_that_were_read_back():
    numbers = []

    @tool(read_back=lambda guest: f"Seat number {guest.number}?")
    async def seat(guest: Guest):
        numbers.append(guest.number)

    async def llm(request):
        last = request.messages[-1]
        call = ToolCall(f"c{len(request.messages)}", "seat", '{"guest": {"fullName": "ann"}}')
        yield call if last.text == "Seat Ann" else "Done."

    async with Session(Bot(llm=llm, tools=[seat])) as session:
        for line in ("Seat Ann", "Yes", "Seat Ann"):
            session.user_said(line)
            await session.idle()
        [action], [number] = session.actions, numbers
        assert action.call.read_back == f"Seat number {number}?"


async def test_a_schema_fills_in_defaults_and_the_key():
    key = {"idempotency_key": {"type": "string", "minLength": 3}}
    schema = TABLE | {"properties": TABLE["properties"] | key, "required": ["day", *key]}
    it = from_schema(schema, read_back="{people} on {day}, {note}, {guests}?")
    arguments = check(it, DAY)
    assert it.describe(arguments, "en") == "2 on 2026-03-04, none, none?"
    assert json.loads(await it.run(arguments, "k-1")) == DAY | {
        "people": 2,
        "idempotency_key": "k-1",
    }
    assert "idempotency_key" not in it.declaration.parameters
    with pytest.raises(BadArguments, match="unknown key"):
        check(it, DAY | {"idempotency_key": "its own"})


def visit(group: Group): ...


LEAD = {"lead": {"fullName": "ann"}}


@pytest.mark.parametrize(
    ("it", "arguments"),
    [
        (book, party() | {"pay": {"kind": "cash"}}),
        (Tool(visit), {"group": LEAD | {"groups": [LEAD]}}),
        (from_schema(Group.model_json_schema()), LEAD | {"groups": [LEAD]}),
        (from_schema(TABLE | {"anyOf": [{"required": ["day"]}]}), DAY | {"guests": [{}]}),
        (from_schema({"properties": {"next": {"$ref": "#"}}}), {"next": {"next": {}}}),
    ],
)
def test_definitions_survive_the_way_to_a_model(it, arguments):
    schema = json.loads(it.declaration.parameters)
    assert schema["type"] == "object" and not schema.keys() & {"$ref", "anyOf", "definitions"}
    jsonschema.Draft202012Validator(schema).validate(arguments)
    declared = parameters_of(it.declaration)
    assert genai.Schema.model_validate(declared).properties.keys() == schema["properties"].keys()
    assert "#/" not in json.dumps(declared)
    check(it, restored(arguments, declared))


def doubling(levels):
    kinds = {f"t{n}": {"anyOf": [{"$ref": f"#/$defs/t{n + 1}"}] * 2} for n in range(levels)}
    return {"properties": {"a": {"$ref": "#/$defs/t0"}}, "$defs": kinds | {f"t{levels}": {}}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"properties": {"a": {"$ref": "other.json#/a"}}}, "must point into the schema"),
        ({"properties": {"a": {"$ref": "#/$defs/A"}}}, "not defined"),
        ({"properties": {"a": {"$dynamicRef": "#a"}}}, "not supported"),
        ({"properties": {"a": {"type": "text"}}}, r"\$.properties.a.type in its schema"),
        ({"type": "array"}, 'the type "object"'),
        ({"oneOf": [{"properties": {"a": {}}}]}, "'a' must be among"),
        (doubling(40), "over 5000 parts"),
        ('{"type": "object"}', "as a dict"),
    ],
)
def test_a_schema_that_cannot_be_used_is_refused(schema, message):
    with pytest.raises(ConfigError, match=f"tool book: .*{message}"):
        from_schema(schema)


def test_a_function_that_cannot_be_used_is_refused():
    def mixed(guest: Guest, people: Annotated[int, Meta(ge=1)]): ...
    def renamed(people: Annotated[int, Field(alias="n")]): ...
    def opaque(guest: Guest, where: WavSpeaker): ...

    for function, message in {mixed: "mixes", renamed: "alias", opaque: "unsupported"}.items():
        with pytest.raises(ConfigError, match=message):
            Tool(function)
    for function in (lambda day: 0, lambda day, people, note, guests: 0):
        with pytest.raises(ConfigError, match="does not fit `parameters`"):
            Tool(function, name="book", parameters=TABLE)
    with pytest.raises(ConfigError, match=r"does not fit.*idempotency_key"):
        Tool(lambda: 0, name="book", parameters={"properties": {"idempotency_key": {}}})
    with pytest.raises(ConfigError, match="has bound"):
        Tool(partial(lambda **_: 0, people=1), name="book", parameters=TABLE)


def test_other_tools_import_none_of_this():
    code = (
        "import sys, orchestrator.botfile\nfrom orchestrator import tool\n"
        "@tool\ndef f(a: int): ...\nprint({'pydantic', 'jsonschema', 'mcp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
