// Runs on the audio thread. Audio crosses its ports as mono PCM16.

const MIC_FRAME_S = 0.02;
const REPORT_S = 0.1;
const FULL_SCALE = 32768;

class Recorder extends AudioWorkletProcessor {
  frame = new Int16Array(Math.round(sampleRate * MIC_FRAME_S));
  filled = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.frame[this.filled++] = Math.max(-1, Math.min(1, sample)) * (FULL_SCALE - 1);
      if (this.filled === this.frame.length) {
        this.port.postMessage(this.frame.buffer);
        this.filled = 0;
      }
    }
    return true;
  }
}

// Counts the samples that it hands to the device: no clear can take those back.
class Player extends AudioWorkletProcessor {
  constructor() {
    super();
    this.clear(0);
    this.port.onmessage = ({ data }) => {
      if (data instanceof ArrayBuffer) this.queue.push(new Int16Array(data));
      else this.clear(data.stretch);
    };
  }

  clear(stretch) {
    this.stretch = stretch;
    this.queue = [];
    this.offset = this.played = this.reportDue = 0;
  }

  process(_, [[output]]) {
    let filled = 0;
    while (filled < output.length && this.queue.length) {
      output[filled++] = this.queue[0][this.offset++] / FULL_SCALE;
      if (this.offset === this.queue[0].length) {
        this.queue.shift();
        this.offset = 0;
      }
    }
    this.played += filled;
    const dry = !this.queue.length;
    if (filled && (dry || this.played >= this.reportDue)) {
      this.port.postMessage({ stretch: this.stretch, bytes: 2 * this.played });
      this.reportDue = dry ? 0 : this.played + sampleRate * REPORT_S;
    }
    return true;
  }
}

registerProcessor("recorder", Recorder);
registerProcessor("player", Player);
