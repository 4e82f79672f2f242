"""Importance matrices and error feedback from the model's own runs, judged by llama.cpp and transformers."""

import json
import signal
import subprocess
import time

import gguf
import numpy as np
import pytest
import torch
from eval_harness import TEXT, evaluate, in_float32, log_probabilities, save_text, windows_of
from harness import PROGRAM, SAMPLE, needs_engine, report, run
from llama_harness import STORY, save_random
from safetensors import safe_open
from test_eval_families import save_runnable
from transformers import AutoModelForCausalLM, CompressedTensorsConfig

pytestmark = needs_engine

HELD_OUT = STORY[-700:]


def tensors_of(path):
    return {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(path).tensors}


def divergence(original, edited, windows):
    p, q = (log_probabilities(model, windows)[0] for model in (original, edited))
    return (p.exp() * (p - q)).sum(1).mean().item()


def test_the_matrix_is_llama_imatrixs_and_llama_quantize_takes_it(tmp_path, llama):
    model, ours, theirs = tmp_path / "m.gguf", tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    run("convert", SAMPLE, "-o", model, "--dtype", "f32")
    text = save_text(tmp_path, STORY[:1500].rstrip())
    tokens = len(windows_of(SAMPLE, text.read_text(), 1))
    context = tokens // next(count for count in range(2, tokens) if tokens % count == 0)
    written = report("calibrate", SAMPLE, "--text", text, "--context", context, "-o", ours)
    options = ["-c", context, "-b", context, "-ctk", "f32", "-ctv", "f32", "-fa", "off", "--no-ppl", "--no-escape"]
    llama("imatrix", "-m", model, "-f", text, "-o", theirs, "-t", 1, *options)
    found, expected = tensors_of(ours), tensors_of(theirs)
    assert found.keys() == expected.keys()
    assert written["tokens"] == tokens
    for name, values in expected.items():
        np.testing.assert_allclose(found[name].ravel(), values.ravel(), rtol=2e-3, err_msg=name)
    assert str(tmp_path).encode() not in ours.read_bytes()
    llama("quantize", "--imatrix", ours, model, tmp_path / "q.gguf", "q4_0")


def test_importance_from_a_text_is_that_of_its_matrix(tmp_path):
    text = save_text(tmp_path)
    run("calibrate", SAMPLE, "--text", text, "-o", tmp_path / "i.gguf")
    run("quantize", SAMPLE, "-o", tmp_path / "a.gguf", "--type", "q4_0", "--imatrix", tmp_path / "i.gguf")
    options = ["--method", "importance", "--text", text, "--text-only"]
    run("quantize", SAMPLE, "-o", tmp_path / "b.gguf", "--type", "q4_0", *options)
    np.testing.assert_equal(tensors_of(tmp_path / "a.gguf"), tensors_of(tmp_path / "b.gguf"))


@pytest.mark.parametrize("kind", ["nf4", "w4a16", "q4_0"])
def test_feedback_on_the_models_own_text_does_less_harm_on_another(tmp_path, kind):
    windows, harm = windows_of(SAMPLE, HELD_OUT, 64), {}
    for method in ("nearest", "feedback"):
        output = tmp_path / (method + (".gguf" if kind == "q4_0" else ""))
        written = report("quantize", SAMPLE, "-o", output, "--type", kind, "--method", method)
        assert written["output"]["measured"] == (method == "feedback")
        options = {"quantization_config": CompressedTensorsConfig(dequantize=True)} if kind == "w4a16" else {}
        options |= {"gguf_file": output.name} if kind == "q4_0" else {}
        loaded = AutoModelForCausalLM.from_pretrained(
            tmp_path if kind == "q4_0" else output, dtype=torch.float32, **options
        )
        harm[method] = divergence(in_float32(SAMPLE), loaded, windows)
    assert harm["feedback"] < 0.75 * harm["nearest"]


@pytest.mark.parametrize("family", ["gemma4_text", "mixtral", "deepseek_v3", "qwen3_5_text", "mamba2", "gpt2"])
def test_feedback_helps_each_kind_of_block(tmp_path, family):
    folder, text = tmp_path / "model", save_text(tmp_path, HELD_OUT)
    ranks = {"kv_lora_rank": 64, "q_lora_rank": 64} if family == "deepseek_v3" else {}
    # A short context makes the model's own text short.
    save_runnable(folder, family, max_position_embeddings=48, **ranks)
    kind = "w4a16" if family in ("mixtral", "deepseek_v3") else "nf4"
    harm = {}
    for method in ("nearest", "feedback"):
        run("quantize", folder, "-o", tmp_path / method, "--type", kind, "--method", method, "--no-measure")
        harm[method] = evaluate(folder, text, "--against", tmp_path / method)["edited"]["kl"]
    assert harm["feedback"] < harm["nearest"]


def test_an_expert_that_no_token_reaches_is_not_harmed(tmp_path):
    folder = tmp_path / "model"
    model = save_runnable(folder, "deepseek_v3", kv_lora_rank=64, q_lora_rank=64, n_group=1)
    model.model.layers[3].mlp.gate.e_score_correction_bias[0] = -100
    model.save_pretrained(folder)
    errors = {}
    for method, options in (("nearest", []), ("feedback", ["--text", save_text(tmp_path, TEXT[:80]), "--text-only"])):
        tensors = report("quantize", folder, "--dry-run", "--type", "w4a16", "--method", method, *options)["tensors"]
        errors[method] = [each["rmse"] for each in tensors if "layers.3.mlp.experts.0." in each["name"]]
    assert len(errors["feedback"]) == 3
    # The last matrix also moves to make up for the other two.
    assert sum(errors["feedback"]) < 1.15 * sum(errors["nearest"])


def test_pruned_weights_stay_zero_and_the_preview_is_the_export(tmp_path):
    recipe, text = tmp_path / "r.json", save_text(tmp_path)
    run("prune", SAMPLE, "--dry-run", "--method", "l1", "--amount", "0.5", "--save-recipe", recipe)
    stored = json.loads(recipe.read_text())
    stored["steps"].append({"step": "quantize", "type": "q4_0", "text": str(text)})
    recipe.write_text(json.dumps(stored))
    written = report("apply", SAMPLE, "--recipe", recipe, "-o", tmp_path / "m.gguf")
    assert all(each["zeros"] >= np.prod(each["shape"]) / 2 for each in written["tensors"] if "ffn_up" in each["name"])
    other = save_text(tmp_path, HELD_OUT, "other.txt")
    previewed = evaluate(SAMPLE, other, "--recipe", recipe)["edited"]
    assert previewed == evaluate(SAMPLE, other, "--against", tmp_path / "m.gguf")["edited"]


def test_it_repeats_and_records_a_hash_but_no_text(tmp_path, monkeypatch):
    text = save_text(tmp_path, name="private-notes.txt")
    files, model = [], save_random(tmp_path / "model", max_position_embeddings=32)
    for number, options in enumerate([[], [], ["--text-only"]]):
        monkeypatch.setenv("WEIGHTSCOPE_CACHE", str(tmp_path / f"cache{number}"))
        run("quantize", model, "-o", tmp_path / str(number), "--type", "w4a16", "--text", text, *options)
        files.append(tmp_path / str(number) / "model.safetensors")
    assert files[0].read_bytes() == files[1].read_bytes() != files[2].read_bytes()
    blended, alone = (safe_open(path, "pt").metadata() for path in files[1:])
    assert blended["weightscope.calibration.method"] == "feedback"
    assert blended["weightscope.calibration.hash"] != alone["weightscope.calibration.hash"]
    for path in (tmp_path / "0").iterdir():
        assert b"private-notes" not in path.read_bytes()
        assert TEXT[:40].encode() not in path.read_bytes()


def test_a_stopped_job_resumes_and_a_damaged_entry_is_made_again(tmp_path, calibration_cache, monkeypatch):
    folder = save_random(tmp_path / "model", num_hidden_layers=8)
    command = ["quantize", folder, "--type", "q4_0", "--text", save_text(tmp_path, STORY * 3), "--text-only"]
    with subprocess.Popen([PROGRAM, *command, "-o", tmp_path / "m.gguf"], stdout=subprocess.DEVNULL) as process:
        while len(list(calibration_cache.glob("*/*.calibration"))) < 4 and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(signal.SIGINT)
    assert not (tmp_path / "m.gguf").exists()
    damaged, *kept = calibration_cache.glob("*/*.calibration")
    damaged.write_bytes(b"\0" * 20 + damaged.read_bytes()[20:])
    times = [path.stat().st_mtime_ns for path in kept]
    run(*command, "-o", tmp_path / "m.gguf")
    assert times == [path.stat().st_mtime_ns for path in kept]
    monkeypatch.setenv("WEIGHTSCOPE_CACHE", str(tmp_path / "empty"))
    run(*command, "-o", tmp_path / "whole.gguf")
    assert (tmp_path / "m.gguf").read_bytes() == (tmp_path / "whole.gguf").read_bytes()


def test_the_cache_keeps_to_its_limit_and_may_be_unwritable(tmp_path, calibration_cache, monkeypatch):
    command = ["quantize", SAMPLE, "--type", "q4_0", "--text", save_text(tmp_path), "--text-only"]
    (calibration_cache / "notes.txt").write_text("not an entry")
    monkeypatch.setenv("WEIGHTSCOPE_CACHE_SIZE", "150kB")
    run(*command, "-o", tmp_path / "a.gguf")
    assert 0 < sum(path.stat().st_size for path in calibration_cache.glob("*/*.calibration")) <= 150_000
    monkeypatch.setenv("WEIGHTSCOPE_CACHE", str(calibration_cache / "notes.txt"))
    assert "will not resume" in run(*command, "-o", tmp_path / "b.gguf").stderr
    assert (calibration_cache / "notes.txt").read_text() == "not an entry"
    assert (tmp_path / "a.gguf").read_bytes() == (tmp_path / "b.gguf").read_bytes()


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("quantize --dry-run --type q4_0 --text-only", 2, "no text"),
        ("quantize --dry-run --type q4_0 --method nearest --text a.txt", 2, "runs no text"),
        ("quantize --dry-run --type q4_0 --text absent.txt", 1, "absent.txt"),
        ("calibrate -o matrix.dat", 2, ".gguf"),
    ],
)
def test_bad_settings_are_explained(command, status, words):
    verb, *options = command.split()
    assert words in run(verb, SAMPLE, *options, status=status).stderr


def test_a_tied_embedding_is_not_bent_to_make_up_for_the_layers(tmp_path):
    options = [SAMPLE, "--dry-run", "--type", "q4_0", "--tensor-type", "token_embd=q8_0"]
    calibrated = ["--text", save_text(tmp_path, STORY), "--text-only"]
    nearest, feedback = (
        next(each["rmse"] for each in report("quantize", *options, *more)["tensors"] if "token_embd" in each["name"])
        for more in ([], calibrated)
    )
    assert feedback < 2 * nearest
