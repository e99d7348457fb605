"""A tool has its call, and the bot changes as the call goes on."""

import asyncio
from dataclasses import dataclass, replace

import pytest

from orchestrator import Bot, ConfigError, Policy, ServiceError, Session, ToolError, tool
from orchestrator.testing import gemini, openai_realtime
from tests.runtime.harness import Llm, Tts, calling, cascade
from turn_events import ActionChanged, AppEvent, Changed, Notify, ReadBack, Reconnect, ToolCall


@dataclass
class Visit:
    name: str


def calls(name, arguments="{}", number=1):
    return [ToolCall(f"call-{number}", name, arguments)]


async def talk(call, *turns):
    for words in turns:
        call.user_said(words)
        await call.idle()


@tool(read_only=True)
def slots():
    return ["nine"]


@tool(confirm=False)
async def verify(session: Session):
    session.change(instructions="Book.", tools=[slots])


@pytest.mark.parametrize("schema", [None, {"type": "object", "properties": {}}])
async def test_each_call_gives_a_tool_its_own_data_and_caller(schema):
    @tool(read_only=True, parameters=schema)
    def who(session: Session[Visit]):
        return f"{session.data.name} on {session.caller}"

    async def ask(name):
        bot = cascade(Llm(calls("who"), "Hello."), tools=[who])
        async with calling(bot, data=Visit(name), user=f"{name}-line") as call:
            await talk(call, "Who am I?")
        return dict(call.said)["tool"]

    assert await ask("a") == '"a on a-line"'
    assert await ask("b") == '"b on b-line"'
    assert "session" not in who.declaration.parameters


async def test_a_tool_that_needs_no_yes_runs_once_and_only_the_user_can_repeat_it():
    keys = []

    @tool(confirm=False)
    async def send(idempotency_key: str):
        keys.append(idempotency_key)

    sends = [calls("send", number=n) for n in range(4)]
    llm = Llm(sends[0], sends[1], "Sent.", sends[2], "Sent again.")
    async with calling(cascade(llm, tools=[send])) as call:
        await talk(call, "Text me")
        assert (len(keys), call.all(ReadBack), call.said[-1][1]) == (1, [], "Sent.")
        await talk(call, "Again")
        assert len(keys) == 1
        assert call.said[-1][1].startswith("This may already have been done")
        await talk(call, "Yes")
    assert len(set(keys)) == 2
    assert call.reasons(ActionChanged)[:3] == ["tool_call", "needs_no_yes", "intent_stored"]


async def test_a_tool_that_needs_no_yes_may_be_tried_again_after_it_failed():
    tries = []

    @tool(confirm=False)
    async def check():
        tries.append(1)
        raise ToolError("wrong")

    llm = Llm(calls("check"), "No.", calls("check", number=2), "No.")
    async with calling(cascade(llm, tools=[check])) as call:
        await talk(call, "Try", "Try again")
    assert (len(tries), call.all(ReadBack)) == (2, [])


async def test_a_change_from_a_tool_holds_for_the_reply_to_that_tool():
    llm = Llm(calls("verify"), "When?", calls("verify", number=2), "I can't.")
    async with calling(cascade(llm, instructions="Verify.", tools=[verify])) as call:
        await talk(call, "It's me", "Verify me again")
    told = [(it.instructions, [tool.name for tool in it.tools]) for it in llm.requests]
    assert told == [("Verify.", ["verify"]), *[("Book.", ["slots"])] * 3]
    assert [[it.instructions for it in turn.stages] for turn in call.turns] == [
        ["Verify.", "Book."],
        ["Book."],
    ]
    assert call.turns[1].tools[0].answer == "unknown_tool"


@pytest.mark.parametrize("successors", ["none", "same name"])
async def test_an_open_action_keeps_the_tool_that_it_was_proposed_with(successors):
    ran = []

    def booking(version):
        return tool(name="book")(lambda: ran.append(version))

    llm = Llm(calls("book"), calls("book", number=2), "Booked.")
    async with calling(cascade(llm, tools=[booking("old")])) as call:
        await talk(call, "Book")
        call.change(tools=[] if successors == "none" else [booking("new")])
        await talk(call, "Book it for me, I said, now", "Yes")
    assert ran == ["old"]


async def test_words_that_were_due_keep_their_voice_and_the_new_one_is_opened_first():
    class Opened(Tts):
        is_open = False

        async def __aenter__(self):
            await asyncio.sleep(3)
            self.is_open = True

        async def __aexit__(self, *_):
            self.is_open = False

        def __call__(self, text):
            assert self.is_open
            return super().__call__(text)

    old, new = Tts(), Opened()
    async with calling(cascade(Llm("Billing here."), old)) as call:
        call.say("One moment. I am passing you on.")
        call.change(tts=new)
        await call.cue("Greet them").finished()
    assert (old.texts, new.texts) == (["One moment.", "I am passing you on."], ["Billing here."])
    assert not new.is_open


async def test_a_change_of_policy_logs_and_alters_only_what_is_given():
    async with calling(cascade(Llm(), policy={"idle_ms": 60_000})) as call:
        call.change(policy={"barge_in": False})
        call.say("One two three four five six.")
        await call.speak("Stop that", 500, 900)
        await call.idle()
    assert call.all(Changed)[0].policy == {"barge_in": False}
    assert (call.outcomes[0], call.bot.policy.idle_ms) == ("completed", 60_000)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"policy": Policy()}, "only the fields to change"),
        ({"policy": {"endpoint": 1}}, "unknown field `endpoint`"),
        ({"policy": {"reconnects": 1}}, "cannot change"),
        ({"instructions": 3}, "instructions"),
        ({"tools": [slots, slots]}, "same name"),
        ({"tools": slots}, "must be a list"),
        ({"tools": ["slots"]}, "must be a list"),
        ({"voice": "Kore"}, "change `tts`"),
        ({"tts": "Kore"}, "tts must be"),
    ],
)
async def test_a_wrong_change_raises_where_it_is_made_and_changes_nothing(change, cause):
    async with calling(bot := cascade(Llm())) as call:
        with pytest.raises(ConfigError, match=cause):
            call.change(**change)
    assert (call.bot, call.all(Changed)) == (bot, [])


async def test_openai_is_given_the_change_on_its_open_connection_before_the_result():
    asked = openai_realtime.Reply(
        "", tools=[("verify", {})], then=lambda _: openai_realtime.Reply("When?")
    )
    server = openai_realtime.SimulatedRealtime([asked])
    async with calling(Bot(realtime=server.provider(), tools=[verify])) as call:
        await talk(call, "It's me")
    sent = server.conversation.received
    assert [it["type"] for it in sent][-3:] == [
        "session.update",
        "conversation.item.create",
        "response.create",
    ]
    assert sent[-3]["session"]["instructions"] == "Book."
    assert (call.all(Reconnect), call.said[-1][1]) == ([], "When?")


class Tapped:
    """Notes the frames that each of a provider's connections is sent."""

    def __init__(self, provider):
        self.traits, self.connect, self._codec = provider.traits, provider.connect, provider.codec
        self.sent = []

    def codec(self):
        codec = self._codec()
        encode = codec.encode
        codec.encode = lambda it: self.sent.extend(frames := encode(it)) or frames
        return codec

    def last(self, text):
        return next(it for it in reversed(self.sent) if text in it)


async def test_gemini_answers_the_tool_on_a_new_connection_with_no_apology():
    def reply(asked):
        return gemini.Reply("When?") if "verify" in asked else gemini.Reply(tool=("verify", {}))

    provider = Tapped(gemini.SimulatedGemini(reply).provider())
    async with calling(Bot(realtime=provider, instructions="Verify.", tools=[verify])) as call:
        await talk(call, "It's me")
    assert provider.sent[-1].count("Result of the tool call") == 1
    setup = provider.last('"setup"')
    assert ("Book." in setup, "slots" in setup, "handle" in setup) == (True, True, False)
    assert (call.reasons(Reconnect), call.all(Notify)) == (["changed"], [])
    assert (call.said[-1][1], call.turns[-1].stages[0].instructions) == ("When?", "Book.")


@pytest.mark.parametrize("kind", ["gemini", "openai"])
async def test_a_models_voice_changes_once_its_reply_has_come(kind):
    words = ["One two three four five.", "In a new voice."]
    if kind == "gemini":
        server = gemini.SimulatedGemini([*map(gemini.Reply, words)])
    else:
        server = openai_realtime.SimulatedRealtime([*map(openai_realtime.Reply, words)])
    provider = Tapped(server.provider())
    async with calling(Bot(realtime=provider)) as call:
        call.cue("First")
        await asyncio.sleep(0.5)
        call.change(voice="another")
        await call.cue("Second").finished()
    assert (call.outcomes, call.reasons(Reconnect)) == (["completed"] * 2, ["changed"])
    assert provider.sent.index(provider.last("another")) < provider.sent.index(
        provider.last("Second")
    )


async def test_bots_that_are_made_for_each_call_share_what_is_known_of_a_service():
    hung, spare = Llm([ServiceError("auth", "refused")]), Llm()
    hung.acts_alone = None
    bot = cascade(hung, fallback_llm=spare)
    for name in "abc":
        async with calling(replace(bot, instructions=name)) as call:
            await talk(call, "Hello")
    assert (len(hung.requests), len(spare.requests)) == (1, 3)


async def test_an_application_logs_events_of_its_own():
    async with calling(cascade(Llm())) as call:
        call.log_event("crm.lookup", Visit("a"))
        with pytest.raises(ValueError, match="name"):
            call.log_event("two words")
        with pytest.raises(TypeError):
            call.log_event("odd", object())
    assert [(it.name, it.data) for it in call.all(AppEvent)] == [("crm.lookup", '{"name":"a"}')]


async def test_agents_hand_a_call_back_and_forth():
    @tool(confirm=False)
    async def go(session: Session, to: str):
        session.change(instructions=to)

    desks = ["billing", "general", "billing"]
    script = [it for n, to in enumerate(desks) for it in (calls("go", f'{{"to":"{to}"}}', n), to)]
    async with calling(cascade(Llm(*script), tools=[go])) as call:
        await talk(call, *desks)
    assert ([it.instructions for it in call.all(Changed)], call.all(ReadBack)) == (desks, [])


def test_a_hook_that_cannot_take_its_arguments_is_refused_at_once():
    with pytest.raises(ConfigError, match=r"`context` must be a function of \(session, request\)"):
        cascade(Llm(), context=lambda request: "")


@pytest.mark.parametrize("first_change", ["by the application", "by a tool that then fails"])
async def test_changes_do_not_let_another_kind_of_action_run_twice(first_change):
    sent = []

    @tool(confirm=False)
    async def send_text(session: Session):
        sent.append(1)
        await asyncio.sleep(1)
        if first_change != "by the application":
            session.change(instructions="B")
            raise OSError

    llm = Llm(
        [ToolCall("1", "send_text", "{}")],
        "Reply 2.",
        [ToolCall("2", "send_text", "{}")],
        "Reply 3.",
    )
    async with calling(cascade(llm, tools=[send_text])) as call:
        call.user_said("Text me")
        await call.at(500)
        if first_change == "by the application":
            call.change(instructions="B")
        await call.idle()
        call.change(instructions="C")
        call.user_said("Thanks")
        await call.idle()
    assert sent == [1]
