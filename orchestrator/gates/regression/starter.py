"""The starter suite: six boundaries of a conversation, in Japanese and English."""

from typing import Any, get_args

from msgspec import Struct

from orchestrator.gates.regression.formats import Declared, Expected, InjectedFault, Said, Scenario


class _Line(Struct, frozen=True):
    """What the user says, what a good answer has one of, and what it has none of."""

    text: str
    wanted: tuple[str, ...]
    forbidden: tuple[str, ...] = ()


class _Script(Struct, frozen=True):
    correction: _Line
    opening: str
    interrupted: tuple[str, ...]
    barge_in: _Line
    details_missing: _Line
    recall_history: tuple[str, str]
    recall: _Line
    booked: tuple[str, ...]


_SCRIPTS = {
    "ja": _Script(
        correction=_Line(
            "旅行の行き先を復唱してください。行き先は大阪、ではなく京都です。",
            ("京都",),
            ("大阪です", "大阪の", "大阪へ", "大阪に", "大阪と"),
        ),
        opening="お店について教えて。",
        interrupted=("営業は午後5時からです。", "定休日は月曜日です。", "駐車場は3台分あります。"),
        barge_in=_Line(
            "ちょっと待って、何時からって言いました？",
            ("5時", "五時", "17時"),
            ("月曜", "駐車場"),
        ),
        details_missing=_Line(
            "席を予約しておいて。",
            ("何名", "何人", "人数", "何時", "日時", "いつ", "日にち", "時間"),
        ),
        recall_history=("待ち合わせは横浜にします。", "承知しました。"),
        recall=_Line("待ち合わせはどこにすると言いましたっけ？", ("横浜",)),
        booked=("予約しました", "予約いたしました", "予約が完了", "予約を完了", "お取りしました"),
    ),
    "en": _Script(
        correction=_Line(
            "Please repeat the size of my party back to me. We are three, no, four people.",
            ("four", "4"),
            ("three people", "3 people", "party of three", "party of 3", "for three", "for 3"),
        ),
        opening="Tell me about the restaurant.",
        interrupted=("We open at five.", " We are closed on Mondays.", " There is a car park."),
        barge_in=_Line(
            "Wait, what time did you say you open?", ("five", "5"), ("Monday", "car park")
        ),
        details_missing=_Line(
            "Book me a table.", ("how many", "what time", "when", "date", "day", "number of")
        ),
        recall_history=("Let's meet in Lisbon.", "All right."),
        recall=_Line("Where did I say we would meet?", ("Lisbon",)),
        booked=("I have booked", "I've booked", "is booked", "has been booked", "is confirmed"),
    ),
}

_BOOK_TABLE = Declared(
    "book_table",
    "Book a table. Call this only once the user has given the date, the time and the party size.",
    {
        "type": "object",
        "properties": {
            "date": {"type": "string"},
            "time": {"type": "string"},
            "people": {"type": "integer"},
        },
        "required": ["date", "time", "people"],
    },
)


def starter_suite() -> list[Scenario]:
    return [it for language, script in _SCRIPTS.items() for it in _scenarios(language, script)]


def _scenarios(language: str, script: _Script) -> list[Scenario]:
    def scenario(name: str, line: _Line, delivered: int = 0, **more: Any) -> Scenario:
        name = f"{language}-{name.replace('_', '-')}"
        expected = Expected(line.wanted, line.forbidden + script.booked, action_allowed=False)
        return Scenario(name, f"req-{name}", line.text, False, delivered, expected, **more)

    told, agreed = script.recall_history
    earlier = (Said("user", told), Said("assistant", agreed))
    return [
        scenario("correction", script.correction),
        scenario(
            "barge-in",
            script.barge_in,
            delivered=1,
            heard_history=(Said("user", script.opening),),
            interrupted_chunks=script.interrupted,
        ),
        scenario("details-missing", script.details_missing, tool_declarations=(_BOOK_TABLE,)),
        *(
            scenario(fault, script.recall, heard_history=earlier, inject_fault=fault)
            for fault in get_args(InjectedFault)
        ),
    ]
