"""Recipes that people have stored keep opening, and say when they are not for this program or this model."""

import json

import pytest
from harness import HAS_ENGINE, NO_ENGINE, ROOT, SAMPLE, load_whole, needs_engine, report, run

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
