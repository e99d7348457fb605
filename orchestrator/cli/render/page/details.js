// What is said of the chosen event and turn.

const cells = ([label, text, style]) => [element("span", "dim", label), element("span", style, text)];

function* eventDetails(entry, onCause) {
  for (const finding of entry.findings) {
    yield element("h2", finding.severity, `${finding.severity}: ${finding.kind}`);
    yield element("p", "", finding.message);
    yield element("p", "dim", finding.remedy);
  }
  yield element("h2", "", `Event ${entry.seq} at ${clock(entry.t)}`);
  yield element("p", `event ${entry.style}`, entry.text);
  yield element("p", "", entry.about);
  for (const [index, row] of entry.causes) {
    if (index === null) yield element("div", "pair cause", ...cells(row));
    else yield button("pair cause link", () => onCause(index), ...cells(row));
  }
}

function* turnDetails(turn) {
  yield element("h2", "", `Turn ${turn.id}`);
  for (const row of turn.rows) yield element("div", "pair", ...cells(row));
}

// What the reader chose comes first, since a phone has room for little else.
function* details({ entry, turn, byTurn }, onCause) {
  const event = entries[entry];
  if (turn && byTurn) yield* turnDetails(turn);
  if (event) yield* eventDetails(event, onCause);
  if (turn && !byTurn) yield* turnDetails(turn);
  if (!event) return;
  yield element("h2", "", "State");
  for (const row of call.states[event.state]) yield element("div", "pair state", ...cells(row));
}
