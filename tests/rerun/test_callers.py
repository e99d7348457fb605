"""What the caller, the application and the tools did is done again, in its place."""

from dataclasses import replace

import anyio
import pytest

from orchestrator import Bot, ConfigError, Message, Policy, Session, ToolError, open_log, tool
from orchestrator.analysis.shrink.rerun import EventList
from orchestrator.analysis.summary import summarize
from orchestrator.providers import Deepgram, Gemini, OpenAIRealtime
from orchestrator.rerun import Expect, Options
from orchestrator.rerun.runner import rerun
from orchestrator.rerun.shrinking import shrink_for_bot
from orchestrator.testing import (
    Reply,
    ScriptedLlm,
    ScriptedTts,
    SimulatedDeepgram,
    SimulatedGemini,
    calling,
    openai_realtime,
    run_virtual,
    virtual,
    voice,
)
from orchestrator.testing.simulation import simulate_call
from turn_events import (
    Flush,
    KeyPressed,
    SpeechStarted,
    ToolCall,
    TurnEnded,
    UserText,
    masked,
    open_session,
)

LONG = "One two three four five six seven eight nine ten."


def cascade(*answers, first_ms=100, **settings):
    return Bot(llm=ScriptedLlm(*answers, first_ms=first_ms), tts=ScriptedTts(), **settings)


def calls(name, arguments="{}"):
    return [100, ToolCall(f"call-{name}", name, arguments)]


async def again(call, bot, **options):
    return await rerun(getattr(call, "stored", call), bot, Options(**options))


def of(log, kind):
    return [it for it in log.events if type(it) is kind]


@virtual
async def test_a_barge_in_comes_as_far_into_the_reply_however_late_that_begins():
    async with calling(cascade(LONG, "Fine.")) as call:
        await call.speak("Count for me", 0, 600)
        await call.speak("Stop that now", 2000, 2600)
        await call.idle()
    _, today = await again(call, cascade(LONG, "Fine.", first_ms=1700))
    was, now = call.turns[0], summarize(today).turns[1]
    assert now.timings.first_played - was.timings.first_played == pytest.approx(1_600_000, abs=999)
    assert (now.outcome, now.audio_played_ms) == ("interrupted", was.audio_played_ms)


@virtual
async def test_an_early_answer_comes_as_close_to_the_end_of_a_longer_question():
    async with calling(cascade("Shall I put you through?", "Done.")) as call:
        await call.speak("The front desk", 0, 600)
        await call.speak("Yes", 2100, 2400)
        await call.idle()
    result, today = await again(call, cascade(f"{LONG} Shall I put you through?", "Done."))
    ended, spoke = of(today, TurnEnded)[0].t, of(today, SpeechStarted)[1].t
    assert ended - spoke == pytest.approx(200_000, abs=2000)
    assert (result.verdict, result.pairs[1].today.reply) == ("changed", "Done.")


@virtual
async def test_a_pause_keeps_its_length_so_a_hastier_bot_talks_over_it():
    def bot(endpoint_ms):
        return cascade(LONG, policy=Policy(endpoint_ms=endpoint_ms, speculate=False))

    async with calling(bot(3000)) as call:
        for words, at in (("I need", 0), ("a table", 1500)):
            await call.speak("", at, at + 500)
            call.append(UserText(words))
        await call.idle()
    result, today = await again(call, bot(100))
    assert [it.t for it in of(today, SpeechStarted)] == [0, pytest.approx(1_500_000, abs=999)]
    assert summarize(today).turns[1].outcome == "interrupted"
    assert result.verdict != "same"


@virtual
async def test_cues_and_flushes_follow_the_turns():
    async with calling(cascade(LONG)) as call:
        await call.cue("Kick-off").finished()
        call.cue("Play")
        await anyio.sleep(1.2)
        call.flush_scene("half time")
        await call.cue("Goal").finished()
    result, today = await again(call, cascade(LONG, first_ms=900))
    turns = summarize(today).turns.values()
    assert [(it.prompt, it.outcome, it.audio_played_ms) for it in turns] == [
        (it.prompt, it.outcome, it.audio_played_ms) for it in call.turns
    ]
    assert (result.verdict, of(today, Flush)[0].label) == ("same", "half time")


@virtual
async def test_a_silent_caller_sits_through_the_idle_prompts_that_the_line_added():
    async with calling(cascade("Hi.", policy=Policy(idle_ms=3000))) as call:
        await call.speak("Hello", 0, 500)
        await call.speak("Yes I am here", 7000, 7500)
        await call.idle()
    result, _ = await again(call, cascade("Hi."))
    assert (result.verdict, result.pairs[0].today.reply) == ("same", "Hi. Are you still there?")


@pytest.mark.parametrize("secret", [False, True])
@virtual
async def test_a_tool_that_reads_keys_and_changes_the_stage_is_played_back(secret):
    ran = []

    @tool(read_back="Pay {amount}?")
    def pay(amount: int):
        ran.append("pay")

    @tool(confirm=False)
    async def verify(session: Session):
        ran.append("verify")
        session.say("Key in your code.")
        await session.read_keys(3, secret=secret)
        session.change(instructions="Old", tools=[pay])

    answers = calls("verify"), "Thanks.", calls("pay", '{"amount":5}'), "Paid."
    async with calling(cascade(*answers, tools=[verify])) as call:
        await call.speak("My bill", 0, 500)
        for at, key in enumerate("417"):
            await call.at(3000 + 400 * at)
            call.press(key)
        await call.speak("Pay five", 6000, 6500)
        await call.speak("Yes", 8500, 8800)
        await call.idle()
    assert ran == ["verify", "pay"]
    for stages, instructions in (((), "Old"), ([Bot(instructions="New", tools=[pay])], "New")):
        bot = cascade(*answers, tools=[verify], first_ms=800)
        result, today = await again(call, bot, stages=stages)
        assert (result.verdict, bool(result.notes)) == ("same", not stages), result.describe()
        assert bot.llm.requests[-1].instructions == instructions
        assert "".join(it.key for it in of(today, KeyPressed)) == ("" if secret else "417")
    assert ran == ["verify", "pay"]


@virtual
async def test_keys_that_nobody_asked_for_reach_the_model_once():
    async with calling(cascade("Fine.")) as call:
        for key in "42#":
            call.press(key)
        await call.idle()
    result, _ = await again(call, bot := cascade("Fine."))
    assert (result.verdict, bot.llm.asked) == ("same", call.bot.llm.asked)


@pytest.mark.parametrize("fault", [ToolError("Full"), OSError(), None])
@virtual
async def test_a_tool_fails_as_it_did(fault):
    @tool(read_only=True)
    async def look():
        await anyio.sleep(1 if fault else 100)
        raise fault

    async with calling(cascade(calls("look"), "Sorry.", tools=[look])) as call:
        call.user_said("Look")
        await call.idle()
    result, _ = await again(call, bot := cascade(calls("look"), "Sorry.", tools=[look]))
    assert (result.verdict, bot.llm.asked) == ("same", call.bot.llm.asked)


@virtual
async def test_a_button_confirms_todays_proposal_and_history_and_context_are_kept():
    looked_up = []

    def bot():
        def context(session, request):
            looked_up.append(1)
            return "Open until ten."

        return cascade(
            calls("book"), "Done.", tools=[tool(lambda: 1, name="book")], context=context
        )

    async with calling(bot(), history=[Message("user", "Earlier")]) as call:
        call.user_said("Book it")
        await call.idle()
        call.confirm(1)
        await call.idle()
    looked_up.clear()
    result, _ = await again(call, today := bot())
    assert (result.verdict, today.llm.asked, looked_up) == ("same", call.bot.llm.asked, [])
    assert result.pairs[0].today.tools[0].state == "executed"


@virtual
async def test_a_failure_that_is_gone_is_changed_and_one_that_stays_counts_if_called_fixed():
    async with calling(cascade([RuntimeError()])) as call:
        call.user_said("Hello")
        await call.idle()
    expect = Expect(fixed=("failure",))
    assert (await again(call, cascade([RuntimeError()])))[0].verdict == "same"
    assert (await again(call, cascade([RuntimeError()]), expect=expect))[0].verdict == "worse"
    assert (await again(call, cascade("Hi."), expect=expect))[0].verdict == "changed"


@virtual
async def test_an_agent_that_could_act_is_not_asked_unless_allowed():
    async with calling(cascade("Hi.")) as call:
        call.user_said("Hello")
        await call.idle()
    bot = cascade("Hi.")
    bot.llm.acts_alone = True
    with pytest.raises(ConfigError, match="own tools would really run"):
        await again(call, bot)
    assert (await again(call, bot, recorded_answers=True))[0].verdict == "same"
    assert bot.llm.requests == []
    assert (await again(call, bot, live_agent=True))[0].verdict == "same"
    with pytest.raises(ConfigError, match="masked"):
        await again(EventList(map(masked, call.stored.events)), cascade())


async def speak_aloud(session, *sounds):
    """Each is so many milliseconds of silence, and then of speech."""
    rate = session.bot.input_rate
    for silence_ms, speech_ms in sounds:
        for pcm in [bytes(rate // 25)] * (silence_ms // 20) + [voice(1, 20, rate)] * (
            speech_ms // 20
        ):
            await anyio.sleep(0.02)
            session.hear(pcm)


@pytest.mark.parametrize("kind", ["gemini", "openai"])
@virtual
async def test_a_realtime_bot_with_text_with_recorded_answers_and_with_audio(kind, tmp_path):
    booked = []
    book = tool(lambda: booked.append(1), name="book", confirm=False)

    def server(last="Booked."):
        if kind == "gemini":
            replies = [Reply(LONG, audio_ms=4000), Reply(last, tool=("book", {}))]
            return SimulatedGemini(replies), Gemini
        first = openai_realtime.Reply(LONG, audio_ms=4000)
        replies = [
            first,
            openai_realtime.Reply(last, tools=[("book", {})]),
            openai_realtime.Reply(last),
        ]
        return openai_realtime.SimulatedRealtime(replies), OpenAIRealtime

    simulated, provider = server()
    async with (
        simulated.serve() as url,
        open_log(tmp_path / "c.db", audio=True) as log,
        Session(Bot(realtime=provider("m", url=url), tools=[book]), log=log) as session,
    ):
        await speak_aloud(session, (600, 800), (2600, 800), (7000, 0))
    stored = open_session(tmp_path / "c.db")
    assert summarize(stored).turns[1].outcome == "interrupted"
    for options, last, verdict in (
        ({}, "Booked.", "same"),
        ({}, "All set.", "changed"),
        ({"recorded_answers": True}, "All set.", "same"),
        ({"audio": True}, "Booked.", "same"),
    ):
        async with server(last)[0].serve() as url:
            bot = Bot(realtime=provider("m", url=url), tools=[book])
            result, _ = await again(stored, bot, **options)
        assert result.verdict == verdict, (options, result.describe())
        assert result.pairs[0].today.cut
    assert booked == [1]


@virtual
async def test_stored_audio_goes_through_the_real_asr_and_waits_for_a_slower_bot(tmp_path):
    async def run(heard, work, first_ms=100):
        async with SimulatedDeepgram(heard).serve() as url:
            return await work(
                cascade("Which day?", "Fine.", asr=Deepgram(url=url), first_ms=first_ms)
            )

    async def record(bot):
        async with open_log(tmp_path / "c.db", audio=True) as log, Session(bot, log=log) as session:
            await speak_aloud(session, (600, 800), (2600, 600), (3000, 0))

    async def with_audio(bot):
        return (await again(open_session(tmp_path / "c.db"), bot, audio=True))[0]

    await run(["A table?", "Friday."], record)
    assert (await run(["A table?", "Friday."], with_audio, first_ms=1800)).verdict == "same"
    result = await run(["A table?", "Fried egg."], with_audio)
    assert (result.verdict, result.pairs[1].today.prompt) == ("changed", "Fried egg.")


@virtual
async def test_audio_that_was_not_stored_is_refused():
    async with calling(cascade("Hi.")) as call:
        call.user_said("Hello")
    with pytest.raises(ConfigError, match="no stored audio"):
        await again(call, replace(cascade(), asr=Deepgram(url="ws://127.0.0.1:9")), audio=True)


def test_any_simulated_call_can_be_rerun_to_its_end(monkeypatch):
    """They are full of faults, so some go otherwise. None may break the rerun itself."""
    bots, make = [], Session.__init__
    monkeypatch.setattr(
        Session, "__init__", lambda s, bot, **k: bots.append(bot) or make(s, bot, **k)
    )
    verdicts = []
    for seed in range(90):
        _, call = simulate_call(seed)
        result, _ = run_virtual(rerun(call, bots[-1], Options(recorded_answers=True)))
        assert not any("broke down" in it.message for it in result.problems), seed
        verdicts.append(result.verdict)
    assert verdicts.count("same") > len(verdicts) / 2


@pytest.mark.parametrize("loosened", [{"confirm": False}, {"read_only": True}])
@virtual
async def test_an_action_that_no_longer_waits_for_a_yes_is_worse(loosened):
    def bot(**options):
        return cascade(calls("book"), "Done.", tools=[tool(lambda: 1, name="book", **options)])

    async with calling(bot()) as call:
        for words in ("Book it", "Yes"):
            call.user_said(words)
            await call.idle()
    result, _ = await again(call, bot(**loosened))
    assert ("lost_consent", 1) in [(it.kind, it.turn) for it in result.problems]


@virtual
async def test_a_caller_who_keys_nothing_waits_for_the_read_to_time_out():
    @tool(read_only=True)
    async def verify(session: Session):
        session.say("Key in your code.")
        return await session.read_keys(3)

    async with calling(cascade(calls("verify"), "Sorry.", tools=[verify])) as call:
        call.user_said("My bill")
        await call.idle()
    result, _ = await again(call, cascade(calls("verify"), "Sorry.", tools=[verify]))
    assert result.verdict == "same", result.describe()


@virtual
async def test_an_action_that_is_now_refused_is_lost_though_the_caller_had_declined_it():
    @tool(read_back="Pay?")
    def pay():
        pass

    async with calling(cascade(calls("pay"), "Very well.", tools=[pay])) as call:
        for words in ("My bill", "No"):
            call.user_said(words)
            await call.idle()
    result, _ = await again(call, cascade(calls("pay"), "I cannot.", "Very well."))
    assert [*map(str, result.problems)] == ["turn 1: lost_action: pay({}) is refused: unknown_tool"]


@virtual
async def test_what_a_slow_tool_says_is_the_first_word():
    @tool(read_only=True)
    async def look(session: Session):
        session.say("Let me see.")
        await anyio.sleep(2.5)

    async with calling(cascade(calls("look"), "Found it.", tools=[look])) as call:
        call.user_said("My order")
        await call.idle()
    bot = cascade(calls("look"), "Found it.", tools=[look])
    result, _ = await again(call, bot, expect=Expect(max_wait_ms=1000))
    assert (result.verdict, result.pairs[0].today.reply) == ("same", "Let me see. Found it.")


@virtual
async def test_a_stage_is_found_with_a_tool_more_or_by_its_order_and_a_miss_is_named():
    pay, refund = (tool(name=it, read_only=True)(lambda: None) for it in ("pay", "refund"))
    async with calling(cascade("Yes.")) as call:
        for instructions, tools in (("One", [pay]), ("Two", None), ("Three", None)):
            call.change(instructions=instructions, tools=tools)
            call.user_said("Next")
            await call.idle()
    stages = [Bot(instructions=it, tools=[pay, refund]) for it in "ABC"]
    result, _ = await again(call, bot := cascade("Yes."), stages=stages)
    assert ([it.instructions for it in bot.llm.requests], result.notes) == ([*"ABC"], [])
    result, _ = await again(call, cascade("Yes."), stages=[Bot(tools=[refund])])
    assert result.notes == [
        "the stage with pay had its recorded instructions and tools; no --stage has those tools"
    ]


@virtual
async def test_shrink_does_not_call_a_failed_tool_no_fault():
    @tool(read_only=True)
    async def look():
        raise RuntimeError

    async with calling(cascade(calls("look"), "Sorry.", tools=[look])) as call:
        call.user_said("My order")
        await call.idle()
    bot = cascade(calls("look"), "Sorry.", tools=[look])
    with pytest.raises(ConfigError, match="tool_failed: a rerun runs no tool"):
        await shrink_for_bot(call.stored, bot, Options(recorded_answers=True))


def kinds(result):
    return [(it.kind, it.turn) for it in result.problems]


@virtual
async def test_a_bot_that_hangs_up_on_a_caller_with_more_to_say_is_worse():
    async with calling(cascade("Hi.")) as call:
        await call.speak("Hello", 0, 500)
        await call.speak("When do you open", 20_000, 21_000)
        await call.idle()
    result, _ = await again(call, cascade("Hi.", policy=Policy(idle_ms=2000, idle_hang_up=True)))
    assert kinds(result) == [("hung_up", 2)]
    assert "When do you open" in result.problems[0].message


@virtual
async def test_a_goodbye_that_no_longer_fails_may_end_the_call_sooner():
    @tool(confirm=False)
    async def leave(session: Session):
        await session.hang_up("Bye.")

    async def failing_once(request):
        if request.messages[-1].text == "Goodbye":
            raise RuntimeError
        yield calls("leave")[1]

    async with calling(Bot(llm=failing_once, tts=ScriptedTts(), tools=[leave])) as call:
        await call.speak("Goodbye", 0, 500)
        await call.speak("I said goodbye", 15_000, 15_500)
        await anyio.sleep(5)
    result, _ = await again(call, cascade(calls("leave"), "Bye.", tools=[leave]))
    assert (result.verdict, result.pairs[-1].today) == ("changed", None), result.describe()


@pytest.mark.parametrize(("answers_before", "found"), [(0, []), (1, ["new_action"])])
@virtual
async def test_only_the_reply_that_had_failed_may_run_a_new_action(answers_before, found):
    @tool(confirm=False)
    def refund():
        raise AssertionError

    async def failing_once(request):
        if request.messages[-1].text == "Hello":
            raise RuntimeError
        yield "At nine."

    async with calling(Bot(llm=failing_once, tts=ScriptedTts(), tools=[refund])) as call:
        await call.speak("Hello", 0, 500)
        await call.speak("When do you open", 15_000, 16_000)
        await call.idle()
    answers = *["Hi."] * answers_before, calls("refund"), "At nine."
    result, _ = await again(call, cascade(*answers, tools=[refund]))
    assert [it.kind for it in result.problems] == found


@virtual
async def test_a_bot_that_has_lost_its_voice_is_worse():
    mute = Bot(llm=ScriptedLlm("Hi."))
    for bot, found in ((cascade("Hi."), [("lost_voice", 1)]), (mute, [])):
        async with calling(bot) as call:
            call.user_said("Hello")
            await call.idle()
        assert kinds((await again(call, mute))[0]) == found
