// One call: its socket, its speaker and its microphone.

import { openMicrophone, openSpeaker } from "./audio.js";

const ALIVE_MS = 15000;
// About four seconds. Speech that a slow network has held for longer is not worth sending.
const MAX_UNSENT_BYTES = 128000;

export class Call {
  #socket;
  #speaker;
  #microphone;
  #active = false;
  #onMessage;

  // `onMessage` gets what the server says, and also "deaf" (no microphone) and "closed".
  constructor(onMessage) {
    this.#onMessage = onMessage;
  }

  async open(token, user, speakerRate, micRate) {
    this.#speaker = await openSpeaker(speakerRate, (at) => this.send({ type: "played", ...at }));
    const deaf = () => this.#onMessage({ type: "deaf" });
    if (micRate) {
      this.#microphone = await openMicrophone(micRate, (pcm) => this.#hear(pcm), deaf).catch(deaf);
    }
    const url = new URL("call", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const offers = ["talk.v1", `token.${token}`, `user.${user}`];
    const socket = (this.#socket = new WebSocket(url, offers));
    const alive = setInterval(() => this.send({ type: "alive" }), ALIVE_MS);
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => this.#receive(data);
    socket.onclose = ({ reason }) => {
      clearInterval(alive);
      this.#release();
      this.#onMessage({ type: "closed", reason });
    };
  }

  get hears() {
    return Boolean(this.#microphone);
  }

  send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  mute(muted) {
    this.#microphone?.mute(muted);
    this.send({ type: "mute", muted });
  }

  // The sound and the microphone stop now, whatever the network does.
  hangUp() {
    this.send({ type: "control", control: "hang_up" });
    this.#release();
  }

  abandon() {
    this.#onMessage = () => {};
    this.#release();
    this.#socket?.close();
  }

  #hear(pcm) {
    if (this.#active && this.#socket.bufferedAmount < MAX_UNSENT_BYTES) this.#socket.send(pcm);
  }

  #receive(data) {
    if (data instanceof ArrayBuffer) return this.#speaker?.play(data);
    const message = JSON.parse(data);
    if (message.type === "clear") return this.#speaker?.clear(message.stretch);
    if (message.type === "ready") this.#begin();
    if (message.type === "ended") this.#release();
    this.#onMessage(message);
  }

  #begin() {
    this.#active = true;
    if (this.#microphone) this.send({ type: "microphone", rate: this.#microphone.rate });
  }

  #release() {
    this.#active = false;
    this.#speaker?.close();
    this.#microphone?.close();
    this.#speaker = this.#microphone = undefined;
  }
}
