// One cursor for the timeline, the list, the details and the sound.

const player = new Player();
const timeline = new Timeline(byId("timeline"), seek);
const list = new EventList(byId("events"), byId("rows"), choose);
let detailed = null;

function showAt(t, index) {
  byId("now").textContent = clock(t);
  timeline.moveCursor(t);
  const entry = entries[index];
  if (!entry || entry === detailed) return;
  detailed = entry;
  list.choose(index);
  byId("details").replaceChildren(...details(entry, choose));
  byId("cause").disabled = causeOf(entry) === undefined;
}

function seek(t, index = entryAt(t)) {
  showAt(t, index);
  if (player.playing) player.play(t);
}

function choose(index) {
  if (entries[index]) seek(entries[index].t, index);
}

function causeOf(entry) {
  return entry?.causes.find(([index]) => index !== null)?.[0];
}

// The next entry that passes a test, going round at the end.
function goToNext(test, direction = 1) {
  for (let n = 1; n <= entries.length; n++) {
    const index = (list.chosen + direction * n + entries.length) % entries.length;
    if (test(entries[index])) {
      choose(index);
      return true;
    }
  }
  return false;
}

function followSound() {
  if (!player.playing) return;
  const t = Math.min(player.time, call.end);
  showAt(t, entryAt(t));
  if (t === call.end) togglePlay();
  else player.frame = requestAnimationFrame(followSound);
}

function togglePlay() {
  if (!parts.length) return;
  cancelAnimationFrame(player.frame);
  if (player.playing) player.stop();
  else player.play(timeline.cursor < call.end ? timeline.cursor : call.start);
  byId("play").textContent = player.playing ? "Pause" : "Play";
  followSound();
}

const BUTTONS = {
  play: togglePlay,
  in: () => timeline.zoom(0.5),
  out: () => timeline.zoom(2),
  fit: () => timeline.fit(),
  cause: () => choose(causeOf(entries[list.chosen])),
  finding: () => goToNext((entry) => entry.findings.length),
};
const KEYS = {
  " ": BUTTONS.play, "+": BUTTONS.in, "=": BUTTONS.in, "-": BUTTONS.out, 0: BUTTONS.fit,
  c: BUTTONS.cause, n: BUTTONS.finding, "/": () => byId("search").select(),
  ArrowDown: () => choose(list.chosen + 1), ArrowUp: () => choose(list.chosen - 1),
};

for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
document.addEventListener("keydown", (event) => {
  const taken = event.target.matches(event.key === " " ? "input, button" : "input");
  if (taken || event.ctrlKey || event.metaKey || event.altKey || !KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]();
});
byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  const wanted = event.target.value.toLowerCase();
  const said = (entry) => `${entry.text}\n${entry.words}`.toLowerCase().includes(wanted);
  byId("found").textContent = goToNext(said, event.shiftKey ? -1 : 1) ? "" : "No match";
});

document.title = byId("title").textContent = call.title;
byId("facts").textContent = call.facts;
byId("warning").textContent = call.warning;
byId("legend").append(...Object.entries(call.marks).map(([mark, meaning]) => (
  element("li", mark, element("span", "", meaning))
)));
byId("finding").textContent = call.findings.length ? `Next finding (${call.findings.length})` : "No findings";
byId("finding").disabled = !call.findings.length;
byId("play").disabled = !parts.length;
byId("play").textContent = parts.length ? "Play" : "No audio";
showAt(call.start, 0);
