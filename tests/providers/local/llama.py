"""llama.cpp's server with a tiny real model, which is published only in another format."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_S = 120


@contextmanager
def llama_server(folder):
    """Gives the base URL, on a port that the server chose."""
    program = shutil.which("llama-server")
    assert program, "llama-server is not on PATH; tools/test --full installs it"
    model, log = folder / "model.gguf", folder / "llama.log"
    write_gguf(model)
    options = "--host 127.0.0.1 --port 0 --threads 1 --ctx-size 4096 --parallel 1"
    with log.open("wb") as output:
        server = subprocess.Popen([program, "-m", model, *options.split()], stderr=output)
    try:
        yield wait_until_ready(server, log) + "/v1"
    finally:
        server.kill()
        server.wait()


def wait_until_ready(server, log):
    deadline = time.monotonic() + START_S
    while server.poll() is None and time.monotonic() < deadline:
        url = re.search(r"http://127\.0\.0\.1:[1-9]\d*(?=\s)", log.read_text(errors="replace"))
        if url and httpx2.get(f"{url[0]}/health", trust_env=False, timeout=START_S).is_success:
            return url[0]
        time.sleep(0.1)
    raise AssertionError(f"llama-server did not start:\n{log.read_text(errors='replace')[-2000:]}")


def write_gguf(path):
    import gguf
    from huggingface_hub import snapshot_download

    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    source = Path(snapshot_download(MODEL, allow_patterns=files))
    config, tokenizer, chat = (json.loads((source / name).read_bytes()) for name in files[:3])
    writer = gguf.GGUFWriter(path, "llama")
    describe_shape(writer, config)
    describe_tokenizer(writer, tokenizer)
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(chat["chat_template"])
    add_weights(writer, source / "model.safetensors", config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def describe_shape(writer, config):
    for add, key in [
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ]:
        add(config[key])


def describe_tokenizer(writer, tokenizer):
    from gguf import TokenType

    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[number] for number in range(len(tokens))])
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])


def add_weights(writer, path, config):
    import gguf
    import ml_dtypes  # noqa: F401 (it gives numpy the type of the published weights)
    from safetensors.numpy import load_file

    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for published, tensor in load_file(path).items():
        name = names.get_name(published.removesuffix(".weight")) + ".weight"
        values = tensor.astype("float32")
        if ".attn_q." in name or ".attn_k." in name:
            values = values[paired_rows(len(values), head_size)]
        if values.ndim == 2:
            writer.add_tensor(name, gguf.quantize(values, eight_bits), raw_dtype=eight_bits)
        else:
            writer.add_tensor(name, values)


def paired_rows(rows, head_size):
    """llama.cpp rotates neighbouring rows of a head, where Transformers pairs its two halves."""
    half = head_size // 2
    heads = range(0, rows, head_size)
    return [head + row + offset for head in heads for row in range(half) for offset in (0, half)]
