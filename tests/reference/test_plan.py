"""`plan` against the caches, gradients and optimizer states that the real libraries allocate."""

import fnmatch
import json
import os
import re

import bitsandbytes
import pytest
import torch
import transformers
from families import FAMILIES, tiny_model
from harness import BUILD, SAMPLE, edit_json, edit_safetensors, quantized_by_bitsandbytes, report, run, small_decoder
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForSeq2SeqLM
from transformers.optimization import Adafactor

SIZES = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4, "vocab_size": 96, "pad_token_id": 0}
GROUPED = {"intermediate_size": 48, "num_key_value_heads": 2}
WINDOW = {"sliding_window": 8}
SWITCHED = WINDOW | {"use_sliding_window": True, "max_window_layers": 3}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 16}
DECODERS = [
    ("llama", GROUPED | {"head_dim": 24}),
    ("mistral", GROUPED | WINDOW),
    ("mixtral", GROUPED | {"num_local_experts": 2}),
    ("qwen2", GROUPED | SWITCHED),
    ("qwen2", GROUPED | WINDOW),
    ("qwen3", GROUPED | SWITCHED),
    ("qwen2_moe", GROUPED | EXPERTS | {"shared_expert_intermediate_size": 16}),
    ("qwen3_moe", GROUPED | EXPERTS | WINDOW | {"use_sliding_window": True}),
    ("gemma2", GROUPED | WINDOW),
    ("gemma3_text", GROUPED | WINDOW | {"num_hidden_layers": 7}),
    ("gpt_oss", GROUPED | WINDOW | {"num_local_experts": 4}),
    ("cohere2", GROUPED | WINDOW),
    *[(kind, GROUPED) for kind in ["smollm3", "phi", "phi3", "gemma", "cohere", "granite", "olmo", "olmo2"]],
    *[(kind, GROUPED) for kind in ["stablelm", "starcoder2"]],
    *[(kind, {}) for kind in ["gpt2", "bloom", "falcon", "gpt_bigcode"]],
    ("gptj", {"rotary_dim": 8}),
    ("gpt_neox", {"intermediate_size": 48}),
    ("opt", {"ffn_dim": 48}),
    ("falcon", {"new_decoder_architecture": True, "num_kv_heads": 2}),
    ("gpt_bigcode", {"multi_query": False}),
]
T5 = {"d_model": 32, "d_kv": 12, "d_ff": 16, "num_layers": 3, "num_decoder_layers": 2, "num_heads": 2, "vocab_size": 96}
BART = {"d_model": 32, "encoder_layers": 3, "decoder_layers": 2, "encoder_attention_heads": 4, "vocab_size": 96}
BART |= {"decoder_attention_heads": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
TOKENS = torch.randint(3, 96, (3, 20), generator=torch.Generator().manual_seed(0))


def saved(folder, kind, settings, auto=AutoModelForCausalLM, dtype=torch.float32):
    model = auto.from_config(AutoConfig.for_model(kind, **settings), dtype=dtype).eval()
    model.save_pretrained(folder)
    return model


def bytes_of(tensors):
    return sum(tensor.nbytes for tensor in tensors)


def cache_bytes(cache):
    """Between steps a full window lacks the coming token, which a step adds."""
    if hasattr(cache, "cross_attention_cache"):
        return cache_bytes(cache.self_attention_cache) + cache_bytes(cache.cross_attention_cache)
    total = 0
    for layer in cache.layers:
        for states in (getattr(layer, kind, {}) for kind in ("conv_states", "recurrent_states")):
            total += bytes_of(state for state in states.values() if state is not None)
        if getattr(layer, "keys", None) is not None:
            kept = layer.keys.shape[-2]
            total += bytes_of([layer.keys, layer.values]) // kept * (kept + (kept < layer.get_seq_length()))
    return total


def cache_after(model, **inputs):
    with torch.no_grad():
        result = model(**inputs, use_cache=True)
    return cache_bytes(result.get("past_key_values", result.get("cache_params")))


def assert_counts_as_peft(folder, model, targets, capsys, rank=4):
    listed = targets if targets in (None, "all-linear") else targets.split(",")
    adapted = get_peft_model(model, LoraConfig(r=rank, target_modules=listed))
    capsys.readouterr()
    adapted.print_trainable_parameters()
    lora = report("plan", folder, "--lora-rank", rank, *(["--lora-targets", targets] if targets else []))["lora"]
    assert lora["line"] == capsys.readouterr().out.strip()
    assert (lora["trainable"], lora["total"]) == adapted.get_nb_trainable_parameters()
    return adapted


@pytest.mark.parametrize(("kind", "settings"), DECODERS, ids=[kind for kind, _ in DECODERS])
def test_a_decoder_takes_what_transformers_allocates(tmp_path, capsys, kind, settings):
    model = saved(tmp_path, kind, SIZES | settings)
    expected = {"weights": bytes_of(model.parameters()), "cache": cache_after(model, input_ids=TOKENS)}
    plan = report("plan", tmp_path, "--context", 20, "--batch", 3)
    assert plan["per_rank"] == expected | {"gradients": 0, "optimizer": 0, "total": sum(expected.values())}
    assert not plan["lower_bound"]

    # Published configs are older than layer_types, and some leave the head's size to the family.
    edit_json(tmp_path / "config.json", "layer_types", *([] if "head_dim" in settings else ["head_dim"]))
    assert report("plan", tmp_path, "--context", 20, "--batch", 3)["cache"]["bytes"] == expected["cache"]
    assert "No rule divides" not in run("plan", tmp_path, "--tp", 2).stdout

    if any("experts" in name for name, _ in model.named_parameters()):
        assert "experts" in run("plan", tmp_path, "--lora-targets", "all-linear", status=1).stderr
        assert_counts_as_peft(tmp_path, model, "q_proj,o_proj", capsys)
    else:
        model = assert_counts_as_peft(tmp_path, model, "all-linear", capsys).unload()
        try:
            get_peft_model(model, LoraConfig()).unload()
        except ValueError:
            assert "no default LoRA targets" in run("plan", tmp_path, "--lora-rank", 4, status=1).stderr
        else:
            assert_counts_as_peft(tmp_path, model, None, capsys)


@pytest.mark.parametrize("name", [name for name, row in FAMILIES.items() if row[0] in ("CausalLM", "ImageTextToText")])
def test_sliding_latent_shared_and_recurrent_caches(tmp_path, name):
    model = tiny_model(name).to(torch.bfloat16)
    model.save_pretrained(tmp_path)
    expected = 0 if name == "openai-gpt" else cache_after(model, input_ids=TOKENS)
    assert report("plan", tmp_path, "--context", 20, "--batch", 3)["cache"]["bytes"] == expected


@pytest.mark.parametrize(("kind", "settings"), [("t5", T5), ("bart", BART)])
def test_an_encoder_decoder_also_caches_its_input(tmp_path, capsys, kind, settings):
    model = saved(tmp_path, kind, settings, AutoModelForSeq2SeqLM)
    plan = report("plan", tmp_path, "--context", 20, "--batch", 3)
    assert plan["per_rank"]["cache"] == cache_after(model, input_ids=TOKENS, decoder_input_ids=TOKENS)
    assert "one stack" in run("plan", tmp_path, "--pp", 2, status=1).stderr
    assert_counts_as_peft(tmp_path, model, None, capsys)


def test_whispers_input_has_a_fixed_length(tmp_path):
    tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 0)
    model = saved(tmp_path, "whisper", BART | tokens | {"max_source_positions": 15}, AutoModel)
    expected = cache_after(model, input_features=torch.randn(3, 80, 30), decoder_input_ids=TOKENS)
    assert report("plan", tmp_path, "--context", 20, "--batch", 3)["per_rank"]["cache"] == expected


def test_a_language_model_beside_a_vision_tower(tmp_path):
    vision = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 8}
    settings = {"text_config": SIZES | GROUPED | WINDOW, "vision_config": vision | {"image_size": 32}}
    model = saved(tmp_path, "gemma3", settings, transformers.AutoModelForImageTextToText)
    plan = report("plan", tmp_path, "--context", 20, "--batch", 3, "--pp", 2)
    assert plan["all_ranks"]["cache"] == cache_after(model, input_ids=TOKENS)
    text = model.model.language_model
    last = [*text.layers[2:].parameters(), text.norm.weight, model.lm_head.weight]
    assert plan["stages"][1]["per_rank"]["weights"] == bytes_of(last)


def test_distilgpt2(download, capsys):
    folder = download("distilbert/distilgpt2")
    model = AutoModelForCausalLM.from_pretrained(folder)
    use = report("plan", folder, "--context", 20, "--batch", 3)["per_rank"]
    assert (use["weights"], use["cache"]) == (bytes_of(model.parameters()), cache_after(model, input_ids=TOKENS))
    assert_counts_as_peft(folder, model, "c_attn,mlp.c_proj,wte,lm_head", capsys)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model_type": "mamba", "state_size": 16}, "'mamba'"),
        ({"model_type": "mistral", "layer_types": ["linear_attention"] * 9}, '"linear_attention"'),
        ({"num_hidden_layers": 2**30}, "its tensors are not those of"),
        ({"num_key_value_heads": 1}, "outputs where its config calls for"),
        ({"num_key_value_heads": [1, 2]}, "no usable size as num_key_value_heads"),
        ({"head_dim": 2**62}, "no usable size as head_dim"),
        ({"num_attention_heads": 0, "head_dim": None}, "does not state"),
        (None, "no config"),
    ],
)
def test_a_cache_that_cannot_be_derived_is_not_guessed(folder, changes, reason):
    if changes:
        edit_json(folder / "config.json", **changes)
    else:
        (folder / "config.json").unlink()
    done = run("plan", folder, "--json")
    plan = json.loads(done.stdout)
    assert reason in plan["cache"]["reason"]
    assert reason in done.stderr
    assert plan["cache"]["bytes"] is plan["per_rank"]["cache"] is None
    assert plan["devices"][-1]["verdict"] == "unknown"


def test_an_encoder_has_no_cache(tmp_path, capsys):
    model = saved(tmp_path, "bert", SIZES | {"intermediate_size": 48}, transformers.AutoModelForMaskedLM)
    plan = report("plan", tmp_path)
    assert plan["per_rank"]["total"] == bytes_of(model.parameters())
    assert plan["devices"][-1]["verdict"] == "fits"
    assert_counts_as_peft(tmp_path, model, "all-linear", capsys)


def test_a_head_is_told_by_its_shape_and_an_untied_one_counts_though_it_is_missing(tmp_path):
    model = saved(tmp_path, "llama", SIZES | GROUPED)
    expected = report("plan", tmp_path, "--lora-targets", "all-linear")["lora"]
    weights = tmp_path / "model.safetensors"
    edit_safetensors(weights, lambda tensors: tensors.update({"logits.weight": tensors.pop("lm_head.weight")}))
    assert report("plan", tmp_path, "--lora-targets", "all-linear")["lora"] == expected
    edit_safetensors(weights, lambda tensors: tensors.pop("logits.weight"))
    assert report("plan", tmp_path)["per_rank"]["weights"] == bytes_of(model.parameters())


def test_a_partial_model_gets_no_verdict(tmp_path):
    small_decoder().save_pretrained(tmp_path / "whole", max_shard_size="300KB")
    shard = min((tmp_path / "whole").glob("*.safetensors"))
    assert "only the tensors that are here" in run("plan", shard.rename(tmp_path / shard.name), "--train").stderr
    save_file({"codes": torch.zeros(99, dtype=torch.int32), "w.weight": torch.ones(2, 2)}, tmp_path / "m.safetensors")
    assert report("plan", tmp_path / "m.safetensors", "--train")["devices"][-1]["verdict"] == "unknown"


def test_convolutions_take_a_lora(tmp_path, capsys):
    model = torch.nn.ModuleDict({"conv": torch.nn.Conv2d(3, 5, (3, 2)), "fc": torch.nn.Linear(7, 9)})
    save_file(model.state_dict(), tmp_path / "m.safetensors")
    assert_counts_as_peft(tmp_path / "m.safetensors", model, "conv,fc", capsys)


@pytest.mark.parametrize("targets", ["proj", "mlp", "input_layernorm"])
def test_targets_that_peft_refuses(targets):
    with pytest.raises(ValueError, match="Target module"):
        get_peft_model(AutoModelForCausalLM.from_pretrained(SAMPLE), LoraConfig(target_modules=[targets]))
    assert "choose among down_proj" in run("plan", SAMPLE, "--lora-targets", targets, status=1).stderr


def test_packed_weights_count_by_their_real_shape(tmp_path, capsys):
    run("quantize", SAMPLE, "-o", tmp_path / "nf4", "--type", "nf4")
    assert_counts_as_peft(tmp_path / "nf4", quantized_by_bitsandbytes(SAMPLE), "layers.1.mlp.up_proj,k_proj,x", capsys)
    assert "ends in x," in run("plan", tmp_path / "nf4", "--lora-targets", "k_proj,x").stderr
    stored = sum(tensor["bytes"] for tensor in report("inspect", tmp_path / "nf4")["tensors"])
    assert report("plan", tmp_path / "nf4")["per_rank"]["weights"] == stored
    assert "no gradients" in run("plan", tmp_path / "nf4", "--train", status=1).stderr


def test_int8_weights_count_exactly(tmp_path):
    run("quantize", SAMPLE, "-o", tmp_path / "int8", "--type", "int8")
    assert (
        report("plan", tmp_path / "int8", "--lora-rank", 8)["lora"] == report("plan", SAMPLE, "--lora-rank", 8)["lora"]
    )


def test_gguf_and_meta_names(tmp_path):
    run("convert", SAMPLE, "-o", tmp_path / "m.gguf")
    options = ["--lora-targets", "q_proj,down_proj,lm_head", "--tp", 2, "--pp", 2, "--precision", "f32"]
    ours, theirs = report("plan", tmp_path / "m.gguf", *options), report("plan", SAMPLE, *options)
    assert (ours["lora"], ours["stages"]) == (theirs["lora"], theirs["stages"])
    assert ours["cache"] == theirs["cache"] | {"type": "f16", "bytes": theirs["cache"]["bytes"] // 2}

    layer = {f"attention.w{part}": (32 if part in "kv" else 64, 64) for part in "qkvo"}
    layer |= {"feed_forward.w1": (48, 64), "feed_forward.w2": (64, 48), "feed_forward.w3": (48, 64)}
    shapes = {f"layers.0.{name}": shape for name, shape in (layer | {"attention_norm": 64, "ffn_norm": 64}).items()}
    shapes |= {"tok_embeddings": (96, 64), "output": (96, 64), "norm": 64}
    (meta := tmp_path / "meta").mkdir()
    torch.save({f"{name}.weight": torch.randn(shape) for name, shape in shapes.items()}, meta / "consolidated.00.pth")
    params = {"dim": 64, "n_layers": 1, "n_heads": 4, "n_kv_heads": 2, "norm_eps": 1e-5, "vocab_size": 96}
    (meta / "params.json").write_text(json.dumps(params))
    saved(tmp_path / "same", "llama", SIZES | GROUPED | {"num_hidden_layers": 1})
    ours, theirs = (report("plan", path, "--lora-rank", 2, "--context", 9) for path in (meta, tmp_path / "same"))
    assert (ours["lora"], ours["cache"]) == (theirs["lora"], theirs["cache"])


@pytest.mark.parametrize("kind", ["f16", "q8_0", "q4_0"])
def test_a_ggufs_cache_is_llama_cpps(tmp_path, llama, kind):
    run("convert", SAMPLE, "-o", tmp_path / "m.gguf")
    (tmp_path / "text.txt").write_text("The ferry leaves the island at seven. " * 400)
    options = ["-c", 1024, "-t", 1, "--chunks", 1, "-ctk", kind, "-ctv", kind, "-fa", "on", "-v"]
    options += ["-f", tmp_path / "text.txt", "-b", 1024]
    log = llama("perplexity", "-m", tmp_path / "m.gguf", *options).stderr
    ours = report("plan", tmp_path / "m.gguf", "--context", 1024, "--cache-type", kind)["cache"]["bytes"]
    assert re.findall(r"kv_cache: size = +(\S+) MiB", log)[-1] == f"{ours / 2**20:.2f}"


OPTIMIZERS = {
    "adamw": torch.optim.AdamW,
    "adamw-8bit": bitsandbytes.optim.AdamW8bit,
    "adafactor": Adafactor,
    "sgd-momentum": lambda parameters: torch.optim.SGD(parameters, momentum=0.9),
    "sgd": torch.optim.SGD,
}


def memory_after_a_step(model, optimizer):
    model(input_ids=TOKENS[:1, :4]).logits.sum().backward()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    stepper = OPTIMIZERS[optimizer](trained)
    stepper.step()
    states = [value for state in stepper.state.values() for key, value in state.items() if not key.startswith("qmap")]
    use = {"weights": bytes_of(model.parameters()), "cache": 0, "gradients": bytes_of(each.grad for each in trained)}
    use["optimizer"] = bytes_of(value for value in states if torch.is_tensor(value) and value.dim() > 0)
    return use


def state_of(*arguments):
    """Without the activations, which have tests of their own."""
    use = report("plan", *arguments)["per_rank"]
    assert use.pop("total") == sum(use.values())
    return {part: use[part] for part in ("weights", "cache", "gradients", "optimizer")}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_training_state(tmp_path, optimizer):
    model = saved(tmp_path, "llama", SIZES | GROUPED | {"tie_word_embeddings": True}, dtype=torch.bfloat16)
    assert state_of(tmp_path, "--optimizer", optimizer) == memory_after_a_step(model, optimizer)


def test_precisions(tmp_path):
    model = saved(tmp_path, "gpt2", SIZES, dtype=torch.bfloat16)
    wide = memory_after_a_step(model.float(), "adamw")
    assert state_of(tmp_path, "--precision", "f32") == wide
    mixed = report("plan", tmp_path, "--precision", "mixed")["per_rank"]
    assert mixed["weights"] == mixed["gradients"] == wide["weights"] // 2
    assert mixed["optimizer"] == wide["optimizer"] + wide["weights"]
    use = report("plan", tmp_path, "--dtype", "f32", "--context", 20, "--batch", 3)["per_rank"]
    assert (use["weights"], use["cache"]) == (wide["weights"], cache_after(model, input_ids=TOKENS))


def test_a_new_lora_and_a_saved_one_train_alike(tmp_path):
    model = saved(tmp_path / "base", "llama", SIZES | GROUPED, dtype=torch.bfloat16)
    adapted = get_peft_model(model, LoraConfig(r=4))
    adapted.save_pretrained(tmp_path / "adapter")
    expected = memory_after_a_step(adapted, "adamw")
    assert state_of(tmp_path / "base", "--lora-rank", 4) == expected
    joined = report("plan", tmp_path / "adapter", "--base", tmp_path / "base", "--train")
    assert joined["per_rank"] == report("plan", tmp_path / "base", "--lora-rank", 4)["per_rank"]
    assert joined["cache"] == report("plan", tmp_path / "base")["cache"]
    assert report("plan", tmp_path / "adapter", "--train")["lower_bound"]


def rank_bytes_by_transformers_plan(model, degree):
    total = 0
    for name, parameter in model.named_parameters():
        module, leaf = name.rsplit(".", 1)
        style = next((style for glob, style in model.tp_plan.items() if fnmatch.fnmatch(module, glob)), "")
        divides = style.startswith(("colwise", "embedding")) or (style.startswith("rowwise") and leaf == "weight")
        total += parameter.chunk(degree)[0].nbytes if divides else parameter.nbytes
    return total


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", GROUPED | {"attention_bias": True, "mlp_bias": True, "vocab_size": 97}),
        ("qwen3", GROUPED | {"tie_word_embeddings": True}),
        ("phi3", GROUPED),
        ("gpt_neox", {"intermediate_size": 48}),
    ],
)
def test_a_rank_holds_what_transformers_plan_gives_it(tmp_path, kind, settings):
    model = saved(tmp_path, kind, SIZES | settings)
    plan = report("plan", tmp_path, "--tp", 2)
    assert plan["per_rank"]["weights"] == rank_bytes_by_transformers_plan(model, 2)
    assert plan["per_rank"]["cache"] * 2 == plan["cache"]["bytes"]


def test_key_value_heads_are_copied_where_ranks_outnumber_them(tmp_path):
    """A rank's layers are those of a model with one head of each kind."""
    saved(tmp_path, "llama", SIZES | GROUPED)
    quarter = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 16, "intermediate_size": 12}
    rank = small_decoder(**SIZES | quarter | {"vocab_size": 24})
    use = report("plan", tmp_path, "--tp", 4, "--context", 20, "--batch", 3)["per_rank"]
    assert (use["weights"], use["cache"]) == (bytes_of(rank.parameters()), cache_after(rank, input_ids=TOKENS % 24))


def test_the_ends_of_a_pipeline_each_hold_the_tied_embedding(tmp_path):
    body = saved(tmp_path, "gpt2", SIZES).transformer
    stages = [[body.wte, body.wpe, body.h[0]], [body.h[1]], [body.h[2]], [body.h[3], body.ln_f, body.wte]]
    plan = report("plan", tmp_path, "--pp", 4)
    for stage, modules in zip(plan["stages"], stages, strict=True):
        assert stage["per_rank"]["weights"] == sum(bytes_of(module.parameters()) for module in modules)
        assert stage["per_rank"]["cache"] * 4 == plan["cache"]["bytes"]
    assert plan["per_rank"] == plan["stages"][0]["per_rank"]


def test_degrees_that_cannot_work(tmp_path):
    small_decoder(hidden_size=96, num_attention_heads=12, num_key_value_heads=3, intermediate_size=27).save_pretrained(
        tmp_path
    )
    for options, reason in [
        (["--pp", 3], "2 layers are not divisible by it. These work: 1, 2."),
        (["--tp", 5], "12 attention heads are not divisible by it. These work: 1, 3."),
        (["--tp", 2], "3 key-value heads"),
        (["--tp", 6], "the 27 inputs of 'model.layers.0.mlp.down_proj.weight'"),
    ]:
        assert reason in run("plan", tmp_path, *options, status=1).stderr


def test_each_device_is_judged_and_the_longest_context_is_the_longest():
    environment = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "fakes/driver")}

    def devices(context):
        return json.loads(run("plan", SAMPLE, "--context", context, "--json", env=environment).stdout)["devices"]

    large, small, _ = devices(30 * 2**30 // report("plan", SAMPLE, "--context", 1)["cache"]["bytes"])
    assert (large["name"], large["memory"], large["verdict"]) == ("GPU 0: Fake Large", 80 * 2**30, "fits")
    assert small["verdict"] == "too_small"
    assert devices(small["longest_context"])[1]["verdict"] == "tight"
    assert devices(small["longest_context"] + 1)[1]["verdict"] == "too_small"


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--context", 0], 2, "at least 1"),
        (["--tp", -2], 2, "at least 1"),
        (["--pp", 10**9], 2, "at most"),
        (["--lora-rank", 0], 2, "at least 1"),
        (["--optimizer", "lion"], 2, "adamw"),
        (["--memory", "nan"], 2, "GiB"),
        (["--context", 2**62], 1, "64 bits"),
        (["--batch", 2**62], 1, "64 bits"),
        (["--lora-rank", 2**62], 1, "64 bits"),
    ],
)
def test_bad_requests(options, status, words):
    assert words in run("plan", SAMPLE, *options, status=status).stderr
