"""Time `quantize --type nf4` and `inspect` as whole processes, beside bitsandbytes' CPU work alone.

The model is Llama-shaped, with 483 million bfloat16 weights, and is read from a warm page cache. The exit
status is 1 if a target is missed.

usage: ./dev bench nf4 [--runs N]
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import bitsandbytes
import torch
from llama import llama_483m
from measure import parse_arguments, run_process, spread, verdict
from safetensors.torch import load_file

SPEED_RATIO_TARGET = 12
MEMORY_TARGET_MB = 300
INSPECT_TARGET_MS = 20


def time_bitsandbytes(weights: list[torch.Tensor]) -> float:
    start = time.perf_counter()
    for weight in weights:
        bitsandbytes.functional.quantize_4bit(weight, blocksize=64, quant_type="nf4")
    return time.perf_counter() - start


def require_same_codes(weights: dict[str, torch.Tensor], export: Path) -> None:
    written = load_file(export / "model.safetensors")
    for name, weight in weights.items():
        codes, state = bitsandbytes.functional.quantize_4bit(weight, blocksize=64, quant_type="nf4")
        if not (torch.equal(codes, written[name]) and torch.equal(state.absmax, written[f"{name}.absmax"])):
            sys.exit(f"{name} differs from bitsandbytes' result, so the times mean nothing")


def main() -> int:
    args = parse_arguments(__doc__, runs=7)
    model = llama_483m(args.models)

    threads = len(os.sched_getaffinity(0))
    torch.set_num_threads(threads)
    weights = {name: value.clone() for name, value in load_file(model / "model.safetensors").items() if "_proj" in name}
    ours, theirs = [], []
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        export = Path(scratch) / "nf4"
        quantize = (args.program, "quantize", model, "-o", export, "--type", "nf4", "--device", "cpu")
        run_process(*quantize)
        require_same_codes(weights, export)
        for _ in range(args.runs):
            theirs.append(time_bitsandbytes(list(weights.values())))
            shutil.rmtree(export)
            ours.append(run_process(*quantize))
    inspect_ms = 1000 * statistics.median(run_process(args.program, "inspect", model).seconds for _ in range(21))

    ratio = statistics.median(theirs) / statistics.median(run.seconds for run in ours)
    peak_mb = max(run.peak_mb for run in ours)
    print(f"{threads} threads, medians of {args.runs} alternating runs, torch {torch.__version__}")
    print(f"bitsandbytes {bitsandbytes.__version__}, quantizing in memory: {spread(theirs)}")
    print(f"weightscope quantize, whole process: {spread([run.seconds for run in ours])}")
    results = [
        (f"{ratio:.1f} times faster (target {SPEED_RATIO_TARGET})", ratio >= SPEED_RATIO_TARGET),
        (f"peak memory {peak_mb:.0f} MB (target {MEMORY_TARGET_MB})", peak_mb < MEMORY_TARGET_MB),
        (f"inspect {inspect_ms:.1f} ms (target {INSPECT_TARGET_MS})", inspect_ms < INSPECT_TARGET_MS),
    ]
    return verdict(results)


if __name__ == "__main__":
    sys.exit(main())
