"""What llama.cpp computes from an exported model, beside transformers."""

import json
import math
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from harness import SAMPLE, apply, edit_json, load_whole, report, run, small_decoder, tensors_of
from llama_harness import (
    EXACT,
    ODD_TEXT,
    SEARCHED,
    STORY,
    ids_by_llama,
    keys_of,
    save_random,
    scored_by_llama,
    stored,
)
from meta_harness import meta_tensors, save_ranks
from safetensors.torch import load_file, save_model
from tokenizers import Tokenizer
from transformers import AutoTokenizer


def scored_by_transformers(model, tokenizer, text, context):
    """The same perplexity, and the log-probabilities behind it."""
    ids = torch.tensor(tokenizer(text).input_ids)
    chunks = ids[: len(ids) // context * context].view(-1, context).clone()
    if tokenizer("").input_ids:
        chunks[:, 0] = ids[0]
    with torch.no_grad():
        scores = model.float()(chunks).logits[:, context // 2 : -1].log_softmax(-1)
    return math.exp(-scores.gather(2, chunks[:, context // 2 + 1 :, None]).mean()), scores.flatten(0, 1).numpy()


def saved_scores(path):
    """After a header and the tokens, each position has a scale, a minimum and 16 bits for each token."""
    context, tokens, chunks = np.fromfile(path, np.int32, 3, offset=8)
    row = np.dtype([("scale", "f4"), ("least", "f4"), ("codes", "u2", tokens + tokens % 2)])
    rows = np.fromfile(path, row, offset=20 + 4 * context * chunks)
    return rows["codes"][:, :tokens] * rows["scale"][:, None] + rows["least"][:, None]


def assert_computes_the_same(llama, folder, path, scratch):
    text, context = STORY[:1500], 256
    tokenizer = AutoTokenizer.from_pretrained(SAMPLE)
    expected, scores = scored_by_transformers(load_whole(folder), tokenizer, text, context)
    actual = scored_by_llama(llama, path, text, context, scratch, "--kl-divergence-base", scratch / "scores")
    assert actual == pytest.approx(expected, rel=0.01)
    # A random model's perplexity can be right by chance. llama.cpp saves only the likelier tokens exactly.
    errors = (saved_scores(scratch / "scores") - scores)[scores > -12]
    assert np.sqrt(np.mean(errors**2)) < 0.02


ORIGINAL = {"original_max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0} | ORIGINAL
MODELS = {
    "llama": {"rope_theta": 500.0, "rms_norm_eps": 1e-2},
    "llama with biases": {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True, "head_dim": 16},
    "mistral": {"kind": "mistral", "sliding_window": None},
    "qwen2": {"kind": "qwen2", "tie_word_embeddings": True},
    "qwen3": {"kind": "qwen3", "head_dim": 64},
    "gpt2": {"kind": "gpt2", "n_inner": 96},
    "gpt2 with a head": {"kind": "gpt2", "tie_word_embeddings": False},
    "linear": {"rope_scaling": {"rope_type": "linear", "factor": 4.0}},
    "yarn": {"kind": "qwen2", "rope_scaling": {"rope_type": "yarn", "factor": 4.0} | ORIGINAL},
    "yarn with a factor": {"rope_scaling": {"rope_type": "yarn", "factor": 4.0, "attention_factor": 0.8} | ORIGINAL},
    "llama3": {"rope_scaling": LLAMA3},
}


@pytest.mark.parametrize("name", MODELS)
def test_llama_cpp_computes_what_transformers_does(name, llama, tmp_path):
    folder = save_random(tmp_path / "in", **MODELS[name])
    run("quantize", folder, "-o", tmp_path / "out.gguf", "--type", "f16")
    assert_computes_the_same(llama, folder, tmp_path / "out.gguf", tmp_path)


@pytest.mark.parametrize("name", ["qwen2", "gpt2"])
def test_a_tie_that_is_stored_only_as_the_head(name, tmp_path):
    folder = save_random(tmp_path / "in", **MODELS[name])
    run("quantize", folder, "-o", tmp_path / "usual.gguf", "--type", "q4_0")
    save_model(load_whole(folder), tmp_path / "head.safetensors")
    assert "lm_head.weight" in load_file(shutil.move(tmp_path / "head.safetensors", folder / "model.safetensors"))
    run("quantize", folder, "-o", tmp_path / "head.gguf", "--type", "q4_0")
    assert stored(tmp_path / "head.gguf") == stored(tmp_path / "usual.gguf")


@pytest.mark.parametrize("name", ["llama", "linear", "yarn", "llama3"])
def test_the_older_spelling_of_rope_gives_the_same_file(name, tmp_path):
    folder = save_random(tmp_path / "in", **MODELS[name])
    run("convert", folder, "-o", tmp_path / "new.gguf")
    config = json.loads((folder / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config["rope_theta"] = rope.pop("rope_theta")
    rope["type"] = rope.pop("rope_type")
    config["rope_scaling"] = None if name == "llama" else rope
    (folder / "config.json").write_text(json.dumps(config))
    run("convert", folder, "-o", tmp_path / "old.gguf")
    assert (tmp_path / "old.gguf").read_bytes() == (tmp_path / "new.gguf").read_bytes()


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_steps_run_before_the_translation(kind, llama, tmp_path):
    folder = save_random(tmp_path / "in", kind)
    steps = [{"step": "drop_layers", "layers": "0"}, {"step": "narrow", "fraction": 0.5, "by_weights": True}]
    steps += [{"step": "prune", "method": "nm", "pattern": "2:4"}, {"step": "cast", "dtype": "f16"}]
    errors = {}
    for output in ("edited", "out.gguf"):
        document = json.loads(apply(folder, tmp_path / output, steps, "--json").stdout)
        errors[output] = sorted(tensor["rmse"] or 0 for tensor in document["tensors"])
    assert errors["out.gguf"] == pytest.approx(errors["edited"])
    assert_computes_the_same(llama, tmp_path / "edited", tmp_path / "out.gguf", tmp_path)


def test_a_packed_source_is_decoded(llama, tmp_path):
    run("quantize", save_random(tmp_path / "in", "gpt2"), "-o", tmp_path / "nf4", "--type", "nf4")
    run("convert", tmp_path / "nf4", "-o", tmp_path / "decoded", "--dtype", "f32")
    assert "adds to the error" in run("quantize", tmp_path / "nf4", "-o", tmp_path / "a.gguf", "--type", "f16").stderr
    assert_computes_the_same(llama, tmp_path / "decoded", tmp_path / "a.gguf", tmp_path)


def test_converting_edits_nothing_and_can_be_undone(folder, tmp_path):
    planned = report("convert", folder, "-o", tmp_path / "out.gguf", "--dry-run")
    assert not any(tensor["edited"] or tensor["rmse"] for tensor in tensors_of(planned).values())
    assert not run("convert", folder, "-o", folder / "out.gguf").stderr
    assert planned["bytes"] == (folder / "out.gguf").stat().st_size
    run("diff", SAMPLE, folder / "out.gguf")


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_quantizing_a_folder_is_quantizing_its_gguf(kind, tmp_path):
    run("convert", save_random(tmp_path / "in", kind), "-o", tmp_path / "in.gguf")
    for source in ("in", "in.gguf"):
        run("quantize", tmp_path / source, "-o", tmp_path / f"{source}-out.gguf", "--type", "q4_k_m")
    assert (tmp_path / "in-out.gguf").read_bytes() == (tmp_path / "in.gguf-out.gguf").read_bytes()


def test_other_names_for_the_same_weights_give_the_same_tensors(tmp_path):
    model = small_decoder()
    model.save_pretrained(tmp_path / "folder")
    save_ranks(tmp_path / "meta", meta_tensors(model), 2)
    gpt2 = load_whole(save_random(tmp_path / "gpt2", "gpt2"))
    gpt2.transformer.save_pretrained(tmp_path / "headless")
    for pair in [("folder", "meta"), ("gpt2", "headless")]:
        for name in pair:
            run("convert", tmp_path / name, "-o", tmp_path / f"{name}.gguf")
        assert stored(tmp_path / f"{pair[0]}.gguf") == stored(tmp_path / f"{pair[1]}.gguf")


def test_a_padded_vocabulary_gets_tokens(folder, llama, tmp_path):
    options = ["--vocab", "--multiple", 64]
    assert "cannot suppress" in run("pad", folder, "-o", tmp_path / "zero.gguf", *options, "--value", 0).stderr
    assert "cannot suppress" not in run("pad", folder, "-o", tmp_path / "out.gguf", *options).stderr
    run("pad", folder, "-o", tmp_path / "padded", *options)
    assert_computes_the_same(llama, tmp_path / "padded", tmp_path / "out.gguf", tmp_path)


def test_a_sliding_window_limits_the_context(tmp_path):
    folder = save_random(tmp_path / "in", "mistral", sliding_window=300)
    assert "sliding window" in run("convert", folder, "-o", tmp_path / "out.gguf").stderr
    assert keys_of(tmp_path / "out.gguf")["llama.context_length"][1] == 300


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "cohere"}, "architecture is 'cohere'"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "auto_map"),
        ({"hidden_act": "gelu"}, 'hidden_act to "gelu"'),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, '"dynamic"'),
        (
            {"model_type": "smollm3", "architectures": [], "rope_scaling": LLAMA3},
            'no "llama3" RoPE scaling for smollm3',
        ),
        ({"tie_word_embeddings": False}, "it has no lm_head.weight"),
        ({"num_hidden_layers": 3}, "no place for 'model.layers.3."),
        ({"num_key_value_heads": 4}, "its config calls for 128 × 128"),  # noqa: RUF001
    ],
)
def test_a_model_that_would_only_look_right_is_refused(changes, cause, folder, tmp_path):
    edit_json(folder / "config.json", **changes)
    assert cause in run("convert", folder, "-o", tmp_path / "out.gguf", status=1).stderr


# Real models


def test_a_real_model_has_its_tokens_and_perplexity(real_model, llama, tmp_path):
    path = tmp_path / "out.gguf"
    assert not run("quantize", real_model, "-o", path, "--type", "f16").stderr
    tokenizer = Tokenizer.from_file(str(Path(real_model) / "tokenizer.json"))
    text = ODD_TEXT + "<|endoftext|>" + STORY + Path(__file__).read_text()[:5000]
    assert ids_by_llama(llama, path, text) == tokenizer.encode(text).ids
    tokenizer = AutoTokenizer.from_pretrained(real_model)
    expected, _ = scored_by_transformers(load_whole(real_model), tokenizer, STORY[:1400], 128)
    assert scored_by_llama(llama, path, STORY[:1400], 128, tmp_path) == pytest.approx(expected, rel=0.01)
    keys = report("inspect", path, "--metadata")["metadata"]
    assert keys.get("tokenizer.chat_template") == tokenizer.chat_template
    assert keys["tokenizer.ggml.eos_token_id"] == tokenizer.eos_token_id


@pytest.fixture(scope="module")
def distilgpt2(download, llama, tmp_path_factory):
    """Its GGUF, its perplexity, and a GGUF of one layer with the start of its embedding."""
    scratch, folder = tmp_path_factory.mktemp("distilgpt2"), download("distilbert/distilgpt2")
    run("convert", folder, "-o", scratch / "whole.gguf")
    perplexity = scored_by_llama(llama, scratch / "whole.gguf", STORY[:700], 64, scratch)
    whole = load_whole(folder)
    whole.resize_token_embeddings(1024)
    whole.transformer.h = whole.transformer.h[2:3]
    whole.config.n_layer = 1
    whole.save_pretrained(scratch / "part")
    run("convert", scratch / "part", "-o", scratch / "part.gguf")
    yield scratch / "whole.gguf", perplexity, scratch / "part.gguf"
    shutil.rmtree(scratch)


@pytest.mark.parametrize("kind", EXACT + SEARCHED)
def test_every_type_of_a_real_model(kind, distilgpt2, llama, tmp_path):
    whole, perplexity, part = distilgpt2
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    run("quantize", whole, "-o", ours, "--type", kind)
    allowed = {"q2": 2.5, "q3": 1.5}.get(kind[:2], 1.2)
    assert 0.9 < scored_by_llama(llama, ours, STORY[:700], 64, tmp_path) / perplexity < allowed

    previewed = tensors_of(report("quantize", part, "-o", ours, "--type", kind, "--force"))
    llama("quantize", part, theirs, kind)
    original, actual, expected = (
        {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors} for path in (part, ours, theirs)
    )
    for name, tensor in expected.items():
        assert actual[name].tensor_type == tensor.tensor_type, name
        errors = [gguf.dequantize(each.data, each.tensor_type) - original[name].data for each in (actual[name], tensor)]
        ours_rmse, their_rmse = (np.sqrt(np.mean(np.square(error), dtype=np.float64)) for error in errors)
        assert ours_rmse <= 1.002 * their_rmse, name
        assert previewed[name]["rmse"] == pytest.approx(ours_rmse, rel=1e-4), name
        if tensor.tensor_type.name.lower() in EXACT:
            assert actual[name].data.tobytes() == tensor.data.tobytes(), name
    ours.unlink()
