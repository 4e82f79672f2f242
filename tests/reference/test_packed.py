"""Weights packed and decoded by their own libraries."""

import importlib.util
import json
import sys
import types

import bitsandbytes
import pytest
import torch
from harness import (
    assert_reads,
    assert_same,
    counts_of,
    dump,
    edit_safetensors,
    load_whole,
    report,
    run,
    small_decoder,
    tensors_of,
    total_of,
)
from packing_harness import compress
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

pytestmark = pytest.mark.filterwarnings("ignore")
LAYER = "model.layers.1.mlp.down_proj"


def save_folder(folder, tensors, quantization):
    folder.mkdir(exist_ok=True)
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"quantization_config": quantization}))
    return folder


def module_of(package, name, monkeypatch):
    """Imports one module without its package's __init__, which needs an older transformers."""
    found = importlib.util.find_spec(package)
    if found is None:
        pytest.skip(f"{package} does not install for this Python")
    parts = f"{package}.{name}".split(".")
    for depth in range(1, len(parts)):
        empty = types.ModuleType(".".join(parts[:depth]))
        empty.__path__ = ["/".join([found.submodule_search_locations[0], *parts[1:depth]])]
        monkeypatch.setitem(sys.modules, empty.__name__, empty)
    return importlib.import_module(f"{package}.{name}")


def assert_flagged_without(folder, part, name, scratch):
    total = counts_of(folder)["total"]
    whole = (folder / "model.safetensors").read_bytes()
    edit_safetensors(folder / "model.safetensors", lambda tensors: tensors.pop(part))
    assert "missing" in run("inspect", folder).stderr
    assert "missing" in tensors_of(report("inspect", folder, "--stats"))[name]["undecoded"]
    assert counts_of(folder)["total"] == total
    run("dump", folder, name, "-o", scratch / "flagged.npy", status=1)
    run("convert", folder, "-o", scratch / "flagged", status=1)
    (folder / "model.safetensors").write_bytes(whole)


def assert_copies_and_decodes(folder, expected, scratch):
    run("convert", folder, "-o", scratch / "copy")
    assert_same(load_file(scratch / "copy/model.safetensors"), load_file(folder / "model.safetensors"))
    run("convert", folder, "-o", scratch / "decoded", "--dtype", "f32")
    assert "quantization_config" not in json.loads((scratch / "decoded/config.json").read_text())
    assert_same(load_file(scratch / "decoded/model.safetensors"), {name: t.float() for name, t in expected.items()})


def with_bitsandbytes(tmp_path, **options):
    model = small_decoder()
    model.save_pretrained(tmp_path / "plain")
    config = BitsAndBytesConfig(**options)
    packed = AutoModelForCausalLM.from_pretrained(tmp_path / "plain", quantization_config=config, device_map="cpu")
    packed.save_pretrained(tmp_path / "packed")
    assert counts_of(tmp_path / "packed")["total"] == total_of(model)
    return packed, tmp_path / "packed"


def test_llm_int8(tmp_path):
    packed, folder = with_bitsandbytes(tmp_path, load_in_8bit=True)
    expected = {
        name: bitsandbytes.functional.int8_vectorwise_dequant(p.data, p.SCB) if p.dtype == torch.int8 else p.data
        for name, p in packed.named_parameters()
    }
    assert_reads(folder, expected, tmp_path)
    assert_reads(folder, load_file(folder / "model.safetensors"), tmp_path, "--stored")
    assert_copies_and_decodes(folder, expected, tmp_path)
    assert_flagged_without(folder, f"{LAYER}.SCB", f"{LAYER}.weight", tmp_path)


@pytest.mark.parametrize("part", ["absmax", "nested_absmax", "quant_map", "quant_state.bitsandbytes__fp4"])
def test_a_4_bit_weight_without_a_part_is_flagged(part, tmp_path):
    options = {"bnb_4bit_use_double_quant": True, "bnb_4bit_quant_storage": torch.bfloat16}
    _, folder = with_bitsandbytes(tmp_path, load_in_4bit=True, **options)
    assert_flagged_without(folder, f"{LAYER}.weight.{part}", f"{LAYER}.weight", tmp_path)


def rounded_layer(bits, inputs, outputs, groups_of_inputs):
    """A layer whose weights are already on a grid, with its scales and zero points."""
    groups = int(groups_of_inputs.max()) + 1
    scales = (torch.rand(outputs, groups) / 50 + 0.01).half().float()
    zeros = torch.randint(1, 2**bits, (outputs, groups)).float()
    layer = nn.Linear(inputs, outputs, bias=False)
    codes = torch.randint(0, 2**bits, (outputs, inputs))
    layer.weight.data = (codes - zeros[:, groups_of_inputs]) * scales[:, groups_of_inputs]
    return layer, scales, zeros


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize("reordered", [False, True])
def test_gptq(bits, reordered, tmp_path, monkeypatch):
    library = module_of("auto_gptq", "nn_modules.qlinear.qlinear_cuda", monkeypatch)
    inputs, outputs = 448, 320  # The last group is short.
    order = (torch.randperm(inputs) if reordered else torch.arange(inputs)).int() // 128
    layer, scales, zeros = rounded_layer(bits, inputs, outputs, order.long())
    packed = library.QuantLinear(bits, 128, inputs, outputs, bias=False)
    packed.pack(layer, scales, zeros, order)
    tensors = packed.state_dict(prefix="fc.")
    packed.scales = packed.scales.float()
    expected = {"fc.weight": packed(torch.eye(inputs)).t()}
    assert_same(expected["fc.weight"], layer.weight.data)

    config = {"quant_method": "gptq", "bits": bits, "group_size": 128, "desc_act": reordered}
    folder = save_folder(tmp_path / "gptq", tensors, config)
    assert_reads(folder, expected, tmp_path)
    assert_copies_and_decodes(folder, expected, tmp_path)
    for part in ["scales", "qzeros", *(["g_idx"] if reordered else [])]:
        assert_flagged_without(folder, f"fc.{part}", "fc.weight", tmp_path)
    if not reordered:
        del tensors["fc.g_idx"]
        assert_reads(save_folder(folder, tensors, config), expected, tmp_path)


def test_the_two_gptq_formats(tmp_path):
    """GPTQModel is not installed. It turns the second format into the first by taking one from each zero point's
    place in a word, and a zero point of 0 then borrows from its neighbour."""
    zeros = torch.tensor([[0, 0, 5, 15, 0, 1, 8, 3]])
    word = (zeros << 4 * torch.arange(8)).sum(1, keepdim=True).int()
    tensors = {"fc.qweight": torch.full((1, 8), 0x76543210, dtype=torch.int32), "fc.scales": torch.ones(1, 8).half()}
    expected = {"fc.weight": (torch.arange(8) - zeros.t()).float()}
    for name, stored in [("gptq", word - 0x11111111), ("gptq_v2", word)]:
        folder = save_folder(
            tmp_path / name, tensors | {"fc.qzeros": stored}, {"quant_method": "gptq", "checkpoint_format": name}
        )
        assert_reads(folder, expected, tmp_path)
        run("convert", folder, "-o", tmp_path / f"{name}.safetensors")
        assert_reads(tmp_path / f"{name}.safetensors", expected, tmp_path)


@pytest.mark.parametrize("word", [0x77777777, 0x88888888])
def test_symmetric_gptq_tells_its_format_without_a_config(word, tmp_path):
    tensors = {"fc.qweight": torch.full((1, 8), 0x76543210, dtype=torch.int32), "fc.scales": torch.ones(1, 8).half()}
    save_file(tensors | {"fc.qzeros": torch.tensor([[word]]).int()}, tmp_path / "a")
    assert_reads(tmp_path / "a", {"fc.weight": torch.arange(-8.0, 0).expand(8, 8)}, tmp_path)
    assert not run("inspect", tmp_path / "a").stderr


def test_awq(tmp_path, monkeypatch):
    library = module_of("awq", "modules.linear.gemm", monkeypatch)
    layer, scales, zeros = rounded_layer(4, 512, 352, torch.arange(512) // 64)
    packed = library.WQLinear_GEMM.from_linear(
        layer, 4, 64, scales=scales.t().contiguous(), zeros=zeros.t().contiguous()
    )
    expected = {"fc.weight": library.dequantize_gemm(packed.qweight, packed.qzeros, packed.scales.float(), 4, 64).t()}
    assert_same(expected["fc.weight"], layer.weight.data)
    config = {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "gemm", "zero_point": True}
    folder = save_folder(tmp_path / "awq", packed.state_dict(prefix="fc."), config)
    assert_reads(folder, expected, tmp_path)
    assert_copies_and_decodes(folder, expected, tmp_path)
    for part in ["scales", "qzeros"]:
        assert_flagged_without(folder, f"fc.{part}", "fc.weight", tmp_path)

    save_folder(folder, packed.state_dict(prefix="fc."), config | {"version": "gemv"})
    assert "does not decode" in run("inspect", folder).stderr
    assert not counts_of(folder)["exact"]


@pytest.mark.parametrize(
    ("weights", "activations"),
    [
        ({"num_bits": 4, "group_size": 32}, None),
        ({"num_bits": 4, "group_size": 64, "symmetric": False}, None),
        ({"num_bits": 3, "strategy": "channel", "symmetric": False}, None),
        ({"num_bits": 8, "strategy": "tensor", "symmetric": False}, None),
        ({"num_bits": 8, "strategy": "channel"}, {"num_bits": 8}),
        ({"num_bits": 8, "strategy": "channel", "symmetric": False}, {"num_bits": 8, "symmetric": False}),
        ({"num_bits": 8, "type": "float", "strategy": "tensor"}, {"num_bits": 8, "type": "float"}),
        ({"num_bits": 8, "type": "float", "strategy": "channel"}, {"num_bits": 8, "type": "float"}),
        ({"num_bits": 8, "type": "float", "strategy": "block", "block_structure": [128, 128]}, None),
    ],
)
def test_compressed_tensors(weights, activations, tmp_path):
    folder = tmp_path / "packed"
    expected = compress(folder, weights, activations)
    assert_reads(folder, expected, tmp_path)
    assert counts_of(folder)["total"] == total_of(small_decoder(intermediate_size=192))
    assert_copies_and_decodes(folder, expected, tmp_path)
    assert_flagged_without(folder, f"{LAYER}.weight_scale", f"{LAYER}.weight", tmp_path)


def test_compressed_tensors_with_reordered_columns(tmp_path):
    """The installed release no longer writes weight_g_idx, so this follows the layout of those that did."""
    folder = tmp_path / "packed"
    in_order = compress(folder, {"num_bits": 4, "group_size": 32})[f"{LAYER}.weight"]
    order = torch.randperm(192) // 32
    edit_safetensors(
        folder / "model.safetensors", lambda tensors: tensors.update({f"{LAYER}.weight_g_idx": order.int()})
    )
    scales = load_file(folder / "model.safetensors")[f"{LAYER}.weight_scale"]
    codes = (in_order / scales.repeat_interleave(32, 1)).round()
    assert_same(dump(folder, f"{LAYER}.weight", tmp_path), codes * scales[:, order])


@pytest.mark.parametrize(
    "edit", [["prune", "--method", "l1", "--only", LAYER], ["quantize", "--type", "nf4", "--only", LAYER]]
)
def test_editing_one_weight_leaves_a_model_that_loads(edit, tmp_path):
    expected = compress(tmp_path / "packed", {"num_bits": 4, "group_size": 32})
    done = run(edit[0], tmp_path / "packed", "-o", tmp_path / "edited", *edit[1:])
    assert "14 quantized weights of the source will be decoded" in done.stderr
    other = "model.layers.0.mlp.up_proj.weight"
    assert_same(load_whole(tmp_path / "edited").state_dict()[other], expected[other])


def test_fp8_with_block_scales(tmp_path):
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    quantizer = types.SimpleNamespace(quantization_config=types.SimpleNamespace(scale_fmt="float", **config))
    tensors = Fp8Quantize(quantizer).convert({"fc.weight": [torch.randn(384, 512) * torch.rand(384, 1)]})
    codes, scales = tensors["fc.weight"], tensors["fc.weight_scale_inv"]
    expected = Fp8Dequantize(quantizer)._dequantize_one(codes, scales, torch.float32)
    # DeepSeek's own files have weights that end within a block.
    tensors |= {"cut.weight": codes[:300, :400].clone(), "cut.weight_scale_inv": scales.clone()}
    folder = save_folder(tmp_path / "fp8", tensors, config)
    assert_reads(folder, {"fc.weight": expected, "cut.weight": expected[:300, :400]}, tmp_path)
    assert_flagged_without(folder, "fc.weight_scale_inv", "fc.weight", tmp_path)


@pytest.mark.parametrize("scale", ["weight_scale", "scale_weight", "qscale_weight"])
def test_fp8_without_a_config(scale, tmp_path):
    codes = torch.randn(4, 8).to(torch.float8_e4m3fn)
    tensors = {"a.weight": codes, f"a.{scale}": torch.tensor(0.25), "experts.down_proj": codes.clone()}
    save_file(tensors, tmp_path / "a")
    assert_same(dump(tmp_path / "a", "a.weight", tmp_path), codes.float() / 4)
    assert "scale is missing" in tensors_of(report("inspect", tmp_path / "a"))["experts.down_proj"]["undecoded"]


def test_replacing_a_folder_replaces_its_quantization_settings(tmp_path):
    for name in ("gptq", "gptq_v2"):
        (tmp_path / name).mkdir()
        words = torch.zeros(1, 8, dtype=torch.int32)
        tensors = {"fc.qweight": words, "fc.scales": torch.ones(1, 8), "fc.qzeros": words[:, :1].clone()}
        save_file(tensors, tmp_path / name / "model.safetensors")
        (tmp_path / name / "quantize_config.json").write_text(json.dumps({"bits": 4, "checkpoint_format": name}))
        run("convert", tmp_path / name, "-o", tmp_path / "out", "--force")
        assert_reads(tmp_path / "out", {"fc.weight": torch.full((8, 8), -1.0 if name == "gptq" else 0.0)}, tmp_path)
