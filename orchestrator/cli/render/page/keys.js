// The buttons, and the keys that do the same.

const BUTTONS = {
  play: togglePlay,
  in: () => timeline.view.zoom(0.5, selected.t),
  out: () => timeline.view.zoom(2, selected.t),
  fit: () => timeline.view.fit(),
  byOrder: () => sortTurns(false),
  byLatency: () => sortTurns(true),
  failure: nextFailure,
  cause: () => goToCause(firstCause()),
  finding: () => chooseEntry(eventList.find((index) => entries[index].findings.length)),
};
const KEYS = {
  " ": BUTTONS.play, "+": BUTTONS.in, "=": BUTTONS.in, "-": BUTTONS.out, 0: BUTTONS.fit,
  c: BUTTONS.cause, n: BUTTONS.finding, f: BUTTONS.failure,
  b: () => cameFrom.length && select(cameFrom.pop()),
  s: () => sortTurns(turnList.turns === call.turns),
  "[": () => turnList.step(-1),
  "]": () => turnList.step(1),
  "/": () => byId("search").select(),
  "?": () => byId("keys").togglePopover(),
};
const MOVES = {
  ArrowUp: (list) => list.step(-1), ArrowDown: (list) => list.step(1),
  PageUp: (list) => list.step(-list.page), PageDown: (list) => list.step(list.page),
  Home: (list) => list.goTo(0), End: (list) => list.goTo(Infinity),
};

const listAround = (target) => (target.closest("section")?.contains(turnList.view) ? turnList : eventList);

function onSearchKey(event) {
  if (event.key !== "Enter") return;
  chooseEntry(eventList.find((index) => search.matches.has(index), event.shiftKey ? -1 : 1));
}

function leaveSearch() {
  lookFor(byId("search").value = "");
  eventList.view.focus({ preventScroll: true });
}

// What a key does, unless it is the focused element's own.
function actionOf({ key, target }) {
  if (key === "Escape") return byId("keys").matches(":popover-open") ? null : leaveSearch;
  if (target === byId("search")) return onSearchKey;
  if (key === " " && target.matches("button")) return null;
  if (MOVES[key]) return target === byId("details") ? null : () => MOVES[key](listAround(target));
  return KEYS[key];
}

document.addEventListener("keydown", (event) => {
  // Some layouts type brackets with AltGr or Option.
  const isShortcut = event.metaKey || (!"[]".includes(event.key) && (event.ctrlKey || event.altKey));
  const action = isShortcut || event.isComposing ? null : actionOf(event);
  if (action && action !== onSearchKey) event.preventDefault();
  action?.(event);
});

// A button that kept the focus after a click would take the next Space.
document.addEventListener("click", (event) => {
  const focused = document.activeElement;
  if (event.detail && focused.matches("button")) listAround(focused).view.focus({ preventScroll: true });
});
for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
byId("search").addEventListener("input", (event) => lookFor(event.target.value));
