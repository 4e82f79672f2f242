"""Runs the packed program. This folder's checks need PyTorch and nothing else."""

import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SAMPLE = HERE / "sample"
STORY = HERE / "text.txt"
COMMAND = shlex.split(os.environ["WEIGHTSCOPE_COMMAND"])


def run(*args, prefix=(), **variables):
    """With a cache of its own, so that no result comes from an earlier run."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"WEIGHTSCOPE_CACHE": cache, "XDG_STATE_HOME": cache} | variables
        done = subprocess.run(
            [*prefix, *COMMAND, *map(str, args)], capture_output=True, text=True, check=False, env=environment
        )
    assert done.returncode == 0, f"{' '.join(map(str, args))}: {done.stderr[-1500:]}{done.stdout[-1500:]}"
    return done


def report(*args, **variables):
    done = run(*args, "--json", **variables)
    return json.loads(done.stdout) | {"stderr": done.stderr}
