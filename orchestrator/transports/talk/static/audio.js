// The speaker and the microphone. Each has a context of its own, so the browser does the resampling.

// The device is still playing the last samples that it was given.
const TAIL_MS = 500;

// Browsers give these only to https and loopback pages.
export const canPlay = () => "AudioWorkletNode" in window && isSecureContext;

async function openContext(sampleRate) {
  const context = new AudioContext({ sampleRate, latencyHint: "interactive" });
  try {
    await context.audioWorklet.addModule("worklet.js");
  } catch (error) {
    context.close();
    throw error;
  }
  return context;
}

export async function openSpeaker(rate, onPlayed) {
  const context = await openContext(rate);
  const node = new AudioWorkletNode(context, "player", {
    numberOfInputs: 0,
    outputChannelCount: [1],
  });
  node.port.onmessage = ({ data }) => onPlayed(data);
  node.connect(context.destination);
  return {
    play: (pcm) => node.port.postMessage(pcm, [pcm]),
    clear: (stretch) => node.port.postMessage({ stretch }),
    close() {
      this.clear(0);
      setTimeout(() => context.close(), TAIL_MS);
    },
  };
}

export async function openMicrophone(rate, onFrame, onLost) {
  const stream = await navigator.mediaDevices.getUserMedia({
    audio: { channelCount: 1, echoCancellation: true, noiseSuppression: true, autoGainControl: true },
  });
  const [track] = stream.getAudioTracks();
  track.onended = onLost;
  try {
    return await record(stream, track, rate, onFrame);
  } catch (error) {
    track.stop();
    throw error;
  }
}

async function record(stream, track, rate, onFrame) {
  let context = await openContext(rate);
  let source;
  try {
    source = context.createMediaStreamSource(stream);
  } catch {
    // Some browsers record only at the device's own rate. The server resamples for them.
    context.close();
    context = await openContext();
    source = context.createMediaStreamSource(stream);
  }
  const node = new AudioWorkletNode(context, "recorder", {
    numberOfOutputs: 0,
    channelCount: 1,
    channelCountMode: "explicit",
  });
  node.port.onmessage = ({ data }) => track.enabled && onFrame(data);
  source.connect(node);
  return {
    rate: context.sampleRate,
    mute(muted) {
      track.enabled = !muted;
    },
    close() {
      track.stop();
      context.close();
    },
  };
}
