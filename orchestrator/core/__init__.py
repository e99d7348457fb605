"""The turn rules: who may speak, what is played, and what was heard.

Theory of operation
-------------------

Everything that happens in a call is an *input*: a transcript, a chunk of audio, a report from the
speaker, a timer. `step.step(state, input)` folds it into the `State` and returns *decisions*: send
this request, clear the speaker, this turn has ended. The runtime carries those out, and what comes
of them returns as further inputs.

The core has no clock, no randomness and no I/O. The time is the input's own. It does not read
words either: whoever appends a transcript has attached a verdict such as `backchannel`. So the same
inputs always give the same decisions, and a live call, a replay and a simulation are one program.

The state is a set of small *machines*, each with one job:

    the user        microphone    whether it runs, and when it was loud
                    floor         their speech, from its first sound to a committed turn
                    alignment     which of their sounds a transcript is of
                    screening     which transcripts are set aside
                    endpointing   when a pause ends their turn
                    noise         how long sound with no words may keep the bot waiting
                    keypad        their key presses, up to the end of an entry
                    debt          what they are owed, and that they are not left in silence
    the bot's turns turns         a turn's life: opened, settled, cut, ended
                    queue         which turn goes next
                    replies       asking the model, with `requests`, `admission` and `recovery`
                    synthesis     asking the TTS
                    attribution   whose a piece of output is
                    output        whether it goes onward
                    playback      the speaker, from which `heard` works out the words
    tools           calls         one outcome for each tool call
                    actions       side effects, which need the user's `consent`
    the whole       connection    to a realtime provider
                    call          flushes, idleness and the end

One step has three parts:

1. The input's handler runs. `State.handlers` says which machine has it.
2. The machines make the moves that the state now allows, such as starting a turn. `step._advance`
   lists them in order.
3. Each machine's `deadlines` says what it waits for. Those that are due are met, and 2 runs again.

Nothing sets a timer. A deadline is worked out afresh from the state each time, so it cannot be
left over, and a rule written in `deadlines` is the only statement of that rule. The runtime sleeps
until the earliest one and appends a `Timer`.

One plain exchange:

    input                      machine      decisions
    SpeechStarted              floor
    SpeechEnded, UserText      floor        UserJoined
    Timer (the pause is over)  floor, queue UserCommitted, TurnOpened, SendRequest
    TextChunk, SpeechChunk     output       PassText, QueueSpeech, Synthesize
    AudioChunk                 output       QueueAudio, StartPlayback
    TurnComplete (LLM, TTS)    replies      Note, TurnSettled
    Played                     playback     TurnEnded

A turn is over in several senses, and most faults of voice bots confuse two of them:

    generated   the model says that it is done (turnComplete). Audio may still be on its way.
    settled     nothing more will arrive for it. Until then it is *pending*.
    drained     the speaker has played all that arrived.
    ended       the listener will get no more: it has settled and drained, or was cut.
    finished    both settled and ended. A cut turn may end first, while its output is still dropped.

Three rules keep this easy to change, and tests enforce them:

- A machine may read all of the state, but a field is written only in the module that declares it.
  To change another machine, call one of its methods.
- A phase changes only through its `machine.Table`. A move that the table lacks raises
  `IllegalMove`. The diagrams in the docs are drawn from the same tables.
- There is one fast path, `machine.ONLY_COUNTS`, by which a handler skips parts 2 and 3 for an input
  that is only more of the same. The simulator and the table tests check every use of it.

CONTRIBUTING.md shows how to add a rule.
"""
