"""Runs Silero's model on every call's waiting window at once. All but `offer` blocks."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from orchestrator.providers.local.loading import loading
from orchestrator.providers.local.onnx_model import open_model

FILE, FILE_ON_HUB = "silero_vad.onnx", "onnx/model.onnx"
# The model takes 16 kHz too, but is then slower to hear a phone call's speech, and costs more.
_RATE = np.array(8000, np.int64)
_WINDOW = 256
_CONTEXT = 32


class Model:
    def __init__(self, model: str) -> None:
        self.waiting = deque[Stream]()
        self.stream().offer(bytes(2 * _WINDOW))
        with loading(model, "Silero model"):
            self._session = open_model(model, FILE, FILE_ON_HUB)
            self.run()  # The first run is slow, and shows a wrong model.

    def stream(self) -> "Stream":
        return Stream(self)

    def run(self) -> None:
        batch = [self.waiting.popleft() for _ in range(len(self.waiting))]
        inputs = {
            "input": np.stack([stream.advance() for stream in batch]),
            "state": np.stack([stream.state for stream in batch], axis=1),
            "sr": _RATE,
        }
        chances, states = self._session.run(None, inputs)
        for row, stream in enumerate(batch):
            stream.result, stream.state = float(chances[row, 0]), states[:, row]


class Stream:
    """What the model remembers of one microphone. It has one window on offer at a time."""

    def __init__(self, model: Model) -> None:
        self.state = np.zeros((2, 128), np.float32)
        self.result: float | None = None
        self._model = model
        self._seen = np.zeros(_CONTEXT + _WINDOW, np.float32)
        self._window = b""

    def offer(self, window: bytes) -> None:
        """32 ms of mono PCM16, at any rate."""
        self._window, self.result = window, None
        self._model.waiting.append(self)

    def chance(self) -> float:
        """That the window on offer is speech. Another stream's run may have found it already."""
        if self.result is None and self._model.waiting:
            self._model.run()
        if self.result is None:
            raise RuntimeError("the run that had this window failed")
        return self.result

    def advance(self) -> NDArray[np.float32]:
        samples = np.frombuffer(self._window, np.int16) / 32768
        if len(samples) > _WINDOW:  # By averages: a better filter would hold audio back.
            edges = np.arange(_WINDOW + 1) * len(samples) // _WINDOW
            samples = np.add.reduceat(samples, edges[:-1]) / np.diff(edges)
        self._seen = np.concatenate((self._seen[-_CONTEXT:], samples), dtype=np.float32)
        return self._seen
