"""Run clang-tidy on every C++ source of a finished build, skipping those that passed before.

A pass is remembered by the content of the source, of every header that the compiler read for it, of its
flags and of the configuration. Paths count from the checkout, so that all clones share the results.

Nearly all the time goes to headers, so the sources that the build compiles as one unit are checked as one too. They are
pasted together, since some checks look only at the main file.

usage: tidy.py BUILD_DIR CACHE_DIR
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Earlier versions also search the system headers, which takes three times as long.
TIDY = "clang-tidy-22"


@dataclass
class Unit:
    sources: list[Path]
    flags: list[str]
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


def sources_in(file: Path, build: Path) -> list[Path]:
    """The project's own sources that a compiled file is or includes."""
    paths = map(Path, re.findall(r'#include "(.*)"', file.read_text())) if file.parent.name == "Unity" else [file]
    return [path for path in paths if not path.resolve().is_relative_to(build)]


def units_of(build: Path, cache: Path) -> list[Unit]:
    setup = output_of(TIDY, "--version") + digest_of(ROOT / ".clang-tidy")
    inputs = inputs_by_object(build)
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["file"].endswith((".cpp", ".cxx")) and (sources := sources_in(Path(entry["file"]), build)):
            arguments = shlex.split(entry["command"])
            output = arguments.index("-o")
            flags = arguments[1:output]
            if "-Winvalid-pch" in flags:
                # GCC's precompiled header is of no use to clang, and without it a missing include shows.
                start = flags.index("-Winvalid-pch")
                del flags[start : flags.index("-include", start) + 2]
            read = [path for path in inputs[arguments[output + 1]] if path.parent.name != "Unity"]
            contents = "".join(digest_of(path) for path in read)
            command = " ".join(arguments).replace(str(ROOT), "").replace(" -Werror", "")
            units.append(
                Unit(sources, flags, cache / hashlib.sha256((setup + command + contents).encode()).hexdigest())
            )
    return units


def locate(report: str, joined: str, sources: list[Path]) -> str:
    """Turns the lines of the pasted file into those of its sources."""
    places = [f"{path}:{line}" for path in sources for line in range(1, path.read_text().count("\n") + 2)]
    return re.sub(re.escape(joined) + r":(\d+)", lambda match: places[int(match[1]) - 1], report)


def passes(unit: Unit, build: Path) -> bool:
    # Compiler warnings are the build's job, and clang would add its own about GCC's headers.
    command = [TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "--extra-arg=-w"]
    # Most of the libraries' templates are never instantiated, and are then not parsed either.
    command.append("--extra-arg=-fdelayed-template-parsing")
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        # An #undef makes the check for repeated includes forget those before it.
        joined.write("#undef NEXT_SOURCE\n".join(path.read_text() for path in unit.sources))
        joined.flush()
        command += [joined.name if len(unit.sources) > 1 else str(unit.sources[0]), "--"]
        command += [*unit.flags, f"-iquote{unit.sources[0].parent}"]
        done = subprocess.run(command, cwd=build, check=False, capture_output=True, text=True)
    if done.returncode == 0:
        unit.stamp.touch()
    else:
        print(locate(done.stdout or done.stderr, joined.name, unit.sources), flush=True)
    return done.returncode == 0


def main() -> int:
    build, cache = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    cache.mkdir(parents=True, exist_ok=True)
    units = units_of(build, cache)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: unit.stamp.exists() or passes(unit, build), units))
    print(f"clang-tidy found problems in {results.count(False)} of {len(units)} units")
    return 0 if units and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
