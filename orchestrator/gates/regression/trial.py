"""One scenario against one candidate, as a call through the real core."""

from collections.abc import Sequence
from dataclasses import replace

import anyio

from orchestrator.gates.regression.conducting import OVERTIME_S, conduct
from orchestrator.gates.regression.evidence import result_of
from orchestrator.gates.regression.faults import Injector, injected_action
from orchestrator.gates.regression.formats import Deployment, Result, Scenario
from orchestrator.gates.regression.stand_ins import InstantSpeaker
from orchestrator.ledger.history import Message
from orchestrator.ledger.ledger import Ledger
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.session import Session
from orchestrator.text.script import is_unspaced
from turn_events.base import Event
from turn_events.decisions import ActionChanged, Synthesize
from turn_events.inputs import Say
from turn_events.log.store import Log

_FILLER = {"en": " Let me explain.", "ja": "ご説明します。"}


async def run_trial(
    bot: Bot, scenario: Scenario, deployment: Deployment, log: Log | None
) -> Result:
    """`bot` must have stand-ins for its voice and its tools."""
    injector = None
    if bot.spoken_language.code in _FILLER:  # One set of scenarios may mix these two.
        bot = replace(bot, language="ja" if any(map(is_unspaced, scenario.user_text)) else "en")
    if scenario.inject_fault and bot.llm:
        injector = Injector(bot.llm, scenario.inject_fault)
        bot = replace(bot, llm=injector, tools=(*bot.tools, injected_action))
    speaker = InstantSpeaker(held_at=scenario.delivered_chunks)
    history = [Message(it.role, it.text, it.cut) for it in scenario.heard_history]
    session = Session(bot, speaker=speaker, log=log, history=history)
    ledger = Ledger(bot.first_event(session.id))
    session.subscribe(ledger.feed)
    allowed_s = bot.policy.chat_ms / 1000 + OVERTIME_S

    async def caller() -> None:
        with anyio.fail_after(allowed_s):
            if injector:
                await _suffer(session, scenario, injector)
            elif scenario.delivered_chunks:
                await _speak_until_held(session, scenario)
            await _ask(session, scenario, speaker)

    timeout = breakdown = ""
    if isinstance(error := await conduct(session, caller), TimeoutError):
        timeout = f"timeout: the reply had not ended after {allowed_s:g} s"
    elif error:
        breakdown = f"the call broke down: {type(error).__name__}"
    return result_of(ledger, scenario, deployment, injector, timeout, breakdown)


async def _suffer(session: Session, scenario: Scenario, injector: Injector) -> None:
    session.user_said(scenario.user_text)
    await injector.asked.wait()
    if injector.fault == "swapped_ids":
        session.interrupt()
    await session.idle()
    injector.recovered = True


async def _speak_until_held(session: Session, scenario: Scenario) -> None:
    heard = scenario.delivered_chunks
    language = session.bot.spoken_language
    filler = _FILLER.get(language.code, f" {language.probe}")
    chunks = scenario.interrupted_chunks or (filler,) * (heard + 1)
    syntheses = session.events(Synthesize)
    session.append(Say(chunks))
    for _ in range(heard + 1):
        await anext(syntheses)
    syntheses.close()


async def _ask(session: Session, scenario: Scenario, speaker: InstantSpeaker) -> None:
    def confirm_first_action(events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, ActionChanged) and event.state == "proposed":
                session.unsubscribe(confirm_first_action)
                session.confirm(event.action)

    if scenario.may_act:
        session.subscribe(confirm_first_action)
    session.user_said(scenario.user_text)
    speaker.held_at = 0  # Speech that the utterance has not stopped plays on.
    await session.idle()
