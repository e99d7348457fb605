"""What a model is told to say or do. What the bot itself says is in each language's file."""

SAY_EXACTLY = "Say exactly this and nothing after it, then wait for the user's answer"
"""How a model that speaks is asked for fixed words, when there is no TTS."""

GO_ON = "[Your reply was cut off there. Go on from that point, and repeat nothing.]"
ANSWER_NOW = "[Your last reply had no sound, and the user is waiting. Answer them now.]"
"""What a model is told when it is asked again."""
WITHDRAWN = "[The scene changed before that was answered. Do not answer it now.]"

PRESSED = "[Pressed on the keypad: {keys}]"
PRESSED_UNSHOWN = "[Pressed {count} keys on the keypad. They are not shown, as they may be secret.]"
"""A turn of the user's that consists of key presses."""
