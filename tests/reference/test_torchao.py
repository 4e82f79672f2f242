"""PyTorch's own quantizers: torchao's tensor subclasses, and `quantize_dynamic`."""

import pytest
import torch
from format_harness import assert_has_parameters, parameters_of, randomized
from harness import counts_of, load_whole, run, small_decoder
from safetensors.torch import save_file
from torch import nn
from torchao import quantization as ao
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor
from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict
from transformers import AutoModelForCausalLM, TorchAoConfig


def by_config(config):
    def quantize(weight):
        layer = nn.Linear(*weight.shape[::-1], bias=False)
        layer.weight.data = weight
        ao.quantize_(layer, config)
        return layer.weight

    return quantize


QUANTIZERS = {
    "int8": by_config(ao.Int8WeightOnlyConfig(version=2)),
    "int4": by_config(ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32), ao.MappingType.ASYMMETRIC)),
    "float8": ao.Float8Tensor.from_hp,
    "nvfp4": lambda weight: NVFP4Tensor.to_nvfp4(weight, per_tensor_scale=torch.tensor(0.01)),
    "nvfp4 swizzled": lambda weight: NVFP4Tensor.to_nvfp4(weight, is_swizzled_scales=True),
    "mxfp4": lambda weight: MXTensor.to_mx(weight, torch.float4_e2m1fn_x2),
    "mxfp8 swizzled": lambda weight: MXTensor.to_mx(weight, torch.float8_e4m3fn, is_swizzled_scales=True),
}


def save_flattened(state, path):
    tensors, metadata = flatten_tensor_state_dict(state)
    save_file(tensors, path, metadata)


@pytest.mark.parametrize("save", [torch.save, save_flattened])
@pytest.mark.parametrize("kind", QUANTIZERS)
def test_each_class_is_decoded(kind, save, tmp_path):
    state = {"fc.weight": QUANTIZERS[kind](torch.randn(160, 96)), "fc.bias": torch.randn(160)}
    save(state, tmp_path / "a")
    expected = {name: values.dequantize().detach() for name, values in state.items()}
    assert_has_parameters(tmp_path / "a", expected, tmp_path, in_window=kind == "int4")


def test_a_scale_on_the_inputs_is_not_ignored(tmp_path):
    weight = QUANTIZERS["int8"](torch.randn(8, 32))
    weight.act_pre_scale = torch.rand(32)
    torch.save({"fc.weight": weight}, tmp_path / "a")
    assert "not decoded" in run("dump", tmp_path / "a", "fc.weight", "-o", tmp_path / "x.npy", status=1).stderr


@pytest.mark.parametrize("is_pickled", [False, True])
def test_a_folder_is_copied_or_decoded_for_transformers(is_pickled, tmp_path):
    small_decoder().save_pretrained(tmp_path / "plain")
    config = TorchAoConfig(ao.Int8WeightOnlyConfig(version=2))
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "plain", quantization_config=config, device_map="cpu")
    model.save_pretrained(tmp_path / "in")
    if is_pickled:
        (tmp_path / "in/model.safetensors").unlink()
        torch.save(model.state_dict(), tmp_path / "in/pytorch_model.bin")
    for name, options in {"copy": [], "cast": ["--dtype", "f32"]}.items():
        run("convert", tmp_path / "in", "-o", tmp_path / name, *options)
        for key, values in load_whole(tmp_path / name).named_parameters():
            torch.testing.assert_close(values.dequantize(), model.get_parameter(key).dequantize())


@pytest.mark.filterwarnings("ignore")
def test_quantize_dynamic(tmp_path):
    eager = torch.ao.quantization
    model = randomized(nn.Sequential(nn.Linear(8, 6), nn.Embedding(7, 4), nn.LSTM(6, 5)))
    configs = {nn.Linear: eager.per_channel_dynamic_qconfig, nn.LSTM: eager.default_dynamic_qconfig}
    quantized = eager.quantize_dynamic(model, configs | {nn.Embedding: eager.float_qparams_weight_only_qconfig})
    torch.save(quantized.state_dict(), tmp_path / "all.pt")
    assert counts_of(tmp_path / "all.pt")["total"] == sum(values.numel() for values in parameters_of(model).values())
    torch.save(quantized[:2].state_dict(), tmp_path / "a.pt")
    expected = {f"{index}.weight": quantized[index].weight().dequantize() for index in range(2)}
    assert_has_parameters(
        tmp_path / "a.pt", expected | {"0.bias": quantized[0].bias().detach()}, tmp_path, in_window=True
    )
