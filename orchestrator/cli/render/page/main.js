// One selection for the timeline, the lists, the details and the sound.

const player = new Player();
const search = new Search();
const timeline = new Timeline(byId("timeline"), byId("cursor"), pick);
const turnList = new TurnList(byId("turns"), chooseTurn);
const eventList = new List(
  byId("events"), entries.length, (index) => eventRow(entries[index], search.matches.has(index)), chooseEntry,
);
const cameFrom = [];
let selected = {};

// A selection is a time `t`, the place of an `entry`, and a `turn`. `byTurn`: the reader chose the turn.
function show({ t, entry = entryAt(t), turn = turnsById.get(entries[entry]?.turn), byTurn = false }) {
  const same = entry === selected.entry && turn === selected.turn && byTurn === selected.byTurn;
  selected = { t: clamp(t, call.start, call.end), entry, turn, byTurn };
  byId("now").textContent = clock(selected.t);
  timeline.moveCursor(selected.t);
  if (same) return;
  timeline.choose(turn);
  turnList.markTurn(selected);
  eventList.mark(entry);
  byId("details").replaceChildren(...details(selected, goToCause));
  byId("details").scrollTop = 0;
  byId("cause").disabled = firstCause() === undefined;
  byId("found").textContent = search.count(entry);
}

function select(selection) {
  show(selection);
  if (player.playing) player.play(selected.t);
}

function chooseEntry(entry) {
  if (entries[entry]) select({ t: entries[entry].t, entry });
}

function chooseTurn(turn) {
  timeline.view.reveal(turn.start, turn.end);
  const opening = turn.entries.find((index) => entries[index].text.startsWith("turn_opened"));
  select({ t: turn.start, entry: opening ?? turn.entries[0], turn, byTurn: true });
}

// A click on the timeline. Turns overlap, so the time alone does not say which was meant.
function pick(clickedAt, target) {
  const { t = clickedAt, turn, entry } = target ?? {};
  select({ t, turn, entry: entry ?? (turn && entryOfTurn(turn, t)), byTurn: Boolean(turn) });
}

function chooseFault(fault) {
  const turn = turnsById.get(fault.turn);
  timeline.view.reveal(Math.min(turn?.start ?? fault.t, fault.t), Math.max(turn?.end ?? fault.t, fault.t));
  pick(fault.t, { turn, entry: fault.entry });
}

// Every fault, and every turn that failed without one, in order of time.
const turnsWithFaults = new Set(call.faults.map((fault) => fault.turn));
const failures = call.turns
  .filter((turn) => turn.style === "red" && !turnsWithFaults.has(turn.id))
  .map((turn) => ({ t: turn.end, turn: turn.id }))
  .concat(call.faults)
  .sort((one, other) => one.t - other.t);
let lastFailure = -1;

function nextFailure() {
  if (!failures.length) return;
  const isOnOne = failures[lastFailure] && clamp(failures[lastFailure].t, call.start, call.end) === selected.t;
  const next = isOnOne ? lastFailure + 1 : failures.findIndex((failure) => failure.t >= selected.t);
  lastFailure = Math.max(0, next) % failures.length;
  chooseFault(failures[lastFailure]);
}

function firstCause() {
  return entries[selected.entry]?.causes.find(([index]) => index !== null)?.[0];
}

function goToCause(entry) {
  if (entry === undefined) return;
  const byLink = byId("details").contains(document.activeElement);
  cameFrom.push(selected);
  chooseEntry(entry);
  // The link that had the focus is gone, and a reader who follows a chain wants the next.
  if (byLink) (byId("details").querySelector(".link") ?? byId("events")).focus({ preventScroll: true });
}

function sortTurns(byLatency) {
  turnList.turns = byLatency ? slowestFirst : call.turns;
  byId("byLatency").ariaPressed = byLatency;
  byId("byOrder").ariaPressed = !byLatency;
  if (byLatency && call.turns.length) chooseTurn(slowestFirst[0]);
  turnList.markTurn(selected);
}

function lookFor(text) {
  search.look(text);
  byId("found").textContent = search.count(selected.entry);
  eventList.draw();
}

function followSound() {
  if (!player.playing) return;
  const t = Math.min(player.time, call.end);
  if (t > selected.t) show({ t });
  if (t === call.end) togglePlay();
  else player.frame = requestAnimationFrame(followSound);
}

function togglePlay() {
  if (!parts.length) return;
  cancelAnimationFrame(player.frame);
  if (player.playing) player.stop();
  else {
    if (selected.t >= call.end) show({ t: call.start });
    player.play(selected.t);
  }
  byId("play").textContent = player.playing ? "Pause" : "Play";
  followSound();
}

const HEADER_FAULTS = 10;

function* alerts() {
  const [slowest] = slowestFirst;
  if (call.turns.length > 1) {
    const typical = seconds(slowestFirst[slowestFirst.length >> 1].latency);
    yield button("", () => chooseTurn(slowest), `Slowest: turn ${slowest.id}, ${seconds(slowest.latency)} (median ${typical})`);
  }
  for (const fault of call.faults.slice(0, HEADER_FAULTS)) {
    yield button("red", () => chooseFault(fault), `${clock(fault.t)} ${fault.text}`);
  }
  const more = call.faults.slice(HEADER_FAULTS);
  if (more.length) yield button("red", () => chooseFault(more[0]), `and ${more.length} more`);
}

function offer(id, count, noun) {
  byId(id).textContent = count ? `Next ${noun} (${count})` : `No ${noun}s`;
  byId(id).disabled = !count;
}

document.title = byId("title").textContent = call.title;
byId("facts").textContent = call.facts;
byId("warning").textContent = call.warning;
byId("alerts").append(...alerts());
byId("legend").append(...Object.entries(call.marks).map(([mark, meaning]) => (
  element("li", mark, element("span", "", meaning))
)));
offer("finding", call.findings.length, "finding");
offer("failure", failures.length, "failure");
byId("play").disabled = !parts.length;
byId("play").textContent = parts.length ? "Play" : "No audio";
show({ t: call.start, entry: 0 });
