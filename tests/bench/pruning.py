"""Time global pruning with its export beside torch.nn.utils.prune, and a move of the window's slider.

PyTorch runs once, and needs about 13 GB. The exit status is 1 if a target is missed.

usage: ./dev bench pruning [--runs N]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from llama import llama_483m
from measure import parse_arguments, run_process, spread, verdict
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils import prune
from window import Probe

SPEED_RATIO_TARGET = 30
MEMORY_TARGET_MB = 300
SLIDER_TARGET_MS = 16


def time_pytorch(model: Path, ours: Path, scratch: Path) -> float:
    """From the file to the pruned file, without the time to import."""
    start = time.perf_counter()
    tensors = load_file(model / "model.safetensors")
    holders = {name: nn.Module() for name in tensors if name.endswith("_proj.weight")}
    for name, holder in holders.items():
        holder.weight = nn.Parameter(tensors[name], requires_grad=False)
    prune.global_unstructured([(holder, "weight") for holder in holders.values()], prune.L1Unstructured, amount=0.5)
    pruned = {name: torch.as_tensor(holder.weight) for name, holder in holders.items()}
    save_file(tensors | pruned, scratch / "pytorch.safetensors")
    seconds = time.perf_counter() - start

    written = load_file(ours / "model.safetensors")
    differing = torch.cat([tensors[name][written[name] != pruned[name]].abs() for name in pruned])
    surplus = sum(int(written[name].count_nonzero() - pruned[name].count_nonzero()) for name in pruned)
    if surplus != 0 or len(differing.unique()) > 1:
        sys.exit("The results differ by more than ties at the threshold, so the times mean nothing")
    return seconds


def time_slider(probe: Probe, model: Path, label: str) -> tuple[str, bool]:
    timed = probe.run("slider", model)
    moves = sorted(timed["moves"])
    text = f"a move of the slider on {label} (target {SLIDER_TARGET_MS} ms): median {statistics.median(moves):.1f} ms"
    text += f", nine in ten within {moves[len(moves) * 9 // 10]:.1f}, slowest {moves[-1]:.1f}"
    return f"{text}; exact {timed['exact']:.0f} ms after the last", statistics.median(moves) <= SLIDER_TARGET_MS


def main() -> int:
    args = parse_arguments(__doc__, runs=5)
    model = llama_483m(args.models)
    with tempfile.TemporaryDirectory(dir=args.models) as name:
        wide = Path(name) / "float32"
        subprocess.run([args.program, "convert", model, "-o", wide, "--dtype", "f32"], check=True, capture_output=True)
        # These come first, since a virtual machine is slow for minutes after PyTorch gives its memory back.
        with Probe(args.program, Path(name)) as probe:
            sliders = [time_slider(probe, model, "bfloat16"), time_slider(probe, wide, "float32")]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        scratch = Path(name)
        options = ["--force", "--method", "l1", "--amount", "0.5", "--global"]
        runs = [
            run_process(args.program, "prune", model, "-o", scratch / "ours", *options) for _ in range(args.runs + 1)
        ][1:]
        peer = time_pytorch(model, scratch / "ours", scratch)
    seconds, peak_mb = [run.seconds for run in runs], max(run.peak_mb for run in runs)
    ratio = peer / statistics.median(seconds)
    text = f"global 50% pruning with export (target {SPEED_RATIO_TARGET} times): {spread(seconds)}"
    results = [
        (f"{text}, {ratio:.1f} times faster than PyTorch's {peer:.1f} s", ratio >= SPEED_RATIO_TARGET),
        (f"peak memory (target {MEMORY_TARGET_MB} MB): {peak_mb:.0f} MB", peak_mb < MEMORY_TARGET_MB),
    ]
    return verdict(results + sliders)


if __name__ == "__main__":
    sys.exit(main())
