"""Words that say whether a speaker has finished, by the part each has in English grammar."""

from orchestrator.text.language import expand


def phrases(*lists: str) -> frozenset[str]:
    return expand(", ".join(lists).split(", "))


SUBJECTS = phrases("i, we, you, he, she, it, they, that, this, there")
AUXILIARIES = phrases(
    "am, {is|are|was|were|do|does|did|have|has|had|could|would|should}{|n't}",
    "can, can't, cannot, will, won't, shall, may, might, must",
)
QUESTION_WORDS = phrases("{what|where|when|who|how}{|'s}, which, why, whose")
DETERMINERS = phrases("a, an, the, my, your, our, their, his, its, every")
CONJUNCTIONS = phrases("and, but, or, so, because, cause, cos, plus, then")
SUBORDINATORS = phrases("if, when, whenever, since, although, unless, whether, while, whereas")
PREPOSITIONS = phrases(
    "to, of, for, with, at, from, about, in, on, by, into, onto, as, than, like, between, under",
    "until, till, during, towards, toward, near, via, per, within, without, regarding, after",
)
HESITATIONS = phrases("um, umm, uh, uhh, uhm, er, erm, eh, ah, hm, hmm, mm")
FILLERS = HESITATIONS | phrases("you know, i mean, y'know, well, {kind|sort} of, let's say")
NEVER_LAST = (
    DETERMINERS
    | SUBORDINATORS
    | (CONJUNCTIONS - {"then"})
    | phrases(
        "i, we, he, she, they, {i|we|you|they}{'ve|'d|'ll}, i'm, {we|you|they}'re",
        "{he|she|it|that|there}{'s|'ll|'d}, {what|where|who|how|here|let|name|number}'s",
        "thank, very, quite, such, which, whose, just, gonna, wanna, gotta, mr, mrs, dr, however",
        "{and|but|so|or} {then|also|now|it|that|this|you|there|what|how|maybe|actually}",
        "{if|when|because|whether} {it|that|this|you|there}",
        "{can|could|would|will|do|did|are|have} you {|please}, {is|are} there, {|what} time is",
        "{wondering|wonder|thinking|said|hoping|noticed|saying|is} that {it|you|there}",
        "{wondering|wonder|hoping|saying} that, {what|how} about",
    )
)
# These usually have more after them, but can end a sentence.
SELDOM_LAST = phrases(
    "{want|need|book|order|check|cancel|change|reserve|schedule|add|start|ask}{|s|ed|ing}",
    "get, gets, got, getting, make, makes, making, take, takes, taking, took, give, gave, put",
    "be, been, being, having, go, going, went, say, says, said, find, found, buy, bought, use",
    "try, trying, tried, look, looking, wondering, hoping, thinking, calling, called, prefer",
    "feel, feels, felt, feeling, seem, seems, seemed, keep, keeps, send, bring, play, set, tell",
    "{tell|give|send|get|show|find|let} {me|us}, {that|it} {sounds|looks}, suits",
    "pick up, noticed, {i|i just} {think|thought|guess}",
    "some, any, another, other, each, these, those, next, last, most, only, also, even, still",
    "pretty, not, around, over, {want|wanted|like|need|trying|looking|hoping} to {know|see|do}",
    "{a|an|the|my|some} {new|old|little|small|big|large|good|bad|first|second|same|few|couple}",
    "how {much|many|long|often|far|soon|late}, what {time|kind|type|sort}, what, how, where, who",
)
# As often an afterthought as the start of more.
ADVERBS = phrases("really, probably, maybe, actually, usually, mostly, mainly, basically")
# These end as the ones above do, and yet are whole.
WHOLE = phrases(
    "{think|hope|guess|suppose|believe} {so|not}, or so, as well, {very|quite|not|me|pretty} well",
    "{not|don't|didn't} really, {or|course|probably|definitely|absolutely|maybe|afraid} not",
    "{i'd|i would|we'd} {like|love} to, {log|logged|sign|signed|check|checked|come} in",
    "{what|all|everything} {i|we} {want|wanted|need|needed|said|have}, go on, and so on",
    "a while, {that|it} {will|would|should} do, that'll do, please do, know of, do it",
    "{why|rather|better} not, {carry|move|moving} on",
    "how are you, {you|and} go, to go, {not|don't|didn't} have any",
)
CLOSINGS = phrases(
    "please, thanks, thank you {|very much|so much}, thanks a lot, cheers, bye, goodbye",
    "{that's|that is|that'll be|that will be|that would be} {all|it|everything}, nothing else",
    "{good|nice|great} {day|one|night}, you too",
)
HOLDS = phrases(
    "let me {think|see|check|look}, let's see, {hold|hang} on, bear with me, wait",
    "{one|just a|give me a|wait a|hold on a|hang on a} {second|sec|moment|minute}",
)
# What a speaker goes off to do: "let me ask my wife".
ERRANDS = phrases(
    "{ask|check|look|think|find|grab|fetch|search}{|ing}, grabbing, double check, have a look",
    "take a look, {see|seeing} {if|what|when|whether}, {get|getting} {my|a pen|a pencil}",
    "{pull|pulling|write|writing} {up|down|it|that|this}",
)
BEFORE_ERRANDS = phrases("let me, lemme") | frozenset(
    f"{hold} {who}"
    for hold in HOLDS | phrases("a {second|sec|moment|minute}")
    for who in phrases("i'll, i will, i'm, i am, while i, i {|just} {need|have} to, i've got to")
)
# Verbs whose particle may come after their object, and is then no preposition: "turn it on".
PARTICLE_VERBS = {
    "on": phrases("turn{|s|ed|ing}, switch{|es|ed|ing}, power{|s|ed}"),
    "in": phrases("{log|plug}{|s|ged|ging}, {sign|fill|hand|trade|count|pencil}{|ed}, let, check"),
    "over": phrases("{turn|switch|hand|start}{|ed}"),
    "around": phrases("turn{|ed}"),
}
BEFORE_NOUNS = DETERMINERS | phrases("next, last, first, second, left, right, wrong")
OBJECTS = phrases("it, them, that, this, me, us, him, her, everything")
# A letter after one of these is a name, and no article.
LETTERED = phrases(
    "plan, option, choice, type, group, gate, terminal, section, zone, row, block, building",
    "apartment, unit, suite, platform, class, grade, part, letter, vitamin, hepatitis",
)
MONTHS = phrases(
    "january, february, march, april, may, june, july, august, september, october, november",
    "december",
)
ORDINALS = phrases(
    "first, second, third, fifth, eighth, ninth, twelfth, twentieth, thirtieth",
    "{four|six|seven|ten|eleven}th, {thir|four|fif|six|seven|eigh|nine}teenth",
)
GREETINGS = phrases("hi, hello, hey, hiya, good {morning|afternoon|evening}, excuse me, sorry")
OPENERS = phrases(
    "{a|one|another|quick|two|few|some|of|more} {question|questions}, {a|an} {problem|issue}",
    "{one|two} more {thing|things}, here's the thing, {need|like|use} {|some|your} help",
    "first of all, {ask|tell} you something",
)
YES = phrases(
    "yes, yeah, yep, yup, yea, sure, correct, right, exactly, absolutely, definitely, of course",
    "ok, okay, alright, all right, fine, perfect, great, good, uh huh, mm hmm, mhm, aye",
)
NO = phrases("no, nope, nah, not really, never")
PADDING = HESITATIONS | phrases("oh, well, there, so")
DIGITS = phrases("zero, oh, one, two, three, four, five, six, seven, eight, nine, double, triple")
OPEN_QUESTIONS = phrases(
    "how {can|may|could} {i|we} {help|assist|be of}, what {can|may} {i|we} {do for|help}",
    "what {brings|brought}, what {happened|seems}, {what's|what is|what has} {|been} going on",
    "{what's|what is} {wrong|the problem|the matter|the issue|the reason|on your mind}",
    "tell {me|us} {|a bit|a little|a little bit} {more|about|what|why|how}, describe, explain",
    "{walk|talk} me through, what do you {think|mean}, how {do|did} you feel, why {do|did|are}",
    "how {has|have} {it|you|things|that}, what are you {looking|hoping|calling}",
)
# Enough of any English speech is these words to tell it from another language.
COMMON = phrases("dot, com, email, address, phone, code") | frozenset(
    word
    for listed in (SUBJECTS, AUXILIARIES, PREPOSITIONS, NEVER_LAST, SELDOM_LAST, CLOSINGS, HOLDS)
    for phrase in listed | FILLERS | GREETINGS | YES | NO | DIGITS | QUESTION_WORDS
    for word in phrase.split()
    if word not in ("an", "in", "also", "was", "per", "via")  # As common in other languages.
)
