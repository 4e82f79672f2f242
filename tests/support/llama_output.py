"""Runs a program of llama.cpp whose output is to be read."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

LIBRARY = "libllama_log.so"


def run_with_whole_output(
    build: Path, command: Sequence[str | Path], timeout: float | None = None
) -> subprocess.CompletedProcess[str]:
    """See tests/fakes/llama_log.cpp for why the output is not whole otherwise."""
    # LD_PRELOAD cannot hold a path with a space.
    environment = os.environ | {"LD_PRELOAD": LIBRARY, "LD_LIBRARY_PATH": str(build / "fakes/llama_log")}
    done = subprocess.run(command, env=environment, capture_output=True, errors="replace", check=False, timeout=timeout)
    # The loader only complains of a library that it cannot find.
    if done.returncode != 0 or LIBRARY in done.stderr:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}:\n{done.stderr[:300]}\n{done.stderr[-3000:]}")
    return done
