"""Time `inspect --stats` as a whole process, beside the same statistics in chunked PyTorch.

The model is Llama-shaped, with 483 million bfloat16 weights, and is read from a warm page cache. PyTorch has them in
memory already, and gets the chunk size that suits it best. The exit status is 1 if a target is missed.

usage: ./dev bench stats [--runs N]
"""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from llama import llama_483m
from measure import parse_arguments, run_process, spread, verdict
from safetensors.torch import load_file

SPEED_RATIO_TARGET = 15
MEMORY_TARGET_MB = 300
CHUNK_SIZES = [1 << power for power in range(15, 22)]


class Chunk(NamedTuple):
    finite: int
    min: float
    max: float
    mean: float
    variance: float
    zeros: int
    nans: int
    infs: int


Peer = Callable[[torch.Tensor], Chunk]
Numbers = dict[str, dict[str, float]]


def plain(chunk: torch.Tensor) -> Chunk:
    """One library call for each statistic."""
    values = chunk.double()
    finite = values[values.isfinite()]
    low, high = finite.aminmax()
    variance, mean = torch.var_mean(finite, correction=0)
    counts = (int(mask.count_nonzero()) for mask in (values == 0, values.isnan(), values.isinf()))
    return Chunk(len(finite), float(low), float(high), float(mean), float(variance), *counts)


def tuned(chunk: torch.Tensor) -> Chunk:
    """Weightscope's own method: shifted sums, and no search for NaN or Inf where the sums are finite."""
    values = chunk.double()
    first = float(values[0])
    values -= first
    offset, squares = float(values.sum()) / len(values), float(values @ values) / len(values)
    if not math.isfinite(squares):
        return plain(chunk)
    low, high = chunk.aminmax()
    zeros = len(chunk) - int(chunk.bool().count_nonzero())
    return Chunk(len(chunk), float(low), float(high), first + offset, squares - offset**2, zeros, 0, 0)


def combine(chunks: list[Chunk]) -> dict[str, float]:
    finite = sum(chunk.finite for chunk in chunks)
    mean = sum(chunk.finite * chunk.mean for chunk in chunks) / finite
    variance = sum(chunk.finite * (chunk.variance + (chunk.mean - mean) ** 2) for chunk in chunks) / finite
    counts = {key: sum(getattr(chunk, key) for chunk in chunks) for key in ("zeros", "nans", "infs")}
    low, high = min(chunk.min for chunk in chunks), max(chunk.max for chunk in chunks)
    return {"min": low, "max": high, "mean": mean, "std": math.sqrt(variance), **counts}


def time_peer(peer: Peer, weights: dict[str, torch.Tensor], size: int) -> tuple[float, Numbers]:
    start = time.perf_counter()
    found = {name: combine([peer(chunk) for chunk in value.flatten().split(size)]) for name, value in weights.items()}
    return time.perf_counter() - start, found


def best_chunk_size(peer: Peer, weights: dict[str, torch.Tensor]) -> int:
    sample = {name: value for name, value in weights.items() if ".layers.0." in name}
    return min((time_peer(peer, sample, size)[0], size) for size in CHUNK_SIZES * 2)[1]


def require_same_numbers(ours: Numbers, theirs: Numbers) -> None:
    for name, expected in theirs.items():
        for key, value in expected.items():
            if not math.isclose(ours[name][key], value, rel_tol=1e-6 if key in ("mean", "std") else 0):
                sys.exit(f"{name} has the {key} {ours[name][key]}, and {value} in PyTorch, so the times mean nothing")


def main() -> int:
    args = parse_arguments(__doc__, runs=7)
    model = llama_483m(args.models)

    threads = len(os.sched_getaffinity(0))
    torch.set_num_threads(threads)
    weights = {name: value.clone() for name, value in load_file(model / "model.safetensors").items()}
    inspect = (args.program, "inspect", model, "--stats", "--json")
    listed = json.loads(subprocess.run(inspect, check=True, capture_output=True).stdout)["tensors"]
    numbers = {tensor["name"]: tensor["stats"] for tensor in listed}
    sizes = {peer: best_chunk_size(peer, weights) for peer in (plain, tuned)}
    theirs: dict[Peer, list[float]] = {peer: [] for peer in sizes}
    ours = []
    for _ in range(args.runs):
        for peer, size in sizes.items():
            seconds, found = time_peer(peer, weights, size)
            require_same_numbers(numbers, found)
            theirs[peer].append(seconds)
        ours.append(run_process(*inspect))

    our_seconds = [run.seconds for run in ours]
    ratios = {peer: statistics.median(times) / statistics.median(our_seconds) for peer, times in theirs.items()}
    peak_mb = max(run.peak_mb for run in ours)
    print(f"{threads} threads, medians of {args.runs} alternating runs, torch {torch.__version__}")
    for peer, size in sizes.items():
        print(f"{peer.__name__} PyTorch, in memory, in chunks of {size:,}: {spread(theirs[peer])}")
    print(f"weightscope inspect --stats, whole process: {spread(our_seconds)}")
    print(f"{ratios[tuned]:.1f} times faster than tuned PyTorch")
    ratio = ratios[plain]
    results = [
        (f"{ratio:.1f} times faster than plain PyTorch (target {SPEED_RATIO_TARGET})", ratio >= SPEED_RATIO_TARGET),
        (f"peak memory {peak_mb:.0f} MB (target {MEMORY_TARGET_MB})", peak_mb < MEMORY_TARGET_MB),
    ]
    return verdict(results)


if __name__ == "__main__":
    sys.exit(main())
