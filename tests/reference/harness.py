"""Runs the built program, and compares its files with what the real libraries make."""

import json
import os
import re
import subprocess
from pathlib import Path

import bitsandbytes
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEIGHTSCOPE_BUILD", ROOT / "build/release"))
PROGRAM = BUILD / "bin/weightscope"
SAMPLE = ROOT / "resources/sample"
ENGINE = "lib/weightscope/libweightscope-engine.so"
HAS_ENGINE = (BUILD / ENGINE).exists()
NO_ENGINE = "this build has no LibTorch module"
needs_engine = pytest.mark.skipif(not HAS_ENGINE, reason=NO_ENGINE)


def run(*args, status=0, prefix=(), **options):
    done = subprocess.run(
        [*prefix, PROGRAM, *map(str, args)], capture_output=True, text=True, check=False, timeout=300, **options
    )
    assert done.returncode == status, done.stderr
    return done


def report(*args):
    return json.loads(run(*args, "--json").stdout)


def command_names():
    return re.findall(r"^  (\w+)  ", run("--help").stdout.split("Subcommands:")[1], re.MULTILINE)


def tensors_of(document):
    return {tensor["name"]: tensor for tensor in document["tensors"]}


def dump(path, name, scratch, *options):
    run("dump", path, name, "-o", scratch / "dump.npy", "--force", *options)
    return torch.from_numpy(np.load(scratch / "dump.npy"))


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_reads(path, expected, scratch, *options):
    """The checkpoint lists exactly these tensors, and every value of each is theirs."""
    listed = tensors_of(report("inspect", path, *options))
    assert listed.keys() == expected.keys()
    for name, tensor in expected.items():
        assert listed[name]["shape"] == list(tensor.shape), name
        widened = tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor
        assert_same(dump(path, name, scratch, *options), widened.detach())


def counts_of(*args):
    counts = report("inspect", *args)["parameters"]
    for grouping in ("by_role", "by_part", "by_type", "by_module"):
        assert sum(share["parameters"] for share in counts[grouping]) == counts["total"]
        assert sum(share["trainable"] for share in counts[grouping]) == counts["trainable"]
    return counts


def total_of(model):
    return sum(parameter.numel() for parameter in model.parameters())


def small_network():
    return nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 5))


def small_decoder(kind="llama", **settings):
    """Its weights are large enough for a wrong row order to change the logits."""
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "vocab_size": 96}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32, "max_position_embeddings": 16384}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes | settings)).eval()
    for parameter in model.parameters():
        parameter.data.normal_(std=0.2)
    return model


def logits_of(model):
    with torch.no_grad():
        return model(torch.arange(3, 43).unsqueeze(0)).logits


def edit_json(path, *removed, **changes):
    document = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in document.items() if key not in removed}))


def edit_safetensors(path, change):
    tensors = load_file(path)
    change(tensors)
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, path, {"format": "pt"})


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


def with_gpu(module="faithful", **variables):
    fakes = {"LD_LIBRARY_PATH": str(BUILD / "fakes/driver"), "WEIGHTSCOPE_CUDA_MODULES": str(BUILD / "fakes" / module)}
    fakes["WEIGHTSCOPE_GPU_START_SECONDS"] = "0"
    return {key: value for key, value in os.environ.items() if key != "CUDA_VISIBLE_DEVICES"} | fakes | variables


def save_recipe(folder, *steps):
    (folder / "recipe.json").write_text(json.dumps({"format": "weightscope-recipe", "version": 1, "steps": steps}))
    return folder / "recipe.json"


def apply(source, output, steps, *options, status=0):
    recipe = save_recipe(output.parent, *steps)
    return run("apply", source, "-o", output, "--recipe", recipe, *options, status=status)
