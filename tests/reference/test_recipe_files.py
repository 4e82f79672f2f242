"""Recipes that people have stored keep opening, and say when they are not for this program or this model."""

import json

import pytest
import torch
from harness import HAS_ENGINE, NO_ENGINE, ROOT, SAMPLE, load_whole, needs_engine, packed_layers, report, run
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file

# Never change this file: it stands for every recipe that version 1 wrote.
VERSION_1 = ROOT / "tests/recipes/version-1.json"


@needs_engine
def test_a_version_1_recipe_keeps_every_step_and_setting(tmp_path):
    done = run("apply", SAMPLE, "-o", tmp_path / "out", "--recipe", VERSION_1, "--save-recipe", tmp_path / "again.json")
    assert "another model: toy-llama-2, with 1,000 parameters" in done.stderr
    kept, again = json.loads(VERSION_1.read_text()), json.loads((tmp_path / "again.json").read_text())
    assert again["steps"] == kept["steps"]
    config = load_whole(tmp_path / "out").config
    assert (config.num_hidden_layers, config.vocab_size % 100) == (3, 0)
    assert config.quantization_config.bnb_4bit_quant_type == "nf4"


def test_a_recipe_from_a_newer_version_says_so(tmp_path):
    (tmp_path / "r.json").write_text('{"format": "weightscope-recipe", "version": 2, "steps": {"first": {}}}')
    errors = run("apply", SAMPLE, "--dry-run", "--recipe", tmp_path / "r.json", status=1).stderr
    assert "the recipe has version 2, and this Weightscope reads up to 1; update Weightscope" in errors


@pytest.mark.parametrize("command", ["apply --dry-run", "eval", "generate --prompt The --max-tokens 1"])
def test_a_recipe_for_another_model_says_so(command, tmp_path):
    if "apply" not in command and not HAS_ENGINE:
        pytest.skip(NO_ENGINE)
    recipe = tmp_path / "r.json"
    run("prune", SAMPLE, "-o", tmp_path / "pruned.gguf", "--method", "l1", "--save-recipe", recipe)
    assert str(ROOT) not in recipe.read_text()
    assert "another model" not in run(*command.split(), tmp_path / "pruned.gguf", "--recipe", recipe).stderr

    run("convert", SAMPLE, "-o", tmp_path / "short", "--drop-layers", "0")
    errors = run(*command.split(), tmp_path / "short", "--recipe", recipe).stderr
    counts = [report("inspect", path)["parameters"]["total"] for path in (SAMPLE, tmp_path / "short")]
    assert "another model: sample, with {:,} parameters, where short has {:,}".format(*counts) in errors


def tensors_in(folder):
    return load_file(folder / "model.safetensors")


def is_pruned_by_30_percent(folder):
    chosen = [tensor.flatten() for name, tensor in tensors_in(folder).items() if "_proj" in name and ".0." not in name]
    return (torch.cat(chosen) == 0).sum() == round(0.3 * sum(map(len, chosen)))


def is_merged(folder):
    expected = PeftModel.from_pretrained(load_whole(SAMPLE), folder.parent / "my-lora").merge_and_unload()
    name = "model.layers.0.self_attn.q_proj.weight"
    return torch.allclose(tensors_in(folder)[name], expected.state_dict()[name], atol=2e-3)


# The program of commit 1beeeaf wrote these files, one for each kind of step. Never change them.
STORED = {
    "prune": is_pruned_by_30_percent,
    # It states the value 0, and a stated value is kept.
    "pad": lambda folder: torch.equal(
        tensors_in(folder)["model.embed_tokens.weight"][500:].float(), torch.zeros(12, 128)
    ),
    "cast": lambda folder: load_whole(folder).dtype == torch.float16,
    "quantize": lambda folder: len(packed_layers(load_whole(folder))) == 28,
    "narrow": lambda folder: load_whole(folder).config.intermediate_size == 240,
    "drop_layers": lambda folder: len(load_whole(folder).model.layers) == 2,
    "rename": lambda folder: {f"model.{name}" for name in tensors_in(folder)} == tensors_in(SAMPLE).keys(),
    "drop": lambda folder: tensors_in(SAMPLE).keys() - tensors_in(folder).keys() == {"model.norm.weight"},
    "metadata": lambda folder: load_whole(folder).config.rms_norm_eps == 0.001,
    "merge": is_merged,
}


@pytest.mark.parametrize("kind", STORED)
def test_a_recipe_of_commit_1beeeaf_opens_whole_and_runs(kind, tmp_path):
    if kind == "narrow" and not HAS_ENGINE:
        pytest.skip(NO_ENGINE)
    if kind == "merge":
        lora = LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False)
        get_peft_model(load_whole(SAMPLE), lora).save_pretrained(tmp_path / "my-lora")
    stored = ROOT / f"tests/recipes/1beeeaf/{kind}.json"
    run("apply", SAMPLE, "-o", "out", "--recipe", stored, "--save-recipe", "again.json", cwd=tmp_path)
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(stored.read_text())
    assert STORED[kind](tmp_path / "out")
