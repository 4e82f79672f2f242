"""Each translated family, and each setting that changes what it computes, as a GGUF and back."""

import gguf
import numpy as np
import pytest
import torch
from eval_harness import TEXT, assert_scores, evaluate, save_text, windows_of
from families import FULL, GEMMA4, IDS, SLIDING, load_exactly
from gguf_harness import rewrite
from harness import SAMPLE, apply, needs_engine, report, run, save_recipe, tensors_of
from llama_harness import keys_of, types_of
from test_eval_families import SETTINGS, SHORT, YARN, save_runnable
from transformers import AutoModelForCausalLM

CONTEXT = 64
UNWINDOWED = {"use_sliding_window": False}
ALL_SPARSE = {"decoder_sparse_step": 1, "norm_topk_prob": True}
LONG = {"original_max_position_embeddings": 4096}
CHUNKS = {"attention_chunk_size": 8192}
PUBLISHED_YARN = {"head_dim": 64}
LLAMA3 = {"rope_type": "llama3", "factor": 16.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
# What SETTINGS needs besides for llama.cpp to follow it over the whole context.
CHANGES = {
    **{name: {"sliding_window": None} for name in ("mistral", "mixtral", "ministral3", "mistral3", "phi3")},
    **dict.fromkeys(("qwen2", "qwen3", "smollm3"), UNWINDOWED),
    **dict.fromkeys(("llama4", "llama4_text"), CHUNKS),
    "mamba2": {"state_size": 16},
    "gpt_oss": PUBLISHED_YARN,
    "growing queries": {"sliding_window": None},
    "longrope, long": {"sliding_window": None},
    "longrope, short": {"original_max_position_embeddings": 256},
    "no attention bias": UNWINDOWED | {"mlp_only_layers": []},
    "qwen2_moe": UNWINDOWED | {"mlp_only_layers": []},
    "qwen3_moe": ALL_SPARSE,
    "normalized routing": ALL_SPARSE | UNWINDOWED,
    "no query latent": {"attention_bias": False},
    "temperature": CHUNKS | {"floor_scale": 100},
}
MORE = {
    "yarn with another ramp": ("llama", {"rope_parameters": YARN | {"beta_fast": 2, "truncate": False, "mscale": 2}}),
    "llama3 without a ramp": ("llama4_text", CHUNKS | {"rope_parameters": LLAMA3 | {"high_freq_factor": 1.0} | SHORT}),
    "llama3 of any context": ("granite", {"rope_parameters": LLAMA3 | SHORT, "mlp_bias": True}),
    "yarn's betas": (
        "ministral3",
        {"sliding_window": None}
        | {"rope_parameters": YARN | {"beta_fast": 2, "mscale": 2, "mscale_all_dim": 0.5, "llama_4_scaling_beta": 0.1}},
    ),
    "latent yarn without mscale": ("deepseek_v3", {"rope_parameters": YARN, "topk_group": 2}),
    "latent linear": ("deepseek_v3", {"rope_parameters": {"rope_type": "linear", "factor": 8.0}}),
    "yarn where full": ("olmo3", {"rope_parameters": {FULL: YARN, SLIDING: {"rope_type": "default"}}}),
    "scores by layer": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    "unscaled scores": ("gpt2", {"scale_attn_weights": False, "n_layer": 1}),
    "gemma2 at its largest": ("gemma2", {"num_hidden_layers": 46, "query_pre_attn_scalar": 24}),
    "another pattern": ("gemma3_text", {"layer_types": [SLIDING, SLIDING, FULL] * 2, "num_hidden_layers": 6}),
    "a head that llama.cpp needs": ("olmo2", {"tie_word_embeddings": True}),
    "a bias that llama.cpp needs": ("mamba2", {"use_conv_bias": False, "state_size": 16, "n_groups": 2}),
    "a key head for all": ("qwen3_5_text", {"linear_num_key_heads": 1, "full_attention_interval": 2}),
    "128 experts": ("llama4_text", CHUNKS | {"num_local_experts": 128, "intermediate_size": 8, "use_qk_norm": False}),
    "all heads' keys": ("falcon", {"multi_query": False}),
}
# The settings of these are named in the refusal.
REFUSED = {
    "dynamic rope past its context": '"dynamic"',
    "clamped swiglu": "swiglu_alpha",
    "no head norms": "use_qk_norm",
    "one key head": "linear_value_head_dim",
    "state groups": "time_step_limit",
    "falcon rw": "alibi",
}
REFUSALS = {
    name: (SETTINGS[name][0], SETTINGS[name][1] | CHANGES.get(SETTINGS[name][0], {}), named)
    for name, named in REFUSED.items()
} | {
    "an odd state": ("mamba2", {}, "state_size"),
    "dense layers": ("qwen3_moe", {"norm_topk_prob": True}, "decoder_sparse_step"),
    "plain routing": ("qwen3_moe", {"decoder_sparse_step": 1}, "norm_topk_prob"),
    "normalized routing": ("qwen2_moe", {"norm_topk_prob": True, "mlp_only_layers": []}, "norm_topk_prob"),
    "a bias": ("deepseek_v3", {"attention_bias": True}, "attention_bias"),
    "a projection's bias": ("mamba2", {"use_bias": True, "state_size": 16}, "use_bias"),
    "a narrow mixer": ("mamba2", {"expand": 1, "num_heads": 4}, "expand"),
    "no cap": ("gemma2", {"attn_logit_softcapping": None}, "attn_logit_softcapping"),
    "no tie": ("gemma2", {"tie_word_embeddings": False}, "tie_word_embeddings"),
    "no pattern": ("gemma2", {"layer_types": [SLIDING, FULL, FULL, SLIDING]}, "layer_types"),
    "another shared cache": ("gemma4_text", GEMMA4 | {"num_kv_shared_layers": 3}, "num_kv_shared_layers"),
    "unrotated layers": ("smollm3", {"no_rope_layer_interval": 2}, "no_rope_layer"),
    "a short ramp": (
        "gpt_oss",
        {"rope_parameters": YARN | {"truncate": False, "original_max_position_embeddings": 64}},
        "truncate",
    ),
    "another ramp": ("qwen3", {"rope_parameters": YARN | LONG | {"beta_fast": 2}}, "beta_fast"),
    "layers in turn": ("falcon", {"parallel_attn": False}, "parallel_attn"),
}
TRANSLATED = {
    name: (family, settings | CHANGES.get(name, {}))
    for name, (family, settings) in SETTINGS.items()
    if name not in REFUSED
} | MORE


def scores_by_llama(llama, path, scratch):
    """Its windows of tokens, and its log-probabilities in the second half of each."""
    saved = scratch / "scores"
    options = ["-c", CONTEXT, "-b", CONTEXT, "-t", 1, "-ctk", "f32", "-ctv", "f32", "-fa", "off", "--chunks", 2]
    llama("perplexity", "-m", path, "-f", save_text(scratch), "--kl-divergence-base", saved, "--no-warmup", *options)
    _, size, windows = np.fromfile(saved, "<i4", 3, offset=8)
    ids = np.fromfile(saved, "<i4", windows * CONTEXT, offset=20)
    rows = np.fromfile(saved, [("step", "<f4"), ("floor", "<f4"), ("codes", "<u2", size)], offset=20 + ids.nbytes)
    scores = rows["codes"] * rows["step"][:, None] + rows["floor"][:, None]
    ids[::CONTEXT] = ids[0]  # It starts each window with the first token, and saves the text's own.
    return torch.tensor(ids).long().view(-1, CONTEXT), torch.tensor(scores)


@torch.no_grad()
def scores_of(model, ids):
    return model(input_ids=ids, use_cache=False).logits.log_softmax(-1)


def loaded_from(path, folder):
    run("convert", path, "-o", folder)
    model, info = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager", output_loading_info=True)
    assert not any(info[kind] for kind in ("missing_keys", "unexpected_keys", "mismatched_keys")), info
    return model


def without_tokenizer(folder, path):
    (folder / "tokenizer.json").unlink()
    run("convert", folder, "-o", path)
    return path


@needs_engine
@pytest.mark.parametrize("name", TRANSLATED)
def test_llama_cpp_the_engine_and_the_way_back_agree_with_transformers(name, llama, tmp_path):
    family, settings = TRANSLATED[name]
    folder, path = tmp_path / "model", tmp_path / "model.gguf"
    model = save_runnable(folder, family, **settings)
    run("convert", folder, "-o", path)
    windows, actual = scores_by_llama(llama, path, tmp_path)
    expected = scores_of(model, windows)[:, CONTEXT // 2 : -1].flatten(0, 1)
    # A near tie in a router may move a few positions.
    assert (actual - expected).square().mean(-1).sqrt().quantile(0.9) < 0.01

    returned = loaded_from(without_tokenizer(folder, tmp_path / "plain.gguf"), tmp_path / "back")
    tolerance = 0.02 if family == "gpt_oss" else 2e-4
    assert (scores_of(returned, windows) - scores_of(model, windows)).abs().mean() < tolerance
    found = evaluate(path, save_text(tmp_path), "--per-token", context=CONTEXT)
    assert_scores(found, returned, windows_of(SAMPLE, TEXT, CONTEXT))


@pytest.mark.parametrize("name", REFUSALS)
def test_what_llama_cpp_would_not_follow_is_refused_by_name(name, tmp_path):
    family, settings, named = REFUSALS[name]
    save_runnable(tmp_path / "model", family, **settings)
    assert named in run("convert", tmp_path / "model", "-o", tmp_path / "out.gguf", status=1).stderr
    assert not (tmp_path / "out.gguf").exists()


@pytest.mark.parametrize(
    ("settings", "named", "context"),
    [({"attention_chunk_size": 40}, "attention_chunk_size", 40), (CHUNKS | {"floor_scale": 50}, "floor_scale", 49)],
)
def test_the_context_ends_where_llama_cpp_would_differ(settings, named, context, tmp_path):
    save_runnable(tmp_path / "model", "llama4_text", **settings)
    assert named in run("convert", tmp_path / "model", "-o", tmp_path / "out.gguf").stderr
    assert keys_of(tmp_path / "out.gguf")["llama4.context_length"][1] == context


def fuse_experts(keys, tensors):
    for name in [name for name in tensors if "ffn_gate_exps" in name]:
        parts = [tensors.pop(name), tensors.pop(name.replace("gate", "up"))]
        tensors[name.replace("gate", "gate_up")] = np.concatenate(parts, 1)


def join_latent_matrices(keys, tensors):
    for name in [name for name in tensors if "attn_k_b" in name]:
        parts = [tensors.pop(name).swapaxes(1, 2), tensors.pop(name.replace("_k_", "_v_"))]
        tensors[name.replace("_k_", "_kv_")] = np.concatenate(parts, 1).reshape(-1, 48)
    keys["attention.head_count_kv"] = keys["attention.head_count"]
    for kind in ("key", "value"):
        keys[f"attention.{kind}_length"] = keys.pop(f"attention.{kind}_length_mla")


def add_draft_layer(keys, tensors):
    keys |= {"block_count": 6, "nextn_predict_layers": 1}
    tensors["blk.5.nextn.enorm.weight"] = tensors["blk.5.attn_norm.weight"] = np.ones(64, np.float32)


def keep_shared_keys(keys, tensors):
    tensors["blk.5.attn_k.weight"] = tensors["blk.3.attn_k.weight"]


@needs_engine
@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("deepseek_v3", fuse_experts),
        ("deepseek_v3", join_latent_matrices),
        ("qwen3_5_text", add_draft_layer),
        ("gemma4_text", keep_shared_keys),
    ],
)
def test_the_layouts_of_other_writers_mean_the_same(family, change, tmp_path):
    model = save_runnable(tmp_path / "model", family)
    run("convert", tmp_path / "model", "-o", tmp_path / "ours.gguf")
    path = rewrite(tmp_path / "ours.gguf", tmp_path / "theirs.gguf", change)
    assert (scores_of(loaded_from(path, tmp_path / "back"), IDS) - scores_of(model, IDS)).abs().max() < 1e-3
    assert_scores(evaluate(path, save_text(tmp_path), "--per-token"), model, windows_of(SAMPLE, TEXT, 48))


@pytest.mark.parametrize(
    ("family", "keys", "named"),
    [
        ("deepseek_v3", {"expert_gating_func": 1}, "expert_gating_func"),
        ("granitemoe", {"rope.scaling.finetuned": False}, "rope.scaling.finetuned"),
        ("granitemoe", {"expert_shared_feed_forward_length": 8}, "expert_shared_feed_forward_length"),
        ("gemma4_text", {"attention.value_length_swa": 8}, "value_length_swa"),
        ("mamba2", {"block_count": 2**31 - 1}, "do not fit together"),
    ],
)
def test_a_gguf_that_transformers_would_not_follow_is_refused(family, keys, named, tmp_path):
    save_runnable(tmp_path / "model", family, **TRANSLATED[family][1])
    run("convert", tmp_path / "model", "-o", tmp_path / "ours.gguf")
    path = rewrite(tmp_path / "ours.gguf", tmp_path / "other.gguf", lambda own, tensors: own.update(keys))
    assert named in run("convert", path, "-o", tmp_path / "back", status=1).stderr


@pytest.mark.parametrize("family", ["mixtral", "granitemoe", "gpt_oss", "deepseek_v3", "qwen3_5_moe_text"])
def test_a_gguf_has_the_parts_and_counts_of_its_folder(family, tmp_path):
    save_runnable(tmp_path / "model", family, **TRANSLATED[family][1])
    written = report("convert", tmp_path / "model", "-o", tmp_path / "out.gguf")
    assert not any(tensor["edited"] for tensor in tensors_of(written).values())
    ours, theirs = (report("inspect", tmp_path / name) for name in ("out.gguf", "model"))
    assert not any(tensor["part_inferred"] or tensor["role"] == "other" for tensor in ours["tensors"])
    for count in ("total", "active"):
        assert ours["parameters"][count] == theirs["parameters"][count]
    ours, theirs = (report("plan", tmp_path / name, "--cache-type", "f32") for name in ("out.gguf", "model"))
    # The small state of a convolution has the type that the model computes in.
    assert ours["cache"]["bytes"] == pytest.approx(theirs["cache"]["bytes"], rel=1e-3)


@needs_engine
@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_a_recipe_for_gguf_scores_as_its_export(family, tmp_path):
    folder, text = tmp_path / "model", save_text(tmp_path)
    save_runnable(folder, family, **TRANSLATED[family][1])
    steps = [{"step": "quantize", "type": "q4_0", "skip": ["*.w2", "*.experts.down_proj"]}]
    apply(folder, tmp_path / "out.gguf", steps)
    types = types_of(tmp_path / "out.gguf")
    assert [types[f"blk.1.ffn_{name}_exps.weight"] for name in ("up", "down")] == ["q4_0", "f32"]
    found = evaluate(folder, text, "--recipe", save_recipe(tmp_path, *steps))
    assert found["edited"]["perplexity"] == pytest.approx(evaluate(tmp_path / "out.gguf", text)["perplexity"], rel=1e-5)


def test_stacks_longer_than_a_band_are_transposed_whole(tmp_path):
    model = save_runnable(tmp_path / "model", "gpt_oss", num_hidden_layers=1, intermediate_size=3000, head_dim=64)
    run("convert", tmp_path / "model", "-o", tmp_path / "out.gguf")
    stack = model.model.layers[0].mlp.experts.gate_up_proj.detach()
    up = next(
        each for each in gguf.GGUFReader(tmp_path / "out.gguf").tensors if each.name == "blk.0.ffn_up_exps.weight"
    )
    assert np.array_equal(up.data, stack[..., 1::2].mT)
    run("convert", tmp_path / "out.gguf", "-o", tmp_path / "back")
    assert torch.equal(load_exactly("gpt_oss", tmp_path / "back").model.layers[0].mlp.experts.gate_up_proj, stack)
