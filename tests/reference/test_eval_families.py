"""Each family that the engine runs, and each setting that changes what it computes, judged by transformers."""

import copy
import json
import shutil

import pytest
import torch
from eval_harness import TEXT, assert_scores, evaluate, save_text, windows_of
from families import FAMILIES, FULL, GEMMA4, GEMMA4_EXPERTS, SLIDING, descriptions, load_exactly, tiny_model
from harness import SAMPLE, edit_json, needs_engine, report, run, save_recipe
from llama_harness import STORY

pytestmark = needs_engine

RUN = [
    name
    for name, facts in descriptions().items()
    if facts.get("engine") and name in FAMILIES and FAMILIES[name][0] in ("CausalLM", "ImageTextToText")
]
SHORT = {"original_max_position_embeddings": 16}
YARN = {"rope_type": "yarn", "factor": 4.0} | SHORT
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1, 1.5, 2, 3], "long_factor": [2, 3, 5, 8]}
PHI3 = {"partial_rotary_factor": 0.5, "rope_parameters": LONG_ROPE}
LINEAR_WHERE_FULL = {FULL: {"rope_type": "linear", "factor": 8.0}, SLIDING: {"rope_type": "default", "rope_theta": 50}}
GRANITE = {"embedding_multiplier": 6, "residual_multiplier": 0.5, "attention_multiplier": 0.3, "logits_scaling": 2}
SETTINGS = {name: (name, {}) for name in RUN} | {
    "dynamic rope past its context": (
        "llama",
        {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}, "max_position_embeddings": 4},
    ),
    "longrope, long": ("phi3", PHI3 | SHORT),
    "longrope, short": ("phi3", PHI3 | {"original_max_position_embeddings": 128, "sliding_window": None}),
    "legacy gelu": ("gemma", {"hidden_act": "gelu"}),
    "soft caps": ("gemma2", {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 1.0}),
    "rope by layer type": ("gemma3_text", {"rope_parameters": LINEAR_WHERE_FULL, "query_pre_attn_scalar": 7}),
    "gemma4 experts": ("gemma4_text", GEMMA4_EXPERTS | {"num_global_key_value_heads": 1}),
    "gemma4 plain": ("gemma4_text", GEMMA4 | {"num_kv_shared_layers": 0, "hidden_size_per_layer_input": 0}),
    "multipliers": ("granitemoe", GRANITE | {"attention_bias": True}),
    "normalized routing": ("qwen3_moe", {"norm_topk_prob": True, "use_sliding_window": True}),
    "no attention bias": ("qwen2_moe", {"qkv_bias": False}),
    "clamped swiglu": ("gpt_oss", {"swiglu_limit": 0.3, "swiglu_alpha": 1.1}),
    "latent yarn": ("deepseek_v3", {"rope_parameters": YARN | {"mscale": 1.5, "mscale_all_dim": 0.7}}),
    "no query latent": (
        "deepseek_v3",
        {"q_lora_rank": None, "rope_interleave": False, "n_group": 1, "norm_topk_prob": False, "attention_bias": True},
    ),
    "latent norms": ("deepseek_v3", {"rms_norm_eps": 0.1, "n_shared_experts": 2, "v_head_dim": 24}),
    "growing queries": ("ministral3", {"rope_parameters": YARN | {"llama_4_scaling_beta": 0.5}}),
    "temperature": ("llama4_text", {"floor_scale": 4, "attn_scale": 0.5, "num_experts_per_tok": 2}),
    "no head norms": ("llama4_text", {"use_qk_norm": False, "attn_temperature_tuning": False}),
    "one key head": ("qwen3_5_text", {"linear_num_key_heads": 1, "linear_value_head_dim": 8, "attention_bias": True}),
    "state groups": ("mamba2", {"n_groups": 2, "use_bias": True, "time_step_limit": (0.01, 0.05)}),
    "falcon 40b": ("falcon", {"new_decoder_architecture": True, "num_kv_heads": 2}),
    "falcon 11b": ("falcon", {"new_decoder_architecture": True, "num_kv_heads": 2, "num_ln_in_parallel_attn": 1}),
    "falcon rw": (
        "falcon",
        {"alibi": True, "multi_query": False, "parallel_attn": False, "bias": True}
        | {"num_attention_heads": 6, "hidden_size": 48},
    ),
}
# More than one chunk of a recurrent layer.
CONTEXT = 80


def save_runnable(folder, family, **settings):
    """With the sample's tokenizer, and no stored buffer at a value that would hide its absence."""
    own = FAMILIES[family][1]
    sizes = {"vocab_size": 500} | copy.deepcopy(settings)
    if "vocab_size_per_layer_input" in own.get("text_config", own):
        sizes["vocab_size_per_layer_input"] = 500
    model = tiny_model(family, **({"text_config": own["text_config"] | sizes} if "text_config" in own else sizes))
    for name, tensor in model.state_dict().items():
        if name.endswith(("layer_scalar", "e_score_correction_bias")):
            tensor.add_(torch.randn_like(tensor), alpha=0.1)
    model.save_pretrained(folder)
    shutil.copy(SAMPLE / "tokenizer.json", folder)
    return model


@torch.no_grad()
def greedy_without_cache(model, ids, count):
    for _ in range(count):
        ids = torch.cat([ids, model(input_ids=ids[None], use_cache=False).logits[0, -1:].argmax(-1)])
    return ids[-count:].tolist()


@pytest.mark.parametrize("name", SETTINGS)
def test_it_scores_and_generates_as_transformers_does(tmp_path, name):
    folder = tmp_path / "model"
    family, settings = SETTINGS[name]
    model = save_runnable(folder, family, **settings)
    is_dynamic = name.startswith("dynamic")
    # transformers keeps the dynamic frequencies of the longest window so far.
    prose = TEXT[:60] if is_dynamic else TEXT
    found = evaluate(folder, save_text(tmp_path, prose), "--per-token", context=CONTEXT)
    assert_scores(found, model, windows_of(folder, prose, CONTEXT))
    if not is_dynamic:
        ids = report("generate", folder, "--prompt", STORY[:60], "--max-tokens", 8)["ids"]
        assert ids
        assert ids == greedy_without_cache(model, windows_of(folder, STORY[:60], 1000)[0], 8)[: len(ids)]


@pytest.mark.parametrize("family", ["gemma3_text", "olmo3", "mixtral", "gpt_oss", "qwen3_5_text", "llama4_text"])
def test_an_older_config_means_the_same(tmp_path, family):
    folder = tmp_path / "model"
    save_runnable(folder, family)
    config = json.loads((folder / "config.json").read_text())
    for key in ("rope_parameters", "layer_types", "partial_rotary_factor"):
        config.pop(key, None)
    if family in ("gemma3_text", "olmo3"):
        config |= {
            "rope_theta": 300.0,
            "rope_local_base_freq": 20.0,
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        }
    (folder / "config.json").write_text(json.dumps(config))
    found = evaluate(folder, save_text(tmp_path), "--per-token")
    assert_scores(found, load_exactly(family, folder), windows_of(folder, TEXT, 48))


@pytest.mark.parametrize(
    ("family", "changes", "named"),
    [
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma4_text", {"per_layer_config": {"0": {"rms_norm_eps": 1}}}, "rms_norm_eps"),
        ("deepseek_v3", {"n_group": 4}, "do not fit together"),
        ("mixtral", {"num_experts_per_tok": 7}, "do not fit together"),
        ("mamba2", {"time_step_limit": "none"}, "time_step_limit"),
        ("phi3", {"rope_parameters": LONG_ROPE}, "short_factor"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, family, changes, named):
    save_runnable(tmp_path, family)
    edit_json(tmp_path / "config.json", **changes)
    assert named in run("eval", tmp_path, status=1).stderr


@pytest.mark.parametrize("family", ["gemma4_text", "granitemoe", "qwen3_5_moe"])
def test_sensitivity_is_the_recipe_on_each_layer_alone(tmp_path, family):
    folder, text = tmp_path / "model", save_text(tmp_path)
    save_runnable(folder, family)
    step = {"step": "prune", "method": "l1", "fraction": 0.5}
    spared = ["*per_layer_model*"] if family == "gemma4_text" else []
    step |= {"skip": spared}
    parts = evaluate(folder, text, "--recipe", save_recipe(tmp_path, step), "--sensitivity")["sensitivity"]
    for layer in (0, 3):
        alone = save_recipe(tmp_path, step | {"skip": [f"*.layers.[!{layer}].*", *spared]})
        part = next(part for part in parts if part["part"] == f"Layer {layer}")
        assert part["kl"] == evaluate(folder, text, "--recipe", alone)["edited"]["kl"] > 0


@pytest.mark.parametrize("family", ["granitemoe", "gpt_oss"])
def test_wanda_prunes_each_expert_of_a_stack_by_its_own_inputs(tmp_path, family):
    model = save_runnable(tmp_path / "model", family, num_hidden_layers=1)
    name, stack = next(pair for pair in model.named_parameters() if pair[0].endswith("experts.gate_up_proj"))
    model.model.layers[0].post_attention_layernorm.weight.data[:32] *= 1e-6
    model.save_pretrained(tmp_path / "model")
    run("prune", tmp_path / "model", "-o", tmp_path / "out", "--method", "wanda", "--amount", "50%")
    pruned = load_exactly(family, tmp_path / "out").get_parameter(name)
    inputs = 1 if family == "gpt_oss" else 2
    assert not pruned.narrow(inputs, 0, 32).any()
    assert torch.equal(pruned.narrow(inputs, 32, 32), stack.narrow(inputs, 32, 32))
