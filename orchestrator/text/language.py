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
"""How many phrases one entry of a language file may stand for, through its `{a|b}` choices."""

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
    """The default wording of the question that confirms an action. It needs every key."""

    question: Text
    """The question for an action with arguments. It must have `{tool}` and `{details}`."""
    bare_question: Text
    """The question for an action with no arguments. It must have `{tool}`."""
    pair: Text
    """How one argument is said. It must have `{name}` and `{value}`."""
    comma: str
    """What goes between arguments."""
    yes: Text
    """How a true value is said."""
    no: Text
    """How a false value is said."""
    none: Text
    """How a null value is said."""
    empty: Text
    """How an empty value is said."""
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
    """What a phone caller is first told, by what the log keeps. It needs every key."""

    nothing: Text
    """For a call that is not recorded."""
    words: Text
    """For a call whose transcript is kept."""
    audio: Text
    """For a call whose audio is kept too."""


class ConsentWords(_Table, frozen=True):
    """How a read-back is answered. Every word of a yes must be listed, so "but" needs no entry."""

    yes: Templates = ()
    """Phrases that agree."""
    approvals: Templates = ()
    """Phrases that agree by praising: "perfect". When a cancellation is read back they may mean
    "keep it", so they count only after a plain yes.
    """
    no: Templates = ()
    """Phrases that refuse."""
    polite: Templates = ()
    """Courtesies that may go with either answer, and are no answer alone: "thanks"."""
    either_way: Templates = ()
    """These accept or decline by their tone, so they count only after a word that says which."""
    murmurs: Templates = ()
    """Sounds that may go with either answer, and are no answer alone."""
    fillers: Templates = ()
    """What is said while thinking. At the end of an answer, a filler makes it unclear."""
    doubts: Templates = ()
    """Phrases that make an answer unclear."""
    leads: Templates = ()
    """The start of a clause that an agreement or a restatement completes: "that would be"."""
    short_answers: Templates = ()
    """Leads that are also whole after a yes: "Yes, it is"."""
    look_alikes: Templates = ()
    """Made of listed words, and yet no answer: "is that", "I work"."""
    after_value: Templates = ()
    """Words that may follow a value of the read-back when the user says it again."""
    joiners: Templates = ()
    """Words that join a read-back's values. They show where each ends, so "Yes, Tuesday" confirms.
    """
    negations: Templates = ()
    """Words that negate a value of the read-back."""

    actions: dict[str, tuple[Text, ...]] = {}
    """A table of the verbs for each action: `book`, `send`, `cancel`, `delete` and any other."""
    things: dict[str, tuple[Text, ...]] = {}
    """A table of what THING stands for in an order, by action or for `any`."""
    orders: Templates = ()
    """Phrases that order the action done. VERB stands for its verbs, and THING for its things."""
    negative_orders: Templates = ()
    """Phrases that order the action not done, with VERB and THING likewise."""
    completing: Templates = ()
    """Orders that name no action of their own: "make the reservation"."""
    proposing: str = ""
    """One regular expression, which finds VERB as what a read-back proposes, unlike in "you can
    cancel until noon". By default, VERB may be anywhere in a question.
    """

    before_question: Templates = ()
    """Words that may come between a yes and a question for a fact."""
    question_starts: Templates = ()
    """How a question for a fact begins. Such a question may follow a yes."""
    question_ends: Templates = ()
    """How a question for a fact ends."""
    checks: Templates = ()
    """Phrases that question the read-back itself, and so undo the yes: "Is that Boston?"."""
    changes: Templates = ()
    """Words that make such a question a correction: a contrast, condition, request or new value."""
    harmless: Templates = ()
    """Turns of phrase in which one of the `changes` changes nothing."""

    def __post_init__(self) -> None:
        super().__post_init__()
        with blaming("`proposing`", re.error):
            re.compile(f"(?:{self.proposing})")


class Numbers(_Table, frozen=True):
    """Number words. Each entry is a value followed by its words, such as "2 two second"."""

    values: Numerals = ()
    """Plain numbers."""
    scales: Numerals = ()
    """Numbers that multiply the word before them: "100 hundred"."""
    groups: Numerals = ()
    """Numbers that multiply the whole number before them: "1000 thousand"."""
    joiners: Templates = ()
    """Words that may stand inside a number, such as "and". They have no value."""


class EndingWords(_Table, frozen=True):
    """The words that show whether the user has finished. English is read in code instead."""

    by_letter: bool = False
    """`true` if an ending may be part of a word, as in Chinese, Japanese and Korean."""
    preposition: Templates = ()
    """Last words that usually have an object after them."""
    statement: Templates = ()
    """Last words that finish a statement."""
    question: Templates = ()
    """Last words that finish a question."""
    closing: Templates = ()
    """Last words that close a turn: "thanks"."""
    never_last: Templates = ()
    """Words that cannot end a sentence: "and", "the"."""
    filler: Templates = ()
    """What is said while thinking: "um"."""
    hold: Templates = ()
    """Requests for time: "one moment"."""
    opener: Templates = ()
    """Phrases that announce more: "I have a question"."""
    yes: Templates = ()
    """Whole short answers that agree."""
    no: Templates = ()
    """Whole short answers that refuse."""
    open_questions: Templates = ()
    """Signs that the bot asked for a story, after which the user gets longer pauses."""
    question_words: Templates = ()
    """Signs that the bot asked for a fact: "when", "where"."""
    asking: Templates = ()
    """How a question of the bot's ends, if it may have no question mark."""
    phone_number: Templates = ()
    """What the bot or the user calls a phone number."""
    phone_digits: Annotated[int, Meta(ge=1)] = 10
    """The fewest digits of a whole phone number. The default is 10."""
    longer_phones: dict[str, Annotated[int, Meta(ge=1)]] = {}
    """The fewest digits of phone numbers that begin in a certain way: `{ 010 = 11 }`."""
    card_number: Templates = ()
    """What a card number is called."""
    other_number: Templates = ()
    """What a code of no known length is called."""
    digits: Templates = ()
    """Words that are a digit only in dictation, and so are not in `[numbers]`."""


class Language(_Table, frozen=True, dict=True):
    """A language takes nothing from any other, unless it `also_understands` that one."""

    code: str
    """The language's code, such as "it" or "pt-BR"."""
    also_understands: tuple[BuiltIn, ...] = ()
    """Built-in languages whose consent words, backchannels and numbers count too, such as `["es"]`
    for Catalan.
    """
    probe: Text = "1, 2, 3."
    """The sentence that tests a TTS and an ASR."""
    shutdown: str = ""
    """The goodbye of a server that is stopping. Without one, it just hangs up."""
    cannot_serve: str = ""
    """What Twilio says to a caller who cannot be served. Without it, the message `trouble`."""
    not_transferred: str = ""
    """What Twilio says when nobody answers a transfer. Without it, the message `trouble`."""
    backchannels: Templates = ()
    """Words that do not interrupt the bot. Without them, any word does."""
    farewells: Templates = ()
    """Words that do not call off the bot's goodbye. Backchannels and `polite` words do not either.
    """
    messages: dict[Notice, str] = {}
    """The bot's fixed messages. `Bot` raises `ConfigError` if any is missing. "" says nothing."""
    read_back: ReadBackWords | None = None
    """Without this table, an action needs its own `read_back`, whose template can hold only text
    and numbers. An MCP server's action is then never proposed, and no action is repeated.
    """
    disclosure: Disclosure | None = None
    """Without this table, `twilio_app` raises `ConfigError`."""
    twilio: dict[Literal["language", "voice"], Text] = {}
    """The `language` and `voice` of Twilio's `<Say>`. `twilio_app` needs them too."""
    consent: ConsentWords = ConsentWords()
    """Without words for yes, nothing is confirmed by voice. With `ConsentJudge(unclear=...)`, your
    judge then gets every answer that is not a listed no.
    """
    numbers: Numbers = Numbers()
    """Without this table, only numbers in figures are understood."""
    endings: EndingWords | None = None
    """Without this table, only punctuation shows whether the user has finished."""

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
