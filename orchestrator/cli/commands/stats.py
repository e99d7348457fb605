"""`stats`: latencies, outcomes and tokens over a log's calls."""

from msgspec.structs import asdict

from orchestrator.analysis.stats import combine, measured
from orchestrator.cli.arguments import AsJson, OnlySession, Source
from orchestrator.cli.batch import Batch, Dask, Workers, chosen_calls
from orchestrator.cli.output import print_json
from orchestrator.cli.render.stats import print_stats


def stats(
    source: Source,
    session: OnlySession = None,
    workers: Workers = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Report waits, talk-overs, latencies, outcomes and tokens.

    The user's last sound, from which the wait counts, is the first of these that the log has: the
    voice detector's report of it, the ASR's place in the audio (unless the ASR is the realtime
    provider's own), the middle of the last loud microphone piece (up to 70 ms out), or the report
    of silence or final transcript. The last of these, and steady noise, make the wait too short.
    A waiting message does not end the wait, and a typed turn has none.

    Talk-overs leave out backchannels, echoes, wordless sounds and replies that never played. A late
    voice detector hides some, and so does a user who gives way. An early request was sent before
    the user's turn was over. It is wasted, and counts as interrupted, if none of it was played.

    Latencies count from the end of speech as it was reported, so they leave out the detector's
    delay. An "event" is text, reasoning, a tool call or the model's own audio. A "chunk" is the
    first speakable part of an LLM's text. A "stale event" is output that came after its turn was
    cut. A percentile is the nearest rank, so under 100 turns p99 is the maximum. Imported calls
    with estimated times are left out.

    A turn counts once for each deadline that it missed, even if a retry saved it: transcript
    (final_wait_ms), first_output (waiting_ms, chat_ms, search_ms, action_ms, reply_ms), stream
    (stalled_ms), audio (tts_ms, silent_ms), tool (tool_ms), speaker (speaker_stall_ms), service
    (its client's own timeout) or unknown. Outcomes and deadlines are shares of all turns, and
    admissions of those with a verdict from the readiness gate. Tokens are as the provider reported.

    In --json, `wait_ms` has the `whole` and its parts: `detector`, `transcript`, `end_of_turn`,
    `llm`, `tts` and `playback`. `talk_overs` is a share of the replies that have a wait, and
    `wasted_requests` of the `early_requests`. `latency_ms` has `speech_to_` and `request_to_` each
    of `first_event`, `first_chunk` and `first_audio`, and also `first_to_second_event` and
    `interrupt_to_last_stale_event`.

    In a database it skips the events that no measure needs, so it may miss damage that `check`
    would find.
    """
    batch, calls = Batch(workers, dask), chosen_calls(source, session, every=not session)
    found = combine(batch.calls(measured, calls))
    if as_json:
        print_json(asdict(found) | {"failed": batch.failed})
    elif found.calls:
        print_stats(found)
    batch.exit()
