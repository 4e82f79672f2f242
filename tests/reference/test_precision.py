"""The 16-bit precisions, several threads on a long text, and the states that are kept between evaluations."""

import json
import math
from pathlib import Path

import pytest
import torch
from eval_harness import assert_scores, evaluate, in_float32, log_probabilities, save_text, windows_of
from harness import SAMPLE, needs_engine, report, run, save_recipe
from llama_harness import STORY
from test_eval_families import RUN, save_runnable

pytestmark = needs_engine

FLAGS = Path("/proc/cpuinfo").read_text().split()
needs_int16 = pytest.mark.skipif("avx2" not in FLAGS, reason="int16 products need AVX2")
PRECISIONS = ["bf16", pytest.param("int16", marks=needs_int16)]
LAST_LAYER = {"step": "prune", "method": "l1", "fraction": 0.3, "only": ["*.layers.3.*"]}


def losses_in(result):
    return torch.tensor([token["loss"] for token in result["per_token"] if "loss" in token], dtype=torch.double)


def losses_of(model, windows):
    expected, targets = log_probabilities(model, windows)
    return -expected.gather(1, targets[:, None])[:, 0]


@pytest.mark.parametrize("family", RUN)
def test_threads_that_each_take_a_part_score_as_transformers_does(tmp_path, family):
    model = save_runnable(tmp_path / "model", family)
    text = save_text(tmp_path, STORY * 3)
    found = evaluate(tmp_path / "model", text, "--per-token", "--threads", 2, context=64)
    assert found["tokens"] > 4 * 512, "too few to share out"
    assert_scores(found, model, windows_of(tmp_path / "model", STORY * 3, 64))


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_oss", "gemma3_text", "deepseek_v3", "qwen3_5_text"])
def test_16_bits_are_no_less_exact_than_transformers_in_bfloat16(tmp_path, monkeypatch, family, precision):
    monkeypatch.setenv("WEIGHTSCOPE_DTYPE", precision)
    model = save_runnable(tmp_path / "model", family)
    found = evaluate(tmp_path / "model", save_text(tmp_path, STORY), "--per-token", "--dtype", "fastest")
    assert found["dtype"] == precision
    windows = windows_of(tmp_path / "model", STORY, 48)
    exact = losses_of(model, windows)
    theirs = (losses_of(model.bfloat16(), windows) - exact).abs().median()
    assert 1e-5 < (losses_in(found) - exact).abs().median() < theirs


@needs_int16
def test_int16_keeps_a_real_models_perplexity(tmp_path, real_model):
    """Real states have features that are thousands of times the others."""
    found = evaluate(real_model, save_text(tmp_path, STORY), "--per-token", "--dtype", "int16", context=256)
    exact = losses_of(in_float32(real_model), windows_of(real_model, STORY, 256))
    assert (losses_in(found) - exact).abs().mean() < 0.01
    assert found["perplexity"] == pytest.approx(math.exp(exact.mean()), rel=2e-3)


def test_a_processor_without_bfloat16_takes_float32():
    done = run("eval", SAMPLE, "--dtype", "bf16", "--json")
    has_it = "avx512_bf16" in FLAGS
    assert json.loads(done.stdout)["dtype"] == ("bf16" if has_it else "f32")
    assert ("no instructions for bf16" in done.stderr) != has_it
    assert "use one of f32, bf16" in run("eval", SAMPLE, "--dtype", "f8", status=2).stderr


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("edit", ["quantize --type w4a16 --block-size 64", "prune --method mlp --amount 0.25"])
def test_calibrating_in_16_bits_costs_no_quality(tmp_path, monkeypatch, edit, precision):
    command, *options = edit.split()
    text, divergences = save_text(tmp_path, STORY), []
    for each in ("f32", precision):
        monkeypatch.setenv("WEIGHTSCOPE_DTYPE", each)
        monkeypatch.setenv("WEIGHTSCOPE_CACHE", str(tmp_path / f"cache-{each}"))
        run(command, SAMPLE, "-o", tmp_path / each, *options, "--text", text, "--text-only", "--no-measure")
        divergences.append(report("eval", SAMPLE, "--against", tmp_path / each, "--text", text)["edited"]["kl"])
    assert divergences[0] != divergences[1]
    assert divergences[1] < 1.15 * divergences[0]


def test_a_second_evaluation_runs_only_the_layers_that_changed(tmp_path, calibration_cache, monkeypatch):
    def scored(*steps):
        result = evaluate(SAMPLE, save_text(tmp_path), "--per-token", "--recipe", save_recipe(tmp_path, *steps))
        return result["per_token"], len(list(calibration_cache.rglob("*.states")))

    first = {"step": "prune", "method": "l1", "fraction": 0.1}
    assert scored(first)[1] == 8, "four layers on each side"
    again, entries = scored(first, LAST_LAYER)
    assert entries == 9
    monkeypatch.setenv("WEIGHTSCOPE_CACHE", str(tmp_path / "empty"))
    assert again == scored(first, LAST_LAYER)[0]


@pytest.mark.parametrize(
    "step",
    [
        {"step": "prune", "method": "sparsegpt", "fraction": 0.5},
        {"step": "quantize", "type": "q4_0", "method": "feedback"},
    ],
)
def test_a_calibrated_side_keeps_no_states(tmp_path, calibration_cache, step):
    """They could outlast the calibration, which on another device gives other weights."""
    text = save_text(tmp_path)
    recipe = save_recipe(tmp_path, step)
    evaluate(SAMPLE, text, "--recipe", recipe)
    assert len(list(calibration_cache.rglob("*.states"))) == 4, "only the original's"


def test_kept_states_serve_no_other_text_context_or_config(tmp_path, folder):
    def perplexities(text, context):
        alone = evaluate(folder, text, context=context)["perplexity"]
        assert (
            evaluate(folder, text, "--recipe", save_recipe(tmp_path, LAST_LAYER), context=context)["perplexity"]
            == alone
        )
        return alone

    text, other = save_text(tmp_path), save_text(tmp_path, STORY[1:601], "other.txt")
    found = [perplexities(text, 48), perplexities(other, 48), perplexities(text, 32)]
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"rms_norm_eps": 0.01}))
    assert len({*found, perplexities(text, 48)}) == 4
