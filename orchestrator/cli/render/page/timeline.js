// The timeline: lanes on a canvas, and what a click on them means.

const THINNEST = 2.5;
const REACH = { mouse: 4, touch: 12 };
const TURN_ROWS = 3;
const TURN_HEIGHT = 22;
const COLOURS = {
  wait: "dim", text: "cyan", audio: "blue", dropped: "yellow", played: "green", paused: "yellow",
  complete: "ink", early: "magenta", cut: "yellow", violation: "red", diagnosis: "magenta",
};
const THICKNESS = { wait: 1.5, early: 4, paused: 4, complete: 18, cut: 18 };
// One turn's waiting goes beneath another's work, and no turn hides another's cut.
const LAYERS = { wait: -1, complete: 1, cut: 2 };
const TROUBLE_MIDDLE = 24;

const failuresLast = (all) => all.toSorted((one, other) => (one.style === "red") - (other.style === "red"));

// Turns that overlap get rows of their own, while there are any.
function stackTurns() {
  const ends = [0];
  for (const turn of call.turns) {
    turn.row = ends.findIndex((end) => end <= turn.start);
    if (turn.row < 0) turn.row = ends.length < TURN_ROWS ? ends.length : ends.indexOf(Math.min(...ends));
    ends[turn.row] = turn.end;
  }
  return ends.length;
}

class Timeline {
  cursor = call.start;
  chosen = null;
  lanes = {};
  // What was drawn of each turn, and where.
  targets = [];

  constructor(canvas, cursorLine, onPick) {
    Object.assign(this, { canvas, cursorLine, pen: canvas.getContext("2d") });
    this.view = new Viewport(canvas, () => this.draw());
    const has = (channel) => parts.some((part) => part.channel === channel) ? 34 : 0;
    const heights = {
      user: call.speech.length ? 26 : 0, mic: has("user"), turns: stackTurns() * TURN_HEIGHT + 6,
      generate: 22, tools: call.turns.some((turn) => turn.tools.length) ? 24 : 0,
      deliver: 22, play: 22, heard: has("bot"),
    };
    this.height = 30;
    for (const [name, height] of Object.entries(heights)) {
      if (height) this.lanes[name] = { top: this.height, middle: this.height + height / 2 };
      this.height += height;
    }
    this.height += 6;
    canvas.style.height = `${this.height}px`;
    this.view.listen((event) => {
      const t = clamp(this.view.timeAt(event.offsetX), call.start, call.end);
      onPick(t, this.targetAt(event.offsetX, event.offsetY, REACH[event.pointerType] ?? REACH.mouse));
    });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    this.draw();
  }

  // The nearest thing within reach. Of two that are under the pointer, it is the one on top.
  targetAt(x, y, reach) {
    let nearest;
    for (const target of this.targets) {
      const distance = Math.max(0, target.left - x, x - target.right);
      if (Math.abs(y - target.middle) <= TURN_HEIGHT / 2 && distance <= reach) [nearest, reach] = [target, distance];
    }
    return nearest;
  }

  target(start, end, middle, meaning, margin = 0) {
    const [left, right] = [this.view.xOf(start) - margin, this.view.xOf(end) + margin];
    this.targets.push({ left, right, middle, ...meaning });
  }

  moveCursor(t) {
    this.cursor = t;
    this.view.follow(t);
    this.placeCursor();
  }

  placeCursor() {
    this.cursorLine.hidden = !this.view.shows(this.cursor, this.cursor);
    this.cursorLine.style.left = `${this.view.xOf(this.cursor)}px`;
  }

  choose(turn) {
    if (turn === this.chosen) return;
    this.chosen = turn;
    this.draw();
  }

  draw() {
    const { canvas, pen, view } = this;
    canvas.setAttribute("aria-label", `Timeline from ${clock(view.start)} to ${clock(view.start + view.length)}`);
    this.colours = {};
    this.targets = [];
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.use("dim");
    for (const [name, lane] of Object.entries(this.lanes)) pen.fillText(name, 10, lane.middle);
    pen.beginPath();
    pen.rect(GUTTER - 5, 0, canvas.clientWidth, this.height);
    pen.clip();
    this.drawRuler();
    this.drawSpeech();
    const turns = call.turns.filter((turn) => view.shows(turn.start, turn.end));
    this.drawTurns(turns);
    this.drawStrokes(turns);
    this.drawTools();
    this.drawSound("user", this.lanes.mic, "cyan");
    this.drawSound("bot", this.lanes.heard, "green");
    this.drawTrouble();
    this.placeCursor();
  }

  use(name, alpha = 1) {
    this.colours[name] ??= getComputedStyle(this.canvas).getPropertyValue(`--${COLOURS[name] ?? name}`);
    this.pen.fillStyle = this.pen.strokeStyle = this.colours[name];
    this.pen.globalAlpha = alpha;
  }

  // A moment has no width, so it gets a little on each side.
  box(start, end, middle, height, paint = "fill") {
    const [left, right] = [this.view.xOf(start), this.view.xOf(end)];
    const width = Math.max(THINNEST, right - left);
    this.pen.beginPath();
    this.pen.roundRect((left + right - width) / 2, middle - height / 2, width, height, width > 6 ? 3 : 0);
    this.pen[paint]();
  }

  label(text, start, end, middle, colour = "ink") {
    const x = Math.max(GUTTER, this.view.xOf(start)) + 6;
    const room = this.view.xOf(end) - x - 4;
    // Part of a turn's number would read as another number.
    if (room < 8 || room < this.pen.measureText(/^\d*/.exec(text)[0]).width) return;
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(x, middle - 10, room, 20);
    this.pen.clip();
    this.use(colour);
    this.pen.fillText(text.slice(0, 400), x, middle + 1);
    this.pen.restore();
  }

  drawRuler() {
    const steps = [1e3, 1e4, 1e5].flatMap((unit) => [unit, 2 * unit, 5 * unit])
      .concat([1, 2, 5, 10, 30, 60, 120, 300, 600, 1800].map((whole) => whole * 1e6));
    const least = this.view.length * 80 / this.view.room;
    const step = steps.find((it) => it >= least) ?? Math.ceil(least / 36e8) * 36e8;
    for (let t = Math.ceil(this.view.start / step) * step; this.view.shows(t, t); t += step) {
      this.use("line");
      this.pen.fillRect(Math.round(this.view.xOf(t)), 4, 1, this.height);
      this.use("dim");
      this.pen.fillText(step < 1e6 ? clock(t) : clock(t).slice(0, -4), this.view.xOf(t) + 5, 11);
    }
  }

  drawSpeech() {
    call.speech.forEach(([start, end, text], index) => {
      const next = call.speech[index + 1]?.[0] ?? call.end;
      if (!this.view.shows(start, next)) return;
      this.use("cyan", 0.3);
      this.box(start, end, this.lanes.user.middle, 20);
      this.label(text, start, next, this.lanes.user.middle);
    });
  }

  drawTurns(turns) {
    const pixel = this.view.length / this.view.room;
    const middleOf = (turn) => this.lanes.turns.top + 3 + (turn.row + 0.5) * TURN_HEIGHT;
    for (const turn of failuresLast(turns)) {
      const narrow = turn.end - turn.start < 12 * pixel;
      this.use(turn.style, turn.style !== "red" ? 0.22 : narrow ? 1 : 0.4);
      this.box(turn.start, turn.end - pixel, middleOf(turn), TURN_HEIGHT - 2);
      this.label(`${turn.id} ${turn.outcome} · ${turn.label}`, turn.start, turn.end, middleOf(turn));
      this.target(turn.start, turn.end, middleOf(turn), { turn }, turn.style === "red" && narrow ? THINNEST / 2 : 0);
    }
    if (!turns.includes(this.chosen)) return;
    this.use("ink");
    this.box(this.chosen.start, this.chosen.end, middleOf(this.chosen), TURN_HEIGHT - 1, "stroke");
  }

  drawStrokes(turns) {
    const strokes = turns.flatMap((turn) => Object.entries(turn.lanes).flatMap(([lane, each]) => (
      each.map(([mark, start, end]) => ({ turn, mark, start, end, middle: this.lanes[lane].middle }))
    )));
    strokes.sort((one, other) => (LAYERS[one.mark] ?? 0) - (LAYERS[other.mark] ?? 0));
    for (const { turn, mark, start, end, middle } of strokes) {
      if (mark === "paused") {
        this.use("card");
        this.box(start, end, middle, 14);
      }
      this.use(mark, mark === "wait" ? 0.6 : 1);
      this.box(start, end, middle, THICKNESS[mark] ?? 12);
      const moment = LAYERS[mark] > 0 ? { t: start, entry: mark === "cut" ? turn.cutEntry : null } : null;
      this.target(start, end, middle, { turn, ...moment }, moment ? THINNEST : 0);
    }
  }

  // An action may run after its turn is over.
  drawTools() {
    const tools = call.turns.flatMap((turn) => turn.tools.map((tool) => ({ ...tool, turn })))
      .filter((tool) => this.view.shows(tool.start, tool.end))
      .sort((one, other) => one.start - other.start);
    tools.forEach((tool, index) => { tool.next = tools[index + 1]?.start ?? this.view.start + this.view.length; });
    for (const { turn, entry, label, style, start, end, next } of failuresLast(tools)) {
      const { middle } = this.lanes.tools;
      const narrow = this.view.xOf(end) - this.view.xOf(start) < 12;
      this.use(style, narrow ? 1 : 0.4);
      this.box(start, end, middle, 18);
      this.label(label, start, next, middle, narrow && style === "red" ? "red" : "ink");
      this.target(start, end, middle, { turn, entry }, narrow ? THINNEST / 2 : 0);
    }
  }

  drawSound(channel, lane, colour) {
    this.use(colour, 0.7);
    for (const part of parts.filter((it) => it.channel === channel && this.view.shows(it.start, it.end))) {
      const last = Math.min(this.view.xOf(part.end), GUTTER + this.view.room);
      for (let x = Math.floor(Math.max(GUTTER, this.view.xOf(part.start))); x < last; x++) {
        const height = 1 + 30 * Math.sqrt(part.peak(this.view.timeAt(x), this.view.timeAt(x + 1)));
        this.pen.fillRect(x, lane.middle - height / 2, 1, height);
      }
    }
  }

  drawTrouble() {
    const marks = [
      ...call.findings.map(({ entry, severity }) => ({ t: entries[entry].t, entry, colour: severity })),
      ...call.faults.map((fault) => ({ ...fault, turn: turnsById.get(fault.turn), colour: "red" })),
    ];
    for (const mark of marks.filter(({ t }) => this.view.shows(t, t))) {
      this.use(mark.colour);
      this.pen.beginPath();
      this.pen.arc(this.view.xOf(mark.t), TROUBLE_MIDDLE, 4, 0, 2 * Math.PI);
      this.pen.fill();
      this.target(mark.t, mark.t, TROUBLE_MIDDLE - 6, mark, 4);
    }
  }
}
