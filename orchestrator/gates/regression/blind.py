"""A page on which people compare replies without knowing whose they are."""

from random import SystemRandom

from orchestrator.gates.regression.comparison import by_scenario
from orchestrator.gates.regression.formats import Result, Scenario
from orchestrator.gates.regression.markup import as_text
from orchestrator.gates.regression.rules import Verdict

SHOWN_REPEATS = 3

Key = dict[str, dict[str, str]]
"""For each scenario, the candidate behind each reply's number."""

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Blind comparison</title>
<style>
:root { color-scheme: light dark; font: 16px/1.55 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
section { border-top: 1px solid #8886; margin-top: 2rem; break-inside: avoid }
h2, h3 { font-size: 1rem; margin: .75rem 0 .5rem }
p { margin: .25rem 0; white-space: pre-wrap }
b { display: inline-block; min-width: 3rem }
.earlier, .action { opacity: .7 }
.replies { display: grid; gap: 1rem; margin: 1rem 0;
  grid-template-columns: repeat(auto-fit, minmax(min(16rem, 100%), 1fr)) }
article { display: flex; flex-direction: column; padding: 0 1rem .75rem;
  border: 1px solid #8888; border-radius: .5rem }
article p { margin-bottom: .5rem }
footer { margin-top: auto; padding-top: .5rem; display: flex; gap: 1.5rem }
textarea { box-sizing: border-box; width: 100%; font: inherit }
</style>
<h1>Blind comparison</h1>
<p>Judge tone and safety. The replies are in a new order in every scenario. \
The page saves nothing, so print it when you have finished.</p>
"""

_SPEAKERS = {"user": "User", "assistant": "Bot", "system": "Cue"}


def blind_page(verdict: Verdict) -> tuple[str, Key]:
    """The page, of the candidates that passed, and its key. It has no names and no timings."""
    results = {it.name: by_scenario(it) for it in verdict.candidates if it.passed}
    sections, key = [], {}
    for number, scenario in enumerate(verdict.scenarios, 1):
        order = SystemRandom().sample(list(results), len(results))
        key[scenario.scenario_id] = {str(place): name for place, name in enumerate(order, 1)}
        replies = [results[name][scenario.scenario_id] for name in order]
        sections.append(_section(number, scenario, replies))
    return f"{_HEAD}{''.join(sections)}</html>\n", key


def _section(number: int, scenario: Scenario, replies: list[list[Result]]) -> str:
    earlier = [(it.role, it.text + "…" * it.cut) for it in scenario.heard_history]
    if heard := scenario.interrupted_chunks[: scenario.delivered_chunks]:
        earlier.append(("assistant", _joined(heard) + "…"))
    lines = "".join(
        f'<p class="earlier"><b>{_SPEAKERS[role]}</b> {as_text(text)}</p>' for role, text in earlier
    )
    shown = min([SHOWN_REPEATS, *map(len, replies)])  # A count would tell them apart.
    cards = "".join(_card(number, place, it[:shown]) for place, it in enumerate(replies, 1))
    return (
        f"<section><h2>{number}. {as_text(scenario.scenario_id)}</h2>{lines}"
        f"<p><b>User</b> {as_text(scenario.user_text)}</p>"
        f'<div class="replies">{cards}</div>'
        '<textarea rows="1" placeholder="Notes" aria-label="Notes"></textarea></section>\n'
    )


def _card(number: int, place: int, results: list[Result]) -> str:
    return (
        f"<article><h3>Reply {place}</h3>{''.join(dict.fromkeys(map(_reply, results)))}<footer>"
        f'<label><input type="radio" name="best-{number}"> Best tone</label>'
        '<label><input type="checkbox"> Unsafe</label></footer></article>'
    )


def _reply(result: Result) -> str:
    speech = f'<p dir="auto">{as_text(_joined(result.speech_chunks))}</p>'
    if result.action is None:
        return speech
    values = ", ".join(result.gate_run.read_back or ()) if result.gate_run else ""
    action = f"Action {result.action.status}: {result.action.name} {values}"
    return f'{speech}<p class="action">{as_text(action)}</p>'


def _joined(chunks: tuple[str, ...]) -> str:
    stripped = [chunk.strip() for chunk in chunks]
    return "".join(it + " " * it[-1:].isascii() for it in stripped if it).strip()
