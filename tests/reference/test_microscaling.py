"""MXFP4, MXFP8 and NVFP4 as each library packs them, and NVFP4 as Weightscope writes it."""

import json

import pytest
import torch
from comfy_kitchen import tensor as comfy
from compressed_tensors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config, utils
from families import tiny_model
from format_harness import assert_has_parameters, assert_has_values, assert_opens_in_window, parameters_of, types_in
from harness import (
    SAMPLE,
    counts_of,
    dump,
    edit_json,
    edit_safetensors,
    load_whole,
    logits_of,
    needs_engine,
    report,
    run,
    small_decoder,
)
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, CompressedTensorsConfig, Mxfp4Config

BFLOAT16 = 1e-2  # Where the library decodes in that type.


def projections_of(model):
    return {name: module for name, module in model.named_modules() if name.endswith("_proj")}


def test_gpt_oss_as_transformers_stores_it(tmp_path):
    source = tmp_path / "in"
    small_decoder("gpt_oss", num_local_experts=4, intermediate_size=96).bfloat16().save_pretrained(source)

    def pack(tensors):
        for name in [name for name in tensors if name.endswith("_proj")]:
            experts, inputs, outputs = tensors.pop(name).shape
            tensors[f"{name}_blocks"] = torch.randint(256, (experts, outputs, inputs // 32, 16)).byte()
            tensors[f"{name}_scales"] = torch.randint(120, 125, (experts, outputs, inputs // 32)).byte()

    edit_safetensors(source / "model.safetensors", pack)
    edit_json(source / "config.json", quantization_config={"quant_method": "mxfp4"})
    model = AutoModelForCausalLM.from_pretrained(source, quantization_config=Mxfp4Config(dequantize=True))
    assert_has_parameters(source, parameters_of(model), tmp_path, in_window=True)
    run("convert", source, "-o", tmp_path / "out", "--dtype", "bf16")
    torch.testing.assert_close(logits_of(load_whole(tmp_path / "out")), logits_of(model))
    run("convert", source, "-o", tmp_path / "copy")
    assert load_file(tmp_path / "copy/model.safetensors").keys() == load_file(source / "model.safetensors").keys()


@pytest.mark.parametrize("preset", ["NVFP4", "MXFP4A16", "MXFP8"])
@torch.no_grad()
def test_compressed_tensors(preset, tmp_path):
    model = small_decoder(num_hidden_layers=1).bfloat16()
    names = list(parameters_of(model))
    apply_quantization_config(model, QuantizationConfig(config_groups={preset: ["Linear"]}, ignore=["lm_head"]))
    for layer in projections_of(model).values():
        settings, overall = layer.quantization_scheme.weights, getattr(layer, "weight_global_scale", None)
        lowest, highest = layer.weight.unflatten(1, (-1, settings.group_size)).aminmax(dim=2)
        if overall is not None:
            overall.copy_(utils.generate_gparam(lowest.min(), highest.max()))
        layer.weight_scale.copy_(utils.calculate_qparams(lowest, highest, settings, overall)[0])
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path / "in")
    compressor.update_config(str(tmp_path / "in"))
    compressor.decompress_model(model)
    assert preset[:5].lower() in types_in(tmp_path / "in")
    assert_has_parameters(tmp_path / "in", {name: model.get_parameter(name) for name in names}, tmp_path, BFLOAT16)


def test_modelopt_and_a_missing_scale(tmp_path):
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    codes, scale, overall = NVFP4QTensor.quantize(torch.randn(24, 80), 16)
    stored = {"fc.weight": codes._quantized_data, "fc.weight_scale": scale, "fc.weight_scale_2": overall}
    save_file(stored | {"fc.input_scale": torch.ones(())}, tmp_path / "a")
    expected = codes.dequantize(scale=scale, double_scale=overall, block_sizes={-1: 16})
    assert_has_parameters(tmp_path / "a", {"fc.weight": expected}, tmp_path, in_window=True)
    save_file(stored | {"fc.weight_scale": scale[:, :-1].contiguous()}, tmp_path / "b")
    assert "do not fit" in run("dump", tmp_path / "b", "fc.weight", "-o", tmp_path / "x.npy", status=1).stderr


@pytest.mark.parametrize(
    ("name", "layout", "options"),
    [
        ("nvfp4", "TensorCoreNVFP4Layout", {}),
        ("mxfp8", "TensorCoreMXFP8Layout", {}),
        ("convrot_w4a4", "TensorCoreConvRotW4A4Layout", {"convrot_groupsize": 64}),
        ("asym_w4a8_int8", "AsymW4A8Int8Layout", {}),
        ("asym_w4a8_int8", "AsymW4A8Int8Layout", {"codebook": False, "symmetric": False}),
    ],
)
def test_comfys_types(name, layout, options, tmp_path):
    layout = getattr(comfy, layout)
    codes, state = layout.quantize(torch.randn(160, 512) / 20, **options)
    stored = {
        f"fc.weight{part}": values.contiguous() for part, values in layout.state_dict_tensors(codes, state).items()
    }
    description = {"format": name} | {key: value for key, value in options.items() if key == "convrot_groupsize"}
    stored["fc.comfy_quant"] = torch.tensor(list(json.dumps(description).encode()), dtype=torch.uint8)
    save_file(stored, tmp_path / "a")
    assert_has_parameters(
        tmp_path / "a", {"fc.weight": layout.dequantize(codes, state)}, tmp_path, 1e-5, in_window=name == "convrot_w4a4"
    )


def test_exl3_is_counted_without_its_padding_and_can_be_copied(tmp_path):
    model, source = small_decoder(num_key_value_heads=4, vocab_size=300).half(), tmp_path / "in"
    model.save_pretrained(source)

    def pack(tensors):
        for name in [*projections_of(model), "lm_head"]:
            outputs, inputs = (-(-length // 128) * 128 for length in tensors.pop(f"{name}.weight").shape)
            tensors[f"{name}.trellis"] = torch.zeros(inputs // 16, outputs // 16, 48, dtype=torch.int16)
            tensors[f"{name}.suh"], tensors[f"{name}.svh"] = torch.ones(inputs).half(), torch.ones(outputs).half()

    edit_safetensors(source / "model.safetensors", pack)
    edit_json(source / "config.json", quantization_config={"quant_method": "exl3", "bits": 3})
    counts = counts_of(source)
    assert (counts["total"], counts["exact"]) == (model.num_parameters(), True)
    assert_opens_in_window(source, counts["total"])
    assert "not decoded" in run("dump", source, "lm_head.weight", "-o", tmp_path / "x.npy", status=1).stderr
    assert "exl3" in run("convert", source, "-o", tmp_path / "out", "--dtype", "f32", status=1).stderr
    run("convert", source, "-o", tmp_path / "out")
    assert load_file(tmp_path / "out/model.safetensors").keys() == load_file(source / "model.safetensors").keys()


def decoded_by_transformers(folder):
    return AutoModelForCausalLM.from_pretrained(folder, quantization_config=CompressedTensorsConfig(dequantize=True))


@pytest.mark.parametrize("family", ["llama", "qwen3", "phi3"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_written_nvfp4_runs_in_transformers(family, dtype, tmp_path):
    tiny_model(family).to(dtype).save_pretrained(tmp_path / "in")
    run("quantize", tmp_path / "in", "-o", tmp_path / "out", "--type", "nvfp4")
    run("convert", tmp_path / "out", "-o", tmp_path / "plain", "--dtype", "f32")
    expected, found = logits_of(load_whole(tmp_path / "plain")), logits_of(load_whole(tmp_path / "out")).float()
    assert (found - expected).norm() < 0.1 * expected.norm()


def test_nvfp4_is_refused_for_experts_that_would_lose_their_global_scale(tmp_path):
    tiny_model("mixtral").save_pretrained(tmp_path / "in")
    assert (
        "global scales" in run("quantize", tmp_path / "in", "-o", tmp_path / "out", "--type", "nvfp4", status=1).stderr
    )


def test_written_nvfp4_shares_scales_as_vllm_fuses_and_loses_less_than_the_usual_rounding(tmp_path):
    model = small_decoder().bfloat16()
    model.model.layers[0].self_attn.k_proj.weight.data *= 3
    model.save_pretrained(tmp_path / "in")
    run("quantize", tmp_path / "in", "-o", tmp_path / "out", "--type", "nvfp4")
    stored = load_file(tmp_path / "out/model.safetensors")
    scales = {
        name: stored[f"model.layers.0.{name}_proj.weight_global_scale"].item()
        for name in ("self_attn.q", "self_attn.k", "self_attn.v", "mlp.gate", "mlp.up")
    }
    assert [len(set(list(scales.values())[part])) for part in (slice(3), slice(3, 5), slice(5))] == [1, 1, 2]
    name = "model.layers.0.self_attn.q_proj.weight"
    decoded = decoded_by_transformers(tmp_path / "out").get_parameter(name).detach()
    assert_has_values(tmp_path / "out", {name: decoded}, tmp_path, BFLOAT16)
    weight = model.get_parameter(name).detach().float()
    layout = comfy.TensorCoreNVFP4Layout
    assert (dump(tmp_path / "out", name, tmp_path) - weight).norm() < 0.95 * (
        layout.dequantize(*layout.quantize(weight)) - weight
    ).norm()


@needs_engine
@pytest.mark.parametrize("kind", ["nvfp4", "mlx3"])
def test_feedback_lowers_the_divergence(kind, tmp_path):
    def divergence(method):
        run("quantize", SAMPLE, "-o", tmp_path / method, "--type", kind, "--method", method, "--no-measure")
        return report("eval", SAMPLE, "--against", tmp_path / method)["edited"]["kl"]

    assert divergence("feedback") < divergence("nearest")
