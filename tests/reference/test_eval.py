"""`eval` and `generate`, judged by transformers and llama.cpp."""

import json
import math
import shutil

import pytest
import torch
from eval_harness import (
    TEXT,
    assert_scores,
    evaluate,
    in_float32,
    log_probabilities,
    save_text,
    windows_of,
)
from harness import SAMPLE, edit_json, edit_safetensors, needs_engine, report, run, save_recipe, with_gpu
from llama_harness import ODD_TEXT, STORY, save_random
from meta_harness import PARAMS, meta_tensors, save_ranks
from peft import LoraConfig, get_peft_model

pytestmark = needs_engine

ORIGINAL = {"original_max_position_embeddings": 16}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0} | ORIGINAL
YARN = {"rope_type": "yarn", "factor": 4.0} | ORIGINAL
SLIDING = {"use_sliding_window": True, "sliding_window": 7}
COMPRESSED = {"quant_method": "compressed-tensors"}
VARIANTS = {
    "llama": ("llama", {"num_key_value_heads": 4}),
    "grouped queries, wide heads": ("llama", {"num_key_value_heads": 1, "head_dim": 48}),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "tied head": ("llama", {"tie_word_embeddings": True}),
    "gelu": ("llama", {"hidden_act": "gelu", "rms_norm_eps": 0.1}),
    "llama3 rope": ("llama", {"rope_parameters": LLAMA3 | {"rope_theta": 500.0}}),
    "linear rope": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0}}),
    "dynamic rope": ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}),
    "yarn": ("qwen2", {"rope_parameters": YARN}),
    "odd yarn": (
        "llama",
        {"rope_parameters": YARN | {"attention_factor": 0.8, "beta_fast": 2.0, "beta_slow": 0.1, "truncate": False}},
    ),
    "mistral": ("mistral", {"sliding_window": None, "attention_bias": True}),
    "sliding window": ("mistral", {"sliding_window": 7}),
    "qwen2": ("qwen2", {"sliding_window": 7}),
    "qwen2 sliding": ("qwen2", SLIDING | {"max_window_layers": 1}),
    "qwen3": ("qwen3", {"mlp_bias": True}),
    "louder yarn": ("llama", {"rope_parameters": YARN | {"attention_factor": 1.5}}),
    "qwen3 biases, sliding": (
        "qwen3",
        SLIDING | {"attention_bias": True, "layer_types": ["sliding_attention", "full_attention"]},
    ),
    "smollm3": ("smollm3", SLIDING | {"no_rope_layer_interval": 2, "pad_token_id": None}),
    "gpt2": ("gpt2", {}),
    "gpt2 untied": ("gpt2", {"tie_word_embeddings": False, "n_inner": 80, "activation_function": "relu"}),
    "gpt2 scaling": ("gpt2", {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True}),
}


@pytest.fixture
def text(tmp_path):
    return save_text(tmp_path)


def variant(tmp_path, name):
    kind, settings = VARIANTS[name]
    return save_random(tmp_path / "model", kind, **json.loads(json.dumps(settings)))


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_scores_as_transformers_does(tmp_path, text, name):
    folder = variant(tmp_path, name)
    assert_scores(evaluate(folder, text, "--per-token"), in_float32(folder), windows_of(folder, TEXT, 48))


@pytest.mark.parametrize("name", ["qwen2 sliding", "smollm3", "llama3 rope"])
def test_an_older_config_means_the_same(tmp_path, text, name):
    folder = variant(tmp_path, name)
    config = json.loads((folder / "config.json").read_text())
    rope = config.pop("rope_parameters")
    if name == "llama3 rope":
        config |= {"rope_theta": rope.pop("rope_theta"), "rope_scaling": rope}
    derived = {"layer_types", "no_rope_layers", "rms_norm_eps", "tie_word_embeddings", "hidden_act"}
    (folder / "config.json").write_text(json.dumps({key: config[key] for key in config.keys() - derived}))
    assert_scores(evaluate(folder, text, "--per-token"), in_float32(folder), windows_of(folder, TEXT, 48))


def test_real_models_score_as_transformers_does(tmp_path, real_model):
    prose = STORY[:700] + ODD_TEXT
    result = evaluate(real_model, save_text(tmp_path, prose), "--per-token", context=128)
    assert_scores(result, in_float32(real_model), windows_of(real_model, prose.replace("\r\n", "\n"), 128))


@pytest.mark.parametrize(
    ("asked", "used"),
    [("auto", "flash_attention"), ("math", "math"), ("efficient_attention", "math"), ("cudnn_attention", "math")],
)
def test_each_attention_is_named_and_right(tmp_path, text, asked, used):
    folder = variant(tmp_path, "qwen2 sliding")
    done = run("eval", folder, "--text", text, "--attention", asked, "--device", "cpu", "--json", "--per-token")
    result = json.loads(done.stdout)
    assert (result["attention"], result["device"]) == (used, "cpu")
    assert ("so math is used" in done.stderr) == asked.endswith("_attention")
    assert min(result["load_seconds"], result["tokens_per_second"], result["peak_memory"]) > 0
    assert_scores(result, in_float32(folder), windows_of(folder, TEXT, 512))


def test_a_text_of_several_passes_and_a_last_window_of_one_token(tmp_path):
    folder = save_random(tmp_path / "model", hidden_size=1024, num_hidden_layers=1, intermediate_size=32)
    prose = STORY * (1 + 12_000 // len(STORY))
    tokens = len(windows_of(folder, prose, 1))
    assert tokens > 4096
    context = next(size for size in range(20, tokens) if tokens % size == 1)
    result = evaluate(folder, save_text(tmp_path, prose), "--per-token", context=context)
    assert_scores(result, in_float32(folder), windows_of(folder, prose, context))


@pytest.mark.parametrize("padded", ["neither", "second", "first"])
def test_divergence_and_agreement(tmp_path, text, padded):
    """Padding spreads the vocabulary over several blocks of the head."""
    run("prune", SAMPLE, "-o", tmp_path / "pruned", "--method", "l1", "--amount", "0.4")
    sides = [SAMPLE, tmp_path / "pruned"]
    for side, name in enumerate(["first", "second"]):
        if padded == name:
            run("pad", sides[side], "-o", tmp_path / "padded", "--vocab", "--to", 5000)
            sides[side] = tmp_path / "padded"
    found = evaluate(sides[0], text, "--against", sides[1])["edited"]
    (p, targets), (q, _) = (log_probabilities(in_float32(side), windows_of(SAMPLE, TEXT, 48)) for side in sides)
    assert found["perplexity"] == pytest.approx(math.exp(torch.nn.functional.nll_loss(q, targets)), rel=1e-4)
    assert found["top1_agreement"] == pytest.approx((p.argmax(1) == q.argmax(1)).double().mean().item())
    p, q = p[:, :500].log_softmax(-1), q[:, :500]
    assert found["kl"] == pytest.approx((p.exp() * (p - q)).sum(1).mean().item(), rel=1e-3)
    assert found["kl"] > 0.01


def test_a_model_does_not_differ_from_itself(text):
    result = evaluate(SAMPLE, text, "--against", SAMPLE)
    assert (result["edited"]["kl"], result["edited"]["top1_agreement"]) == (0, 1)


STEPS = {
    "l1": "prune --method l1 --amount 0.5 --global",
    "masks": "prune --method l1 --amount 0.5 --keep-masks",
    "random": "prune --method random --amount 0.2",
    "channels": "prune --method ln --amount 0.2",
    "2:4": "prune --method nm",
    "wanda": "prune --method wanda --amount 0.5",
    "narrow": "prune --method mlp",
    "vocabulary": "pad --vocab --multiple 100",
    "cast": "convert --dtype bf16",
    "drop layers": "convert --drop-layers 0",
    "config": "convert --set-config rms_norm_eps=0.5",
    "nf4": "quantize --type nf4 --double-quant",
    "fp4": "quantize --type fp4",
    "int8": "quantize --type int8",
    "w4a16": "quantize --type w4a16",
    "fp8": "quantize --type fp8",
    "q4_0": "quantize --type q4_0",
    "q4_k_m": "quantize --type q4_k_m",
}


def assert_recipe_equals_export(tmp_path, text, source, command, suffix=""):
    verb, *options = command
    output, recipe = tmp_path / f"out{suffix}", tmp_path / "saved.json"
    run(verb, source, "-o", output, *options, "--save-recipe", recipe)
    previewed = evaluate(source, text, "--recipe", recipe)["edited"]
    assert previewed == evaluate(source, text, "--against", output)["edited"]
    assert previewed["perplexity"] == pytest.approx(evaluate(output, text)["perplexity"], rel=1e-6)
    assert previewed["kl"] > 0


@pytest.mark.parametrize(
    ("name", "step"),
    [("biases", step) for step in STEPS] + [("gpt2", step) for step in ("wanda", "narrow", "nf4", "int8", "q4_0")],
)
def test_a_recipe_scores_as_its_export(tmp_path, text, name, step):
    suffix = ".gguf" if step.startswith("q") else ""
    assert_recipe_equals_export(tmp_path, text, variant(tmp_path, name), STEPS[step].split(), suffix)


def test_a_merge_scores_as_its_export(tmp_path, text):
    folder = variant(tmp_path, "llama")
    adapted = get_peft_model(in_float32(folder), LoraConfig(target_modules=["q_proj"], init_lora_weights=False))
    adapted.save_pretrained(tmp_path / "adapter")
    assert "merged into its base" in run("eval", tmp_path / "adapter", status=1).stderr
    assert_recipe_equals_export(tmp_path, text, folder, ["convert", "--merge", tmp_path / "adapter"])


@pytest.mark.parametrize("name", ["biases", "llama3 rope", "yarn", "louder yarn", "qwen3", "gpt2", "tied head"])
def test_a_gguf_scores_as_its_folder(tmp_path, text, name):
    folder = variant(tmp_path, name)
    if name == "llama3 rope":
        edit_json(
            folder / "config.json",
            rope_parameters=LLAMA3 | {"original_max_position_embeddings": 8192, "rope_theta": 5e5},
        )
    run("convert", folder, "-o", tmp_path / "m.gguf")
    assert_scores(evaluate(tmp_path / "m.gguf", text, "--per-token"), in_float32(folder), windows_of(folder, TEXT, 48))


def test_a_recipe_on_a_gguf_scores_as_its_export(tmp_path, text):
    run("quantize", variant(tmp_path, "biases"), "-o", tmp_path / "m.gguf", "--type", "q8_0")
    assert_recipe_equals_export(tmp_path, text, tmp_path / "m.gguf", STEPS["wanda"].split(), ".gguf")


def test_what_the_figures_leave_out_gets_a_warning(tmp_path, text):
    def warnings_of(source, *command):
        run(command[0], source, *command[1:], "--dry-run", "--force", "--save-recipe", tmp_path / "r.json")
        return run("eval", source, "--text", text, "--recipe", tmp_path / "r.json").stderr

    for kind in ("int8", "fp8", "w8a16"):
        assert ("round the activations" in warnings_of(SAMPLE, "quantize", "--type", kind)) == (kind != "w8a16")
    assert "tokenizer" not in warnings_of(SAMPLE, "quantize", "--type", "q8_0")
    run("convert", SAMPLE, "-o", tmp_path / "m.gguf")
    assert "original's tokens" in warnings_of(
        tmp_path / "m.gguf", "convert", "--set", "tokenizer.ggml.add_bos_token=false"
    )


def test_gpt2_may_have_heads_of_odd_size(tmp_path, text):
    folder = variant(tmp_path, "gpt2")
    edit_json(folder / "config.json", n_head=64)
    assert_scores(evaluate(folder, text, "--per-token"), in_float32(folder), windows_of(folder, TEXT, 48))


def test_metas_format_scores_as_transformers_does(tmp_path, text):
    folder = save_random(tmp_path / "model")
    model = in_float32(folder)
    meta = save_ranks(tmp_path / "meta", meta_tensors(model), 2, params=PARAMS)
    shutil.copy(SAMPLE / "tokenizer.json", meta)
    assert_scores(evaluate(meta, text, "--per-token"), model, windows_of(folder, TEXT, 48))


def test_sensitivity_is_the_recipe_on_each_layer_alone(tmp_path, text):
    folder = variant(tmp_path, "biases")
    step = {"step": "prune", "method": "l1", "fraction": 0.5}
    every = save_recipe(tmp_path, step | {"only": ["*.weight", "model.embed_tokens", "lm_head"]})
    parts = evaluate(folder, text, "--recipe", every, "--sensitivity")["sensitivity"]
    assert [part["part"] for part in parts] == ["Embedding", "Layer 0", "Layer 1", "Head"]
    for part, only in zip(parts, ["model.embed_tokens", "model.layers.0", "model.layers.1", "lm_head"], strict=True):
        alone = evaluate(folder, text, "--recipe", save_recipe(tmp_path, step | {"only": [only]}))["edited"]
        assert {key: part[key] for key in alone} == alone


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "cohere"}, "cohere"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"hidden_act": "mish"}, "hidden_act"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_parameters": {"rope_type": "longrope"}}, "longrope"),
        ({"rope_parameters": YARN | {"alpha": 2}}, "alpha"),
        ({"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "auto_map"),
        ({"is_causal": False}, "is_causal"),
        ({"attention_bias": True}, "q_proj.bias"),
        ({"num_hidden_layers": 1}, "model.layers.1"),
        ({"head_dim": 2**30}, "calls for"),
        ({"quantization_config": COMPRESSED | {"kv_cache_scheme": {"num_bits": 8}}}, "kv_cache_scheme"),
        (
            {"quantization_config": COMPRESSED | {"config_groups": {"a": {"input_activations": {"num_bits": 4}}}}},
            "input_activations",
        ),
        ({"num_key_value_heads": 1}, "k_proj"),
        ({"num_attention_heads": 0}, "num_attention_heads"),
        (
            {"model_type": "mistral", "architectures": None, "layer_types": ["chunked_attention"] * 9},
            "chunked_attention",
        ),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(folder, changes, named):
    edit_json(folder / "config.json", **changes)
    for command in (["eval"], ["generate", "--prompt", "a"], ["prune", "--method", "wanda", "--dry-run"]):
        assert named in run(command[0], folder, *command[1:], status=1).stderr
    run("inspect", folder)


def test_bad_input_is_explained(tmp_path, folder):
    assert "nothing to predict" in run("eval", folder, "--context", 1, status=2).stderr
    assert "at most 1,024 tokens" in run("eval", variant(tmp_path, "gpt2"), "--context", 1025, status=1).stderr
    assert "absent.txt" in run("eval", folder, "--text", tmp_path / "absent.txt", status=1).stderr
    assert "flash_attention" in run("eval", folder, "--attention", "fast", status=2).stderr
    assert "either" in run("eval", folder, "--recipe", "a", "--against", "b", status=2).stderr
    assert "CUDA cannot be used" in run("eval", folder, "--device", "cuda:99", status=1).stderr
    assert "prompt has" in run("generate", folder, "--prompt", STORY * 3, status=1).stderr
    edit_safetensors(folder / "model.safetensors", lambda tensors: tensors["model.norm.weight"].fill_(math.nan))
    assert "NaN" in run("eval", folder, status=1).stderr


def test_a_gpu_that_libtorch_cannot_use_is_explained(text):
    done = run("eval", SAMPLE, "--text", text, "--json", env=with_gpu())
    assert json.loads(done.stdout)["device"] == "cpu"
    assert "the CPU is used, because" in done.stderr
    assert "LibTorch" in run("eval", SAMPLE, "--device", "cuda", status=1, env=with_gpu()).stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("attention", ["auto", "math", "flash_attention", "efficient_attention", "cudnn_attention"])
def test_a_gpu_scores_as_the_cpu_does(tmp_path, text, attention):
    folder = variant(tmp_path, "qwen2 sliding")
    found = evaluate(folder, text, "--device", "cuda", "--attention", attention)
    assert found["device"] == "cuda:0"
    assert attention.replace("auto", "efficient") in found["attention"]
    assert evaluate(folder, text, "--device", "cuda", "--against", folder)["edited"]["kl"] < 1e-6
    assert report("generate", SAMPLE, "--prompt", STORY[:30], "--max-tokens", 12)["ids"] == greedy(
        SAMPLE, STORY[:30], 12
    )
    assert found["perplexity"] == pytest.approx(evaluate(folder, text, "--device", "cpu")["perplexity"], rel=1e-3)


def greedy(folder, prompt, tokens):
    """The tokenizer has 500 tokens, and any further rows are padding."""
    ids = windows_of(folder, prompt, 10_000)[0][None]
    return (
        in_float32(folder)
        .generate(
            ids, max_new_tokens=tokens, do_sample=False, eos_token_id=None, suppress_tokens=list(range(500, 512))
        )[0, ids.shape[1] :]
        .tolist()
    )


@pytest.mark.parametrize("name", ["llama3 rope", "sliding window", "qwen3", "smollm3", "gpt2"])
def test_generation_is_transformers_greedy_one(tmp_path, name):
    folder = variant(tmp_path, name)
    found = report("generate", folder, "--prompt", STORY[:50], "--max-tokens", 20)
    assert len(found["ids"]) > 5
    assert found["ids"] == greedy(folder, STORY[:50], 20)[: len(found["ids"])]


def test_generation_shows_both_sides_and_stops_at_an_end_token(tmp_path, folder):
    run(
        "prune",
        folder,
        "-o",
        tmp_path / "out",
        "--method",
        "l1",
        "--amount",
        "0.7",
        "--save-recipe",
        tmp_path / "r.json",
    )
    found = report("generate", folder, "--prompt", STORY[:30], "--max-tokens", 12, "--recipe", tmp_path / "r.json")
    assert (found["ids"], found["ending"]) == (greedy(folder, STORY[:30], 12), "length")
    assert found["edited"]["ids"] == greedy(tmp_path / "out", STORY[:30], 12) != found["ids"]
    edit_json(folder / "generation_config.json", eos_token_id=[found["ids"][3]])
    ended = report("generate", folder, "--prompt", STORY[:30])
    assert (ended["ids"], ended["ending"]) == (found["ids"][: found["ids"].index(found["ids"][3])], "end_token")


def test_generation_is_llama_cpps_greedy_one(tmp_path, llama):
    run("convert", SAMPLE, "-o", tmp_path / "m.gguf", "--dtype", "f32")
    options = ["-p", STORY[:40], "-n", 24, "--temp", 0, "-no-cnv", "-t", 1, "--no-warmup"]
    expected = llama("completion", "-m", tmp_path / "m.gguf", *options).stdout
    assert (
        run("generate", tmp_path / "m.gguf", "--prompt", STORY[:40], "--max-tokens", 24).stdout.strip()
        == expected.strip()
    )
