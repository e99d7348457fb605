// The timeline: lanes on a canvas, which zooms and moves.

const GUTTER = 76;
const MARGIN = 12;
const SHORTEST_VIEW_US = 20000;
const TURN_ROWS = 3;
const TURN_HEIGHT = 22;
const COLOURS = {
  wait: "dim", text: "cyan", audio: "blue", dropped: "yellow", played: "green", paused: "yellow",
  complete: "ink", early: "magenta", cut: "red", violation: "red", diagnosis: "magenta",
};
const THICKNESS = { wait: 1.5, early: 4, paused: 4, complete: 18, cut: 18 };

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
  lanes = {};

  constructor(canvas, onSeek) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    const has = (channel) => parts.some((part) => part.channel === channel) ? 38 : 0;
    const heights = {
      user: call.speech.length ? 26 : 0, mic: has("user"), turns: stackTurns() * TURN_HEIGHT + 6,
      generate: 24, deliver: 24, play: 24, heard: has("bot"),
    };
    this.height = 30;
    for (const [name, height] of Object.entries(heights)) {
      if (height) this.lanes[name] = { top: this.height, middle: this.height + height / 2 };
      this.height += height;
    }
    this.height += 6;
    canvas.style.height = `${this.height}px`;
    this.listen(onSeek);
    this.fit();
  }

  listen(onSeek) {
    const canvas = this.canvas;
    let grip = null;
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.show(this.timeAt(GUTTER + event.deltaX));
      else this.zoom(Math.exp(event.deltaY / 400), this.timeAt(event.offsetX));
    }, { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      grip = { x: event.clientX, start: this.start, moved: false };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!grip) return;
      grip.moved ||= Math.abs(event.clientX - grip.x) > 3;
      if (grip.moved) this.show(grip.start - (event.clientX - grip.x) * this.length / this.room);
    });
    canvas.addEventListener("pointerup", (event) => {
      if (grip && !grip.moved) onSeek(clamp(this.timeAt(event.offsetX), call.start, call.end));
    });
    canvas.addEventListener("lostpointercapture", () => { grip = null; });
    new ResizeObserver(() => this.draw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  get room() { return Math.max(1, this.canvas.clientWidth - GUTTER - MARGIN); }
  xOf(t) { return GUTTER + clamp((t - this.start) / this.length, -1, 2) * this.room; }
  timeAt(x) { return this.start + (x - GUTTER) * this.length / this.room; }
  shows(start, end) { return end >= this.start && start <= this.start + this.length; }

  fit() { this.show(call.start, Infinity); }

  zoom(factor, fixed = clamp(this.cursor, this.start, this.start + this.length)) {
    const length = Math.max(SHORTEST_VIEW_US, this.length * factor);
    this.show(fixed - (fixed - this.start) * length / this.length, length);
  }

  show(start, length = this.length) {
    this.length = Math.max(SHORTEST_VIEW_US, Math.min(length, call.end - call.start));
    this.start = clamp(start, call.start, call.end - this.length);
    const range = `${clock(this.start)} to ${clock(this.start + this.length)}`;
    this.canvas.setAttribute("aria-label", `Timeline from ${range}`);
    this.draw();
  }

  moveCursor(t) {
    this.cursor = t;
    this.show(this.shows(t, t) ? this.start : t - this.length / 10);
  }

  draw() {
    const { canvas, pen } = this;
    this.styles = getComputedStyle(canvas);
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
    this.drawTurns(call.turns.filter((turn) => this.shows(turn.start, turn.end)));
    this.drawSound("user", this.lanes.mic, "cyan");
    this.drawSound("bot", this.lanes.heard, "green");
    this.drawFindings();
    this.use("ink", 0.8);
    pen.fillRect(this.xOf(this.cursor) - 0.5, 0, 1, this.height);
  }

  use(name, alpha = 1) {
    this.pen.fillStyle = this.styles.getPropertyValue(`--${COLOURS[name] ?? name}`);
    this.pen.globalAlpha = alpha;
  }

  box(start, end, middle, height) {
    const x = this.xOf(start);
    this.pen.beginPath();
    this.pen.roundRect(x, middle - height / 2, Math.max(2.5, this.xOf(end) - x), height, 3);
    this.pen.fill();
  }

  label(text, start, end, middle) {
    const x = Math.max(GUTTER, this.xOf(start)) + 6;
    const room = this.xOf(end) - x - 4;
    // Part of a turn's number would read as another number.
    if (room < 8 || room < this.pen.measureText(/^\d*/.exec(text)[0]).width) return;
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(x, middle - 10, room, 20);
    this.pen.clip();
    this.use("ink");
    this.pen.fillText(text.slice(0, 400), x, middle + 1);
    this.pen.restore();
  }

  drawRuler() {
    const steps = [1e3, 1e4, 1e5].flatMap((unit) => [unit, 2 * unit, 5 * unit])
      .concat([1, 2, 5, 10, 30, 60, 120, 300, 600, 1800].map((seconds) => seconds * 1e6));
    const least = this.length * 80 / this.room;
    const step = steps.find((it) => it >= least) ?? Math.ceil(least / 36e8) * 36e8;
    for (let t = Math.ceil(this.start / step) * step; this.shows(t, t); t += step) {
      this.use("line");
      this.pen.fillRect(Math.round(this.xOf(t)), 4, 1, this.height);
      this.use("dim");
      this.pen.fillText(step < 1e6 ? clock(t) : clock(t).slice(0, -4), this.xOf(t) + 5, 11);
    }
  }

  drawSpeech() {
    call.speech.forEach(([start, end, text], index) => {
      const next = call.speech[index + 1]?.[0] ?? call.end;
      if (!this.shows(start, next)) return;
      this.use("cyan", 0.3);
      this.box(start, end, this.lanes.user.middle, 20);
      this.label(text, start, next, this.lanes.user.middle);
    });
  }

  drawTurns(turns) {
    for (const turn of turns) {
      const middle = this.lanes.turns.top + 3 + (turn.row + 0.5) * TURN_HEIGHT;
      this.use(turn.style, 0.22);
      this.box(turn.start, turn.end - this.length / this.room, middle, TURN_HEIGHT - 2);
      this.label(`${turn.id} ${turn.outcome} · ${turn.label}`, turn.start, turn.end, middle);
    }
    // One turn's waiting goes beneath another's work.
    for (const waiting of [true, false]) {
      for (const [lane, strokes] of turns.flatMap((turn) => Object.entries(turn.lanes))) {
        for (const [mark, start, end] of strokes.filter(([it]) => (it === "wait") === waiting)) {
          const middle = this.lanes[lane].middle;
          if (mark === "paused") {
            this.use("card");
            this.box(start, end, middle, 14);
          }
          this.use(mark, waiting ? 0.6 : 1);
          this.box(start, end, middle, THICKNESS[mark] ?? 12);
        }
      }
    }
  }

  drawSound(channel, lane, colour) {
    this.use(colour, 0.7);
    for (const part of parts.filter((it) => it.channel === channel && this.shows(it.start, it.end))) {
      const last = Math.min(this.xOf(part.end), GUTTER + this.room);
      for (let x = Math.floor(Math.max(GUTTER, this.xOf(part.start))); x < last; x++) {
        const height = 1 + 33 * Math.sqrt(part.peak(this.timeAt(x), this.timeAt(x + 1)));
        this.pen.fillRect(x, lane.middle - height / 2, 1, height);
      }
    }
  }

  drawFindings() {
    for (const finding of call.findings) {
      this.use(finding.severity);
      this.pen.beginPath();
      this.pen.arc(this.xOf(entries[finding.entry].t), 24, 4, 0, 2 * Math.PI);
      this.pen.fill();
    }
  }
}
