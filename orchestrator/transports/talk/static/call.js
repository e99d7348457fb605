// One call: its socket, its speaker and its microphone.

import { canPlay, openMicrophone, openSpeaker } from "./audio.js";

// Waits are counted in ticks, not by the clock: a hidden or sleeping page misses its ticks too.
const TICK_MS = 1000;
const STALLED_TICKS = 4;
const LOST_TICKS = 20;
const CONNECTING_TICKS = 30;
// About four seconds. Speech that a slow network has held for longer is not worth sending.
const MAX_UNSENT_BYTES = 128000;

export class Call {
  receipt = "";
  #socket;
  #speaker;
  #microphone;
  #onMessage;
  #ticker;
  #unansweredTicks = 0;
  #requests = new Map();
  #lastRequest = 0;
  #ready = false;
  #silenced = false;
  #over = false;

  // `onMessage` gets what the server says, and also "microphone", "stalled" and "answered".
  // The last that it gets is "ended" or "closed".
  constructor(onMessage) {
    this.#onMessage = onMessage;
  }

  async open(offers, speakerRate, micRate) {
    if (!canPlay()) return this.close("audio");
    this.#ticker = setInterval(() => this.#tick(), TICK_MS);
    try {
      this.#speaker = await openSpeaker(speakerRate, (at) => this.#send({ type: "played", ...at }));
    } catch (error) {
      // The speaker's code is the first thing that a call fetches from the server.
      return this.close(error.name === "NotSupportedError" ? "audio" : "");
    }
    if (this.#silenced) return this.#silence();
    if (micRate) this.#askForMicrophone(micRate);
    const url = new URL("call", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url, ["talk.v1", ...offers]);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = ({ data }) => this.#receive(data);
    this.#socket.onclose = ({ reason }) => this.close(reason);
  }

  // Gives the server's answer: whether it was done. Gives undefined if none will ever come.
  async ask(request) {
    if (this.#over) return undefined;
    const id = ++this.#lastRequest;
    this.#send({ ...request, id });
    return new Promise((resolve) => this.#requests.set(id, resolve));
  }

  mute(muted) {
    this.#microphone?.mute(muted);
    this.#send({ type: "mute", muted });
  }

  // The sound and the microphone stop now, whatever the network does.
  hangUp() {
    if (!this.#ready) return this.close("cancelled");
    this.#send({ type: "control", control: "hang_up" });
    this.#silence();
  }

  close(reason) {
    this.#finish({ type: "closed", reason: reason || (this.#ready ? "lost" : "unreachable") });
  }

  #finish(lastMessage) {
    if (this.#over) return;
    this.#over = true;
    clearInterval(this.#ticker);
    this.#silence();
    this.#socket?.close();
    this.#requests.forEach((resolve) => resolve(undefined));
    this.#onMessage(lastMessage);
  }

  #silence() {
    this.#silenced = true;
    this.#speaker?.close();
    this.#microphone?.close();
    this.#speaker = this.#microphone = undefined;
  }

  #send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  #receive(data) {
    if (data instanceof ArrayBuffer) return this.#speaker?.play(data);
    const message = JSON.parse(data);
    if (message.type === "clear") return this.#speaker?.clear(message.stretch);
    if (message.type === "answer") return this.#answered(message);
    if (message.type === "ended") return this.#finish(message);
    if (message.type === "ready") this.#begin(message);
    this.#onMessage(message);
  }

  #begin({ receipt }) {
    this.receipt = receipt;
    this.#ready = true;
    this.#unansweredTicks = 0;
    this.#tellMicrophoneRate();
  }

  // A socket can stay open for minutes on a dead network, so the page keeps asking the server.
  #tick() {
    const waited = this.#unansweredTicks++;
    if (waited >= (this.#ready ? LOST_TICKS : CONNECTING_TICKS)) this.close();
    else if (this.#ready && waited === 0) this.ask({ type: "alive" });
    else if (this.#ready && waited === STALLED_TICKS) this.#onMessage({ type: "stalled" });
  }

  #answered({ id, done }) {
    if (this.#unansweredTicks > STALLED_TICKS) this.#onMessage({ type: "answered" });
    this.#unansweredTicks = 0;
    this.#requests.get(id)(done);
    this.#requests.delete(id);
  }

  // The call does not wait for this: the browser's prompt may never be answered.
  async #askForMicrophone(rate) {
    const tell = (microphone) => this.#silenced || this.#onMessage({ type: "microphone", microphone });
    const blocked = () => void tell("blocked");
    tell("asking");
    this.#microphone = await openMicrophone(rate, (pcm) => this.#hear(pcm), blocked).catch(blocked);
    if (this.#silenced) return this.#silence();
    this.#tellMicrophoneRate();
    if (this.#microphone) tell("on");
  }

  #tellMicrophoneRate() {
    if (this.#ready && this.#microphone) this.#send({ type: "microphone", rate: this.#microphone.rate });
  }

  #hear(pcm) {
    const flows = this.#ready && this.#microphone && this.#socket.bufferedAmount < MAX_UNSENT_BYTES;
    if (flows) this.#socket.send(pcm);
  }
}
