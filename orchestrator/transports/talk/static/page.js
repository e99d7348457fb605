// The controls, and what each message from the server does to the page.

import { Call } from "./call.js";
import * as transcript from "./transcript.js";
import { say, setLanguage } from "./words.js";

const server = document.documentElement.dataset;
const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((it) => [it.id, it]));
const FRESH = { activity: "listening", muted: false, hears: false, replied: false, problem: "" };

// `phase` is idle, connecting, active or ended. The line stays open a while after a recorded call.
const state = { ...FRESH, phase: "idle", lineOpen: false, kept: server.kept };
const user = server.identifies === "yes" ? browserId() : "";
let call;

// A fragment is never sent to a server. It is kept out of the address bar and bookmarks too.
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname + location.search);
}

// What the operator finds this browser's calls by, to erase them.
function browserId() {
  const random = [...crypto.getRandomValues(new Uint8Array(6))];
  const fresh = random.map((byte) => byte.toString(16).padStart(2, "0")).join("");
  if (!/^\w{12}$/.test(localStorage.getItem("user"))) localStorage.setItem("user", fresh);
  return localStorage.getItem("user");
}

function activity() {
  if (state.phase !== "active") return state.phase;
  if (state.activity !== "listening") return state.activity;
  return state.muted ? "muted" : state.hears ? "listening" : "waiting";
}

function update(changes = {}) {
  Object.assign(state, changes);
  const active = state.phase === "active";
  const stored = ["words", "audio", "partly"].includes(state.kept);
  document.body.dataset.phase = state.phase;
  ui.status.dataset.activity = activity();
  ui.recording.dataset.stored = stored;
  say(ui.activity, activity());
  say(ui.recording, `kept_${state.kept}`);
  say(ui.problem, state.problem && `problem_${state.problem}`);
  say(ui.mute, state.muted ? "unmute" : "mute").classList.toggle("on", state.muted);
  ui.start.hidden = active;
  ui.start.disabled = state.phase === "connecting";
  ui.end.hidden = !active;
  ui.mute.hidden = !(active && state.hears);
  ui.text.disabled = ui.send.disabled = ui.person.disabled = !active;
  ui.report.disabled = !(active && state.replied);
  ui.withdraw.hidden = server.kept === "nothing";
  ui.withdraw.disabled = !(active && stored);
  ui.delete.disabled = !(active || (state.lineOpen && stored));
  if (!state.lineOpen) ui.dialog.close();
}

const RECEIVERS = {
  ready() {
    update({ phase: "active", lineOpen: true, hears: call.hears });
    (state.hears ? ui.mute : ui.text).focus();
  },
  deaf: () => update({ hears: false, problem: "deaf" }),
  status: ({ activity }) => update({ activity }),
  partial: transcript.showPartial,
  user: transcript.showUser,
  reply(message) {
    transcript.showReply(message);
    if (!state.replied) update({ replied: true });
  },
  finished(message) {
    transcript.showFinished(message);
    update({ replied: true });
  },
  notice({ text, route }) {
    if (text) transcript.showNotice(text);
    if (route === "person" && server.attended === "no") transcript.showNote("unattended");
    if (route === "text") ui.text.focus();
  },
  action(message) {
    const decide = (action, confirm) => call.send({ type: "decide", action, confirm });
    transcript.showAction(message, decide);
  },
  forgotten() {
    transcript.clearTranscript();
    transcript.showNote("deleted");
    update({ replied: false });
  },
  erased({ whole }) {
    if (server.kept !== "nothing") update({ kept: whole ? "erased" : "partly" });
  },
  ended: () => update({ phase: "ended" }),
  closed({ reason }) {
    const known = ["token", "busy", "service"].includes(reason);
    const problem = known ? reason : state.phase === "ended" ? "" : "lost";
    update({ phase: state.phase === "connecting" ? "idle" : "ended", lineOpen: false, problem });
  },
};

async function start() {
  const token = sessionStorage.getItem("token") ?? "";
  if (!/^[\w.~-]+$/.test(token)) return update({ problem: "token" });
  call?.abandon();
  call = new Call((message) => RECEIVERS[message.type](message));
  transcript.clearTranscript();
  update({ ...FRESH, phase: "connecting", lineOpen: false, kept: server.kept });
  try {
    await call.open(token, user, Number(server.speakerRate), Number(server.micRate));
  } catch {
    call.abandon();
    update({ phase: "idle", problem: "audio" });
  }
}

function askFirst(key, act) {
  ui[key].onclick = () => {
    say(ui["dialog-title"], key);
    say(ui["dialog-text"], `${key}Text`);
    say(ui.agree, key).onclick = act;
    ui.comment.hidden = key !== "report";
    ui.comment.value = "";
    ui.dialog.showModal();
  };
}

const control = (name) => () => call.send({ type: "control", control: name });

ui.start.onclick = start;
ui.end.onclick = () => {
  call.hangUp();
  update({ phase: "ended" });
  ui.start.focus();
};
ui.mute.onclick = () => {
  call.mute(!state.muted);
  update({ muted: !state.muted });
};
ui.typing.onsubmit = (event) => {
  event.preventDefault();
  if (ui.text.value.trim()) call.send({ type: "typed", text: ui.text.value.toWellFormed() });
  ui.text.value = "";
};
ui.person.onclick = control("ask_for_person");
askFirst("delete", control("delete_history"));
askFirst("withdraw", control("withdraw_consent"));
askFirst("report", () => {
  call.send({ type: "report", comment: ui.comment.value.toWellFormed() });
  transcript.showNote("reported");
});

function speak(language) {
  setLanguage(language);
  say(ui.language, "otherLanguage").lang = language === "ja" ? "en" : "ja";
}

ui.language.onclick = () => speak(ui.language.lang);
ui.user.textContent = user;
ui.user.parentElement.hidden = !user;
addEventListener("hashchange", takeToken);
takeToken();
speak(document.documentElement.lang);
update();
