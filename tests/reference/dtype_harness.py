"""PyTorch's element types, and values that cover them."""

import torch

FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.float8_e8m0fnu]
WIDENED = [torch.float16, torch.bfloat16, *FLOAT8]
KEPT = [torch.float64, torch.float32, torch.complex64, torch.int64, torch.int32, torch.int16, torch.int8]
KEPT += [torch.uint64, torch.uint32, torch.uint16, torch.uint8]


def every_bit_pattern(dtype):
    if dtype.itemsize > 2:
        return torch.randint(0, 256, (3, 50 * dtype.itemsize), dtype=torch.uint8).view(dtype)
    return torch.arange(256**dtype.itemsize).to(torch.int16 if dtype.itemsize == 2 else torch.uint8).view(dtype)
