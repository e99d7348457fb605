"""The person on the line. Each utterance records what they meant by it, for the judge."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from math import inf

from orchestrator.runtime.session import Session
from orchestrator.testing.simulation.judge import is_whole
from orchestrator.testing.simulation.kinds import Kind
from orchestrator.testing.simulation.truth import (
    FILLER,
    TICK_S,
    WORD_MS,
    YESES,
    Meaning,
    Prompt,
    Speech,
    Want,
)

BREATH_S = 0.25
REACTION_S = 0.4
# An answer begins at most this long before the end of its question.
EARLY_S = 0.55
# How long the caller waits for the bot's speech, before doing something else.
PATIENCE_S = 9
# What an ASR writes for a knock: far more than fits in it.
INVENTED = "Thank you for watching, and please do come back again next time."
# Unlike each other, since a transcript that is much like the one before may be a revision of it.
TOPICS = (
    "parking",
    "lunch",
    "music",
    "fish",
    "wifi",
    "beer",
    "dessert",
    "jazz",
    "tax",
    "golf",
    "soup",
)


class Caller:
    def __init__(self, kind: Kind, session: Session) -> None:
        self._kind, self._session = kind, session
        self._truth, self._random = kind.truth, kind.random
        self._speaking: asyncio.Task[None] | None = None
        # No two in a row are alike, so the judge can tell which of them the model was given.
        self._yeses = cycle(it for it in YESES if all(it != p.text for p in kind.truth.prompts))
        self.muted = False

    @property
    def is_speaking(self) -> bool:
        return self._speaking is not None and not self._speaking.done()

    async def until_most_is_said(self) -> None:
        if self.is_speaking:
            said = next(it for it in reversed(self._truth.prompts) if it.spoken)
            await asyncio.sleep(said.start + 0.7 * said.sound_s - self._truth.now())

    async def until_quiet(self) -> None:
        if self._speaking is not None:
            await self._speaking

    def leave(self) -> None:
        if self._speaking is not None:
            self._speaking.cancel()

    # Words

    async def ask(self, wants: Want = "") -> None:
        await self._say(self._numbered("{topic} {topic}{n}?"), wants=wants)

    async def correct(self) -> None:
        """Think again, before the reply or over it."""
        await self.ask()
        await self.until_quiet()
        await self._truth.wait(1.5)
        await self._say(self._numbered("{topic} instead{n}."))

    async def dictate(self) -> None:
        """Begin with words that would be a backchannel by themselves."""
        await self._bot_speaks("statement")
        await self._say(self._numbered(FILLER + " seven{n}."))

    async def answer_early(self) -> None:
        """One short word, over the end of a question or just after it."""
        await self._bot_speaks("question")
        lead_s = self._random.uniform(-0.5, 0.5)
        if await self._near_the_end(lambda speech: speech.asks, lead_s):
            await self._agree()

    async def acknowledge(self) -> None:
        """An "OK" as the bot finishes is a turn, though it was asked nothing."""
        await self._bot_speaks("statement")
        lead_s = self._random.uniform(-0.5, 0.15)
        if speech := await self._near_the_end(lambda speech: speech.words > 6, lead_s):
            alone = speech.prompt and speech.prompt.interrupts and not self._truth.tool_runs
            left_s = speech.ms / 1000 - self._truth.speaker.heard_s(
                speech.mark, until=self._truth.now()
            )
            goes_on = speech.broken or speech.continued or (speech.tts_failed and left_s > 0.15)
            finishes = alone and not goes_on
            await self._say(next(self._yeses), "answer" if finishes else "murmur")

    async def repeat_the_bot(self) -> None:
        """Choose by saying some of a question back, too long after those words to be their echo."""
        await self._bot_speaks("question")
        lead_s = self._random.uniform(-0.6, 0.3)
        if speech := await self._near_the_end(lambda it: it.asks and it.words > 6, lead_s):
            await self._say(" ".join(speech.text.lower().replace(".", "").split()[:3]))

    async def speak_during_a_tool(self) -> None:
        await self.ask("look")
        await self.until_quiet()
        await asyncio.sleep(self._random.uniform(1, 5))
        await self._random.choice((self.ask, self.ask, self.murmur, self._sit_still))()

    async def _sit_still(self) -> None:
        await self._truth.wait(8)

    async def ask_to_book(self) -> None:
        await self._say(self._numbered("{topic} table{n}."), wants="book")
        await self.until_quiet()

    async def answer_over_the_read_back(self) -> None:
        lead_s = self._random.uniform(-0.2, 0.6)
        if await self._near_the_end(lambda speech: speech.reads_back > 0, lead_s):
            await self.answer_the_read_back()
            await self.until_quiet()
            if await self._near_the_end(lambda speech: speech.reads_back != 0, -0.3):
                await self._agree()

    async def answer_the_read_back(self) -> None:
        truth = self._truth
        others = ("No, not{n}.", "Yes, but booth{n}.", "Yes. Is there {topic}?")
        if truth.chance(0.35):
            await self._say(self._numbered(self._random.choice(others)), "reply")
            return
        await self._agree()
        if truth.chance(0.15):
            await self._say(self._numbered("But wait{n}."))

    async def _agree(self) -> None:
        await self.until_quiet()
        await self._say(next(self._yeses), "answer" if self._is_asked() else "murmur")

    def _is_asked(self) -> bool:
        """The last thing that the bot said was a question, which is over or nearly."""
        truth, now = self._truth, self._truth.now()
        sound = next((it for it in reversed(truth.speaker.sounds) if it.start < now), None)
        if sound is None or not (speech := truth.speeches.get(mark := sound.mark)):
            return False
        answered = any(it.spoken and it.end > sound.start for it in truth.prompts)
        if (
            answered
            or speech.fails
            or not (speech.reads_back or (speech.asks and not speech.broken))
        ):
            return False
        left_s = speech.ms / 1000 - truth.speaker.heard_s(mark, until=now)
        playing = truth.speaker.heard_s(mark, after=now) > 0
        return left_s < (EARLY_S if playing and self._is_placed(speech) else TICK_S)

    def _is_placed(self, speech: Speech) -> bool:
        """While a model is still making its own speech, no client knows which word is playing."""
        return speech.synthesized or not self._truth.hears or is_whole(self._truth, speech)

    # Sounds that are not meant for the bot

    async def murmur(self) -> None:
        await self._say("uh-huh", "murmur")

    async def murmur_along(self) -> None:
        await self._bot_speaks("statement")
        if await self._near_the_end(lambda speech: speech.words > 6, self._random.uniform(0, 2)):
            await self.murmur()

    async def knock(self) -> None:
        """Over the bot, an ASR may make words of it."""
        await self._bot_speaks("statement")
        if await self._near_the_end(lambda speech: speech.words > 6, 1.2):
            await self._say(INVENTED, "knock", sound_s=0.1)

    async def echo(self) -> None:
        """The bot's own voice comes back, and a word of it may be misheard."""
        await self._bot_speaks("statement")
        speech = await self._near_the_end(lambda speech: speech.words > 6, 1.2)
        if speech and self._is_placed(speech):
            await self._say("", "echo", sound_s=4 * WORD_MS / 1000, over=speech)

    async def go_unheard(self) -> None:
        """Say "Stop", for which the ASR returns nothing."""
        await self._bot_speaks("statement")
        if speech := await self._near_the_end(lambda speech: speech.words > 6, 1.2):
            await self._say("", "missed", sound_s=0.5, over=speech)

    async def cough(self) -> None:
        await self._say("", "noise", sound_s=self._random.uniform(0.1, 1))

    async def sit_in_noise(self) -> None:
        """Most often while waiting for an answer. They may speak again in the middle of it."""
        if self._truth.chance(0.8):
            await self.ask()
        await self.noise(self._random.uniform(4, 14))
        if self._truth.chance(0.4):
            await self.ask()
            await self.noise(self._random.uniform(0, 12))

    async def noise(self, seconds: float) -> None:
        """One unbroken sound, or many with too little between them for the bot to begin."""
        await self.until_quiet()
        until, unbroken = self._truth.now() + seconds, self._truth.chance(0.3)
        while self._truth.now() < until:
            sound_s = seconds if unbroken else self._random.uniform(0.1, 1)
            await self._say("", "noise", sound_s=sound_s)
            await self.until_quiet()
            await self._truth.wait(1.5)

    # Timing

    async def _bot_speaks(self, wants: Want) -> None:
        await self.ask(wants)
        await self.until_quiet()

    async def _near_the_end(self, wanted: Callable[[Speech], bool], lead_s: float) -> Speech | None:
        """Wait until `lead_s` before the end of such speech. None if the bot does not get there."""
        truth, speaker = self._truth, self._truth.speaker
        await self.until_quiet()
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_S):
                while True:
                    sound = speaker.sounds[-1] if speaker.sounds else None
                    speech = sound and sound.end > truth.now() and truth.speeches.get(sound.mark)
                    if sound and speech and wanted(speech):
                        unqueued_s = speech.ms / 1000 - speaker.heard_s(speech.mark)
                        if unqueued_s < max(lead_s, 0) + TICK_S:
                            end = sound.end
                            await asyncio.sleep(end + unqueued_s - lead_s - truth.now())
                            return speech if sound.end == end and sound in speaker.sounds else None
                    speaker.fed.clear()
                    await speaker.fed.wait()
        return None

    def _numbered(self, text: str) -> str:
        number = len(self._truth.prompts)
        return text.format(n=number, topic=TOPICS[number % len(TOPICS)])

    async def _say(
        self,
        text: str,
        meaning: Meaning = "words",
        *,
        wants: Want = "",
        sound_s: float = 0,
        over: Speech | None = None,
    ) -> None:
        await self.until_quiet()
        truth, now = self._truth, self._truth.now()
        if meaning not in self._kind.meanings:
            return
        utterance = Prompt(text, now, spoken=True, end=now, meaning=meaning, wants=wants)
        utterance.muted, utterance.over = self.muted, over
        utterance.sound_s = sound_s or 0.1 + len(text) * self._random.uniform(0.03, 0.06)
        utterance.needs_answer = meaning == "words" and not self.muted
        utterance.interrupts = utterance.needs_answer and truth.policy.barge_in
        utterance.may_interrupt = not self.muted and self._may_interrupt(utterance)
        truth.prompts.append(utterance)
        self._speaking = asyncio.create_task(self._speak(utterance))

    def _may_interrupt(self, utterance: Prompt) -> bool:
        truth = self._truth
        if utterance.is_meant or utterance.meaning in ("noise", "missed"):
            return utterance.is_meant
        knocks = utterance.meaning == "knock"  # Its words could be those of any recent sound.
        ends = (it.end for it in truth.prompts if it.spoken and (it.text or knocks))
        joins_words = utterance.start < max(ends, default=-inf) + truth.floor_held_s
        return joins_words or truth.starts_replies

    async def _speak(self, utterance: Prompt) -> None:
        await self._kind.speak(self._session, utterance)
        utterance.end = max(utterance.end, self._truth.now())
        if utterance.meaning == "murmur" and not utterance.muted:
            utterance.may_interrupt |= self._may_answer(utterance)
        elif not utterance.muted and utterance.text:  # Over a silent bot, any words count.
            utterance.may_interrupt |= any(at >= utterance.start for at in self._truth.stops)
        await asyncio.sleep(BREATH_S)

    def _may_answer(self, murmur: Prompt) -> bool:
        """Next to a question it passes for an answer, whatever was meant. Notices ask, too."""
        truth = self._truth
        sounds = [it for it in truth.speaker.sounds if it.start < murmur.end + truth.floor_held_s]
        near = [it for it in sounds if it.end > murmur.start - 1]
        # Speech that has only just begun is not what they are reacting to.
        earlier = ([it for it in sounds if it.start < murmur.start - s] for s in (0, REACTION_S))
        before = [it[-1] for it in earlier if it]
        said = (truth.speeches.get(it.mark) for it in (*before, *near))
        return any(it is None or it.asks or it.reads_back or it.fixed for it in said)
