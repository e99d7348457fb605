// The transcript. Whatever a user, a model or a tool wrote is only ever set as text.

import { enable, settle } from "./buttons.js";
import { say } from "./words.js";

const MAX_ENTRIES = 500;
const FOLLOW_PX = 80;
const OPEN_ACTIONS = ["proposed", "confirmed", "running"];

const scroller = document.getElementById("scroller");
const list = document.getElementById("transcript");
const partial = document.getElementById("partial");
const spoken = document.documentElement.lang;
const entries = new Map();
let notes = 0;

function make(tag, className = "", ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function words(className, ...children) {
  return Object.assign(make("span", className, ...children), { lang: spoken, dir: "auto" });
}

function entry(key, create) {
  if (!entries.has(key)) {
    entries.set(key, list.appendChild(create()));
    if (entries.size > MAX_ENTRIES) remove(entries.keys().next().value);
  }
  return entries.get(key);
}

function remove(key) {
  entries.get(key)?.remove();
  entries.delete(key);
}

// Keeps the newest line in view, unless the user has scrolled back.
function following(change) {
  return (...values) => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < FOLLOW_PX;
    change(...values);
    if (atEnd) scroller.scrollTop = scroller.scrollHeight;
  };
}

// A phone's keyboard takes the room that the newest lines were in.
new ResizeObserver(() => entries.size && scroller.scrollTo(0, scroller.scrollHeight)).observe(scroller);

function reply(turn) {
  return entry(`reply ${turn}`, () => {
    const text = words("said", make("span", "heard"), make("span", "unheard"));
    return make("p", "bubble reply", say(make("span", "who"), "ai"), text);
  });
}

function split(bubble, heard, unheard) {
  bubble.querySelector(".heard").textContent = heard;
  bubble.querySelector(".unheard").textContent = unheard;
}

export const showPartial = following(({ text }) => {
  partial.textContent = text;
  partial.hidden = !text;
});

export const showUser = following(({ turn, text }) => {
  const create = () => make("p", "bubble user", say(make("span", "who"), "you"), words("said"));
  entry(`user ${turn}`, create).lastChild.textContent = text;
});

// A typed message until the server answers. If it was taken, `showUser` has shown it by then.
export function showUnsent(text) {
  const key = `note ${notes++}`;
  const label = say(make("small", "outcome"), "sending");
  following(entry)(key, () => make("p", "bubble user unsent", words("", text), label));
  return (done) => {
    say(label, done === false ? "refused" : "unconfirmed");
    if (done) remove(key);
  };
}

export const showReply = following(({ turn, more, heard }) => {
  const bubble = reply(turn);
  const points = [...(bubble.querySelector(".said").textContent + more)];
  bubble.ariaBusy = "true"; // A screen reader is to read it once, when it is whole.
  split(bubble, points.slice(0, heard).join(""), points.slice(heard).join(""));
});

export const showFinished = following(({ turn, outcome, heard, unheard }) => {
  const bubble = reply(turn);
  split(bubble, heard, unheard);
  finish(bubble, outcome);
});

function finish(bubble, outcome) {
  const unheard = bubble.querySelector(".unheard");
  bubble.dataset.outcome = outcome;
  bubble.hidden = !bubble.querySelector(".said").textContent;
  if (unheard.textContent) unheard.before(say(make("span", "who"), "unheard"));
  if (outcome !== "completed") bubble.append(say(make("small", "outcome"), `reply_${outcome}`));
  bubble.ariaBusy = "false";
}

export const showNotice = following((text) => {
  entry(`note ${notes++}`, () => make("p", "note", words("", text)));
});

function actionCard({ action, tool, arguments: given, read_back }, decide) {
  const button = (key, className) => {
    const onclick = () => {
      card.querySelectorAll("button").forEach((it) => enable(it, false));
      say(card.firstChild, "sending");
      decide(action, key === "confirm");
    };
    return settle(Object.assign(say(make("button", className), key), { onclick }));
  };
  const card = make(
    "div",
    "action",
    make("strong"),
    make("p", "", words("", read_back)),
    make("code", "", `${tool} ${given}`),
    make("div", "row", button("decline", ""), button("confirm", "primary")),
  );
  return card;
}

function setState(card, state) {
  card.dataset.state = state;
  say(card.firstChild, `action_${state}`);
}

export const showAction = following((action, decide) => {
  const card = entry(`action ${action.action}`, () => actionCard(action, decide));
  setState(card, action.state);
});

// No more news will come. A proposal is "cancelled" by the call's end, but after a "lost"
// connection nobody here knows: a spoken yes may have got through.
export const closeEntries = following((openCardsAre) => {
  showPartial({ text: "" });
  list.querySelectorAll(".reply:not([data-outcome])").forEach((bubble) => finish(bubble, "lost"));
  for (const card of list.querySelectorAll(".action")) {
    if (OPEN_ACTIONS.includes(card.dataset.state)) setState(card, openCardsAre);
  }
});

export function clearTranscript() {
  entries.clear();
  list.replaceChildren();
  showPartial({ text: "" });
}
