// The page's one state, and how it looks. Only the server's word makes a thing done.

import { enable, isEnabled, show } from "./buttons.js";
import { receipts } from "./saved.js";
import { say } from "./words.js";

// For each phase, where an event leads. The user only ever brings about `start` and `hang_up`.
const PHASES = {
  idle: { start: "connecting" },
  connecting: { ready: "active", hang_up: "idle", closed: "idle" },
  active: { stalled: "stalled", hang_up: "ending", ended: "ended", closed: "lost" },
  stalled: { answered: "active", hang_up: "ending", ended: "ended", closed: "lost" },
  ending: { ended: "ended", closed: "lost" },
  ended: { start: "connecting" },
  lost: { start: "connecting" },
};

export const NEW_CALL = {
  activity: "listening",
  microphone: "none", // Or asking, on, muted or blocked.
  recording: "on", // Or stopping, erased or partly.
  lastReply: 0,
  progress: "", // Of the latest deletion or report.
  problem: "",
};

export const server = document.documentElement.dataset;
export const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((it) => [it.id, it]));
export const state = { ...NEW_CALL, phase: "idle", erasing: false, calling: false };

export const records = server.kept !== "nothing";
export const inCall = () => ["active", "stalled"].includes(state.phase);

export function move(event, changes = {}) {
  update({ ...changes, phase: PHASES[state.phase][event] ?? state.phase });
}

export function update(changes = {}) {
  Object.assign(state, changes);
  document.body.dataset.phase = state.phase;
  renderWords();
  renderControls();
  keepFocus();
}

function activity() {
  if (state.phase !== "active") return state.phase;
  if (state.activity !== "listening") return state.activity;
  return { on: "listening", muted: "muted", asking: "asking" }[state.microphone] ?? "waiting";
}

function renderWords() {
  // Between calls it tells what the next one would keep.
  const usual = !records || state.recording === "on" || "start" in PHASES[state.phase];
  const kept = usual ? server.kept : state.recording;
  const problem = state.problem || (inCall() && state.microphone === "blocked" ? "deaf" : "");
  ui.recording.dataset.stored = !["nothing", "erased"].includes(kept);
  ui.status.dataset.activity = activity();
  say(ui.recording, `kept_${kept}`);
  say(ui.activity, activity());
  say(ui.progress, state.progress);
  say(ui.problem, problem && `problem_${problem}`);
}

function renderControls() {
  const [open, muted] = [inCall(), state.microphone === "muted"];
  const between = "start" in PHASES[state.phase];
  const deletable = open || (records && state.phase !== "connecting" && receipts().length);
  show(ui.start, between);
  show(ui.end, !between);
  show(ui.mute, open && (muted || state.microphone === "on"));
  say(ui.mute, muted ? "unmute" : "mute").classList.toggle("on", muted);
  ui.withdraw.hidden = !records;
  ui.text.disabled = !open;
  enable(ui.start, !state.erasing);
  enable(ui.end, state.phase !== "ending");
  enable(ui.send, open);
  enable(ui.person, open && !state.calling);
  enable(ui.report, open && state.lastReply && !state.erasing);
  enable(ui.withdraw, open && state.recording !== "erased" && !state.erasing);
  enable(ui.delete, deletable && !state.erasing);
  if (ui.dialog.open && !isEnabled(ui[ui.dialog.dataset.opener])) ui.dialog.close();
}

// Where the keyboard belongs when nothing else has it. On a phone, the text box would raise one.
export function focusHome() {
  const types = state.microphone === "none" || matchMedia("(pointer: fine)").matches;
  (inCall() && types ? ui.text : ui.scroller).focus({ preventScroll: true });
}

let focused;
addEventListener("focusin", ({ target }) => (focused = target));

// What had the focus may just have been hidden, disabled or removed.
export function keepFocus() {
  const isLost = focused && (focused.disabled || !focused.getClientRects().length);
  if (!isLost || ![focused, document.body].includes(document.activeElement)) return;
  // Start gets it only from End. From the text box, the next space would start a call.
  if (focused === ui.end) ui.start.focus();
  else if (focused === ui.start) ui.end.focus();
  else focusHome();
}
