"""The options of narrowing, and what edits report."""

import json
import shlex

import pytest
import torch
from eval_harness import in_float32, save_text
from harness import SAMPLE, apply, load_whole, logits_of, needs_engine, report, run, tensors_of, total_of
from llama_harness import save_random
from transformers import BertConfig, BertForMaskedLM


@needs_engine
def test_without_a_text_the_models_own_finds_channels_that_never_fire(tmp_path):
    """Their weights are the largest, so ranking by weights would keep them."""
    folder = save_random(tmp_path / "in", "gpt2")
    model = in_float32(folder)
    for layer in model.transformer.h:
        layer.mlp.c_fc.bias.data[::4] = -100
    model.save_pretrained(folder)
    run("prune", folder, "-o", tmp_path / "command", "--method", "mlp")
    apply(folder, tmp_path / "stored", [{"step": "narrow", "fraction": 0.25}])
    for output in ("command", "stored"):
        torch.testing.assert_close(logits_of(in_float32(tmp_path / output)), logits_of(model), rtol=1e-4, atol=1e-4)


@needs_engine
def test_the_text_is_saved_with_the_step_and_not_evaluated_on_unawares(tmp_path):
    text, recipe = save_text(tmp_path), tmp_path / "r.json"
    run("prune", SAMPLE, "--dry-run", "--method", "mlp", "--text", text, "--context", 32, "--save-recipe", recipe)
    step = {"step": "narrow", "fraction": 0.25, "text": str(text), "own_text": True, "context": 32}
    assert json.loads(recipe.read_text())["steps"] == [step]
    assert "flatters" in run("eval", SAMPLE, "--text", text, "--recipe", recipe).stderr


def test_a_model_that_cannot_be_run_is_ranked_by_its_weights_and_not_measured(tmp_path):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 80}
    BertForMaskedLM(BertConfig(vocab_size=96, **sizes)).save_pretrained(tmp_path / "in")
    done = run("prune", tmp_path / "in", "--dry-run", "--method", "mlp")
    assert all(words in done.stderr for words in ("by their weights alone", "tokenizer"))
    assert "not measured" in done.stdout

    zeroing = ["--method", "ln", "--amount", "25%", "--mask-bias", "--only", "*.intermediate.dense"]
    run("prune", tmp_path / "in", "-o", tmp_path / "zeroed", *zeroing)
    run("prune", tmp_path / "zeroed", "-o", tmp_path / "out", "--method", "mlp")
    zeroed, narrowed = (load_whole(tmp_path / name, BertForMaskedLM) for name in ("zeroed", "out"))
    assert narrowed.config.intermediate_size == 60
    torch.testing.assert_close(logits_of(narrowed), logits_of(zeroed))


def test_without_a_method_a_model_that_cannot_be_run_is_not_narrowed(folder, tmp_path):
    for path in folder.glob("tokenizer*"):
        path.unlink()
    run("prune", folder, "--dry-run", "--save-recipe", tmp_path / "r.json")
    assert (
        json.loads((tmp_path / "r.json").read_text())["steps"][0].items() >= {"method": "l1", "fraction": 0.25}.items()
    )
    assert "tokenizer" in run("prune", folder, "--dry-run", "--text", save_text(tmp_path), status=1).stderr


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--method mlp --text absent.txt", 1, "absent.txt"),
        ("--method mlp --context 1", 2, "too short"),
        ("--method mlp --by-weights --text a.txt", 2, "runs no text"),
        ("--method l1 --by-weights", 2, "takes no --by-weights"),
        ("--method mlp --only x", 2, "takes no --only"),
        ("--method heads --multiple 8", 2, "takes no multiple"),
        ("--method mlp --multiple 0", 2, "multiples of 0"),
        ("--method mlp --multiple 512", 1, "fewer than the multiple"),
        ("--method mlp --text a.txt --table b.csv", 2, "one of a text, a table"),
        ("--method mlp --images .", 1, "language model"),
        ("--method mlp --by-weights --keep 9:0", 1, "no hidden channel '9:0'"),
        ("--method mlp --by-weights --keep 0:1 --remove 0:1", 1, "both kept and removed"),
        ("--method layers --by-weights --amount 1 --remove 0 --remove 1", 1, "than the amount allows"),
        ("--method layers --amount 100%", 1, "cannot lose 4"),
        ("--method heads --amount 1", 1, "cannot lose 1, but only 2"),
        ("--method experts", 1, "it has none"),
        ("--method channels", 1, "not a residual network"),
        ("--method vocabulary", 2, "needs a text"),
        ("--method sparsegpt --pattern 2:4 --spread", 2, "spreading"),
    ],
)
def test_bad_settings_are_explained(options, status, words):
    assert words in run("prune", SAMPLE, "--dry-run", *options.split(), status=status).stderr


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("prune --method mlp --by-weights", "80 of the 320 hidden channels in 4 MLPs"),
        ("convert --drop-layers 1,2", "2 of the 4 layers"),
        ("convert --drop-layers 1 --dtype f32", "1 of the 4 layers"),
    ],
)
def test_a_removal_is_reported_as_one(command, words, tmp_path):
    verb, *options = command.split()
    text = run(verb, SAMPLE, "-o", tmp_path / "out", *options).stdout
    removed = total_of(load_whole(SAMPLE)) - total_of(load_whole(tmp_path / "out"))
    assert f"Removed {words}: {removed:,} parameters" in text
    assert "RMSE" not in text
    assert "Output  not measured" in text
    assert report(verb, SAMPLE, "--dry-run", *options)["removed"] == {"parts": [words], "parameters": removed}


def test_a_narrowed_tensor_has_no_error_of_zero():
    tensors = tensors_of(report("prune", SAMPLE, "--dry-run", "--method", "mlp", "--by-weights"))
    narrowed = tensors["model.layers.0.mlp.up_proj.weight"]
    assert (narrowed["rmse"], narrowed["removed"]) == (None, 80 * 128)


@needs_engine
@pytest.mark.parametrize(
    "command",
    [
        "prune --method l1 -o 'the output'",
        "quantize --type q4_0 -o out.gguf",
        "prune --method l1 -o out.pt --save-recipe r.json",
        "convert --drop-layers 0 --dry-run --save-recipe r.json",
    ],
)
def test_the_printed_command_measures_the_output(command, tmp_path):
    verb, *options = shlex.split(command)
    text = run(verb, SAMPLE, *options, cwd=tmp_path).stdout
    line = text.split("Output  not measured. To measure it: weightscope ")[1].splitlines()[0]
    assert json.loads(run(*shlex.split(line), "--json", cwd=tmp_path).stdout)["edited"]["kl"] > 0


def test_only_lossy_edits_speak_of_the_output(tmp_path):
    assert "output" not in report("convert", SAMPLE, "--dry-run", "--dtype", "f32")
    alone = tmp_path / "alone.safetensors"
    run("convert", SAMPLE, "-o", alone)
    assert report("prune", alone, "--dry-run", "--method", "l1")["output"] == {"measured": False, "command": None}
