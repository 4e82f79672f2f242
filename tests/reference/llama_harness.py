"""What the tests of GGUF exports share."""

import ctypes
import json
import os
import re
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
from harness import ROOT, SAMPLE, small_decoder
from transformers import AutoModelForCausalLM, GPT2Config

LLAMA_CPP = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weightscope/llama.cpp"
EXACT = ["f16", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1"]
SEARCHED = ["q2_k", "q3_k_s", "q3_k_m", "q3_k_l", "q4_k_s", "q4_k_m", "q5_k_s", "q5_k_m", "q6_k", "iq4_nl", "iq4_xs"]
CALIBRATED = ["q2_k_s", "iq3_xs", "iq3_xxs", "iq2_m", "iq2_s", "iq2_xs", "iq2_xxs", "iq1_m", "iq1_s"]
ALIASES = ["q3_k", "q4_k", "q5_k"]
STORY = (ROOT / "tools/sample/text.txt").read_text().strip()
ODD_TEXT = (
    "Hello, World! I'm sure they'LL say 1234567 + 3.14 = x_1...\r\n\r\n\tdef f(a):\n        return a**2  # ok\n"
    "Größe, déjà vu; привет мир. 你好，世界！こんにちは 안녕 مرحبا 🙂🚀👩‍👩‍👧 \u00a0\u2003  two  spaces \n \n\n   end "  # noqa: RUF001
)


def require_llama_cpp():
    if not (LLAMA_CPP / "bin/llama-quantize").exists() and not os.environ.get("CI"):
        pytest.skip(f"llama.cpp is not in {LLAMA_CPP}; ./dev test installs it where micromamba is on the PATH")


class GgmlLibrary:
    """llama.cpp's own encoders and decoders."""

    def __init__(self):
        require_llama_cpp()
        self.library = ctypes.CDLL(LLAMA_CPP / "lib/libggml-base.so")

    def encode(self, kind, values, importance=None):
        code = gguf.GGMLQuantizationType[kind.upper()]
        blocks = np.zeros(gguf.quant_shape_to_byte_shape(values.shape, code), np.uint8)
        sizes = map(ctypes.c_int64, (0, *values.shape))
        weights = None if importance is None else importance.ctypes
        self.library.ggml_quantize_chunk(int(code), values.ctypes, blocks.ctypes, *sizes, weights)
        return blocks

    def decode(self, kind, blocks):
        shape = gguf.quant_shape_from_byte_shape(blocks.shape, gguf.GGMLQuantizationType[kind.upper()])
        values = np.zeros(shape, np.float32)
        self.library[f"dequantize_row_{kind}"](blocks.ctypes, values.ctypes, ctypes.c_int64(values.size))
        return values


def stored(path):
    """Each tensor's type and bytes, in the file's order."""
    return {tensor.name: (tensor.tensor_type, tensor.data.tobytes()) for tensor in gguf.GGUFReader(path).tensors}


def types_of(path):
    return {tensor.name: tensor.tensor_type.name.lower() for tensor in gguf.GGUFReader(path).tensors}


def keys_of(path):
    fields = gguf.GGUFReader(path).fields
    return {key: (field.types, field.contents()) for key, field in fields.items() if not key.startswith("GGUF.")}


def scored_by_llama(llama, path, text, context, scratch, *options):
    """The perplexity, over the second half of each chunk."""
    (scratch / "text.txt").write_text(text)
    options = ["-f", scratch / "text.txt", "-c", context, "-b", context, "-t", 1, "--no-warmup", *options]
    done = llama("perplexity", "-m", path, "--no-escape", *options)
    return float(re.search(r"Final estimate: PPL = (\S+) ", done.stdout + done.stderr)[1])


def save_random(folder, kind="llama", **settings):
    if kind == "gpt2":
        model = AutoModelForCausalLM.from_config(GPT2Config(n_embd=64, n_layer=2, n_head=2, vocab_size=512, **settings))
    else:
        model = small_decoder(kind, vocab_size=512, **settings)
    for name, parameter in model.named_parameters():
        parameter.data.normal_(mean=float(parameter.ndim == 1 and name.endswith("weight")), std=0.12)
        parameter.data = parameter.data.half().float()
    model.save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(SAMPLE / name, folder)
    return folder


def ids_by_llama(llama, path, text):
    prompt = path.with_name("prompt.txt")
    prompt.write_bytes(text.encode())
    return json.loads(llama("tokenize", "-m", path, "-f", prompt, "--ids", "--no-escape", "--log-disable").stdout)
