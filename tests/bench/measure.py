"""Times a whole process, and takes its peak memory."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts at its parent's, so a small Python stands between this one and the program.
MEASURE = """
import json, os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(json.dumps([time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime]))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Run:
    seconds: float
    peak_mb: float
    errors: str
    cpu_seconds: float


def parse_arguments(description: str | None, runs: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("program", type=Path)
    parser.add_argument("--models", type=Path, required=True, help="where models are made; it must allow sparse files")
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--only", default="", help="where a benchmark has named rows, those that contain this")
    arguments = parser.parse_args()
    # An evaluated recipe is kept there.
    os.environ["XDG_STATE_HOME"] = str(arguments.models.resolve() / "state")
    return arguments


def run_process(*command: str | Path, status: int = 0) -> Run:
    done = subprocess.run([sys.executable, "-S", "-c", MEASURE, *command], check=False, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{command} ended with status {done.returncode}: {done.stderr}")
    seconds, peak_mb, cpu_seconds = json.loads(done.stdout)
    return Run(seconds, peak_mb, done.stderr, cpu_seconds)


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.3f} s (from {min(seconds):.3f} to {max(seconds):.3f})"


def verdict(results: list[tuple[str, bool]]) -> int:
    """Prints each result with whether its target is met, and returns the exit status."""
    for text, met in results:
        print("met   " if met else "MISSED", text)
    return 0 if all(met for _, met in results) else 1
