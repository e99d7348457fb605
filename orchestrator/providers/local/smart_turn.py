"""A turn detector on this machine: Smart Turn v3 tells a finished turn by its sound."""

from orchestrator.errors import ConfigError
from orchestrator.runtime.extras import need_extra
from orchestrator.runtime.ports import Pause

DEFAULT_MODEL = "pipecat-ai/smart-turn-v3"


class SmartTurn:
    """A `TurnDetector`. Making one fetches, loads and warms its model, which all calls then share.

    `model` is an ONNX file, a folder that holds one, or a repository on Hugging Face with
    `smart-turn-v3.2-cpu.onnx`.

    The model nearly always answers close to 0 or 1, also when it is wrong. `trust` is the share of
    its distance from even odds that is kept, so that the user's words can outweigh it. At 0.4 it
    answers from 0.3 to 0.7.

    It raises `ConfigError` for a bad setting, a missing `smart-turn` extra, or a model that cannot
    be found or loaded.
    """

    name = "smart_turn"
    reads_words = False

    def __init__(self, model: str = DEFAULT_MODEL, *, trust: float = 0.4) -> None:
        if not 0 <= trust <= 1:
            raise ConfigError(f"trust must be from 0 to 1, not {trust}")
        need_extra("smart-turn", "Smart Turn", "faster_whisper", "onnxruntime", "soxr")
        from orchestrator.providers.local.smart_turn_model import Classifier

        self.model, self._trust = model.strip(), trust
        self._classifier = Classifier(self.model)

    def __repr__(self) -> str:
        return f"SmartTurn({self.model!r})"

    def __call__(self, pause: Pause) -> float:
        """It blocks while the model runs."""
        return 0.5 + self._trust * (self._classifier(pause.audio, pause.rate) - 0.5)
