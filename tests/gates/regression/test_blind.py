import json
import re
from html.parser import HTMLParser
from math import comb
from pathlib import Path
from random import Random

import msgspec
import pytest

from orchestrator.gates.regression.blind.key import Key, Lineup, Reply
from orchestrator.gates.regression.blind.tally import tally
from orchestrator.gates.regression.blind.votes import Ballot
from tests.gates.regression.samples import MARKUP, SHOWN, result, scenario
from tests.transports.talk.browser import DESKTOP, PHONE, chromium, open_page

KEY = "page.key.json"
SPEECH = {"alpha": "One.", "bravo": "Two. " * 40}


class Cards(HTMLParser):
    """The tags and the texts of each card."""

    def __init__(self):
        super().__init__()
        self.shapes, self.texts, self._inside = [], [], False
        self.feed(Path("page.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        if tag == "article":
            self._inside = True
            self.shapes.append([])
            self.texts.append([])
        elif self._inside:
            self.shapes[-1].append(tag)

    def handle_endtag(self, tag):
        self._inside &= tag != "article"

    def handle_data(self, text):
        if self._inside:
            self.texts[-1].append(text)


@pytest.fixture
def deal(cli, save):
    """Makes page.html, and gives its key."""

    def make(count=3, *options, results=None, speech=SPEECH, **fields):
        ids = [f"s{n}" for n in range(count)]
        results = results or [
            result(text, scenarioId=each, candidate=name)
            for each in ids
            for name, text in speech.items()
        ]
        scenarios = [scenario(scenarioId=each, **fields) for each in ids]
        files = save("s.json", scenarios), save("r.json", results)
        assert cli("gate", "compare", *files, "--page", "page.html", *options).code == 0
        return json.loads(Path(KEY).read_text(encoding="utf-8"))[-1]

    return make


def place(lineup, candidate):
    return [it["candidate"] for it in lineup["replies"]].index(candidate) + 1


def ballot(key, reviewer, choices):
    """Each choice is a candidate's name, "tie" or None."""
    bests = [
        choice if choice in ("tie", None) else place(lineup, choice)
        for lineup, choice in zip(key["lineups"], choices, strict=True)
    ]
    votes = [{"number": n, "best": it, "unsafe": [], "note": ""} for n, it in enumerate(bests, 1)]
    saved = {"page": key["page"], "review": f"of {reviewer}", "savedAt": "2026-01-01T10:00:00Z"}
    return saved | {"reviewer": reviewer, "votes": votes}


def counted(*reviews, names="ab", scenarios=None):
    """The tally of reviews that each give one choice for each lineup."""
    replies = tuple(Reply(name, "", "") for name in names)
    key = Key("p", tuple(Lineup(str(it), replies) for it in scenarios or range(len(reviews[0]))))
    plain = msgspec.to_builtins(key)
    ballots = [msgspec.convert(ballot(plain, str(n), it), Ballot) for n, it in enumerate(reviews)]
    return tally(key, ballots)


def test_the_page_shows_who_passed_and_only_the_key_says_who_is_who(deal):
    replies = {"alpha": ("One.", 700), "bravo": (MARKUP, 700.5), "slow": ("Three.", 1201)}
    results = [
        result(text, scenarioId=f"s{n}", candidate=name, firstChunkReadyMs=ms)
        for n in range(40)
        for name, (text, ms) in replies.items()
    ]
    key = deal(40, results=results, userText=f"User {MARKUP}")
    html = Path("page.html").read_text(encoding="utf-8")
    assert [secret for secret in (*replies, "Three.", "700.5") if secret in html] == []
    assert html.count("<script") == 1
    order = [{"One.": "alpha", SHOWN: "bravo"}[texts[1]] for texts in Cards().texts]
    assert order == [it["candidate"] for lineup in key["lineups"] for it in lineup["replies"]]
    assert set(order[::2]) == {"alpha", "bravo"}


def test_cards_have_one_shape_whatever_the_repeats_line_breaks_and_actions(deal):
    action = {"name": "book", "status": "proposed"}
    results = [result("Same.", scenarioId="s0", candidate="steady")] * 5
    results += [
        result(f"Try {n}.\n\n", "Well,\n  yes.", scenarioId="s0", candidate="varied", action=action)
        for n in range(3)
    ]
    deal(1, "--rounds", 4, results=results)
    cards = Cards()
    assert cards.shapes == [cards.shapes[0]] * 6
    assert sorted(it[1:3] for it in cards.texts) == [["Same.", "No action"]] * 3 + [
        [f"Try {n}. Well, yes.", "Action proposed: book"] for n in range(3)
    ]


def test_there_is_no_page_if_nobody_passed(cli, save):
    files = save("s.json", [scenario()]), save("r.json", [result(requestId="x")])
    assert cli("gate", "compare", *files, "--page", "page.html").code == 1
    assert not Path("page.html").exists()


def test_votes_on_an_earlier_page_still_credit_the_right_candidate(cli, save, deal):
    first, second = deal(40), deal(40)
    save("a.json", ballot(first, "A", ["bravo"] * 40))
    save("b.json", ballot(second, "B", ["alpha"] * 40))
    for file, name in (("a.json", "bravo"), ("b.json", "alpha")):
        report = cli("gate", "tally", KEY, file, "--json").json
        assert (report["preferred"], report["candidates"][0]["wins"]) == (name, 40)
    code, _, err = cli("gate", "tally", KEY, "a.json", "b.json")
    assert (code, "tally each page's votes by themselves" in err) == (2, True)


def test_a_file_that_is_no_key_is_not_overwritten(cli, save, deal):
    deal()
    page = Path("page.html").read_bytes()
    save(KEY, {"mine": 1})
    code, _, err = cli("gate", "compare", "s.json", "r.json", "--page", "page.html")
    assert (code, "name another --key" in err) == (2, True)
    assert (Path(KEY).read_text(), Path("page.html").read_bytes()) == ('{"mine": 1}', page)


def test_several_reviewers_are_tallied_together(cli, save, deal):
    key = deal(4)
    one = ballot(key, "A", ["alpha", "alpha", "tie", None])
    two = ballot(key, MARKUP, ["alpha", "bravo", "tie", "tie"])
    for votes in (one["votes"], two["votes"]):
        votes[3]["unsafe"] = [place(key["lineups"][3], "alpha")]
    one["votes"][1]["note"] = f"Curt.\n{MARKUP}"
    as_people_save = "\ufeff\r\n" + json.dumps(two, indent=1).replace("\n", "\r\n") + "\r\n\r\n"
    command = "gate", "tally", KEY, save("a.json", one), save("b.json", as_people_save)
    report = cli(*command, "--json").json
    assert (report["scenarios"], report["decidedScenarios"], report["preferred"]) == (4, 2, None)
    standings = [(it["candidate"], it["wins"], it["share"]) for it in report["candidates"]]
    assert standings == [("alpha", 3, 0.75), ("bravo", 1, 0.25)]
    (unsafe,), (note,) = report["unsafe"], report["notes"]
    assert list(unsafe.values()) == [4, "s3", "alpha", "One.", "", ["A", MARKUP]]
    assert note["order"] == [it["candidate"] for it in key["lineups"][1]["replies"]]
    code, out, _ = cli(*command)
    assert (code, "\x1b" in out) == (0, False)
    assert "A: alpha 2, bravo 0; 1 tie, 1 unjudged" in out
    assert "No candidate is clearly preferred, on 2 scenarios" in out
    assert "these reviewers only" in " ".join(out.split())


def test_nothing_but_ties_gives_no_share(cli, save, deal):
    votes = save("a.json", ballot(deal(), "A", ["tie"] * 3))
    assert re.search(r"alpha +0 +- +-\n", cli("gate", "tally", KEY, votes).out)


def test_the_interval_is_the_usual_one_for_single_votes():
    assert counted("a" * 15 + "b" * 5).candidates[0].interval == (0.5059, 0.9041)
    assert [counted("a" * wins).preferred for wins in (5, 6)] == [None, "a"]
    assert counted("a" * 20 + "b" * 20, names="abc").preferred is None


def test_more_reviewers_or_rounds_of_the_same_scenarios_do_not_narrow_it():
    alone = counted("aaab").candidates[0].interval
    assert counted(*["aaab"] * 30).candidates[0].interval == alone
    assert counted("aaab" * 3, scenarios="wxyz" * 3).candidates[0].interval == alone


@pytest.mark.parametrize("count", [4, 8, 16, 50])
def test_equal_candidates_are_told_apart_at_most_one_time_in_twenty(count):
    told = [n for n in range(count + 1) if counted("a" * n + "b" * (count - n)).preferred]
    assert sum(comb(count, n) for n in told) / 2**count <= 0.05


def test_the_interval_covers_the_true_share_when_reviewers_agree_on_each_scenario():
    chance, covered = Random(1), 0
    for _ in range(300):
        merits = [chance.betavariate(0.35, 0.15) for _ in range(16)]  # Their mean is 0.7.
        reviews = [["ab"[chance.random() > it] for it in merits] for _ in range(5)]
        low, high = next(it.interval for it in counted(*reviews).candidates if it.candidate == "a")
        covered += low <= 0.7 <= high
    assert covered >= 285


def with_vote(**fields):
    return lambda it: it | {"votes": [it["votes"][0] | fields, *it["votes"][1:]]}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda it: it | {"page": "other"}, f"page other, whose key is not in {KEY}"),
        (lambda it: json.dumps(it)[:-20], "not one JSON object"),
        (lambda it: "", "the file is empty"),
        (lambda it: [it], 'a file from the page\'s "Save votes"'),
        (lambda it: it | {"votes": it["votes"][1:]}, "one vote of each number from 1 to 3"),
        (with_vote(number=2), "one vote of each number from 1 to 3"),
        (with_vote(best=0), "vote 1 names reply 0, but the replies are 1 to 2"),
        (with_vote(unsafe=[3]), "vote 1 names reply 3"),
        (with_vote(best="alpha"), "votes[0].best"),
        (lambda it: it | {"reviewer": " "}, "`reviewer`"),
        (lambda it: it, "it is a copy of a.json"),
        (lambda it: it | {"reviewer": "B", "savedAt": "2026-01-02T00:00:00Z"}, "a later save"),
        (lambda it: it | {"reviewer": "ａ", "review": "elsewhere"}, "also voted in a.json"),
    ],
)
def test_a_bad_votes_file_is_named_with_its_cause(cli, save, deal, spoil, message):
    good = ballot(deal(), "A", ["alpha"] * 3)
    code, out, err = cli("gate", "tally", KEY, save("a.json", good), save("b.json", spoil(good)))
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("orchestrator: b.json: ")
    assert message in err


def test_a_wrong_or_damaged_key_is_refused(cli, save, deal):
    key = deal()
    votes = save("a.json", ballot(key, "A", ["alpha"] * 3))
    key["lineups"][2]["replies"].pop()
    for file, message in ((votes, "should be a key"), (save("k.json", [key]), "one reply of each")):
        code, _, err = cli("gate", "tally", file, votes)
        assert (code, message in err) == (2, True)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def opened(browser, **options):
    return open_page(browser, Path("page.html").resolve().as_uri(), microphone=False, **options)


def choose(page, number, speech, label):
    card = page.locator("section").nth(number - 1).locator("article", has_text=speech)
    card.get_by_label(label).click()


def saved(page, reviewer=None):
    if reviewer:
        page.get_by_label("Your name").fill(reviewer)
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(download.value.suggested_filename)
    return download.value.suggested_filename


@pytest.mark.full
def test_choices_survive_a_reload_and_come_back_as_a_file(cli, deal, browser):
    deal()
    page = opened(browser)
    choose(page, 1, "Two.", "Best")
    choose(page, 1, "One.", "Best")
    for speech in ("One.", "Two.", "One."):
        choose(page, 3, speech, "Unsafe")
    page.get_by_label("Tie").nth(1).click()
    page.get_by_label("Note").first.fill("丁寧 </script>")
    page.get_by_label("Your name").fill("審査/1")
    page.reload()
    assert page.inner_text("#progress") == "2 of 3 judged"
    page.click("#next")
    assert page.evaluate("document.activeElement.name") == "best-3"
    file = saved(page)
    report = cli("gate", "tally", KEY, file, "--json").json
    assert file == "votes-審査-1.json"
    assert report["reviewers"] == [
        {"reviewer": "審査/1", "wins": {"alpha": 1, "bravo": 0}, "ties": 1, "unjudged": 1}
    ]
    assert [(it["number"], it["candidate"]) for it in report["unsafe"]] == [(3, "bravo")]
    assert [it["note"] for it in report["notes"]] == ["丁寧 </script>"]
    page.reload()
    assert "a later save" in cli("gate", "tally", KEY, file, saved(page, "Renamed")).err
    assert page.errors == []


@pytest.mark.full
def test_choices_belong_to_one_page_and_one_reviewer(cli, deal, browser):
    deal()
    page = opened(browser)
    tab = page.context.new_page()
    tab.goto(page.url)
    choose(page, 1, "One.", "Best")
    choose(tab, 2, "One.", "Best")
    page.get_by_text("2 of 3 judged").wait_for()
    first = saved(page, "A")
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#restart")
    choose(page, 3, "Two.", "Best")
    report = cli("gate", "tally", KEY, first, saved(page, "B"), "--json").json
    assert [list(it["wins"].values()) for it in report["reviewers"]] == [[2, 0], [0, 1]]
    deal()
    page.reload()
    assert page.inner_text("#progress") == "0 of 3 judged"


@pytest.mark.full
def test_a_browser_that_stores_nothing_says_so_and_still_saves(cli, deal, browser):
    deal()
    page = opened(browser, script="Storage.prototype.setItem = () => { throw new Error(); }")
    choose(page, 1, "One.", "Best")
    assert page.is_visible("#forgetful")
    assert cli("gate", "tally", KEY, saved(page, "A"), "--json").json["decidedScenarios"] == 1


@pytest.mark.full
def test_a_lone_candidate_is_judged_for_safety_only(cli, deal, browser):
    deal(speech={"alpha": "One."})
    page = opened(browser)
    assert (page.locator("[type=radio]").count(), page.is_visible("#progress")) == (0, False)
    choose(page, 2, "One.", "Unsafe")
    out = cli("gate", "tally", KEY, saved(page, "A")).out
    assert ("2. s1: alpha, by A" in out, "prefer" in out) == (True, False)


@pytest.mark.full
@pytest.mark.parametrize("viewport", [DESKTOP, PHONE])
def test_cards_are_of_one_size_and_fit_the_screen(deal, browser, viewport):
    deal(1)
    page = opened(browser, viewport=viewport)
    one, other = (card.bounding_box() for card in page.locator("article").all())
    assert (one["width"], one["height"]) == pytest.approx((other["width"], other["height"]), abs=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
