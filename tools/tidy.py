"""Run clang-tidy on every C++ source of a finished build, skipping those that passed before.

A pass is remembered by the content of the source, of every header that the compiler read for it, of its
flags and of the configuration. Paths count from the checkout, so that all clones share the results.

Nearly all the time goes to headers, so sources with the same flags are checked joined into one. A batch that fails, if
only because two private names clash, is halved until it passes or is one file.

usage: tidy.py BUILD_DIR CACHE_DIR
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-19"
BATCH_SIZE = 8


@dataclass
class Source:
    path: Path
    flags: str
    stamp: Path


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


def sources_of(build: Path, cache: Path) -> list[Source]:
    setup = output_of(TIDY, "--version") + digest_of(ROOT / ".clang-tidy")
    inputs = inputs_by_object(build)
    sources = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["file"].endswith(".cpp") and not Path(entry["file"]).resolve().is_relative_to(build):
            flags, rest = entry["command"].split(" -o ")
            contents = "".join(digest_of(path) for path in inputs[rest.split(" -c ")[0]])
            command = entry["command"].replace(str(ROOT), "").replace(" -Werror", "")
            stamp = cache / hashlib.sha256((setup + command + contents).encode()).hexdigest()
            sources.append(Source(Path(entry["file"]), flags, stamp))
    return sources


def count_failures(batch: list[Source], build: Path) -> int:
    # Compiler warnings are the build's job, and clang would add its own about GCC's headers.
    command = [TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "--extra-arg=-w"]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        if len(batch) == 1:
            command += ["-p", str(build), str(batch[0].path)]
        else:
            # An #undef makes the check for repeated includes forget those before it.
            joined.write("#undef NEXT_SOURCE\n".join(source.path.read_text() for source in batch))
            joined.flush()
            folders = [f"-iquote{source.path.parent}" for source in batch]
            command += [joined.name, "--", *shlex.split(batch[0].flags)[1:], *folders]
        done = subprocess.run(command, cwd=build, check=False, capture_output=True, text=True)
    if done.returncode == 0:
        for source in batch:
            source.stamp.touch()
        return 0
    if len(batch) == 1:
        print(done.stdout or done.stderr, flush=True)
        return 1
    return count_failures(batch[: len(batch) // 2], build) + count_failures(batch[len(batch) // 2 :], build)


def main() -> int:
    build, cache = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    cache.mkdir(parents=True, exist_ok=True)
    sources = sources_of(build, cache)
    alike: dict[str, list[Source]] = {}
    for source in sources:
        if not source.stamp.exists():
            alike.setdefault(source.flags, []).append(source)
    batches = [group[at : at + BATCH_SIZE] for group in alike.values() for at in range(0, len(group), BATCH_SIZE)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(pool.map(lambda batch: count_failures(batch, build), batches))
    print(f"clang-tidy found problems in {failures} of {len(sources)} files")
    return 1 if failures or not sources else 0


if __name__ == "__main__":
    sys.exit(main())
