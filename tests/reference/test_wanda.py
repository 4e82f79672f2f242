"""Wanda, judged by its definition carried out on transformers' own modules."""

import json

import pytest
import torch
from eval_harness import TEXT, calibration_windows, evaluate, in_float32, save_text
from harness import SAMPLE, needs_engine, report, run
from llama_harness import STORY, save_random
from transformers.pytorch_utils import Conv1D

pytestmark = needs_engine


@torch.no_grad()
def prune_by_wanda(model, windows, fraction=None, pattern=None, skip=()):
    """Runs the whole model again for each layer, so that each sees those before it pruned."""
    layers = model.transformer.h if hasattr(model, "transformer") else model.model.layers
    for layer in layers:
        modules = [
            module
            for name, module in layer.named_modules()
            if isinstance(module, torch.nn.Linear | Conv1D) and not name.endswith(skip)
        ]
        inputs = {module: [] for module in modules}
        hooks = [
            module.register_forward_pre_hook(lambda own, given, seen=inputs: seen[own].append(given[0][0]))
            for module in modules
        ]
        for window in windows:
            model(window[None])
        for hook, module in zip(hooks, modules, strict=True):
            hook.remove()
            weight = module.weight.t() if isinstance(module, Conv1D) else module.weight
            scores = weight.abs() * torch.cat(inputs[module]).double().norm(dim=0).float()
            group = pattern[1] if pattern else weight.shape[1]
            count = group - pattern[0] if pattern else int(group * fraction)
            ranks = scores.reshape(-1, group).argsort(stable=True).argsort()
            weight[(ranks < count).view(weight.shape)] = 0
    return model


@pytest.mark.parametrize("kind", ["qwen3", "gpt2"])
@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ("--amount 0.5", {"fraction": 0.5}),
        ("--amount 33% --skip *.c_fc --skip *.up_proj", {"fraction": 0.33, "skip": ("c_fc", "up_proj")}),
        ("--pattern 2:4", {"pattern": (2, 4)}),
        ("--pattern 3:8", {"pattern": (3, 8)}),
    ],
)
def test_the_mask_is_the_definitions(tmp_path, kind, options, rule):
    folder = save_random(tmp_path / "model", kind)
    calibration = ["--method", "wanda", "--text-only", "--text", save_text(tmp_path), "--context", 64]
    run("prune", folder, "-o", tmp_path / "out", *calibration, *options.split())
    expected = prune_by_wanda(in_float32(folder), calibration_windows(folder, TEXT, 64), **rule).state_dict()
    for name, found in in_float32(tmp_path / "out").state_dict().items():
        assert torch.equal(found, expected[name]), name


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_rows_that_straddle_chunks_and_strips(tmp_path, kind):
    width = {"n_inner": 2500} if kind == "gpt2" else {"intermediate_size": 1500}
    folder = save_random(tmp_path / "model", kind, **width, **({} if kind == "gpt2" else {"num_hidden_layers": 1}))
    run("prune", folder, "-o", tmp_path / "out", "--method", "wanda", "--text-only", "--text", save_text(tmp_path))
    expected = prune_by_wanda(in_float32(folder), calibration_windows(folder, TEXT, 512), 0.5).state_dict()
    for name, found in in_float32(tmp_path / "out").state_dict().items():
        # A near tie may fall the other way, as the norms are sums of floats.
        assert (found != expected[name]).sum() <= 4, name


def test_a_gguf_is_pruned_as_its_folder_is(tmp_path):
    folder = save_random(tmp_path / "model", "qwen3")
    run("convert", folder, "-o", tmp_path / "m.gguf")
    run(
        "prune",
        tmp_path / "m.gguf",
        "-o",
        tmp_path / "out",
        "--method",
        "wanda",
        "--text-only",
        "--text",
        save_text(tmp_path),
    )
    expected = prune_by_wanda(in_float32(folder), calibration_windows(folder, TEXT, 512), 0.5).state_dict()
    assert all(torch.equal(found, expected[name]) for name, found in in_float32(tmp_path / "out").state_dict().items())


def test_it_warns_when_evaluated_on_its_calibration_text(tmp_path):
    recipe, text = tmp_path / "wanda.json", save_text(tmp_path)
    report(
        "prune", SAMPLE, "--method", "wanda", "--pattern", "2:4", "--text", text, "--dry-run", "--save-recipe", recipe
    )
    assert json.loads(recipe.read_text())["steps"][0] == {
        "step": "prune",
        "method": "wanda",
        "pattern": "2:4",
        "text": str(text),
        "own_text": True,
    }
    copy = tmp_path / "copy.txt"
    copy.write_text(TEXT, encoding="utf-16")
    assert "flatters" in run("eval", SAMPLE, "--text", copy, "--recipe", recipe).stderr
    other = save_text(tmp_path, STORY[-500:], "other.txt")
    assert "flatters" not in run("eval", SAMPLE, "--text", other, "--recipe", recipe).stderr
    before = evaluate(SAMPLE, other, "--recipe", recipe)["edited"]
    text.write_text(STORY[-500:])
    assert evaluate(SAMPLE, other, "--recipe", recipe)["edited"] != before


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--method wanda --global", 2, "no global"),
        ("--method wanda --pattern 2:4 --amount 0.3", 2, "amount"),
        ("--method l1 --text x", 2, "calibration text"),
        ("--method wanda --context 1", 2, "too short"),
        ("--method wanda --text absent.txt", 1, "absent.txt"),
        ("--method wanda --only model.embed_tokens", 1, "within a model's layers"),
        ("--method wanda --amount 5000", 1, "Each output"),
    ],
)
def test_bad_settings_are_explained(options, status, words):
    assert words in run("prune", SAMPLE, "--dry-run", *options.split(), status=status).stderr
