"""Silero's voice detector: a model, for lines with more than steady noise on them."""

import asyncio
import os
from collections.abc import Awaitable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import ConfigError
from orchestrator.runtime.extras import need_extra
from turn_events.threads import DaemonThread

if TYPE_CHECKING:
    from orchestrator.providers.local.silero_model import Stream

HUB_MODEL = "onnx-community/silero-vad"

# Speech must be likelier to begin than to go on, or a soft syllable would end it.
GOES_ON = 0.7
# A window with no sample above this, about -60 dBFS, is not worth the model's time.
SILENT = 32
# It is shown this many of them all the same, so that it knows that the last sound is over.
SILENT_WINDOWS = 8

_PATIENCE_S = 10


class Silero:
    """A `Vad`. Making one fetches and loads its model, which all calls share, on one thread.

    Speech begins where its probability reaches `threshold`. `model` is an ONNX file, a folder that
    holds one, or a repository on Hugging Face with `onnx/model.onnx`. By default it is the one in
    the `silero-vad` package if that is installed, and else `onnx-community/silero-vad`.

    It raises `ConfigError` for a bad setting, a missing `silero` extra, or a model that cannot be
    found or loaded.
    """

    def __init__(self, model: str | None = None, *, threshold: float = 0.5) -> None:
        if not 0 < threshold < 1:
            raise ConfigError(f"threshold must be between 0 and 1, not {threshold}")
        need_extra("silero", "Silero", "numpy", "onnxruntime", "huggingface_hub")
        from orchestrator.providers.local.silero_model import Model

        self.model, self.threshold = (model or _default_model()).strip(), threshold
        self._model = Model(self.model)

    def __repr__(self) -> str:
        return f"Silero({self.model!r})"

    def __call__(self, rate: int) -> "_Detector":
        return _Detector(self._model.stream(), self.threshold)


class _Detector:
    def __init__(self, stream: "Stream", threshold: float) -> None:
        self._stream, self._threshold = stream, threshold
        self._speaking = False
        self._silent = SILENT_WINDOWS

    def __call__(self, window: bytes) -> bool | Awaitable[bool]:
        self._silent = self._silent + 1 if max(memoryview(window).cast("h")) <= SILENT else 0
        return False if self._silent > SILENT_WINDOWS else self._judge(window)

    async def _judge(self, window: bytes) -> bool:
        self._stream.offer(window)
        chance = await asyncio.get_running_loop().run_in_executor(_thread(), self._stream.chance)
        self._speaking = chance >= self._threshold * (GOES_ON if self._speaking else 1)
        return self._speaking


def _default_model() -> str:
    # Its makers' package needs PyTorch to be imported, but not to be read.
    package = find_spec("silero_vad")
    return str(Path(package.origin).parent / "data") if package and package.origin else HUB_MODEL


@cache
def _thread() -> DaemonThread:
    return DaemonThread("orchestrator-vad", _PATIENCE_S)


if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_thread.cache_clear)
