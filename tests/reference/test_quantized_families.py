"""Quantized exports of mixtures, hybrids and models with towers, as transformers loads them."""

import json
import re

import numpy as np
import pytest
import torch
from families import load_exactly, outputs, tiny_model
from gguf import GGUFReader
from gguf_harness import write
from harness import report, run, tensors_of
from safetensors.torch import load_file

pytestmark = pytest.mark.filterwarnings("ignore")
WHOLE = re.compile(r"vision|visual|projector|\.(gate|router|shared_expert_gate|in_proj_[ab]|conv1d|dt_proj)\.|norm")
EXPERTS = re.compile(r"\.experts\.")


def saved(name, folder, stacked=False):
    model = tiny_model(name)
    model.save_pretrained(folder / "in", save_original_format=not stacked)
    return model


def quantized(name, folder, *options):
    """Returns the names of the packed tensors. The export computes what its decoded weights do."""
    done = run("quantize", folder / "in", "-o", folder / "out", "--json", "--type", *options)
    assert "warning" not in done.stderr.lower()
    run("convert", folder / "out", "-o", folder / "decoded", "--dtype", "f32")
    model = load_exactly(name, folder / "out", experts_implementation="eager")
    for module in model.modules():
        # Else the activations are rounded too.
        module.support_avx512bf16_for_cpu, module.quantization_enabled = False, False
    expected = outputs(load_exactly(name, folder / "decoded", experts_implementation="eager"))
    assert (outputs(model) - expected).norm() < 0.02 * expected.norm()
    return {name for name, tensor in tensors_of(json.loads(done.stdout)).items() if tensor["dtype"] != "float32"}


def assert_near(name, original, folder, tolerance):
    decoded = load_exactly(name, folder / "decoded").state_dict()
    for key, weight in original.state_dict().items():
        assert (decoded[key] - weight).norm() <= (0 if WHOLE.search(key) else tolerance) * weight.norm(), key


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[(name, kind) for name in ("gemma3", "mistral3", "qwen3_5", "paligemma") for kind in ("nf4", "w8a16")],
        ("qwen3_vl", "fp8"),
        ("mamba2", "w8a16"),
        ("falcon", "w8a16"),
        ("gpt_bigcode", "w8a16"),
    ],
)
def test_towers_and_states_stay_whole(name, kind, tmp_path):
    original = saved(name, tmp_path)
    assert quantized(name, tmp_path, kind)
    assert_near(name, original, tmp_path, 0.13)


@pytest.mark.parametrize(
    ("name", "kind", "stacked"),
    [
        ("llama4_text", "nf4", True),
        ("llama4", "w8a16", True),
        ("qwen3_5_moe", "fp8", True),
        ("mixtral", "w8a16", True),
        ("deepseek_v3", "fp8", False),
        ("olmoe", "w8a16", False),
        ("glm4_moe", "fp8", False),
        ("jamba", "w8a16", False),
    ],
)
def test_experts_are_packed_in_both_layouts(name, kind, stacked, tmp_path):
    original = saved(name, tmp_path, stacked)
    packed = quantized(name, tmp_path, kind)
    assert {name for name in tensors_of(report("inspect", tmp_path / "out")) if EXPERTS.search(name)} <= packed
    assert any(map(EXPERTS.search, packed))
    assert_near(name, original, tmp_path, 0.13)


@pytest.mark.parametrize(("name", "kind"), [("llama4_text", "nf4"), ("qwen3_moe", "w8a16"), ("gpt_oss", "nf4")])
def test_stacks_are_skipped_by_their_names(name, kind, tmp_path):
    saved(name, tmp_path, stacked=True)
    assert not any(map(EXPERTS.search, quantized(name, tmp_path, kind, "--skip", "*.experts.*_proj")))


def test_splitting_experts_removes_nothing(tmp_path):
    original = saved("llama4_text", tmp_path)
    done = run("quantize", tmp_path / "in", "-o", tmp_path / "out", "--type", "fp8")
    assert not re.search("[Rr]emoved|left out", done.stdout + done.stderr)
    assert report("inspect", tmp_path / "out")["parameters"]["total"] == original.num_parameters()


@pytest.mark.parametrize(
    ("name", "kind", "works"),
    [
        ("mixtral", "nf4", "w4a16"),
        ("olmoe", "int8", "w4a16"),
        ("falcon", "nf4", "w4a16"),
        ("granitemoe", "nf4", "q4_k_m"),
        ("gpt_oss", "fp8", "q4_k_m"),
        ("granitemoeshared", "w4a16", "q4_k_m"),
    ],
)
def test_what_transformers_cannot_load_is_refused_by_name(name, kind, works, tmp_path):
    saved(name, tmp_path)
    said = run("quantize", tmp_path / "in", "-o", tmp_path / "out", "--type", kind, status=1).stderr
    assert f"'{name}'" in said
    assert re.search(rf"use (a GGUF in )?{works}", said)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gemma3", "w8a16 --tensor-type *.down_proj=fp8 --skip *.1.self_attn"),
        ("paligemma", "w8a16 --tensor-type *.0.mlp=fp8"),
        ("gemma3", "nf4 --only *.mlp --only *vision_tower*.0.mlp"),
        ("gemma3", "fp8 --only *.mlp --only *vision_tower*.0.mlp"),
    ],
)
def test_choices_hold_for_layers_that_transformers_moves(name, options, tmp_path):
    saved(name, tmp_path)
    packed = quantized(name, tmp_path, *options.split())
    assert any("vision" in name for name in packed) == ("vision" in options)


def test_vllm_is_told_to_ignore_a_tower_under_any_name(tmp_path):
    saved("gemma3", tmp_path)
    run("quantize", tmp_path / "in", "-o", tmp_path / "out", "--type", "fp8")
    ignored = json.loads((tmp_path / "out/config.json").read_text())["quantization_config"]["ignore"]
    patterns = [entry.removeprefix("re:") for entry in ignored if entry.startswith("re:")]
    assert any(re.match(each, "vision_tower.vision_model.encoder.layers.0.self_attn.qkv_proj") for each in patterns)
    stored = load_file(tmp_path / "out/model.safetensors")
    packed = [name for name, tensor in stored.items() if tensor.dtype == torch.float8_e4m3fn]
    assert packed
    assert not any(re.match(each, name) for each in patterns for name in packed)


def test_ggufs_types_leave_the_same_parts_whole_unless_named(tmp_path):
    whole = ["blk.0.ffn_gate_inp", "blk.0.ssm_conv1d", "v.blk.0.attn_q", "mm.0"]
    tensors = {f"{name}.weight": np.ones((4, 32), np.float32) for name in ["token_embd", "blk.0.attn_q", *whole]}
    tensors["blk.0.ffn_up_exps.weight"] = np.ones((2, 4, 32), np.float32)
    source = write(tmp_path / "in.gguf", tensors, lambda writer: writer.add_block_count(1), "hybrid")

    def left(*options):
        run("quantize", source, "-o", tmp_path / "out.gguf", "--force", "--type", "q8_0", *options)
        found = GGUFReader(tmp_path / "out.gguf").tensors
        return {tensor.name.removesuffix(".weight") for tensor in found if tensor.tensor_type.name == "F32"}

    assert left() == set(whole)
    assert left("--only", "*", "--only", "v.*") == set(whole) - {"v.blk.0.attn_q"}
