"""Time `eval` as a whole process beside transformers' forward passes alone, and run it under a memory cap.

Both take the same tokens in float32 on the same cores. transformers' time includes its loss, and leaves out starting
Python and loading. The cap is on the process's data (RLIMIT_DATA), at half of SmolLM2's float32 weights. The exit
status is 1 if a target is missed.

usage: ./dev bench evaluation [--runs N]
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from hub import download_model
from measure import parse_arguments, run_process, spread, verdict
from transformers import AutoModelForCausalLM, PreTrainedModel

CONTEXT = 512
TOLERANCE = 1e-3
CAPPED = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = ["distilbert/distilgpt2", CAPPED]
STORY = Path(__file__).resolve().parents[2] / "tools/sample/text.txt"


def result_of(*command: str | Path) -> dict[str, Any]:
    return dict(json.loads(subprocess.run([*command, "--json"], check=True, stdout=subprocess.PIPE).stdout))


def time_transformers(model: PreTrainedModel, ids: torch.Tensor) -> tuple[float, float]:
    """The seconds, and the perplexity."""
    start = time.perf_counter()
    windows = [window[None] for window in ids.split(CONTEXT) if len(window) > 1]
    with torch.inference_mode():
        losses = [
            model(window, labels=window, use_cache=False).loss.item() * (window.numel() - 1) for window in windows
        ]
    return time.perf_counter() - start, math.exp(sum(losses) / sum(window.numel() - 1 for window in windows))


def compare(program: Path, name: str, text: Path, runs: int) -> list[tuple[str, bool]]:
    folder = download_model(name)
    command: list[str | Path] = [program, "eval", folder, "--text", text, "--context", str(CONTEXT), "--device", "cpu"]
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    weights_mb = 4e-6 * model.num_parameters()
    cap = ["prlimit", f"--data={int(weights_mb * 1e6 / 2)}"] if name == CAPPED else []
    first = result_of(*cap, *command, "--per-token")
    ids = torch.tensor([token["id"] for token in first["per_token"]])
    time_transformers(model, ids[:CONTEXT])
    ours, theirs = [], []
    for _ in range(runs):
        seconds, perplexity = time_transformers(model, ids)
        theirs.append(seconds)
        ours.append(run_process(*command).seconds)
    ratio = statistics.median(theirs) / statistics.median(ours)
    gap = abs(first["perplexity"] / perplexity - 1)
    peak_mb = first["peak_memory"] / 1e6
    print(f"{name}, {len(ids)} tokens: transformers {spread(theirs)}, eval {spread(ours)}, peak {peak_mb:.0f} MB")
    results = [
        (f"{name}: {ratio:.2f} times as fast (target 1)", ratio >= 1),
        (f"{name}: perplexity {perplexity:.3f}, which eval misses by {gap:.1e} (target 1e-3)", gap < TOLERANCE),
    ]
    if cap:
        under = f"under a cap of {weights_mb / 2:.0f} MB, {peak_mb:.0f} MB resident (target {weights_mb:.0f})"
        results.append((f"{name}: {under}", peak_mb < weights_mb))
    return results


def main() -> int:
    args = parse_arguments(__doc__, runs=3)
    threads = len(os.sched_getaffinity(0))
    torch.set_num_threads(threads)
    print(f"{threads} threads, medians of {args.runs} alternating runs, transformers {transformers.__version__}")
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as text:
        text.write(STORY.read_text() * 4)
        text.flush()
        return verdict([line for name in MODELS for line in compare(args.program, name, Path(text.name), args.runs)])


if __name__ == "__main__":
    sys.exit(main())
