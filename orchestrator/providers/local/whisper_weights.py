"""Rewrites Whisper's published weights for CTranslate2, whose own converter needs PyTorch."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from ctranslate2.specs import WhisperSpec
from msgspec import Struct
from safetensors.numpy import load_file
from tokenizers import Tokenizer

_TIMESTAMP_STEP_S = 0.02


class _Shape(Struct):
    encoder_layers: int
    encoder_attention_heads: int
    decoder_layers: int
    decoder_attention_heads: int
    vocab_size: int


class _Decoding(Struct):
    suppress_tokens: list[int] = []
    begin_suppress_tokens: list[int] = []
    lang_to_id: dict[str, int] = {}


def convert(source: Path, target: Path) -> None:
    """`source` is a folder in the format of Transformers. The result has 8-bit weights."""
    shape = msgspec.json.decode((source / "config.json").read_bytes(), type=_Shape)
    decoding = msgspec.json.decode((source / "generation_config.json").read_bytes(), type=_Decoding)
    spec = WhisperSpec(*msgspec.structs.astuple(shape)[:4])
    weights = _Weights(load_file(source / "model.safetensors"), "model")
    _fill_encoder(spec.encoder, weights / "encoder")
    _fill_decoder(spec.decoder, weights / "decoder")
    spec.register_vocabulary(_vocabulary(source / "tokenizer.json", shape.vocab_size))
    spec.config.suppress_ids = decoding.suppress_tokens
    spec.config.suppress_ids_begin = decoding.begin_suppress_tokens
    spec.config.lang_ids = sorted(decoding.lang_to_id.values())
    spec.validate()
    spec.optimize("int8")
    spec.save(str(target))
    for name in ("tokenizer.json", "preprocessor_config.json"):
        shutil.copyfile(source / name, target / name)


class _Weights:
    """The tensors under one dotted name."""

    def __init__(self, tensors: dict[str, Any], name: str) -> None:
        self._tensors = tensors
        self._name = name

    def __truediv__(self, part: str) -> "_Weights":
        return _Weights(self._tensors, f"{self._name}.{part}")

    @property
    def weight(self) -> Any:
        return self._tensors[f"{self._name}.weight"].astype(np.float32)

    @property
    def bias(self) -> Any:
        """Zeros for the attention keys, which have none."""
        bias = self._tensors.get(f"{self._name}.bias")
        return np.zeros(len(self.weight), np.float32) if bias is None else bias.astype(np.float32)


def _fill_encoder(encoder: Any, weights: _Weights) -> None:
    _fill_linear(encoder.conv1, weights / "conv1")
    _fill_linear(encoder.conv2, weights / "conv2")
    _fill_stack(encoder, weights)


def _fill_decoder(decoder: Any, weights: _Weights) -> None:
    decoder.embeddings.weight = decoder.projection.weight = (weights / "embed_tokens").weight
    _fill_stack(decoder, weights)
    for number, layer in enumerate(decoder.layer):
        _fill_attention(layer.attention, weights / f"layers.{number}", "encoder_attn", ["q", "kv"])


def _fill_stack(stack: Any, weights: _Weights) -> None:
    stack.position_encodings.encodings = (weights / "embed_positions").weight
    _fill_norm(stack.layer_norm, weights / "layer_norm")
    for number, layer in enumerate(stack.layer):
        own = weights / f"layers.{number}"
        _fill_attention(layer.self_attention, own, "self_attn", ["qkv"])
        _fill_norm(layer.ffn.layer_norm, own / "final_layer_norm")
        _fill_linear(layer.ffn.linear_0, own / "fc1")
        _fill_linear(layer.ffn.linear_1, own / "fc2")


def _fill_attention(attention: Any, layer: _Weights, name: str, fused: list[str]) -> None:
    """CTranslate2 stacks the projections that share an input, as `fused` lists them."""
    *inputs, output = attention.linear
    for linear, letters in zip(inputs, fused, strict=True):
        _fill_linear(linear, *(layer / name / f"{letter}_proj" for letter in letters))
    _fill_linear(output, layer / name / "out_proj")
    _fill_norm(attention.layer_norm, layer / f"{name}_layer_norm")


def _fill_linear(linear: Any, *parts: _Weights) -> None:
    linear.weight = np.concatenate([part.weight for part in parts])
    linear.bias = np.concatenate([part.bias for part in parts])


def _fill_norm(norm: Any, weights: _Weights) -> None:
    norm.gamma = weights.weight
    norm.beta = weights.bias


def _vocabulary(path: Path, size: int) -> list[str]:
    """Older tokenizers leave out the timestamps, which come last."""
    tokenizer = Tokenizer.from_file(str(path))
    known = tokenizer.get_vocab_size()
    timestamps = (f"<|{step * _TIMESTAMP_STEP_S:.2f}|>" for step in range(size - known))
    return [*map(tokenizer.id_to_token, range(known)), *timestamps]
