"""What the bot says when it cannot give an answer. No model writes these."""

from typing import Literal

from turn_events.base import Notice

MESSAGES: dict[Literal["en", "ja"], dict[Notice, str]] = {
    "en": {
        "waiting": "One moment, please.",
        "idle": "Are you still there?",
        "timeout": "Sorry, that took too long. Please ask me again.",
        "rephrase": "Sorry, could you say that another way?",
        "trouble": "Sorry, there's a problem with the service. Please try again.",
        "text": "There's a problem with the audio, so let's continue in text.",
        "person": "I'll hand you over to a person.",
        "refused": "Sorry, I can't help with that.",
        "unheard": "Sorry, did you say something?",
        "go_ahead": "Shall I go ahead?",
        "yes_or_no": "I haven't done it yet. Please say yes or no.",
        "goodbye": "I can't hear you, so I'll hang up now. Goodbye.",
    },
    "ja": {
        "waiting": "少々お待ちください。",
        "idle": "もしもし、聞こえていますか？",
        "timeout": "すみません、時間がかかりすぎてしまいました。もう一度お願いします。",
        "rephrase": "すみません、別の言い方でもう一度お願いできますか？",
        "trouble": "すみません、サービスに問題が発生しています。もう一度お試しください。",
        "text": "音声に問題があるため、ここからはテキストでご案内します。",
        "person": "担当者におつなぎします。",
        "refused": "すみません、その内容にはお答えできません。",
        "unheard": "すみません、何かおっしゃいましたか？",
        "go_ahead": "この内容で進めてよろしいですか？",
        "yes_or_no": "まだ手続きはしておりません。はい、か、いいえ、でお答えください。",
        "goodbye": "お声が聞こえませんので、お電話を終了します。失礼いたします。",
    },
}

SAY_EXACTLY = "Say exactly this and nothing after it, then wait for the user's answer"
"""How a model that speaks is asked for fixed words, when there is no TTS."""

GO_ON = "[Your reply was cut off there. Go on from that point, and repeat nothing.]"
ANSWER_NOW = "[Your last reply had no sound, and the user is waiting. Answer them now.]"
"""What a model is told when it is asked again."""

DONE_BEFORE: dict[Literal["en", "ja"], str] = {
    "en": "This may already have been done once. ",
    "ja": "すでに一度実行された可能性があります。",
}
"""What leads the read-back of an action that repeats an earlier one."""
