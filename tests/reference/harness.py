"""Runs the built program, and compares its files with what the real libraries make."""

import json
import os
import subprocess
from pathlib import Path

import bitsandbytes
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEIGHTSCOPE_BUILD", ROOT / "build/release"))
PROGRAM = BUILD / "bin/weightscope"
SAMPLE = ROOT / "resources/sample"


def run(*args, status=0, **options):
    done = subprocess.run(
        [PROGRAM, *map(str, args)], capture_output=True, text=True, check=False, timeout=300, **options
    )
    assert done.returncode == status, done.stderr
    return done


def report(*args):
    return json.loads(run(*args, "--json").stdout)


def tensors_of(document):
    return {tensor["name"]: tensor for tensor in document["tensors"]}


def dump(path, name, scratch):
    run("dump", path, name, "-o", scratch / "dump.npy", "--force")
    return torch.from_numpy(np.load(scratch / "dump.npy"))


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def load_whole(folder, model_class=AutoModelForCausalLM):
    """Loads a folder, and fails if transformers had to make up any weight."""
    model, info = model_class.from_pretrained(folder, output_loading_info=True)
    assert not info["missing_keys"]
    assert not info["mismatched_keys"]
    return model


def quantized_by_bitsandbytes(folder, model_class=AutoModelForCausalLM, **options):
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", **options)
    return model_class.from_pretrained(folder, quantization_config=config, device_map="cpu")


def packed_layers(model):
    return {name: layer for name, layer in model.named_modules() if isinstance(layer, bitsandbytes.nn.Linear4bit)}


def assert_same_packing(ours, theirs):
    actual, expected = packed_layers(ours), packed_layers(theirs)
    assert expected
    assert actual.keys() == expected.keys()
    for name, layer in expected.items():
        assert actual[name].weight.quant_state.shape == layer.weight.quant_state.shape, name
        assert torch.equal(actual[name].weight.data, layer.weight.data), name
        assert torch.equal(actual[name].weight.quant_state.absmax, layer.weight.quant_state.absmax), name


def continuation(folder, prompt, tokens=12):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(prompt, return_tensors="pt")
    ids = load_whole(folder).generate(**inputs, max_new_tokens=tokens, do_sample=False)[0, inputs.input_ids.shape[1] :]
    assert max(ids) < len(tokenizer), "it chose a padding token"
    return tokenizer.decode(ids)
