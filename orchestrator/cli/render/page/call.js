// The call's data, and what the other scripts share. Times are microseconds.

const byId = (id) => document.getElementById(id);
const call = JSON.parse(byId("call").textContent);
const entries = call.entries.map(([seq, t, turn, decided, text, style, words, about, causes, state]) => (
  { seq, t, turn, decided, text, style, words, about, causes, state, findings: [] }
));
for (const finding of call.findings) entries[finding.entry].findings.push(finding);

// Each turn gets the places of its own entries.
const turnsById = new Map(call.turns.map((turn) => [turn.id, Object.assign(turn, { entries: [] })]));
entries.forEach((entry, index) => turnsById.get(entry.turn)?.entries.push(index));

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

function clock(t) {
  const ms = Math.floor(t / 1000);
  const pad = (value, digits) => String(Math.floor(value)).padStart(digits, "0");
  return `${Math.floor(ms / 60000)}:${pad(ms / 1000 % 60, 2)}.${pad(ms % 1000, 3)}`;
}

const seconds = (t) => `${(t / 1e6).toFixed(2)} s`;
const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

// Strings become text nodes, so nothing that was said is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function button(className, onPress, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", onPress);
  return made;
}

// A turn's last entry that is no later than a time, or else its first.
const entryOfTurn = (turn, t) => turn.entries.findLast((index) => entries[index].t <= t) ?? turn.entries[0];

// The last entry that is no later than a time.
function entryAt(t) {
  let low = 0;
  for (let high = entries.length - 1; low < high;) {
    const middle = (low + high + 1) >> 1;
    if (entries[middle].t <= t) low = middle;
    else high = middle - 1;
  }
  return low;
}
