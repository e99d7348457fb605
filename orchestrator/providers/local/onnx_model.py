"""Finds and opens a small ONNX model. Everything here blocks."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession, SessionOptions

from orchestrator.errors import ConfigError
from orchestrator.providers.local.loading import fetching


def open_model(model: str, name: str, name_on_hub: str | None = None) -> InferenceSession:
    """`model` is a file, a folder that holds one, or a repository on Hugging Face.

    It runs on its caller's thread alone.
    """
    path, options = _find(model, name, name_on_hub or name), SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return InferenceSession(str(path), options, ["CPUExecutionProvider"])


def _find(model: str, name: str, name_on_hub: str) -> Path:
    path = Path(model).expanduser()
    if path.is_dir():
        found = [path / name] if (path / name).exists() else list(path.glob("*.onnx"))
        if len(found) != 1:
            raise ConfigError(f"{path} must hold {name}, or just one ONNX file")
        return found[0]
    if path.is_file():
        return path
    if path.suffix == ".onnx" or model.startswith(("/", ".", "~")):
        raise ConfigError(f"{model}: there is no such file or folder")
    with fetching(model):
        return Path(hf_hub_download(model, name_on_hub))
