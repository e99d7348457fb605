// The stretch of time that the timeline shows, and the gestures that zoom and move it.

const GUTTER = 76;
const MARGIN = 12;
const SHORTEST_VIEW_US = 20000;
const CLOSE_UP_US_PER_PIXEL = 10000;
const READABLE_WIDTH = 60;

class Viewport {
  constructor(canvas, onChange) {
    Object.assign(this, { canvas, onChange, start: call.start });
    this.length = Math.max(SHORTEST_VIEW_US, call.end - call.start);
    this.measure();
    new ResizeObserver(() => { this.measure(); onChange(); }).observe(canvas);
  }

  measure() { this.room = Math.max(1, this.canvas.clientWidth - GUTTER - MARGIN); }
  xOf(t) { return GUTTER + clamp((t - this.start) / this.length, -1, 2) * this.room; }
  timeAt(x) { return this.start + (x - GUTTER) * this.length / this.room; }
  shows(start, end) { return end >= this.start && start <= this.start + this.length; }

  fit() { this.show(call.start, Infinity); }

  zoom(factor, around) {
    const fixed = clamp(around, this.start, this.start + this.length);
    const length = Math.max(SHORTEST_VIEW_US, this.length * factor);
    this.show(fixed - (fixed - this.start) * length / this.length, length);
  }

  show(start, length = this.length) {
    this.length = Math.max(SHORTEST_VIEW_US, Math.min(length, call.end - call.start));
    this.start = clamp(start, call.start, call.end - this.length);
    this.onChange();
  }

  follow(t) {
    if (!this.shows(t, t)) this.show(t - this.length / 10);
  }

  // Closes in on a stretch, unless it can be read as it is.
  reveal(start, end) {
    const whole = this.shows(start, start) && this.shows(end, end);
    if (whole && this.xOf(end) - this.xOf(start) >= READABLE_WIDTH) return;
    const length = Math.max(CLOSE_UP_US_PER_PIXEL * this.room, 2 * (end - start));
    this.show((start + end - length) / 2, length);
  }

  listen(onClick) {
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
      grip.moved ||= Math.abs(event.clientX - grip.x) > (event.pointerType === "touch" ? 8 : 3);
      if (grip.moved) this.show(grip.start - (event.clientX - grip.x) * this.length / this.room);
    });
    canvas.addEventListener("pointerup", (event) => {
      if (grip && !grip.moved) onClick(event);
    });
    canvas.addEventListener("lostpointercapture", () => { grip = null; });
  }
}
