"""Run some jobs at one size and at ten times that, to show that their time and memory grow in proportion.

They are a recipe of many prune steps, an export of many tied tensors, tokenizing a long text, and joining the ranks of
ZeRO-3, whose memory must not grow at all. The exit status is 1 if a target is missed.

usage: ./dev bench growth [--runs N] [--only WORDS]
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from measure import parse_arguments, run_process, verdict

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "resources/sample"
FACTOR = 10
MOST_GROWTH = 15  # Linear growth gives up to 10, and quadratic growth 100.
MOST_NOISE = 1.1
MIXED_STEPS: list[dict[str, Any]] = [
    {"method": "l1", "fraction": 0.005},
    {"method": "random", "fraction": 0.005},
    {"method": "nm", "pattern": "7:8"},
    {"method": "ln", "count": 1},
]

Command = list[str | Path]


def pruning(kinds: list[dict[str, Any]], count: int, scratch: Path) -> Command:
    steps = [{"step": "prune"} | kinds[number % len(kinds)] for number in range(count)]
    (scratch / "recipe.json").write_text(json.dumps({"format": "weightscope-recipe", "version": 1, "steps": steps}))
    return ["apply", SAMPLE, "--recipe", scratch / "recipe.json", "-o", scratch / "pruned", "--force"]


def tied_export(count: int, scratch: Path) -> Command:
    tensors = [torch.full((4, 4), float(number)) for number in range(count // 2)]
    state = {f"{side}.{number}.weight": tensor for side in "ab" for number, tensor in enumerate(tensors)}
    torch.save(state, scratch / "tied.pt")
    return ["convert", scratch / "tied.pt", "-o", scratch / "tied.safetensors", "--force"]


def tokenizing(megabytes: int, scratch: Path) -> Command:
    story = (ROOT / "tools/sample/text.txt").read_text()
    (scratch / "text.txt").write_text(story * (megabytes * 1_000_000 // len(story)))
    return ["tokenize", SAMPLE, "--text", scratch / "text.txt"]


def joining(megabytes: int, scratch: Path) -> Command:
    """Four ranks, with only the keys that joining needs."""
    shapes = {f"layers.{number}.weight": (megabytes * 25, 1000) for number in range(10)}
    (scratch / "run").mkdir(exist_ok=True)
    for rank in range(4):
        state = {"partition_count": 4, "fp32_flat_groups": [torch.ones(megabytes * 62_500)]}
        torch.save({"param_shapes": [shapes]}, scratch / f"run/zero_pp_rank_{rank}_mp_rank_00_model_states.pt")
        torch.save({"optimizer_state_dict": state}, scratch / f"run/zero_pp_rank_{rank}_mp_rank_00_optim_states.pt")
    return ["convert", scratch / "run", "-o", scratch / "joined.safetensors", "--force"]


JOBS: list[tuple[str, int, Callable[[int, Path], Command]]] = [
    ("prune steps of four methods", 16, partial(pruning, MIXED_STEPS)),
    ("global prune steps", 16, partial(pruning, [{"method": "l1", "fraction": 0.005, "global": True}])),
    ("tied tensors exported", 4000, tied_export),
    ("MB of text tokenized", 10, tokenizing),
    ("MB of ranks joined", 200, joining),
]


def seconds_and_peak(program: Path, command: Command, runs: int) -> tuple[float, float]:
    done = [run_process(program, *command) for _ in range(runs)]
    return statistics.median(run.seconds for run in done), max(run.peak_mb for run in done)


def main() -> int:
    args = parse_arguments(__doc__, runs=3)
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for what, size, prepare in (job for job in JOBS if args.only in job[0]):
            (seconds, peak), (more_seconds, more_peak) = (
                seconds_and_peak(args.program, prepare(each, Path(scratch)), args.runs)
                for each in (size, FACTOR * size)
            )
            growths = more_seconds / seconds, more_peak / peak
            text = (
                f"{size} and {FACTOR * size} {what}: {seconds:.2f} and {more_seconds:.2f} s, {peak:.0f} and "
                f"{more_peak:.0f} MB; {growths[0]:.1f} and {growths[1]:.1f} times (target {MOST_GROWTH})"
            )
            is_flat = prepare is not joining or growths[1] <= MOST_NOISE
            results.append((text, max(growths) <= MOST_GROWTH and is_flat))
    return verdict(results)


if __name__ == "__main__":
    sys.exit(main())
