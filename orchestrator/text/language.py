"""A language: what the bot says in it, and the words that it listens for. Each is one TOML file."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import product
from math import prod
from string import Formatter
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from orchestrator.errors import ConfigError, blaming
from orchestrator.text.script import fold
from turn_events.base import Notice

BuiltIn = Literal["de", "en", "es", "fr", "ja", "ko", "pt", "zh"]
BUILT_IN: tuple[str, ...] = get_args(BuiltIn)
MAX_CHOICES = 10_000

_CODE = re.compile(r"([a-z]{2,3})(-[a-z]{4})?(-(?:[a-z]{2}|[0-9]{3}))?")
_TEMPLATE = re.compile(r"(?:[^{}|]|\{[^{}]*+\})*+")

Templates = tuple[str, ...]
"""Phrases, in which `{a|b|}` stands for a, b or nothing."""
Text = Annotated[str, Meta(pattern=r"\S")]
Numerals = tuple[Annotated[str, Meta(pattern=r"^[0-9]{1,13}( \S+)+$")], ...]
"""Each is a value and its words: "2 two second"."""


def expand(templates: Iterable[str]) -> frozenset[str]:
    return frozenset(
        " ".join("".join(choice).split())
        for template in templates
        for choice in product(*_choices(template))
    )


def _choices(template: str) -> list[list[str]]:
    return [part.split("|") for part in re.split("[{}]", template)]


def _check_templates(key: str, templates: Templates) -> None:
    for it in templates:
        if not _TEMPLATE.fullmatch(it):
            raise ValueError(f"`{key}` has {it!r}: write choices as {{a|b}}, with none inside")
        if prod(map(len, _choices(it))) > MAX_CHOICES:
            raise ValueError(f"`{key}` has {it!r}, which makes over {MAX_CHOICES} phrases")


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, eq=False):
    def __post_init__(self) -> None:
        for key, value in msgspec.structs.asdict(self).items():
            if isinstance(value, tuple):
                _check_templates(key, value)


class ReadBackWords(_Table, frozen=True):
    question: Text
    bare_question: Text
    pair: Text
    comma: str
    yes: Text
    no: Text
    none: Text
    empty: Text
    done_before: Text
    """What leads the read-back of an action that repeats an earlier one."""

    def __post_init__(self) -> None:
        """A wording that left out the arguments would ask for a yes to something unsaid."""
        for key, names in (
            ("question", ["details", "tool"]),
            ("bare_question", ["tool"]),
            ("pair", ["name", "value"]),
        ):
            with blaming(f"`{key}`", ValueError):
                parts = [it[1:] for it in Formatter().parse(getattr(self, key))]
                if {it for it in parts if it[0] is not None} != {(it, "", None) for it in names}:
                    raise ValueError(f"it must have {{{'} and {'.join(names)}}}, and no other")


class Disclosure(_Table, frozen=True):
    """What a caller is first told, by what is kept of the call."""

    nothing: Text
    words: Text
    audio: Text


class ConsentWords(_Table, frozen=True):
    yes: Templates = ()
    approvals: Templates = ()
    """Yeses that praise what was named. After "Shall I cancel it?", they may ask to keep it."""
    no: Templates = ()
    polite: Templates = ()
    either_way: Templates = ()
    """These accept or decline by their tone, so they count only after a word that says which."""
    murmurs: Templates = ()
    fillers: Templates = ()
    """What is said while thinking. At the end of an answer it means that more is coming."""
    doubts: Templates = ()
    leads: Templates = ()
    """The start of a clause that an agreement or a restatement completes: "that would be"."""
    short_answers: Templates = ()
    """Leads that are also whole after a yes: "Yes, it is"."""
    look_alikes: Templates = ()
    """Made of listed words, and yet no answer: "is that", "I work"."""
    after_value: Templates = ()
    joiners: Templates = ()
    """Words that join the values of a read-back, and so show where one begins and ends."""
    negations: Templates = ()

    actions: dict[str, tuple[Text, ...]] = {}
    """The verbs of each action."""
    things: dict[str, tuple[Text, ...]] = {}
    """What THING stands for in an order, by action or for `any`."""
    orders: Templates = ()
    negative_orders: Templates = ()
    completing: Templates = ()
    """Orders that name no action of their own: "make the reservation"."""
    proposing: str = ""
    """A pattern for VERB as what a read-back proposes, unlike "you can cancel until noon"."""

    before_question: Templates = ()
    question_starts: Templates = ()
    question_ends: Templates = ()
    checks: Templates = ()
    """These question the read-back itself: "Is that Boston?"."""
    changes: Templates = ()
    """Contrast, conditions, requests, other values, and asking to hear the read-back again."""
    harmless: Templates = ()
    """Turns of phrase in which one of those words changes nothing."""

    def __post_init__(self) -> None:
        super().__post_init__()
        with blaming("`proposing`", re.error):
            re.compile(f"(?:{self.proposing})")


class Numbers(_Table, frozen=True):
    values: Numerals = ()
    scales: Numerals = ()
    """These multiply the word before: "hundred"."""
    groups: Numerals = ()
    """These multiply the whole number before: "thousand"."""
    joiners: Templates = ()


class EndingWords(_Table, frozen=True):
    """How a turn's words end. Most keys are those of `endings.ODDS`."""

    by_letter: bool = False
    """Whether an ending may be part of a word."""
    preposition: Templates = ()
    statement: Templates = ()
    question: Templates = ()
    closing: Templates = ()
    never_last: Templates = ()
    filler: Templates = ()
    hold: Templates = ()
    opener: Templates = ()
    yes: Templates = ()
    no: Templates = ()
    open_questions: Templates = ()
    question_words: Templates = ()
    asking: Templates = ()
    """How a question of the bot's ends, if it may have no question mark."""
    phone_number: Templates = ()
    phone_digits: Annotated[int, Meta(ge=1)] = 10
    """The fewest that a whole phone number has."""
    card_number: Templates = ()
    other_number: Templates = ()
    """What a code of no known length is called."""
    digits: Templates = ()
    """Words that are a digit only in dictation, and so are not in `[numbers]`."""


class Language(_Table, frozen=True, dict=True):
    """What it lacks is never taken from another language, unless it `also_understands` that."""

    code: str
    also_understands: tuple[BuiltIn, ...] = ()
    probe: Text = "1, 2, 3."
    shutdown: str = ""
    cannot_serve: str = ""
    not_transferred: str = ""
    backchannels: Templates = ()
    farewells: Templates = ()
    messages: dict[Notice, str] = {}
    read_back: ReadBackWords | None = None
    disclosure: Disclosure | None = None
    twilio: dict[Literal["language", "voice"], Text] = {}
    consent: ConsentWords = ConsentWords()
    numbers: Numbers = Numbers()
    endings: EndingWords | None = None

    def __repr__(self) -> str:
        return f"<Language {self.code}>"

    @cached_property
    def understood(self) -> dict[str, "Language"]:
        """By base code, the languages whose words count in this one."""
        others: dict[str, Language] = {code: language_of(code) for code in self.also_understands}
        return others | {base_code(self.code): self}

    def listed(self, key: str) -> frozenset[str]:
        """The phrases of one key of `[consent]`, in every language that is understood."""
        return expand(it for one in self.understood.values() for it in getattr(one.consent, key))


def base_code(code: str) -> str:
    """The language without its region or script: "pt" of "pt-BR"."""
    return code.partition("-")[0]


def _usual_form(code: object) -> str:
    found = isinstance(code, str) and _CODE.fullmatch(code.strip().lower().replace("_", "-"))
    if not found:
        raise ConfigError(f'language must be a code such as "es" or "pt-BR", not {code!r}')
    base, script, region = found.groups("")
    return base + script.title() + region.upper()


def language_of(language: str | Language) -> Language:
    """The built-in language of a code. Any other code gives one that has no words."""
    return language if isinstance(language, Language) else _built_in(_usual_form(language))


@lru_cache(256)
def _built_in(code: str) -> Language:
    from importlib.resources import files

    base = base_code(code)
    if base not in BUILT_IN:
        return Language(code=code)
    if base != code:
        return msgspec.structs.replace(_built_in(base), code=code)
    file = files("orchestrator.text") / "languages" / f"{code}.toml"
    return parse_language(file.read_text(encoding="utf-8"), file.name)


def parse_language(text: str, place: str) -> Language:
    try:
        language = msgspec.toml.decode(text, type=Language)
        with blaming("`code`"):
            return msgspec.structs.replace(language, code=_usual_form(language.code))
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"{place}: {error}".replace("`$.", "`")) from None


def check_answers(language: Language) -> None:
    """Refuse a phrase that would both agree and decline."""
    agreeing = set(map(fold, language.listed("yes") | language.listed("approvals")))
    if both := agreeing.intersection(map(fold, language.listed("no"))):
        raise ConfigError(f"{min(both)!r} is in both `consent.yes` and `consent.no`")
