// Stored audio: its waveform, and playback from any time.

const PEAK_US = 5000;
const AHEAD_US = 3e6;

class Part {
  constructor(source) {
    const { channel, rate, at, count } = source.dataset;
    Object.assign(this, { source, channel, rate: Number(rate) });
    this.start = at * 1e6 / rate;
    this.end = this.start + count * 1e6 / rate;
  }

  samples() {
    const text = atob(this.source.textContent);
    const samples = new Float32Array(text.length / 2);
    for (let n = 0; n < samples.length; n++) {
      samples[n] = (text.charCodeAt(2 * n + 1) << 24 >> 16 | text.charCodeAt(2 * n)) / 32768;
    }
    return samples;
  }

  // The loudest sample between two times.
  peak(from, to) {
    this.peaks ??= this.findPeaks();
    const first = Math.max(0, Math.floor((from - this.start) / PEAK_US));
    const last = Math.max(first + 1, Math.ceil((to - this.start) / PEAK_US));
    return Math.max(0, ...this.peaks.subarray(first, last));
  }

  findPeaks() {
    const samples = this.samples();
    const size = this.rate * PEAK_US / 1e6;
    const peaks = new Float32Array(Math.ceil(samples.length / size));
    for (let n = 0; n < samples.length; n++) {
      const at = Math.floor(n / size);
      peaks[at] = Math.max(peaks[at], Math.abs(samples[n]));
    }
    return peaks;
  }
}

const parts = [...document.querySelectorAll("script[data-channel]")].map((it) => new Part(it));

class Player {
  playing = false;
  sounding = new Map();

  play(from) {
    this.stop();
    this.context ??= new AudioContext();
    this.context.resume();
    this.from = from;
    this.began = this.context.currentTime + 0.05;
    this.playing = true;
    this.schedule();
    this.timer = setInterval(() => this.schedule(), 500);
  }

  stop() {
    this.playing = false;
    clearInterval(this.timer);
    for (const source of this.sounding.values()) source.stop();
    this.sounding.clear();
  }

  // The audio's own clock, so that the cursor cannot drift from the sound.
  get time() {
    const heard = this.context.currentTime - (this.context.outputLatency ?? 0);
    return this.from + Math.max(0, heard - this.began) * 1e6;
  }

  schedule() {
    const now = this.time;
    for (const part of parts) {
      if (part.end <= now) this.sounding.delete(part);
      else if (part.start < now + AHEAD_US && !this.sounding.has(part)) this.sound(part, now);
    }
  }

  sound(part, now) {
    const samples = part.samples();
    const buffer = this.context.createBuffer(1, samples.length, part.rate);
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(this.context, { buffer });
    source.connect(this.context.destination);
    const from = Math.max(part.start, now);
    source.start(this.began + (from - this.from) / 1e6, (from - part.start) / 1e6);
    this.sounding.set(part, source);
  }
}
