"""Loads a folder with vLLM's own model classes and weight loaders, on the CPU. No kernel is chosen or run."""

import importlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32
from torch.utils._python_dispatch import TorchDispatchMode

SCHEMES = "vllm.model_executor.layers.quantization.compressed_tensors."
UNLOADED_CODE = 0x5A5A5A5A
# vLLM has defaults for these, which only a checkpoint with a quantized cache replaces.
CACHE_SCALE = re.compile(r"\.(q|k|v|prob)_(scale|zero_point)$")


@dataclass
class Loaded:
    values: dict[str, torch.Tensor]  # Of each parameter, decoded, under vLLM's names.
    unloaded: set[str]
    unread: set[str]  # The file's tensors that went nowhere.


class ReadRecorder(TorchDispatchMode):  # type: ignore[misc]
    """Records the storages whose values an operation reads."""

    def __init__(self) -> None:
        super().__init__()
        self.storages: set[int] = set()

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if not function.is_view:
            for argument in arguments:
                for each in argument if isinstance(argument, list | tuple) else [argument]:
                    if isinstance(each, torch.Tensor):
                        self.storages.add(each.untyped_storage().data_ptr())
        return function(*arguments, **(options or {}))


@contextmanager
def vllm_on_cpu(scratch: Path) -> Iterator[None]:
    """The wheel is built for CUDA, so whatever picks a kernel gets a placeholder."""
    os.environ |= {"VLLM_TARGET_DEVICE": "cpu", "VLLM_CACHE_ROOT": str(scratch), "VLLM_LOGGING_LEVEL": "CRITICAL"}
    os.environ |= {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    from vllm import distributed
    from vllm.config import VllmConfig, set_current_vllm_config
    from vllm.platforms import current_platform

    def kernel(*_: Any, **__: Any) -> Any:
        return mock.MagicMock(__name__="kernel")

    def backend(*_: Any, **__: Any) -> Any:
        return kernel(), kernel()

    replacements = {
        SCHEMES + "schemes.compressed_tensors_wNa16.choose_mp_linear_kernel": kernel,
        SCHEMES + "schemes.compressed_tensors_w4a4_nvfp4.init_nvfp4_linear_kernel": kernel,
        SCHEMES + "schemes.compressed_tensors_w8a8_fp8.init_fp8_linear_kernel": kernel,
        SCHEMES + "compressed_tensors_moe.compressed_tensors_moe_wna16.select_wna16_moe_backend": backend,
        SCHEMES + "compressed_tensors_moe.compressed_tensors_moe_w8a8_fp8.select_fp8_moe_backend": backend,
        # It would import vLLM again for each family.
        "vllm.model_executor.models.registry._run_in_subprocess": lambda function: function(),
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(type(current_platform), "check_and_update_config"))
        stack.enter_context(mock.patch.object(torch.ops._C, "gelu_quick", kernel, create=True))
        for name, replacement in replacements.items():
            module, _, function = name.rpartition(".")
            stack.enter_context(mock.patch.object(importlib.import_module(module), function, replacement))
        with set_current_vllm_config(VllmConfig()):
            distributed.init_distributed_environment(1, 0, f"file://{scratch}/store", 0, "gloo")
            distributed.initialize_model_parallel()
        yield


def decoded(parameters: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    values = {}
    for name, stored in parameters.items():
        weight = name.removesuffix("_packed")
        scales = parameters.get(weight + "_scale") if weight.endswith("weight") else None
        if scales is not None:
            codes = stored
            if stored.dtype == torch.int32:
                # Every export here has groups of 128.
                shape = torch.Size([stored.numel() // stored.shape[-1], 128 * scales.shape[-1]])
                codes = unpack_from_int32(stored.flatten(0, -2), 32 * stored.shape[-1] // shape[1], shape)
            if stored.dtype == torch.uint8:
                codes = unpack_fp4_from_uint8(stored, stored.shape[0], 2 * stored.shape[1])
                # vLLM keeps only the largest global scale of the layers that it fuses.
                scales = scales.float() / parameters[weight + "_global_scale"].max()
            groups = codes.float().reshape(*scales.shape, -1)
            values[weight] = (groups * scales.float()[..., None]).flatten(-2).bfloat16().float()
        elif not name.endswith(("weight_scale", "weight_shape", "weight_global_scale")):
            values[name] = stored.float()
    return values


def is_unloaded(parameter: torch.Tensor) -> bool:
    return bool((parameter == UNLOADED_CODE if parameter.dtype == torch.int32 else parameter.float().isnan()).any())


def load(folder: Path) -> Loaded:
    from vllm.config import CompilationConfig, LoadConfig, ModelConfig, VllmConfig, set_current_vllm_config
    from vllm.model_executor.model_loader import get_model_loader
    from vllm.utils.torch_utils import set_default_torch_dtype

    settings = ModelConfig(str(folder), dtype="bfloat16", max_model_len=64, enforce_eager=True)
    quiet = LoadConfig(use_tqdm_on_load=False)
    config = VllmConfig(model_config=settings, load_config=quiet, compilation_config=CompilationConfig(mode=0))
    loader = get_model_loader(config.load_config)
    with set_current_vllm_config(config), set_default_torch_dtype(settings.dtype), torch.no_grad():
        model = loader.create_model(config, settings)
        for parameter in model.parameters():
            if parameter.dtype == torch.int32 or parameter.is_floating_point():
                parameter.data.fill_(torch.nan if parameter.is_floating_point() else UNLOADED_CODE)
        tensors = {name: tensor.clone() for name, tensor in loader.get_all_weights(settings, model)}
        with ReadRecorder() as recorder:
            model.load_weights(iter(tensors.items()))
    parameters = {name: each.data for name, each in model.named_parameters() if not CACHE_SCALE.search(name)}
    return Loaded(
        decoded(parameters),
        {name for name, parameter in parameters.items() if is_unloaded(parameter)},
        {name for name, tensor in tensors.items() if tensor.untyped_storage().data_ptr() not in recorder.storages},
    )
