"""The files that reviewers send back, checked against the key and against each other."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from orchestrator.errors import ConfigError, blaming
from orchestrator.gates.regression.blind.key import Key, read_keys
from orchestrator.gates.regression.files import File, read_json
from orchestrator.gates.regression.formats import Record, Text
from orchestrator.text.script import fold


class Vote(Record, frozen=True):
    """On the lineup of that number. Replies are numbered as on the page, from 1."""

    number: int
    best: int | Literal["tie"] | None
    unsafe: frozenset[int]
    note: str


class Ballot(Record, frozen=True):
    """One reviewer's file. `review` is the same in every file saved from one set of choices."""

    page: Text
    review: Text
    reviewer: Annotated[str, Meta(pattern=r"\S")]
    saved_at: Annotated[datetime, Meta(tz=True)]
    votes: tuple[Vote, ...]


def read_ballots(key_file: File, files: Sequence[File]) -> tuple[Key, list[Ballot]]:
    """The ballots, which must be of one page, and that page's key."""
    keys = {it.page: it for it in read_keys(key_file)}
    ballots = [_read_ballot(file) for file in files]
    for file, ballot in zip(files, ballots, strict=True):
        with blaming(file):
            if ballot.page not in keys:
                raise ConfigError(
                    f"its votes are for page {ballot.page}, whose key is not in {key_file}; "
                    "use the key that was written with that page"
                )
            if ballot.page != ballots[0].page:
                raise ConfigError(
                    f"it is for page {ballot.page}, but {files[0]} is for page {ballots[0].page}; "
                    "tally each page's votes by themselves"
                )
            _check_votes(ballot, keys[ballot.page])
    _refuse_duplicates(files, ballots)
    return keys[ballots[0].page], ballots


def _read_ballot(file: File) -> Ballot:
    try:
        return read_json(file, Ballot)
    except ConfigError as error:
        raise ConfigError(f'{error}; it should be a file from the page\'s "Save votes"') from None


def _check_votes(ballot: Ballot, key: Key) -> None:
    count, replies = len(key.lineups), len(key.candidates)
    if sorted(it.number for it in ballot.votes) != [*range(1, count + 1)]:
        raise ConfigError(f"it is damaged: it must have one vote of each number from 1 to {count}")
    for vote in ballot.votes:
        for place in (vote.best, *vote.unsafe):
            if isinstance(place, int) and not 1 <= place <= replies:
                raise ConfigError(
                    f"it is damaged: vote {vote.number} names reply {place}, "
                    f"but the replies are 1 to {replies}"
                )


def _refuse_duplicates(files: Sequence[File], ballots: Sequence[Ballot]) -> None:
    earlier: dict[tuple[str, str], tuple[File, Ballot]] = {}
    for file, ballot in sorted(zip(files, ballots, strict=True), key=lambda it: it[1].saved_at):
        marks = [("name", fold(ballot.reviewer)), ("review", ballot.review)]
        for other_file, other in (earlier[mark] for mark in marks if mark in earlier):
            if ballot == other:
                raise ConfigError(f"{file}: it is a copy of {other_file}; give it once")
            if ballot.review == other.review:
                raise ConfigError(
                    f"{file}: it is a later save of the review in {other_file}; leave that one out"
                )
            raise ConfigError(
                f'{file}: "{ballot.reviewer}" also voted in {other_file}; leave one out, '
                "or change `reviewer` in one if they are two people"
            )
        earlier.update(dict.fromkeys(marks, (file, ballot)))
