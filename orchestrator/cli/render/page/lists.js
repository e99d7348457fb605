// The lists of turns and of events. Only the rows in view have elements.

const ROW_HEIGHT = matchMedia("(pointer: coarse)").matches ? 30 : 22;

class List {
  // The place of the chosen row, or -1.
  chosen = -1;

  constructor(view, count, rowAt, onChoose) {
    Object.assign(this, { view, count, rowAt, onChoose, rows: element("div", "") });
    this.rows.style.height = `${count * ROW_HEIGHT}px`;
    view.style.setProperty("--row-height", `${ROW_HEIGHT}px`);
    view.append(this.rows);
    this.rows.addEventListener("click", (event) => {
      this.goTo(Math.floor((event.clientY - this.rows.getBoundingClientRect().top) / ROW_HEIGHT));
    });
    view.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(view);
  }

  get page() { return Math.max(1, Math.floor(this.view.clientHeight / ROW_HEIGHT)); }

  goTo(place) {
    if (this.count) this.onChoose(clamp(place, 0, this.count - 1));
  }

  step(rows) { this.goTo(this.chosen + rows); }

  // The next place that passes a test, going round at the end.
  find(test, direction = 1) {
    for (let n = 1; n <= this.count; n++) {
      const place = (this.chosen + direction * n + 2 * this.count) % this.count;
      if (test(place)) return place;
    }
  }

  mark(place) {
    this.chosen = place;
    const { view } = this;
    const top = place * ROW_HEIGHT;
    const outside = top < view.scrollTop || top + ROW_HEIGHT > view.scrollTop + view.clientHeight;
    if (place >= 0 && outside) view.scrollTop = (place - Math.floor(this.page / 2)) * ROW_HEIGHT;
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.view.scrollTop / ROW_HEIGHT) - 10);
    const length = Math.min(this.page + 20, this.count - first);
    this.rows.replaceChildren(...Array.from({ length }, (_, n) => this.row(first + n)));
    this.view.setAttribute("aria-activedescendant", `${this.view.id}-${this.chosen}`);
  }

  row(place) {
    const row = this.rowAt(place);
    Object.assign(row, {
      id: `${this.view.id}-${place}`, role: "option",
      ariaSelected: place === this.chosen, ariaPosInSet: place + 1, ariaSetSize: this.count,
    });
    row.classList.toggle("chosen", place === this.chosen);
    row.style.top = `${place * ROW_HEIGHT}px`;
    return row;
  }
}

const slowestFirst = call.turns.toSorted((one, other) => other.latency - one.latency);

class TurnList extends List {
  turns = call.turns;

  constructor(view, onChoose) {
    super(view, call.turns.length, (place) => turnRow(this.turns[place]), (place) => onChoose(this.turns[place]));
  }

  // The chosen turn's place or, between turns, half a place past the one to go on from.
  from = -0.5;

  markTurn({ turn, t }) {
    const place = this.turns.indexOf(turn);
    if (turn) this.from = place;
    else if (this.turns === call.turns) this.from = this.turns.findLastIndex((it) => it.start < t) + 0.5;
    this.mark(place);
  }

  step(rows) { this.goTo(rows > 0 ? Math.floor(this.from + rows) : Math.ceil(this.from + rows)); }
}

function turnRow(turn) {
  const latency = element("span", "", seconds(turn.latency));
  latency.style.setProperty("--share", `${100 * turn.latency / (slowestFirst[0].latency || 1)}%`);
  const outcome = turn.outcome === "completed" ? "" : element("span", turn.style, `${turn.outcome} `);
  return element(
    "div", "row",
    element("span", turn.style === "red" ? "red" : "dim", turn.id), latency,
    element("span", "", outcome, turn.label.slice(0, 200)),
  );
}

function eventRow(entry, isMatch) {
  return element(
    "div", isMatch ? "row match" : "row",
    element("span", entry.findings[0]?.severity ?? "", entry.findings.length ? "●" : ""),
    element("span", "dim", entry.seq),
    element("span", "dim", entry.decided ? "" : clock(entry.t)),
    element("span", "dim", entry.turn || ""),
    element("span", entry.style, (entry.decided ? "→ " : "") + entry.text),
  );
}
