// The list of events, which has elements only for the rows in view, and the details of one.

const ROW_HEIGHT = 22;

class EventList {
  chosen = 0;

  constructor(view, rows, onChoose) {
    Object.assign(this, { view, rows });
    rows.style.height = `${entries.length * ROW_HEIGHT}px`;
    rows.addEventListener("click", (event) => {
      onChoose(Math.floor((event.clientY - rows.getBoundingClientRect().top) / ROW_HEIGHT));
    });
    view.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(view);
  }

  choose(index) {
    this.chosen = index;
    const { view } = this;
    const top = index * ROW_HEIGHT;
    const outside = top < view.scrollTop || top + ROW_HEIGHT > view.scrollTop + view.clientHeight;
    if (outside) view.scrollTop = (index - Math.floor(view.clientHeight / ROW_HEIGHT / 2)) * ROW_HEIGHT;
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.view.scrollTop / ROW_HEIGHT) - 10);
    const shown = entries.slice(first, first + this.view.clientHeight / ROW_HEIGHT + 20);
    this.rows.replaceChildren(...shown.map((entry, n) => this.row(entry, first + n)));
  }

  row(entry, index) {
    const row = element(
      "div", index === this.chosen ? "row chosen" : "row",
      element("span", entry.findings[0]?.severity ?? "", entry.findings.length ? "●" : ""),
      element("span", "dim", entry.seq),
      element("span", "dim", entry.decided ? "" : clock(entry.t)),
      element("span", "dim", entry.turn || ""),
      element("span", entry.style, (entry.decided ? "→ " : "") + entry.text),
    );
    row.style.top = `${index * ROW_HEIGHT}px`;
    return row;
  }
}

const pair = ([label, text, style]) => (
  element("div", "pair", element("span", "dim", label), element("span", style, text))
);

function* details(entry, onChoose) {
  for (const finding of entry.findings) {
    yield element("h2", finding.severity, `${finding.severity}: ${finding.kind}`);
    yield element("p", "", finding.message);
    yield element("p", "dim", finding.remedy);
  }
  yield element("h2", "", `Event ${entry.seq} at ${clock(entry.t)}`);
  yield element("p", `event ${entry.style}`, entry.text);
  yield element("p", "", entry.about);
  for (const [index, row] of entry.causes) {
    const cause = pair(row);
    cause.classList.add("cause");
    if (index !== null) {
      cause.classList.add("link");
      cause.addEventListener("click", () => onChoose(index));
    }
    yield cause;
  }
  const turn = call.turns.find((it) => it.id === entry.turn);
  if (turn) {
    yield element("h2", "", `Turn ${turn.id}`);
    yield* turn.rows.map(pair);
  }
  yield element("h2", "", "State");
  yield* call.states[entry.state].map(pair);
}
