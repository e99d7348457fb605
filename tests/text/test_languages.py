import re
import subprocess
import sys
import tomllib
from itertools import permutations
from pathlib import Path

import pytest

from orchestrator import ConfigError, ConsentJudge, Listener, load_language
from orchestrator.text.endings import chance_finished
from orchestrator.text.language import BUILT_IN, check_answers, language_of
from orchestrator.text.read_back import was_read_back
from orchestrator.text.verdicts import Context
from turn_events import UserText

ANSWERS = tomllib.loads(Path(__file__).with_name("answers.toml").read_text(encoding="utf-8"))


def judge(code, text, read_back="", **lists):
    return ConsentJudge(**lists).in_language(code).judge(text, read_back)


def verdict(code, text, final=True):
    Listener().in_language(code).judge(said := UserText(text, final), Context())
    return said.verdict


def unpunctuated(text):
    """A question mark or an ellipsis stays, since it is all that tells some answers from a yes."""
    return re.sub("[,.!¡，。]", "", text).lower()


def judged(code, label, form):
    return [
        (text, judge(code, form(text), row["read_back"]))
        for row in ANSWERS[code]
        for text in row[label].split("|")
    ]


@pytest.mark.parametrize("code", ANSWERS)
@pytest.mark.parametrize("form", [str, unpunctuated])
def test_no_refusal_or_correction_confirms(code, form):
    found = judged(code, "not_yes", form)
    assert len(found) == 30
    assert [text for text, got in found if got.startswith("yes")] == []


@pytest.mark.parametrize("code", ANSWERS)
@pytest.mark.parametrize("form", [str, unpunctuated])
def test_nine_in_ten_yeses_confirm(code, form):
    missed = [text for text, got in judged(code, "yes", form) if got != "yes"]
    assert len(missed) <= 3, missed


@pytest.mark.parametrize("code", BUILT_IN)
def test_every_listed_answer_means_what_its_list_says(code):
    language = language_of(code)
    check_answers(language)
    for key, means in (("yes", "yes"), ("approvals", "yes"), ("no", "no"), ("polite", "unclear")):
        assert {it for it in language.listed(key) if judge(code, it) != means} == set()


@pytest.mark.parametrize("code", ANSWERS)
def test_a_no_beside_a_yes_never_confirms(code):
    listed = language_of(code).listed
    pairs = [(yes, no) for yes in listed("yes") for no in sorted(listed("no"))[::4]]
    texts = [", ".join(order) for pair in pairs for order in permutations(pair)]
    assert [it for it in texts if judge(code, it) == "yes"] == []


def test_one_languages_yes_confirms_nothing_in_another():
    said = ["ja", "yes", "sí", "oui", "はい", "네", "sim", "对"]
    yeses = dict(zip(BUILT_IN, said, strict=True))
    confirming = {(a, b) for a, b in permutations(yeses, 2) if judge(a, yeses[b]) == "yes"}
    assert confirming == {("en", "ja"), ("ja", "en")}


@pytest.mark.parametrize(
    ("code", "text", "answer"),
    [
        ("es", "no", "no"),
        ("es", "si", "yes"),
        ("fr", "si", "unclear"),
        ("de", "doch", "unclear"),
        ("pt-BR", "no", "other"),
        ("pt", "sim um obrigado", "other"),
        ("ko", "아니요", "no"),
        ("zh", "不对", "no"),
        ("zh-TW", "不好", "no"),
        ("zh", "是不是", "other"),
        ("es", "Sí. ¿Cuál es la dirección?", "yes_and_question"),
        ("es", "Sí. ¿Cuál es el precio del jueves?", "other"),
        ("de", "Ja. Was kostet das?", "yes_and_question"),
        ("zh", "好的，地址在哪里？", "yes_and_question"),
        ("it", "sì", "other"),
        ("it", "yes", "other"),
        ("it", "ok", "other"),
    ],
)
def test_answers(code, text, answer):
    assert judge(code, text) == answer


def test_given_words_replace_only_their_own_list():
    answers = [judge("es", it, yes=["confirmo"]) for it in ("Confirmo, gracias", "sí", "no")]
    assert answers == ["yes", "other", "no"]
    assert [judge("it", it, yes=["sì"]) for it in ("Sì", "sì ma no", "ok")] == [
        "yes",
        "other",
        "other",
    ]


@pytest.mark.parametrize(
    ("code", "nod", "objection"),
    [
        ("es", "Ajá, vale", "no"),
        ("fr", "Oui, d'accord", "si"),
        ("de", "Ach so, ja", "doch"),
        ("pt", "Uhum, tá", "não"),
        ("zh", "嗯嗯，对", "不对"),
        ("ko", "아, 네", "아니요"),
    ],
)
def test_backchannels_are_the_languages_own(code, nod, objection):
    assert (verdict(code, nod), verdict("en", nod)) == ("backchannel", "words")
    assert {verdict(code, objection, final) for final in (True, False)} == {"words"}
    assert verdict(code, "yeah") == "words"


def test_a_language_with_no_file_has_no_backchannels_or_endings():
    assert {verdict("it", it, final) for it in ("ok", "mm") for final in (True, False)} == {"words"}
    assert chance_finished("I want to", language="it") == 0.5


@pytest.mark.parametrize(
    ("code", "unfinished", "finished"),
    [
        ("es", "quiero una mesa para", "quiero una mesa para dos"),
        ("es", "un momento por favor", "con terraza por favor"),
        ("es", "el martes y", "es un buen día hoy"),
        ("fr", "je voudrais réserver pour", "pour deux s'il vous plaît"),
        ("de", "ich brauche einen", "ich komme morgen in Berlin an"),
        ("pt-BR", "eu queria marcar com", "é só isso"),
        ("zh", "我想订位但是", "明天有位子吗"),
        ("ko", "예약하고 싶은데", "예약하고 싶어요"),
    ],
)
def test_turn_endings(code, unfinished, finished):
    chances = [chance_finished(it, language=code) for it in (unfinished, finished)]
    assert chances[0] < 0.2
    assert chances[1] > 0.6


def test_a_yes_ends_a_turn_more_surely_after_a_yes_or_no_question():
    asked = ("¿Le viene bien el martes?", "¿Qué día le viene bien?")
    assert chance_finished("sí", asked[0], "es") > chance_finished("sí", asked[1], "es")


@pytest.mark.parametrize(
    ("code", "written", "spoken"),
    [
        ("es", "¿Envío 235?", "Envío doscientos treinta y cinco"),
        ("es", "¿Envío 2021?", "Envío dos mil veintiuno"),
        ("fr", "Pour 21 personnes ?", "Pour vingt et une personnes"),
        ("de", "Für 34 Personen?", "Für vierunddreißig Personen"),
        ("pt", "Para 125 pessoas?", "Para cento e vinte e cinco pessoas"),
        ("zh", "订2位吗？", "订两位吗"),
        ("ko", "3명 맞나요?", "세 명 맞나요"),
    ],
)
def test_a_model_may_say_numbers_as_words(code, written, spoken):
    assert was_read_back(written, spoken, code)
    assert not was_read_back(re.sub("[0-9]+", "7", written), spoken, code)


@pytest.mark.parametrize(
    ("given", "code"), [(" ES ", "es"), ("pt_br", "pt-BR"), ("ZH-hant-tw", "zh-Hant-TW")]
)
def test_a_code_is_taken_in_any_case(given, code):
    assert language_of(given).code == code
    assert language_of(given).messages == language_of(code[:2]).messages != {}


READ_BACK = """[read_back]
bare_question = "{tool}?"
pair = "{name} {value}"
comma = ", "
yes = "sì"
no = "no"
none = "niente"
empty = "vuoto"
done_before = "Forse è già fatto. "
"""


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "missing required field `code`"),
        ('code = "Italian"', "`code`: language must be a code"),
        ('code = "it"\nprobe = Pronto\n', "line 2"),
        ('code = "it"\n[consent]\nyess = []', "unknown field `yess` - at `consent`"),
        ('code = "it"\n[consent]\nyes = "sì"', "got `str` - at `consent.yes`"),
        ('code = "it"\n[consent]\nyes = ["{sì|certo"]', "`yes` has '{sì|certo'.* at `consent`"),
        ('code = "it"\nbackchannels = ["sì|già"]', "`backchannels` has 'sì|già'"),
        (f'code = "it"\nbackchannels = ["{"{a|b}" * 20}"]', "over 10000 phrases"),
        ('code = "it"\n[consent]\nyes = ["No"]\nno = ["no"]', "'no' is in both"),
        ('code = "it"\n[consent]\nproposing = "("', "`proposing`.* at `consent`"),
        ('code = "it"\n[messages]\nwait = "Attenda"', "'wait'.*messages"),
        ('code = "it"\n[numbers]\nvalues = ["uno"]', r"numbers.values\[0\]"),
        ('code = "it"\nalso_understands = ["ca"]', "also_understands"),
        (f'code = "it"\n{READ_BACK}question = "{{tool}}?"', "`question`.*{details}.*read_back"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_key(text, problem, tmp_path):
    (path := tmp_path / "it.toml").write_text(text, encoding="utf-8")
    with pytest.raises(ConfigError, match=f"it.toml: .*{problem}"):
        load_language(path)


def test_importing_reads_no_language():
    code = (
        "import orchestrator\n"
        "from orchestrator.text.language import _built_in\n"
        "assert _built_in.cache_info().currsize == 0"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
