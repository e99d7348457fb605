"""Full stops that end no sentence, in English, German, Spanish, French and Portuguese.

The language of a reply is not known, so a word that is whole in one of them ("so", "mar", "art")
is never listed as one that cannot end a sentence.
"""

import re

from orchestrator.text.script import UNSPACED

_ALWAYS_SHORT = (
    "mr mrs ms mx dr prof rev hon capt lt sgt st mt vs cf approx "
    "Hr fr bzw ggf evtl inkl exkl zzgl vgl bspw sog bzgl geb dipl ing "
    "Sr sra srta sres sras dra dña lic ej avda av aprox sto sta "
    "mme mlle MM profa exmo exma"
)
_OFTEN_SHORT = (
    "etc inc ltd co corp jr no vol fig pp ext tel apt ave rd blvd dept est min hr hrs oz lb ft "
    "lbs sr al jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thurs fri "
    "sat sun ca usw nr str abs std mio mrd max tsd okt dez mo di mi do sa chr "
    "ud uds vd vds núm pág págs tfno dpto depto dcha izq máx mín ene abr ago dic "
    "env bd janv févr juil déc ltda apto"
)
_NEVER_LAST = frozenset(_ALWAYS_SHORT.split())
_SOMETIMES_LAST = frozenset(_OFTEN_SHORT.split())
# The first letters of "z. B.", "i. d. R.", "u. U.", "o. Ä." and "v. Chr.".
_GERMAN_LETTERS = frozenset("zdiuov")

_LETTER = rf"[^\W\d_{UNSPACED}]"
_LAST_WORD = re.compile(rf"(?<!{_LETTER}|[\d.])(?<!{_LETTER}['’])(?:{_LETTER}|\.)+\Z")
_DOTTED = re.compile(rf"(?:{_LETTER}{{1,2}}\.)+{_LETTER}")
_PLURAL_INITIALS = re.compile(r"([A-Z])\1")
_LIST_NUMBER = re.compile(r"\s*\d{1,2}")
_DAY = re.compile(r"(?<![\d:,$])(?<!\d{3}\.)\d{1,2}\Z")
_ORDINAL = re.compile(
    r"\b(?:(?<!\bi )am|im|vom|zum|zur|beim|der|die|das|dem|den|des|jede[mnrs]?|"
    r"(?:ihr|sein|mein|dein|unser)e[mnrs]?) \d{1,3}\Z",
    re.IGNORECASE,
)
_MONTHS = (
    "Januar Jänner Februar März April Mai Juni Juli August September Oktober November Dezember "
    "Jan. Feb. Apr. Aug. Sep. Sept. Okt. Nov. Dez."
)
_MONTH = re.compile(rf"(?:{'|'.join(map(re.escape, _MONTHS.split()))})(?!\w)")


def may_be_a_date(head: str, rest: str) -> bool:
    """Whether a day's number is followed by what may yet become the name of a month."""
    return _is_day(head) and any(month.startswith(rest) for month in _MONTHS.split())


def is_shortened(head: str, rest: str) -> bool:
    """Whether a full stop between these belongs to an abbreviation, an initial or a number."""
    after, near = rest[0], max(0, len(head) - 16)
    if head[-1:].isdigit():
        in_date = _is_day(head) and (after.islower() or after.isdigit() or _MONTH.match(rest))
        return bool(in_date or _LIST_NUMBER.fullmatch(head) or _ORDINAL.search(head, near))
    found = _LAST_WORD.search(head, near)
    if found is None:
        return False
    written, word = found[0], found[0].lower()
    if len(word) == 1:
        is_german = word in _GERMAN_LETTERS and head[-2:-1] in ("", " ", "(")
        return written.isupper() or is_german or (word.islower() and not after.isupper())
    if _DOTTED.fullmatch(written) or word in _NEVER_LAST or written in _NEVER_LAST:
        return True
    if _PLURAL_INITIALS.fullmatch(written):  # "EE. UU."
        return after.islower() or written + after == "EEU"
    return word in _SOMETIMES_LAST and not after.isupper()


def _is_day(head: str) -> bool:
    return _DAY.search(head, max(0, len(head) - 2)) is not None
