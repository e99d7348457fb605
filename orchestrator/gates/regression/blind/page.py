"""The page that reviewers get: one HTML file, with no names and no timings."""

from collections.abc import Sequence
from importlib.resources import files
from secrets import token_hex
from string import Template

from orchestrator.gates.regression.blind.key import Key, Lineup, Reply, as_heard
from orchestrator.gates.regression.formats import Scenario
from orchestrator.gates.regression.markup import as_text

_SPEAKERS = {"user": "User", "assistant": "Bot", "system": "Cue"}


def blind_page(key: Key, scenarios: Sequence[Scenario]) -> str:
    named = {it.scenario_id: it for it in scenarios}
    sections = (
        _section(number, named[it.scenario_id], it) for number, it in enumerate(key.lineups, 1)
    )
    return Template(_asset("page.html")).substitute(
        page=key.page,
        nonce=token_hex(16),
        style=_asset("page.css"),
        script=_asset("page.js"),
        sections="".join(sections),
    )


def _asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _section(number: int, scenario: Scenario, lineup: Lineup) -> str:
    rivals = len(lineup.replies) > 1
    acts = any(it.action for it in lineup.replies)
    cards = "".join(
        f"<article><h3>Reply {place}</h3>{_words(reply, acts)}<footer>"
        f"{_best(number, place, 'Best') * rivals}"
        f'<label><input type="checkbox" name="unsafe-{number}-{place}" value="{place}"> Unsafe'
        "</label></footer></article>"
        for place, reply in enumerate(lineup.replies, 1)
    )
    return (
        f"<section><h2>{number}. {as_text(scenario.scenario_id)}</h2>{_conversation(scenario)}"
        f'<div class="replies">{cards}</div>'
        f'<div class="rest">{_best(number, "tie", "Tie") * rivals}'
        f'<textarea name="note-{number}" rows="1" placeholder="Note" aria-label="Note"></textarea>'
        "</div></section>\n"
    )


def _conversation(scenario: Scenario) -> str:
    earlier = [(it.role, it.text + "…" * it.cut) for it in scenario.heard_history]
    if heard := scenario.interrupted_chunks[: scenario.delivered_chunks]:
        earlier.append(("assistant", as_heard(heard) + "…"))
    lines = "".join(
        f'<p class="earlier"><b>{_SPEAKERS[role]}</b> {as_text(text)}</p>' for role, text in earlier
    )
    return f"{lines}<p><b>User</b> {as_text(scenario.user_text)}</p>"


def _words(reply: Reply, acts: bool) -> str:
    """If one card has a line for its action, all have, so that they keep one shape."""
    action = f"Action {reply.action}" if reply.action else "No action"
    speech = f'<p class="speech" dir="auto">{as_text(reply.speech)}</p>'
    return speech + f'<p class="action">{as_text(action)}</p>' * acts


def _best(number: int, value: int | str, label: str) -> str:
    return f'<label><input type="radio" name="best-{number}" value="{value}"> {label}</label>'
