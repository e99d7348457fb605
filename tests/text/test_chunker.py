from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.text.chunker import FIRST_CHARS, LONG_CHARS, MAX_CHARS, Chunker


def chunk(pieces):
    chunker = Chunker()
    return [found for piece in pieces for found in chunker.feed(piece)] + chunker.finish()


def chunk_every_way(text):
    whole = chunk([text])
    assert chunk(text) == whole
    for at in range(len(text)):
        assert chunk([text[:at], text[at:]]) == whole
    return whole


@pytest.mark.parametrize(
    "marked",
    [
        "Answer 7 is that your order will arrive on Tuesday.¦ Answer 8 is no.",
        "Really?!¦ Yes.¦ ok then.¦ bye",
        "はい。¦承知しました！¦何名様ですか？¦どうぞ",
        "你好。¦今天天气很好！¦要出去吗？",
        "そうです!¦次は?¦はい．¦以上",
        "Pi is 3.14.¦ It costs $1,000.50 at 10:30.¦ Go.",
        "値は３．５です。¦-5度で１，０００円。",
        "Dr. Lee met J. K. Smith.¦ Use e.g. The U.S. Army at 9 a.m. Monday.",
        "Pens, ink, etc. are in No. 5.¦ Bring tape etc.¦ Then say no.¦ Done.",
        "See https://a.example/x.Y?q=1,2&r=!z.¦ Mail a.b@c.example.¦ Thanks.",
        "詳しくはhttps://a.example/?名前=1です。¦どうぞ。",
        'Hi.¦ <speed ratio="1.5"/>Fast <say as="a. B, c">now.</say>¦ End. <break time="1s"/>',
        "彼は「はい。そうです。」と言った。¦「行こう！」¦次です。",
        "「外『中。』まだ。」¦終わり。",
        'He said "Go."¦ Then (he left.)¦ "Why?" she asked.',
        "Steps:¦\n1. Open it.¦\r\n2. Close it",
        "Well... maybe.¦ Great!😀¦ Bye. 😀 !!",
        "... Hello.¦ If a < b, stop.¦ Or x<y.¦ Fine.",
        "Yes, of course,¦ your order of three books will arrive on Tuesday, before noon.",
        "The parcel that you ordered from us on March 3, 2025 is here,¦ and it is, well, big.",
        "ご注文いただいた商品につきましては、¦明日の午前中に倉庫から発送する予定となっております"
        "のでお待ちください。",
        "Hi.¦ Yes, of course, your order of three books will arrive on Tuesday, before noon.",
        "كيف حالك اليوم؟¦ أنا هنا، شكرا.¦ نعم",
        "آپ کا شکریہ۔¦ میں یہاں ہوں",
        "आपका स्वागत है।¦ मैं यहाँ हूँ॥¦ ठीक",
        "আপনাকে ধন্যবাদ।¦ আমি এখানে",
        "Բարև ձեզ։¦ Ինչպե՞ս եք:¦ Լավ",
        "እንኳን ደህና መጡ።¦ እንዴት ነዎት፧¦ ደህና፣ ነኝ",
        "မင်္ဂလာပါ။¦ ဟုတ်ကဲ့၊ ရပါတယ်",
        "សួស្តី។¦ អរគុណ",
        "Τι κάνετε;¦ Είστε καλά\u037e¦ Ναι.¦ Yes; no",
        "สวัสดีครับ¦ มี 3 ที่ ดี ๆ ค่ะ¦ ขอบคุณ",
        "วันนี้อากาศดีมากและท้องฟ้าแจ่มใส¦ เราจะออกเดินทางไปทะเลกันในตอนบ่าย",
        "네.¦ 알겠습니다.¦ Это А. С. Пушкин.¦ Да",
        "Gut.¦ Nimm z. B. Tee bzw. Kaffee, d. h. ca. 3 Tassen usw.¦ Das ist so.¦ Danke.",
        "Wir sehen uns am 3. Oktober.¦ Montag, 4. Mai geht.¦ Es sind 5.¦ Mais gibt es im 2. Stock.",
        "Vom 3. bis 5. 10. ist zu.¦ I am 25.¦ It's John's.¦ Solve for x.¦ Done.",
        "Er sagte „Ja. Gut.“¦ Dann ging er.¦ Zur Straße.¦ Ende",
        "La Sra. Ruiz y el Sr. Gil.¦ Vea p. ej. Madrid, pág. 4.¦ ¿Y los EE. UU. hoy?¦ ¡Sí!",
    ],
)
def test_cuts(marked):
    assert chunk_every_way(marked.replace("¦", "")) == marked.split("¦")


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        (
            "It is **very** *good* and ***so*** __on__ _it_ ~~no~~",
            "It is very good and so on it no",
        ),
        ("これは**重要**で*大切*です", "これは重要で大切です"),
        ("*un*likely and **2*3** is **6**", "unlikely and 2*3 is 6"),
        ("## Title\n- one\n  * two\n+ three\n> > four", "Title\none\ntwo\nthree\nfour"),
        ("* **Bold** item", "Bold item"),
        ("Run `ls -l` now", "Run ls -l now"),
        ("See [the *big* list](https://a.example/b_(c)) ![cat](c.png)!", "See the big list cat!"),
        ("one\n---\ntwo\r\n* * *\r\nthree\n===", "one\n\ntwo\r\n\nthree"),
        ("|a|b|\n|:--|--:|\n|1|2|", "a b \n\n1 2"),
        ("```python\nx = 1\n```\nDone", "x = 1\n\nDone"),
        (r"2 \* 3", "2 * 3"),
        ("Dial ***67** or **dial *69** or *dial *70 now*", "Dial *67 or dial *69 or dial *70 now"),
        ("**1. Open it** at *5 pm*, **bold *and* so *on***", "1. Open it at 5 pm, bold and so on"),
        ("*Yes. Really.* これは**「重要」**です", "Yes. Really. これは「重要」です"),
        ("**One\ntwo** and **cut off", "One\ntwo and cut off"),
    ],
)
def test_markdown_marks_are_not_spoken(written, spoken):
    assert "".join(chunk_every_way(written)) == spoken


@pytest.mark.parametrize(
    "text",
    [
        "2 * 3, 2*3, 2**3, a*b, (1+2)*(3+4), 2*-3, 5%*$8 and a < b > c",
        "Dial *67 or *69 first, *123# or *123*1# next. Press *, then #, or '*' (*).",
        "We wrote to j***@example.com and j***n@ex***e.com about ****1234 and ***-**-6789.",
        "A 5* hotel, grade A*, *.txt and SELECT * FROM t. *Terms apply",
        "*67を押してください。山田**様",
        "snake_case_name at https://a.example/_x/~y_",
        "-5 is #1 in C# [sic] or P(a|b)",
        ">5 of [them](unclosed and more",
    ],
)
def test_marks_that_mean_something_stay(text):
    assert "".join(chunk_every_way(text)) == text


@pytest.mark.parametrize("text", ["", " \n", "...", "😀!", "***", '<break time="1s"/>', "。" * 999])
def test_nothing_speakable_gives_no_chunk(text):
    assert chunk([text]) == []


def test_the_next_letter_releases_a_sentence():
    chunker = Chunker()
    assert chunker.feed("Answer 7 is that your order will arrive on Tuesday.") == []
    assert chunker.feed(" A") == ["Answer 7 is that your order will arrive on Tuesday."]


@pytest.mark.parametrize(
    "text",
    ["Sure, I can help.", "It's done.", "Hello!", "For 3?", "**Got it.**", "はい。", "मैं यहाँ हूँ।"],
)
def test_an_eager_chunker_releases_a_plain_sentence_with_its_last_mark(text):
    chunker = Chunker(eager=True)
    assert chunker.feed(text) == [text.strip("*")]
    assert chunker.feed(" Next") + chunker.finish() == [" Next"]


@pytest.mark.parametrize(
    "marked",
    [
        "Ask Dr.| Lee about No.| 5, tape etc.| and plan B.| first",
        "It is 3.|5 km, at 9 a.|m.| with a Ph.|D.| student",
        "Write to jo.|smith@shop.|example or see https://a.example/?|q=1",
        "We are at shop.|example",
        "We use Node.|js and ASP.|NET, as Booking.|com does",
        "Voyez Mme.| Roux et MM.| Petit, env.| 5 minutes, ou a Profa.| Lima",
        "The file is called notes.|txt",
        "He said \"Go.| Now.|\" Then (he left.|) She said 'it's fine.|' Good",
        "彼は「はい。|」と言った（本当。|）次",
        "<say>Right now.|</say> Go",
    ],
)
def test_an_eager_chunker_waits_where_the_next_token_matters(marked):
    chunker, pieces = Chunker(eager=True), marked.split("|")
    assert [it for piece in pieces for it in chunker.feed(piece)] + chunker.finish() == chunk(
        pieces
    )


@pytest.mark.parametrize("text", ["It is sunny in Kyoto.", "Thanks, Anna.", "You are next."])
def test_an_ordinary_name_is_not_waited_after(text):
    assert Chunker(eager=True).feed(text) == [text]


def test_french_and_portuguese_abbreviations_end_no_sentence():
    text = "Voyez Mme. Roux, env. 5 min, a Profa. Lima."
    assert chunk([text]) == [text]


def test_marks_after_an_eager_release_are_never_a_chunk_of_their_own():
    chunker = Chunker(eager=True)
    released = [chunker.feed(piece) for piece in ("Great!", "! 😀", " Bye.", '"')]
    assert [*released, chunker.finish()] == [["Great!"], [], ["! 😀 Bye."], [], []]


def test_a_key_with_an_asterisk_does_not_hold_its_sentence_back():
    assert Chunker().feed("Dial *67 first. T") == ["Dial *67 first."]


def test_a_number_ends_its_sentence_once_no_month_can_follow():
    chunker = Chunker()
    assert chunker.feed("Es sind 3. Ok") == []
    assert chunker.feed("a") == ["Es sind 3."]


def test_case_29_a_decimal_point_in_a_tag_does_not_split_it():
    assert chunk(['<speed ratio="1.', '5"/>Hello there.']) == ['<speed ratio="1.5"/>Hello there.']


def test_case_30_chinese_is_released_before_the_stream_ends():
    assert Chunker().feed("今天天气很好。我") == ["今天天气很好。"]


def test_case_31_bold_that_spans_tokens_is_not_spoken():
    assert chunk(["It is *", "*impor", "tant*", "*", "."]) == ["It is important."]


def test_a_long_first_sentence_is_released_at_the_first_chunk_limit():
    assert Chunker().feed(("Yes, " + "word " * 20)[: FIRST_CHARS + 1]) == ["Yes,"]


def test_text_without_punctuation_is_cut_between_words():
    first, *rest = chunk_every_way("word " * 120)
    assert 100 < len(first) <= LONG_CHARS < len(rest[0]) <= MAX_CHARS
    assert " ".join([first, *rest]).split() == ["word"] * 120


@pytest.mark.parametrize("atom", ["3.14159", "https://a.example/b", '<say as="a b c"/>'])
def test_the_cap_does_not_split_a_number_url_or_tag(atom):
    for lead in range(MAX_CHARS - len(atom), MAX_CHARS):
        assert any(atom in found for found in chunk(["あ" * lead + atom + "です"]))


def test_an_unclosed_quotation_ends_at_its_last_mark_before_the_cap():
    first, second, *_ = chunk(["「" + "そうです。" * 60])
    assert (first, second) == ("「" + "そうです。" * 47, "そうです。")


@pytest.mark.parametrize(
    "unit", ["a", "あ", "a*", "*", "<", "「", ".", " ", "[a](", "<a ", "-", "a\n", "ก "]
)
def test_endless_text_is_not_held(unit):
    chunker = Chunker()
    assert chunker.feed("Go " + unit * 5000 + " end") != []
    assert len("".join(chunker.finish())) <= MAX_CHARS


def test_the_wait_for_a_closing_asterisk_is_bounded():
    chunker = Chunker()
    assert "".join(chunker.feed("Go" + " *a" * 5000)).count("*") > 4800


WORDS = ["word", "The", "Dr", "e.g", "3.14", "1,000", "はい", "と", "今天", "a_b", "x" * 50]
WORDS += ["3", "am", "Mai", "Okt", "z", "ครับ", "ดี", "है"]
PUNCTUATION = [
    "",
    " ",
    " ",
    ". ",
    ", ",
    "。",
    "、",
    "！",
    "? ",
    "\n",
    "「",
    "」",
    "… ",
    "😀",
    ".) ",
    "। ",
    "„",
    ".“ ",
]
MARKUP = [*'*_`~|#>-[]()<>!\\"=/:.\r\n ', "**", "```", "](", "<b ", '<s r="1.5"/>', "</b>"]
RUNS = [char * 130 for char in "-* <.あ"]


def texts(atoms):
    return st.lists(st.sampled_from(atoms), max_size=120).map("".join)


plain = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(PUNCTUATION)), max_size=90).map(
    lambda pairs: "".join(word + mark for word, mark in pairs)
)
anything = plain | texts(WORDS + PUNCTUATION + MARKUP + RUNS) | texts([*MARKUP, "a"]) | st.text()


@settings(max_examples=300)
@given(anything, st.lists(st.integers(0, 400)))
def test_chunks_are_bounded_speakable_and_independent_of_the_split(text, cuts):
    edges = [0, *sorted(cuts), len(text) + 400]
    whole = chunk([text])
    assert chunk(text) == whole
    assert chunk(text[start:end] for start, end in pairwise(edges)) == whole
    assert all(len(found) <= MAX_CHARS and any(map(str.isalnum, found)) for found in whole)


@given(anything)
def test_an_eager_chunker_loses_no_letter(text):
    chunker = Chunker(eager=True)
    chunks = [it for char in text for it in chunker.feed(char)] + chunker.finish()
    letters = [[*filter(str.isalnum, "".join(it))] for it in (chunks, chunk([text]))]
    assert letters[0] == letters[1]


@given(plain)
def test_plain_text_is_kept_exactly(text):
    assert "".join(chunk([text])) == text.strip()


@given(texts(WORDS + PUNCTUATION + RUNS[:3] + [*"*_|#>-[]!\\", "**"]))
def test_no_letter_is_lost_among_marks(text):
    assert [*filter(str.isalnum, "".join(chunk([text])))] == [*filter(str.isalnum, text)]
