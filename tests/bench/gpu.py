"""Time quantization on each device as whole processes, beside PyTorch's NF4 on the same GPU.

tools/gpu_check.sh runs this on machines that may have PyTorch and nothing else. The model is 32 random bfloat16
matrices of 4096 by 4096. PyTorch's time runs from pinned memory to pinned memory, and so leaves out starting, reading,
measuring the error and writing, all of which Weightscope's includes.

usage: gpu.py SCRATCH_FOLDER PROGRAM...
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

MATRICES = 32
SIDE = 4096
BLOCK = 64
RUNS = 3


def median_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def nf4_of(weights: list[torch.Tensor], levels: torch.Tensor, codes: torch.Tensor) -> None:
    bounds = (levels[:-1] + levels[1:]) / 2
    for weight, out in zip(weights, codes, strict=True):
        blocks = weight.to(levels.device, non_blocking=True).float().view(-1, BLOCK)
        scaled = blocks * (1 / blocks.abs().amax(1, keepdim=True))
        ranks = torch.bucketize(scaled, bounds, out_int32=True).to(torch.uint8).view(-1)
        out.copy_(ranks[::2] << 4 | ranks[1::2], non_blocking=True)
    torch.cuda.synchronize()


def main() -> int:
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} sees no GPU.")
    scratch, program = Path(sys.argv[1]), sys.argv[2:]
    source, output = scratch / "in.pt", scratch / "out.pt"
    weights = [(torch.randn(SIDE, SIDE) * 0.02).bfloat16().pin_memory() for _ in range(MATRICES)]
    torch.save({f"{index}.weight": weight for index, weight in enumerate(weights)}, source)
    used = {}

    def quantize(kind: str, device: str) -> None:
        options = ["--type", kind, "--device", device, "--force", "--json"]
        done = subprocess.run(
            [*program, "quantize", source, "-o", output, *options], check=True, stdout=subprocess.PIPE
        )
        used[device] = json.loads(done.stdout)["device"]

    print(f"{torch.cuda.get_device_name()}, {MATRICES * SIDE**2:,} weights, medians of {RUNS} runs")
    for kind in ("int8", "nf4"):
        seconds = {device: median_seconds(partial(quantize, kind, device)) for device in ("cpu", "auto", "cuda")}
        print(kind, *(f" {device}: {taken:.2f} s on {used[device]}" for device, taken in seconds.items()))

    written = torch.load(output)
    codes = torch.empty(MATRICES, SIDE**2 // 2, dtype=torch.uint8).pin_memory()
    theirs = median_seconds(partial(nf4_of, weights, written["0.weight.quant_map"].cuda(), codes))
    if not all(torch.equal(codes[index], written[f"{index}.weight"].view(-1)) for index in range(MATRICES)):
        sys.exit("The NF4 codes differ from PyTorch's, so the times mean nothing.")
    print(
        f"nf4 in PyTorch {torch.__version__}: {theirs:.2f} s, or {theirs / seconds['cuda']:.2f} of Weightscope's time"
    )
    print(f"That is {MATRICES * SIDE**2 / theirs / 1e6:,.0f} million values a second; compare the self-test's table.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
