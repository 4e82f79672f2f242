"""Weights as ComfyUI and gpt-oss pack them, and schemes that are not known."""

import json

import gguf
import numpy as np
import pytest
import torch
from comfy_kitchen.tensor import TensorWiseINT8Layout
from gguf_harness import write
from harness import assert_reads, assert_same, counts_of, dump, report, run, tensors_of
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors


def save_comfy(path, layers, in_header=False):
    """`layers` has what each description says besides the format. Returns the weights as ComfyUI decodes them."""
    stored, decoded, table = {}, {}, {}
    for name, description in layers.items():
        settings = description | description.get("params", {})
        rotation = {key: settings[key] for key in ("convrot", "convrot_groupsize") if key in settings}
        codes, state = TensorWiseINT8Layout.quantize(torch.randn(130, 1024), per_channel=True, **rotation)
        stored |= {f"{name}.weight": codes, f"{name}.weight_scale": state.scale}
        decoded[f"{name}.weight"] = TensorWiseINT8Layout.dequantize(codes, state)
        table[name] = {"format": "int8_tensorwise"} | description
        if not in_header:
            stored[f"{name}.comfy_quant"] = torch.tensor(list(json.dumps(table[name]).encode()), dtype=torch.uint8)
    save_file(stored, path, {"_quantization_metadata": json.dumps({"layers": table})} if in_header else None)
    return decoded


@pytest.mark.parametrize("in_header", [False, True])
def test_comfys_rotation_is_undone(in_header, tmp_path):
    layers = {"plain": {}, "usual": {"convrot": True}, "inner": {"params": {"convrot": True, "convrot_groupsize": 16}}}
    layers["wide"] = {"convrot": True, "convrot_groupsize": 1024}
    decoded = save_comfy(tmp_path / "a", layers, in_header)
    assert counts_of(tmp_path / "a")["exact"]
    output = tmp_path / "b.safetensors"
    run("convert", tmp_path / "a", "-o", output, "--dtype", "f32")
    torch.testing.assert_close(load_file(output), decoded)
    assert "_quantization_metadata" not in safe_open(output, "pt").metadata()

    run("convert", tmp_path / "a", "-o", output, "--rename", "usual=moved", "--force")
    assert load_file(output)["moved.weight"].dtype == torch.int8
    torch.testing.assert_close(dump(output, "moved.weight", tmp_path), decoded["usual.weight"])


def assert_only_copied(source, name, cause, scratch):
    assert not counts_of(source)["exact"]
    assert cause in tensors_of(report("inspect", source))[name]["undecoded"]
    assert cause in run("dump", source, name, "-o", scratch / "a.npy", status=1).stderr
    assert cause in run("convert", source, "-o", scratch / "b.safetensors", "--dtype", "f32", status=1).stderr
    run("convert", source, "-o", scratch / "b.safetensors")
    copied, stored = (
        {key: values.flatten().view(torch.uint8) for key, values in load_file(path).items()}
        for path in (scratch / "b.safetensors", source)
    )
    assert_same(copied, stored)


@pytest.mark.parametrize("in_header", [False, True])
@pytest.mark.parametrize(("description", "cause"), [({"format": "w6a8_int8"}, "w6a8"), ({"spin": 8}, "'spin'")])
def test_a_description_that_is_not_understood_leaves_its_weight_undecoded(description, cause, in_header, tmp_path):
    decoded = save_comfy(tmp_path / "a", {"plain": {}, "odd": description}, in_header)
    assert_only_copied(tmp_path / "a", "odd.weight", cause, tmp_path)
    torch.testing.assert_close(dump(tmp_path / "a", "plain.weight", tmp_path), decoded["plain.weight"])


@pytest.mark.parametrize(
    ("codes", "dtype", "parts"),
    [
        ("weight", torch.int8, ["weight_scale", "weight_smooth_factor"]),
        ("weight", torch.float8_e4m3fn, ["weight_scale", "pre_quant_scale"]),
        ("weight", torch.float8_e4m3fn, ["row_scale"]),
        ("weight", torch.uint8, ["weight_scale"]),
        ("codes", torch.int16, ["codebooks"]),
    ],
)
def test_codes_beside_unknown_parts_are_not_shown_as_values(codes, dtype, parts, tmp_path):
    stored = {f"fc.{codes}": torch.ones(8, 16).to(dtype)} | {f"fc.{part}": torch.rand(8, 1) for part in parts}
    save_file(stored, tmp_path / "a")
    assert_only_copied(tmp_path / "a", f"fc.{codes}", parts[-1], tmp_path)


def test_mxfp4_as_gpt_oss_stores_it(tmp_path):
    blocks, scales = torch.randint(256, (3, 10, 2, 16)).byte(), torch.randint(119, 130, (3, 10, 2)).byte()
    save_file({"mlp.mlp1_weight.blocks": blocks, "mlp.mlp1_weight.scales": scales}, tmp_path / "a")
    assert_reads(tmp_path / "a", {"mlp.mlp1_weight": convert_moe_packed_tensors(blocks, scales).mT}, tmp_path)
    counts = counts_of(tmp_path / "a")
    assert (counts["total"], counts["exact"]) == (3 * 10 * 64, True)


def test_a_gguf_of_comfy_has_its_original_shapes(tmp_path):
    shapes = {"conv.weight": [16, 16, 3, 3], "video.weight": [4, 4, 2, 4, 4]}
    kind = gguf.GGMLQuantizationType.Q8_0
    blocks, plain = gguf.quantize(torch.randn(9, 256).numpy(), kind), torch.randn(2, 256).numpy()

    def keys(writer):
        writer.add_tensor("conv.weight", blocks, raw_dtype=kind)
        writer.add_tensor("video.weight", plain)
        for name, shape in shapes.items():
            writer.add_array(f"comfy.gguf.orig_shape.{name}", shape)

    write(tmp_path / "a.gguf", {}, keys, "sd1")
    flat = {"conv.weight": gguf.dequantize(blocks, kind), "video.weight": plain}
    expected = {name: torch.tensor(values).view(shapes[name]) for name, values in flat.items()}
    assert_reads(tmp_path / "a.gguf", expected, tmp_path)

    run("convert", tmp_path / "a.gguf", "-o", tmp_path / "b.gguf", "--rename", "conv=first")
    copy = gguf.GGUFReader(tmp_path / "b.gguf")
    for tensor, values in zip(copy.tensors, expected.values(), strict=True):
        shape = copy.fields[f"comfy.gguf.orig_shape.{tensor.name}"].contents()
        assert len(tensor.shape) <= 4
        assert np.array_equal(gguf.dequantize(tensor.data, tensor.tensor_type).reshape(shape), values)
