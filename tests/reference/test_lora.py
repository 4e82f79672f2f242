"""Adapters merged into their bases, judged by PEFT's merge_and_unload."""

import json

import bitsandbytes
import pytest
import torch
import transformers
from harness import dump, edit_safetensors, packed_layers, quantized_by_bitsandbytes, run, small_decoder
from lora_harness import ATTENTION, saved_decoder, small_model, trained
from safetensors.torch import save_file
from torch import nn
from transformers import AutoModelForCausalLM

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_dumps(expected, tmp_path):
    assert expected
    for name, tensor in expected.items():
        found = dump(tmp_path / "adapter", name, tmp_path, "--base", tmp_path / "base")
        torch.testing.assert_close(found, tensor, rtol=1e-5, atol=1e-6, msg=lambda text, name=name: f"{name}: {text}")


def assert_merges(base, tmp_path, omitted=(), **options):
    merged = trained(base, tmp_path, **options).merge_and_unload().state_dict()
    assert_dumps({name: tensor for name, tensor in merged.items() if name not in omitted}, tmp_path)


def messages(tmp_path, base="base", adapter="adapter", status=1):
    arguments = ["model.norm.weight", "--base", tmp_path / base, "-o", tmp_path / "a.npy", "--force"]
    return run("dump", tmp_path / adapter, *arguments, status=status).stderr


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": "all-linear", "use_rslora": True},
        {"target_modules": ["embed_tokens", "lm_head", "q_proj", "down_proj"], "use_dora": True},
        ATTENTION | {"modules_to_save": ["lm_head", "input_layernorm"]},
        ATTENTION | {"bias": "all"},
        ATTENTION | {"bias": "lora_only", "lora_bias": True},
        ATTENTION | {"init_lora_weights": "orthogonal"},
        {
            "target_modules": "all-linear",
            "rank_pattern": {"v_proj": 3},
            "alpha_pattern": {"proj": 99, "v{,2}_proj": 2.5, r"layers\.\d\..*\.[qv]_proj": 20, "^model.*up_proj|x": 1},
        },
    ],
)
def test_options(options, tmp_path):
    assert_merges(saved_decoder(tmp_path, attention_bias=True), tmp_path, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["lm_head"]},
        {"target_modules": ["embed_tokens", "lm_head"]},
        {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
        {"target_modules": ["lm_head"], "modules_to_save": ["embed_tokens"]},
        ATTENTION | {"modules_to_save": ["lm_head"]},
        ATTENTION | {"modules_to_save": ["embed_tokens"]},
        ATTENTION | {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
    ],
)
def test_a_tied_head(options, tmp_path):
    assert_merges(saved_decoder(tmp_path, tie_word_embeddings=True), tmp_path, **options)


def test_a_change_that_reaches_a_tied_weight_is_announced(tmp_path):
    base = saved_decoder(tmp_path, tie_word_embeddings=True)
    assert_merges(base, tmp_path, omitted=["lm_head.weight"], target_modules=["embed_tokens"])
    assert "The base ties" in messages(tmp_path, status=0)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        ATTENTION,
        ATTENTION | {"modules_to_save": ["embed_tokens", "lm_head"]},
        ATTENTION | {"modules_to_save": ["embed_tokens"]},
        {"target_modules": ["embed_tokens", "lm_head"]},
    ],
)
def test_a_resized_vocabulary(options, tied, tmp_path):
    base = saved_decoder(tmp_path, tie_word_embeddings=tied)
    base.resize_token_embeddings(100, mean_resizing=False)
    assert_merges(base, tmp_path, **options)


@pytest.mark.parametrize("dora", [False, True])
def test_conv1d(dora, tmp_path):
    small_model("gpt2", AutoModelForCausalLM).save_pretrained(tmp_path / "base")
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    assert_merges(base, tmp_path, omitted=["lm_head.weight"], target_modules="all-linear", use_dora=dora)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_4_bit_base(kind, tmp_path):
    """PEFT would quantize the sum again, so this stops a step short of its merge."""
    (small_decoder() if kind == "llama" else small_model(kind, AutoModelForCausalLM)).save_pretrained(
        tmp_path / "plain"
    )
    base = quantized_by_bitsandbytes(tmp_path / "plain")
    base.save_pretrained(tmp_path / "base")
    decoded = {
        name: bitsandbytes.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
        for name, layer in packed_layers(base).items()
    }
    trained(base, tmp_path, target_modules="all-linear")
    deltas = {name: base.get_submodule(name).get_delta_weight("default") for name in decoded}
    assert_dumps({f"{name}.weight": weight + deltas[name] for name, weight in decoded.items()}, tmp_path)


@pytest.mark.parametrize("dora", [False, True])
def test_convolutions_and_rows_that_cross_chunks(dora, tmp_path):
    layers = {"a": nn.Conv1d(3, 5, 3), "b": nn.Conv2d(4, 6, (3, 2)), "c": nn.Conv2d(4, 4, 1), "d": nn.Conv3d(2, 3, 2)}
    layers |= {"wide": nn.Linear(1301, 211), "table": nn.Embedding(211, 1301)}
    base = nn.ModuleDict(layers | {"norm": nn.BatchNorm1d(3)})
    base.norm.running_mean.normal_()
    (tmp_path / "base").mkdir()
    save_file(base.state_dict(), tmp_path / "base/model.safetensors")
    base.norm.running_mean.normal_()
    assert_merges(base, tmp_path, target_modules=list(layers), modules_to_save=["norm"], use_dora=dora)


def test_a_bfloat16_base_is_not_rounded_again(tmp_path):
    small_decoder(num_hidden_layers=1).bfloat16().save_pretrained(tmp_path / "base")
    assert_merges(AutoModelForCausalLM.from_pretrained(tmp_path / "base", dtype=torch.float32), tmp_path, **ATTENTION)


def test_a_new_classifier_on_a_base_without_its_prefix(tmp_path):
    small_model("bert", transformers.AutoModel).save_pretrained(tmp_path / "base")
    base = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "base")
    merged = trained(base, tmp_path, task_type="SEQ_CLS", bias="all").merge_and_unload().state_dict()
    assert_dumps({name.removeprefix("bert."): tensor for name, tensor in merged.items()}, tmp_path)


def test_an_adapter_without_the_prefix(tmp_path):
    merged = trained(saved_decoder(tmp_path).model, tmp_path, **ATTENTION).merge_and_unload().state_dict()
    assert_dumps({f"model.{name}": tensor for name, tensor in merged.items()}, tmp_path)


def test_settings_that_are_refused(tmp_path):
    trained(saved_decoder(tmp_path), tmp_path, **ATTENTION)
    assert not messages(tmp_path, status=0)
    path = tmp_path / "adapter/adapter_config.json"
    config = json.loads(path.read_text())
    for change, named in [
        ({"peft_type": "ADALORA"}, "ADALORA"),
        *(({"init_lora_weights": name}, name) for name in ["pissa_niter_4", "olora", "loftq", "corda", "lora_ga"]),
        *(({key: [1]}, key) for key in ["trainable_token_indices", "layer_replication", "novel"]),
        *(({key: True}, key) for key in ["use_dora", "lora_bias", "use_qalora"]),
        ({"lora_alpha": None}, "lora_alpha"),
        *(({"alpha_pattern": {key: 1}}, "regular expression") for key in ["(", "[[:alpha:]]_proj", r"(.*.*)*\d\d"]),
    ]:
        path.write_text(json.dumps(config | change))
        assert named in messages(tmp_path)
    path.unlink()
    assert "alpha is unknown" in messages(tmp_path)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda tensors, name: tensors.pop(name), "lacks one of A and B"),
        (lambda tensors, name: tensors.update({name: tensors[name][:3]}), "do not multiply"),
        (lambda tensors, name: tensors.update({name.replace("lora_A", "lora_E"): tensors[name]}), "lora_E"),
    ],
)
def test_tensors_that_are_refused(change, named, tmp_path):
    trained(saved_decoder(tmp_path), tmp_path, **ATTENTION)
    edit_safetensors(tmp_path / "adapter/adapter_model.safetensors", lambda tensors: change(tensors, min(tensors)))
    assert named in messages(tmp_path)


def test_bases_that_are_refused(tmp_path):
    trained(saved_decoder(tmp_path, num_hidden_layers=2), tmp_path, **ATTENTION)
    small_decoder(hidden_size=64).save_pretrained(tmp_path / "narrow")
    small_decoder(num_hidden_layers=1).save_pretrained(tmp_path / "shallow")
    save_file({"blk.0.attn_norm.weight": torch.ones(4)}, tmp_path / "ggml.safetensors")
    assert "change to it is" in messages(tmp_path, "narrow")
    assert "has no 'model.layers.1." in messages(tmp_path, "shallow")
    assert "GGUF" in messages(tmp_path, "ggml.safetensors")
    assert "an adapter itself" in messages(tmp_path, "adapter")
    assert "not an adapter" in messages(tmp_path, adapter="base")
    name = "model.layers.0.self_attn.q_proj.weight"
    edit_safetensors(tmp_path / "base/model.safetensors", lambda tensors: tensors.update({name: tensors[name].char()}))
    assert "not decoded" in messages(tmp_path)
