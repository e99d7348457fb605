"""The tally of a blind review, for a terminal."""

from orchestrator.cli.render.gate import MAX_ROWS, print_rest, print_table
from orchestrator.cli.render.screen import Screen, counted, fit
from orchestrator.gates.regression.blind.tally import Standing, Tally

_TEXT_CELLS = 400


def print_tally(tally: Tally) -> None:
    screen = Screen()
    counts = counted(len(tally.reviewers), "reviewer"), counted(tally.scenarios, "scenario")
    screen.write(f"Page {tally.page}: {', '.join(counts)}", "bold")
    if len(tally.candidates) > 1:
        _print_preference(screen, tally)
    _print_unsafe(screen, tally)
    _print_notes(screen, tally)


def _print_preference(screen: Screen, tally: Tally) -> None:
    titles = ["Candidate", "wins", "share", "95% interval"]
    print_table(screen, [titles, *map(_row, tally.candidates)])
    screen.line()
    decided = f"{counted(tally.decided_scenarios, 'scenario')} with a vote that was no tie"
    if tally.preferred:
        screen.write(f"These reviewers prefer {tally.preferred}, on {decided}.", "green")
    else:
        screen.write(f"No candidate is clearly preferred, on {decided}.", "yellow")
    screen.write(tally.assumption, "dim")
    screen.heading("By reviewer")
    for it in tally.reviewers:
        wins = ", ".join(f"{each.candidate} {it.wins[each.candidate]}" for each in tally.candidates)
        rest = f"{counted(it.ties, 'tie')}, {it.unjudged} unjudged"
        screen.write(f"{it.reviewer}: {wins}; {rest}", margin="  ")


def _row(it: Standing) -> list[str]:
    if it.interval is None:
        return [it.candidate, "0", "-", "-"]
    low, high = it.interval
    return [it.candidate, str(it.wins), f"{it.share:.0%}", f"{low:.0%} to {high:.0%}"]


def _print_unsafe(screen: Screen, tally: Tally) -> None:
    screen.heading("Marked unsafe" if tally.unsafe else "No reply was marked unsafe.")
    for it in tally.unsafe[:MAX_ROWS]:
        by = ", ".join(it.reviewers)
        screen.write(f"{it.number}. {it.scenario_id}: {it.candidate}, by {by}", "red", margin="  ")
        words = f"{it.speech} [{it.action}]" if it.action else it.speech
        screen.write(fit(words, _TEXT_CELLS), margin="    ")
    print_rest(screen, len(tally.unsafe))


def _print_notes(screen: Screen, tally: Tally) -> None:
    if tally.notes:
        screen.heading("Notes")
    for it in tally.notes[:MAX_ROWS]:
        order = ", ".join(f"reply {place} is {name}" for place, name in enumerate(it.order, 1))
        screen.write(f"{it.number}. {it.scenario_id} ({order})", "dim", margin="  ")
        screen.write(fit(f"{it.reviewer}: {' '.join(it.note.split())}", _TEXT_CELLS), margin="    ")
    print_rest(screen, len(tally.notes))
