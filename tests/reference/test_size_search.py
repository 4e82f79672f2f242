"""`quantize --size`, `--bits` and `--gpu-memory`."""

import json

import gguf
import pytest
import torch
from eval_harness import evaluate, save_text
from harness import SAMPLE, needs_engine, report, run
from llama_harness import STORY, save_random
from transformers import AutoModelForCausalLM, CompressedTensorsConfig

pytestmark = needs_engine


@pytest.fixture
def text(tmp_path):
    return ["--text", save_text(tmp_path, STORY[:-700]), "--text-only", "--context", 64]


def test_a_size_is_filled_and_does_no_more_harm_than_the_mix_of_that_size(tmp_path, text, llama):
    mix, fitted, recipe = tmp_path / "mix.gguf", tmp_path / "fitted.gguf", tmp_path / "r.json"
    run("quantize", SAMPLE, "-o", mix, "--type", "q5_0", *text)
    size = mix.stat().st_size
    run("quantize", SAMPLE, "-o", fitted, "--size", size, *text, "--save-recipe", recipe)
    assert 0.98 * size < fitted.stat().st_size <= size
    other = save_text(tmp_path, STORY[-700:], "other.txt")
    ours, theirs = (evaluate(SAMPLE, other, "--against", path)["edited"]["kl"] for path in (fitted, mix))
    assert ours < 1.1 * theirs  # The toy's tensors are much alike, so there is little to gain.
    llama("completion", "-m", fitted, "-p", "The", "-n", 4, "-no-cnv", "-t", 1, "--no-warmup")
    assert json.loads(recipe.read_text())["steps"][0]["method"] == "feedback"
    run("apply", SAMPLE, "--recipe", recipe, "-o", tmp_path / "again.gguf")
    assert (tmp_path / "again.gguf").read_bytes() == fitted.read_bytes()


def test_a_layer_that_adds_nothing_gets_the_fewest_bits(tmp_path, text):
    folder = save_random(tmp_path / "model", hidden_size=256, intermediate_size=256, num_hidden_layers=2)
    model = AutoModelForCausalLM.from_pretrained(folder)
    model.model.layers[0].mlp.down_proj.weight.data *= 1e-4
    model.save_pretrained(folder)
    written = report("quantize", folder, "-o", tmp_path / "m.gguf", "--bits", 4, *text)
    assert 3.95 < written["bits_per_weight"] <= 4
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(tmp_path / "m.gguf").tensors}
    assert {types[f"blk.0.ffn_{name}.weight"] for name in ("gate", "up", "down")} == {"IQ1_S"}
    assert types["blk.1.ffn_down.weight"] != "IQ1_S"


def test_tensors_that_are_quantized_already_take_part(tmp_path, text):
    run("quantize", SAMPLE, "-o", tmp_path / "q4_0.gguf", "--type", "q4_0")
    written = report("quantize", tmp_path / "q4_0.gguf", "--dry-run", "--bits", 8, *text)
    assert {each["dtype"] for each in written["tensors"] if "ffn_up" in each["name"]} == {"q4_0"}


def test_a_folder_is_for_vllm_and_the_limit_covers_its_other_files(tmp_path, text):
    output = tmp_path / "out"
    run("quantize", SAMPLE, "-o", output, "--size", "50%", *text)
    limit = (SAMPLE / "model.safetensors").stat().st_size / 2
    assert 0.95 * limit < sum(path.stat().st_size for path in output.iterdir()) <= limit
    assert len(json.loads((output / "config.json").read_text())["quantization_config"]["config_groups"]) == 2
    model = AutoModelForCausalLM.from_pretrained(output, quantization_config=CompressedTensorsConfig(dequantize=True))
    assert model(torch.tensor([[1, 2, 3]])).logits.isfinite().all()


def test_a_gpus_memory_also_holds_the_cache(text):
    cache = report("plan", SAMPLE, "--context", 128, "--cache-type", "f16")["cache"]["bytes"]
    written = report("quantize", SAMPLE, "--dry-run", "--gpu-memory", "800KiB", "--for-context", 128, *text)
    assert 0.98 < written["total_bytes"] / (0.9 * 800 * 1024 - cache) <= 1


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("", 2, "one of --type"),
        ("--size 1MB --type q4_0", 2, "one of --type"),
        ("--size big", 2, "not a size"),
        ("--size -3%", 2, "not a size"),
        ("--bits 0", 2, "not a number of bits"),
        ("--bits 1", 1, "at least"),
        ("--size 1MB --for-context 8", 2, "--gpu-memory"),
        ("--gpu-memory 1MB --for-context 100000", 1, "no room"),
    ],
)
def test_bad_limits_are_explained(options, status, words):
    assert words in run("quantize", SAMPLE, "--dry-run", *options.split(), status=status).stderr
