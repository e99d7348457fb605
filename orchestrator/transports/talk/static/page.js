// What each control asks of the server, and what each message from the server does to the page.

import { Call } from "./call.js";
import { erase } from "./erasing.js";
import * as saved from "./saved.js";
import { NEW_CALL, focusHome, inCall, keepFocus, move, records, server, state, ui, update } from "./state.js";
import * as transcript from "./transcript.js";
import { say, setLanguage } from "./words.js";

const EXPLAINED = ["token", "outdated", "busy", "service", "unreachable", "audio"];

const user = server.identifies === "yes" ? saved.browserId() : "";
let call;

// A fragment is never sent to a server. It is kept out of the address bar and bookmarks too.
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) saved.saveSetting("token", given);
  history.replaceState(null, "", location.pathname + location.search);
}

function noteReply({ turn }) {
  if (turn !== state.lastReply) update({ lastReply: turn });
}

function emptyTranscript() {
  transcript.clearTranscript();
  update({ lastReply: 0 });
}

const RECEIVERS = {
  ready({ receipt }) {
    if (receipt) saved.keepReceipt(receipt);
    move("ready");
    focusHome();
  },
  stalled: () => move("stalled"),
  answered: () => move("answered"),
  microphone: ({ microphone }) => update({ microphone }),
  status: ({ activity }) => update({ activity }),
  partial: transcript.showPartial,
  user(message) {
    transcript.showUser(message);
    if (!state.erasing && state.progress !== "reporting") update({ progress: "" });
  },
  reply(message) {
    transcript.showReply(message);
    noteReply(message);
  },
  finished(message) {
    transcript.showFinished(message);
    noteReply(message);
  },
  notice({ text, route }) {
    if (text) transcript.showNotice(text);
    if (route === "text") ui.text.focus();
  },
  action(message) {
    transcript.showAction(message, (action, confirm) => call.ask({ type: "decide", action, confirm }));
    keepFocus();
  },
  forgotten: emptyTranscript,
  ended() {
    transcript.closeEntries("cancelled");
    move("ended");
  },
  closed({ reason }) {
    transcript.closeEntries("lost");
    const problem = reason === "cancelled" ? "" : EXPLAINED.includes(reason) ? reason : "lost";
    move("closed", { problem });
  },
};

function start() {
  const token = saved.setting("token");
  if (!/^[\w.~-]+$/.test(token)) return update({ problem: "token" });
  call = new Call((message) => RECEIVERS[message.type](message));
  transcript.clearTranscript();
  move("start", NEW_CALL);
  const offers = [`token.${token}`, `user.${user}`, `edition.${server.edition}`];
  call.open(offers, Number(server.speakerRate), Number(server.micRate));
}

async function sendTyped() {
  const text = ui.text.value.toWellFormed();
  ui.text.value = "";
  if (!text.trim()) return;
  const answered = transcript.showUnsent(text);
  const done = await call.ask({ type: "typed", text });
  answered(done);
  if (!done) ui.text.value = `${ui.text.value} ${text}`.trim().slice(0, ui.text.maxLength);
}

async function askForPerson() {
  update({ calling: true });
  await call.ask({ type: "control", control: "ask_for_person" });
  update({ calling: false });
}

async function report(turn) {
  update({ progress: "reporting" });
  const done = await call.ask({ type: "report", turn, comment: ui.comment.value.toWellFormed() });
  if (state.progress === "reporting") update({ progress: done ? "reported" : "unreported" });
}

// Gives "" once the call is erased, or else the problem. If its line is gone, its receipt will do.
async function eraseThisCall(control) {
  const { receipt } = call;
  update({ recording: "stopping" });
  const done = inCall() ? await call.ask({ type: "control", control }) : undefined;
  const byReceipt = () => erase(saved.setting("token"), receipt ? [receipt] : []);
  const problem = done === undefined ? await byReceipt() : done ? "" : "unerased";
  if (!problem) saved.dropReceipt(receipt);
  update({ recording: problem ? "partly" : "erased" });
  return problem;
}

// No call can start meanwhile, so the outcome is never taken for that of another.
async function whileErasing(work, success) {
  update({ erasing: true, progress: "deleting", problem: "" });
  const problem = await work();
  const progress = problem ? "" : success;
  update({ erasing: false, progress, problem: problem || state.problem });
}

async function deleteHistory() {
  const isOpen = inCall() || state.phase === "ending";
  const problem =
    (isOpen && (await eraseThisCall("delete_history"))) ||
    (await erase(saved.setting("token"), records ? saved.receipts() : []));
  if (!problem && !inCall()) {
    emptyTranscript();
    ui.text.value = "";
  }
  return problem;
}

// The log has lost this call, but the bot still remembers it and the page still shows it.
function followOtherTab(erasedReceipt) {
  update();
  if (!erasedReceipt || erasedReceipt !== call?.receipt) return;
  if (!inCall()) emptyTranscript();
  else if (!state.erasing) whileErasing(() => eraseThisCall("delete_history"), "deleted");
}

// `plan` gives the question and the deed as the dialog opens. The call goes on behind it.
function askFirst(key, plan) {
  ui[key].onclick = () => {
    const [question, act] = plan();
    say(ui["dialog-title"], key);
    say(ui["dialog-text"], question);
    say(ui.agree, key).onclick = act;
    ui.comment.hidden = key !== "report";
    ui.comment.value = "";
    ui.dialog.dataset.opener = key;
    ui.dialog.showModal();
  };
}

ui.start.onclick = start;
ui.end.onclick = () => {
  move("hang_up");
  call.hangUp();
};
ui.mute.onclick = () => {
  const muted = state.microphone === "on";
  call.mute(muted);
  update({ microphone: muted ? "muted" : "on" });
};
ui.typing.onsubmit = (event) => {
  event.preventDefault();
  sendTyped();
};
ui.person.onclick = askForPerson;
askFirst("delete", () => [
  records ? "deleteText" : "forgetText",
  () => whileErasing(deleteHistory, records ? "deleted" : "forgotten"),
]);
askFirst("withdraw", () => [
  "withdrawText",
  () => whileErasing(() => eraseThisCall("withdraw_consent"), "withdrawn"),
]);
askFirst("report", () => {
  const turn = state.lastReply;
  const isRecorded = records && state.recording === "on";
  return [isRecorded ? "reportText" : "reportUnrecordedText", () => report(turn)];
});

function speak(language) {
  setLanguage(language);
  say(ui.language, "otherLanguage").lang = language === "ja" ? "en" : "ja";
}

ui.language.onclick = () => {
  saved.saveSetting("language", ui.language.lang);
  speak(ui.language.lang);
};
ui.user.textContent = user;
ui.user.parentElement.hidden = !user;
addEventListener("hashchange", takeToken);
saved.watchOtherTabs(followOtherTab);
takeToken();
speak(saved.setting("language") || document.documentElement.lang);
update();
