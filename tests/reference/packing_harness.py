"""What the tests of bitsandbytes and compressed-tensors share."""

import torch
from bitsandbytes.functional import QuantState, dequantize_4bit
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, QuantizationScheme, apply_quantization_config
from harness import report, small_decoder, tensors_of
from safetensors.torch import load_file, save_file


def stored_form(name, codes, state):
    return {name: codes} | {f"{name}.{key}": value for key, value in state.as_dict(packed=True).items()}


def decoded(stored, name):
    parts = {key.removeprefix(f"{name}."): value for key, value in stored.items() if key.startswith(f"{name}.")}
    state = QuantState.from_dict(parts, torch.device("cpu"))
    state.dtype = torch.float32
    return dequantize_4bit(stored[name], state)


DTYPES = [torch.bfloat16, torch.float16, torch.float32]


def quantized_file(tensors, scratch, *options):
    save_file(tensors, scratch / "a.safetensors")
    preview = report("quantize", scratch / "a.safetensors", "-o", scratch / "out.safetensors", "--force", *options)
    assert preview["bytes"] == (scratch / "out.safetensors").stat().st_size
    return load_file(scratch / "out.safetensors"), tensors_of(preview)


def awkward_rows(columns):
    return torch.randn(6, columns) * torch.tensor([0, 1e-40, 1e-37, 1e-7, 1, 1e4]).unsqueeze(1)


def rmse(values, original):
    return (values.double() - original.double()).square().mean().sqrt().item()


def compress(folder, weights, activations=None):
    """Returns the model as compressed-tensors decodes it again."""
    model = small_decoder(intermediate_size=192)
    scheme = QuantizationScheme(targets=["Linear"], weights=weights, input_activations=activations)
    apply_quantization_config(model, QuantizationConfig(config_groups={"all": scheme}, ignore=["lm_head"]))
    for name, parameter in model.named_parameters():
        if name.endswith("_scale"):
            parameter.data.uniform_(0.5, 1).mul_(0.5 / 2 ** (weights["num_bits"] - 1))
        elif name.endswith("weight_zero_point"):
            parameter.data.copy_(torch.randint(-2, 2, parameter.shape) * (not weights.get("symmetric", True)))
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    compressor.decompress_model(model)
    return {name: p.data for name, p in model.named_parameters() if name.endswith(".weight")}
