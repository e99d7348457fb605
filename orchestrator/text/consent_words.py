"""The English and Japanese words of which an answer to a read-back is made."""

import re
from itertools import product


def phrases(*templates: str) -> frozenset[str]:
    """Each template is a list with commas, in which `{a|b|}` stands for a, b or nothing."""
    return frozenset(
        " ".join("".join(choice).split())
        for template in ", ".join(templates).split(", ")
        for choice in product(*(part.split("|") for part in re.split("[{}]", template)))
    )


_RIGHT = "{right|correct|accurate|exact|true|ok|okay|alright|all right|spot on}"
_GOOD = (
    "{fine|good|great|perfect|excellent|wonderful|lovely|brilliant|fantastic|terrific|awesome|"
    "amazing|superb|splendid|cool|nice|ideal|suitable|acceptable|convenient}"
)
_FOR_ME = "{|for me|for us|to me|with me|with us|by me}"
_IT = "{that|this|it|everything|all|that all|it all|all that|all of that|the details|those|they}"
_DESU = "{|です|ですよ|ですね|でございます|だよ|よ}"
_SORE_DE = "{それで|これで|そちらで|その内容で}"
_DOING = "{do it|do that|do this|do so|go ahead|proceed}"

# These praise the thing that was named. After "Shall I cancel it?", they may be asking to keep it.
APPROVALS = phrases(
    f"{_GOOD} {_FOR_ME}, {{works|work}} {{|out}} {{|well|perfectly}} {_FOR_ME}",
    "{suits|suit} {me|us} {|well}",
    "{like|love|want} {that|it}, {i'll|i will|we'll} take {it|that}, {i|we} can do that",
    "see you then, いいです{よ|ね}",
)
YES = APPROVALS | phrases(
    "yes, yeah, yea, yep, yup, aye, sure, sure thing, for sure, i'm sure, absolutely, certainly",
    "definitely, of course, exactly, precisely, indeed, affirmative, agreed, agree, deal, why not",
    f"{_RIGHT} {_FOR_ME}, {{that's|that is}} fine {_FOR_ME}",
    "{that's|that is|this is} it, that will do, that'll do",
    "{that's|that is|this is} the one {|i want|i need}, {that's|that is} all i {want|need}",
    "{i'm|i am|we're|we are} {ok|okay|fine|good|happy} with {that|it|this}",
    "{what|all|the one} {i|we} {want|wanted|need|needed|asked for|would like}",
    "{you|you've|you have} got {it|that}, sounds like a plan",
    "no {problem|problems|worries|objection|objections}, not a problem, by all means",
    "{confirm|approve|accept} {|it|that|this}{| all}, confirm {all of|all} that",
    "confirmed, approved, go for it, go on {|then}, carry on, continue, please do",
    f"{_DOING}, {{go ahead|proceed}} with {{it|that|this}}, proceed further, make it so",
    "はい, はーい, ええ, うん, そう, そうです{|よ}, ぜひ, 是非, どうぞ, 助かります",
    f"{{その通り|そのとおり|もちろん|了解|完璧|ばっちり|オッケー|オーケー|ok}}{_DESU}",
    "{お願い|おねがい}{|します|しまーす|いたします|致します|しますね}, 頼みます, 頼む",
    f"{_SORE_DE}{{いい|良い|大丈夫|結構}}{_DESU}, よろしい{{|です|ですよ}}",
    "{合って|あって}{います|ます|いる|る|おります}, {わかり|分かり|承知し|了解し}ました",
    "{間違い|まちがい|問題}{|は}{ありません|ございません|ない|ないです|なし}",
    "{構|かま}{いません|わない|わないです}, {進めて|そうして}{|ください}, {じゃあ|では}それで",
)
NO = phrases(
    "no, nope, nah, no way, not now, not really, not at all, don't, do not, stop, never mind",
    "nevermind, forget it, cancel, cancel it, cancel that, wrong, incorrect, i'd rather not",
    "{absolutely|definitely|certainly|of course} not, {don't|do not} think so",
    f"{{don't|do not}} {_DOING}, {{don't|do not}} {{want|agree|confirm}} {{|it|that}}",
    "{not|isn't} {|quite} {right|correct|ok|okay|good|it|what i want}, that's wrong",
    "that's not right, {doesn't|does not|won't|will not} work {|for me|for us}",
    "いいえ, いえ, いや, ううん, {だめ|駄目}{|です}, 違う, 違います, ちがう, ちがいます",
    "{やめて|止めて|しないで}{|ください}, いりません, いらない, いらないです",
    "{|やっぱり|今は|今回は}{やめて|やめます|やめる|やめておきます|やめときます|やめとく}",
    "キャンセル{|で|して|します|してください}, キャンセル{|で|を}お願いします",
    "送らないで{|ください}",
)
POLITE = phrases(
    "please, {thanks|thank you} {|very much|so much|ever so much|a lot|a bunch|kindly}",
    "many thanks, cheers",
    "{thanks|thank you} for {that|your help|the help|helping}, appreciate it",
    "oh, that's all, that is all, sir, ma'am, madam, dear, bye, goodbye",
    "{please|thanks|thank you} {love|doctor|mate}",
    "あ, あっ, では, じゃあ, それで, それでは, よろしく, 宜しく, どうも, すみません",
    "ありがとう{|ございます}",
)

# These accept or decline by their tone, so they count only after a word that says which.
EITHER_WAY = phrases(
    "{that's|it's} {ok|okay|alright}",
    "{いい|結構|けっこう}{です|でございます}, {大丈夫|だいじょうぶ}{|です}, いいよ",
)
MURMURS = phrases("uh huh, uhhuh, mm hm, mm hmm, mhm, mmhm, mmhmm, そうですね")
# What is said while thinking. At the end of an answer it means that more is coming.
FILLERS = phrases(
    "um, umm, uh, uhh, uhm, er, erm, ah, hm, hmm, mm, mmm, well, so, and, like, you know, …",
    "{えー|ええ|え}{|っ}と, えー, あー, あの, あのー, そのー, まあ, んー, ー",
)
DOUBTS = phrases(
    "?, maybe, perhaps, probably, possibly, {guess|think|suppose|believe} {|so}, kind of, sort of",
    "not {|so|really|quite} sure, {don't|do not} know, dunno, whatever, {yeah|oh} right",
    "{|are} you {sure|ok|okay|alright}",
    "{might|could|may} {be|work}, about right, almost, huh, eh, uh uh, uh oh, mm mm, sorry, pardon",
    "{i'm|i am|we're|we are} {|all} {good|fine|ok|okay|alright|all right}",
    "{like|want} to confirm",  # Often "to check", with the question still to come.
    "うーん, あそう, あっそう, え, えっ, はあ, たぶん, 多分, 一応, かな, かなあ, かも, どうしよう",
    "{|いい}と思います{|けど}",
)
# The start of a clause that an agreement or a restatement completes: "that would be | fine".
LEADS = phrases(
    f"{_IT}, is, {_IT} are, that's, it's, everything's, that'd, that'll, it'll, you're, you are",
    "{sound|seem|look}{|s}, would, will, should, be, i, we, i'd, i'll, we'd, we'll, let's, you",
    "{the|that} information",
    "{like|love|want} to, very, really, just, quite, totally, completely, perfectly",
    "これで, そちらで, その内容で, 以上で",
)
# Leads that are also whole after a yes: "Yes, it is."
SHORT_ANSWERS = phrases(
    "{it|that|this} {is|does|would|will}, {i|we} {do|would|will}, you {can|may}"
)
# What may follow a restatement.
ENDINGS = phrases("it is, then, で, です, ですね, に, を, まで")
# The word order of a question, which would otherwise read as leads: "is that | right".
INVERSIONS = phrases(
    "{is|would|will|should} {it|that|this|everything|all|you|i|we|they|the}",
    "{sound|seem|look} {right|good|ok|okay} to you",
)

# Clauses that are made of a lead and an approval, and are neither: "I work on Tuesday".
LOOK_ALIKES = phrases("{i|we|i'll|we'll|i'd|we'd} {|do|will|would|really|just} work")

# Verbs that name an action. Those of one entry name the same action.
ACTIONS = {
    "book": phrases("book, reserve, schedule, rent, order, buy, purchase, 予約, 注文, 購入, 手配"),
    "send": phrases("send, submit, transfer, pay, 送信, 送金, 振込"),
    "cancel": phrases("cancel, キャンセル, 取り消し, 解約"),
    "delete": phrases("delete, remove, erase, 削除"),
    "change": phrases("change, move, reschedule, update, 変更"),
    **{verb: phrases(verb) for verb in ("play", "sell", "lock", "unlock")},
}
_THE_THING = (
    "the booking|the reservation|the appointment|the order|the purchase|the payment|the transfer|"
    "the rental|my booking|my reservation|my appointment|my order"
)
# "Make the reservation" and 「確定して」 name no action of their own.
COMPLETING = phrases(
    f"{{make|confirm|place|complete|finalize}} {{{_THE_THING}}} {{|for me}}",
    f"{{proceed|go ahead}} with {{{_THE_THING}}}",
    "{確定|実行}して{|ください}, 送って{|ください}",
)


def orders(verbs: frozenset[str]) -> dict[str, frozenset[str]]:
    """The ways to tell someone to do what these verbs name, or not to."""
    english = "|".join(verb for verb in verbs if verb.isascii())
    japanese = [verb.removesuffix("し") for verb in verbs if not verb.isascii()]
    things = "the song|the music|the movie" if "play" in verbs else _THE_THING
    return {
        "bare": verbs,
        "do": phrases(
            f"{{{english}}} {{it|that|this|them|it for me|{things}}}",
            *(verb + "{して|してください|します|で}" for verb in japanese),
            *(verb + "{|を|で}お願い{|します|いたします}" for verb in japanese),
        ),
        "dont": phrases(
            f"{{don't|do not}} {{{english}}} {{|it|that}}",
            *(verb + "{|は}しないで{|ください}" for verb in japanese),
        ),
    }


NEGATIONS = phrases(
    "no, not, none, never, without, except, free, off, {do|does|did|is|are|was|wo|ca|would}n't",
    "cannot, ない, なし, なく, 無し, 抜き, 以外, 不要, ません",
)
# Words that join the values of a read-back, and so show where one begins and ends.
JOINERS = phrases(
    "a, an, the, your, my, for, on, at, in, to, with, and, is, are, am, pm",
    "の, に, で, を, は, が, へ, と, 様, さん, ご, お, まで, 午前, 午後",
)

# A question that only asks for a fact.
BEFORE_QUESTION = phrases(
    "and, also, so, um, uh, er, now, by the way, just, at, on, in, for, from, to",
    "あと, ちなみに, それと, それから, ところで, あの, えーと",
)
QUESTION_STARTS = phrases(
    "{what|where|when|who|how}{|'s}, which, is, are, does, do {you|they|i|we}, will",
    "{|can you|could you|would you} {|please|also} {tell me|let me know|find out} {|if}",
    "{|can you|could you|would you} {|please|also} {give me|get me|share} {the|their} "
    "{address|phone|number|contact|price|cost|total|name}",
    "{can|could|may} i {|please|also} {know|ask}, {i'd like|i would like|i want|i need} to know",
    "{can i have|can i get|could i have|could i get|may i have|i need|do you have} {the|their|a} "
    "{address|phone|number|price|cost|name}",
)
# These question the read-back itself: "Is that Boston?"
CHECKS = phrases("is {that|this|it the}, does that, {what|which} {day|date}, how many")
QUESTION_ENDS = phrases("{す|した|しょう}か, 教えて{|ください}, いくら, いつ, どこ, 何時")
# Contrast, conditions, requests, other values, and asking to hear the read-back again.
CHANGES = NEGATIONS - {"free", "off"} | phrases(
    "but, though, although, however, actually, instead, rather, wait, hold, sorry, unless, only",
    "provided, as long as, otherwise, before, first, until, {what|how} {about|if}, wrong, mistake",
    "make, change, switch, swap, move, add, put, bring, use, cancel, stop, prefer, meant, possible",
    "available, availability, {do|have} you {have|got}, any chance, any way, will you, okay to",
    "other, another, different, else, more, less, fewer, extra, earlier, later, sooner, cheaper",
    "bigger, larger, smaller, better, closer, upgrade, again, repeat, say, said, sure, mean",
    "was, did you, maybe, today, tomorrow, tonight, morning, afternoon, evening, noon",
    "next, week, weekend, {mon|tues|wednes|thurs|fri|satur|sun}day, january, february, march",
    "april, june, july, august, september, october, november, december",
    "でも, けど, ですが, ますが, やっぱり, やはり, いや, 待って, なら, たら, れば, 代わ, 変, 違",
    "追加, にして, でき, 可能, 空い, 空き, ほか, 他, 別, もう, もっと, やめ, たい, ほしい, 欲しい",
    "て{もら|いただ|頂|くれ|ください|もいい}, お願い, 今日, 明日, 明後日, あした, あさって, 来週",
    "曜, 午前, 午後, 朝, 夜, 夕方, なんて, 本当, でした, 何名, 何日",
    "if, can, could, would, want, need, i'd, i'll, i'm, we're, let's, book, send, give, get me",
)
# Turns of phrase in which one of those words changes nothing.
HARMLESS = phrases(
    "{know|tell me|mention|find out} if, {do|will} {i|we} need, {can|could} i {expect|contact}",
    "{much|long|what} would, long {until|before}, wait time",
    "教えて{もら|いただ|頂|くれ|ください}, {いけ|すれ}ば",
)
