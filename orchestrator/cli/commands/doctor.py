"""`doctor`: whether each of a bot's services works."""

import asyncio
import logging
import os
import sys
from contextlib import redirect_stdout
from threading import Thread
from typing import Annotated

import typer

from orchestrator.botfile import load_bot
from orchestrator.cli.arguments import BOT_HELP, AsJson, argument, option
from orchestrator.cli.output import FINDING, print_json, printable
from orchestrator.core.policy import DAY_MS
from orchestrator.gates.doctor import Check, Doctor

CLOSING_S = 1.0


def doctor(
    bot: Annotated[str, argument("BOT", BOT_HELP)],
    timeout_ms: Annotated[
        int,
        option("MS", "How long the services have. Closing may add a second.", min=1, max=DAY_MS),
    ] = 10_000,
    as_json: AsJson = False,
) -> None:
    """Try each of a bot's services once, for real.

    Each service, fallback and summarizer gets a call of its own, all at once, with the bot's
    deadlines and no retry. Nothing is recorded. Exit 1 if a service fails.

    A model gets the bot's instructions and tool declarations, and is asked for one word. It passes
    with a finished reply, 2 s of audio, or a tool call. No tool, read-back function or `moderate`
    hook is run, and a realtime model gets no microphone audio. An A2A agent or other gated LLM gets
    its probe's prompt, and only `probe` says whether the gate admits it. MCP servers are started
    first, and have half of the time to list their tools. A summarizer gets neither instructions
    nor tools.

    A TTS must speak one sentence in the bot's language, and an ASR must find words in that speech.
    If no TTS has spoken within 40% of the time, the ASR gets a tone, and any final passes. A
    streaming ASR rightly ignores a tone, so it is then `unsure`, which is not a failure.

    A failure names its cause. For `auth`, check the key and `api_key_env`. For `connection`, check
    the URL, proxy and firewall. `service` quotes the service, as for an unknown model or a quota.
    `timeout` names the limit that ran out, also for a streaming ASR that heard no words. `empty` is
    an answer with no text, sound or words, so check the model, voice and language. `malformed`
    means that the server speaks another protocol. `config` is a setting or tool that the provider
    cannot send.

    Keys and replies are never printed. Of an exception in your own function only the type is shown,
    since its text may hold a key; `run` prints the text. A function that blocks the event loop
    fails every unfinished service, and its file and line are named.

    --json prints `ok` and `services`, each with its `role`, `service`, `status`, `latency_ms`,
    `cause` and `detail`.
    """
    with redirect_stdout(sys.stderr):  # A Python bot may print.
        examiner = Doctor(load_bot(bot), timeout_ms)
        ended = _run_apart(examiner, timeout_ms / 1000 + CLOSING_S)
    checks = examiner.checks
    failed = any(check.status == "failed" for check in checks)
    if as_json:
        print_json({"ok": not failed, "services": checks})
    else:
        print("\n".join(map(printable, _lines(checks))))
    if not ended:  # The interpreter would wait for the threads of whatever is stuck.
        sys.stdout.flush()
        os._exit(FINDING * failed)
    if failed:
        raise typer.Exit(FINDING)


def _run_apart(examiner: Doctor, patience_s: float) -> bool:
    """In a thread, since a service may block its event loop. False if it had to be left behind."""
    thread = Thread(target=lambda: asyncio.run(examiner.run()), daemon=True)
    logging.disable()  # The text of an exception in users' code may hold a key.
    try:
        thread.start()
        thread.join(patience_s)
    finally:
        if not thread.is_alive():
            logging.disable(logging.NOTSET)
    stuck = sys._current_frames().get(thread.ident or 0)
    place = f", at {stuck.f_code.co_filename}:{stuck.f_lineno}" if stuck else ""
    for check in examiner.checks:
        if check.status is None:
            check.status, check.cause = "failed", "timeout"
            check.detail = f"not finished: a service has stopped the event loop{place}"
    return not thread.is_alive()


def _lines(checks: list[Check]) -> list[str]:
    roles = max(len(check.role) for check in checks)
    names = max(len(check.service) for check in checks)
    return [f"{it.role:<{roles}}  {it.service:<{names}}  {_result(it)}" for it in checks]


def _result(check: Check) -> str:
    if check.status == "ok":
        return f"ok      {check.latency_ms} ms {check.detail}"
    if check.status == "unsure":
        return f"unsure  {check.detail}"
    return f"FAILED  {check.cause}: {check.detail}"
