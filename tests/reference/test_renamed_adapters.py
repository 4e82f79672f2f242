"""LoRAs on models that transformers holds differently in memory and on disk: those with towers, and with experts."""

import pytest
import torch
from families import tiny_model
from format_harness import parameters_of
from harness import counts_of, edit_json, edit_safetensors, load_whole, run, small_decoder, total_of
from lora_harness import trained

BOTH = ["experts.gate_up_proj", "experts.down_proj"]
MIXTURES = {
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 48},
    "mixtral": {"num_local_experts": 3, "intermediate_size": 64},
    "granitemoe": {"num_local_experts": 3, "intermediate_size": 128},
    "gpt_oss": {"num_local_experts": 4, "intermediate_size": 128},
}


def assert_merges(kind, expected, tmp_path):
    run("convert", tmp_path / "base", "-o", tmp_path / "out", "--merge", tmp_path / "adapter", "--force")
    torch.testing.assert_close(parameters_of(load_whole(tmp_path / "out", kind)), expected)


def assert_counts_and_merges(base, tmp_path, **options):
    base.save_pretrained(tmp_path / "base")
    model = trained(type(base).from_pretrained(tmp_path / "base"), tmp_path, **options)
    counts = counts_of(tmp_path / "adapter", "--base", tmp_path / "base")
    assert (counts["total"], counts["trainable"]) == (total_of(model), model.get_nb_trainable_parameters()[0])
    expected = parameters_of(model.merge_and_unload())
    assert_merges(type(base), expected, tmp_path)
    return expected


@pytest.mark.parametrize("family", ["gemma3", "llava", "mistral3", "qwen3_vl"])
def test_a_vision_language_model(family, tmp_path):
    assert_counts_and_merges(tiny_model(family), tmp_path, target_modules=["q_proj", "down_proj", "fc1", "linear_fc1"])


@pytest.mark.parametrize("targets", [BOTH, BOTH[:1]])
@pytest.mark.parametrize("family", MIXTURES)
def test_stacked_experts(family, targets, tmp_path):
    options = {"target_modules": ["q_proj"], "target_parameters": targets, "alpha_pattern": {"gate_up_proj": 11}}
    assert_counts_and_merges(small_decoder(family, **MIXTURES[family]), tmp_path, **options)


def test_experts_as_peft_adapted_them_before_it_swapped_the_factors(tmp_path):
    base = small_decoder("mixtral", **MIXTURES["mixtral"])
    expected = assert_counts_and_merges(base, tmp_path, target_modules=[], target_parameters=BOTH)

    def swap(tensors):
        for name in [name for name in tensors if "lora_A" in name]:
            a, b = tensors[name].unflatten(0, (3, 4)), tensors[name.replace("_A", "_B")].unflatten(1, (4, 3))
            tensors[name] = b.permute(2, 1, 0).flatten(0, 1).contiguous()
            tensors[name.replace("_A", "_B")] = a.permute(2, 1, 0).flatten(1).contiguous()

    edit_safetensors(tmp_path / "adapter/adapter_model.safetensors", swap)
    edit_json(tmp_path / "adapter/adapter_config.json", peft_version="0.18.1")
    assert_merges(type(base), expected, tmp_path)


def test_experts_of_another_width_are_refused(tmp_path):
    trained(small_decoder("mixtral", **MIXTURES["mixtral"]), tmp_path, target_modules=[], target_parameters=BOTH)
    small_decoder("mixtral", num_local_experts=3, intermediate_size=40).save_pretrained(tmp_path / "base")
    assert (
        "not this adapter's base"
        in run("convert", tmp_path / "base", "-o", tmp_path / "out", "--merge", tmp_path / "adapter", status=1).stderr
    )
