"""Run clang-tidy on every C++ source of a finished build, skipping those that passed before.

A pass is remembered by the content of the source, of every header that the compiler read for it, of its
flags and of the configuration. Paths count from the checkout, so that all clones share the results.

usage: tidy.py BUILD_DIR CACHE_DIR
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-19"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs_by_object(build: Path) -> dict[str, list[Path]]:
    """Ninja's record of the files that each object was compiled from, the source first."""
    inputs = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        title, *paths = record.splitlines()
        inputs[title.split(": #deps")[0]] = [build / path.strip() for path in paths]
    return inputs


def main() -> int:
    build, cache = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    cache.mkdir(parents=True, exist_ok=True)
    setup = output_of(TIDY, "--version") + digest_of(ROOT / ".clang-tidy")
    inputs = inputs_by_object(build)

    def check(entry: dict[str, str]) -> bool:
        target = entry["command"].split(" -o ")[1].split(" -c ")[0]
        contents = "".join(digest_of(path) for path in inputs[target])
        flags = entry["command"].replace(str(ROOT), "").replace(" -Werror", "")
        stamp = cache / hashlib.sha256((setup + flags + contents).encode()).hexdigest()
        if stamp.exists():
            return True
        # Compiler warnings are the build's job, and clang would add its own about GCC's headers.
        command = [TIDY, "--quiet", "-p", str(build), "--extra-arg=-w", entry["file"]]
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        if done.returncode == 0:
            stamp.touch()
        else:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    entries = [
        entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if entry["file"].endswith(".cpp") and not Path(entry["file"]).resolve().is_relative_to(build)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, entries)).count(False)
    print(f"clang-tidy found problems in {failures} of {len(entries)} files")
    return 1 if failures or not entries else 0


if __name__ == "__main__":
    sys.exit(main())
