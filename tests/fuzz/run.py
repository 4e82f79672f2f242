"""Run each parser's libFuzzer target under ASan and UBSan, from seeds that the real libraries write.

The corpus and any input that fails are kept in the build folder. The exit status is 1 if anything was found.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import write_seeds

TARGETS = ["pickle", "zip", "safetensors", "gguf", "folder", "distributed", "npy", "tokenizer"]
TARGETS += ["onnx", "pt2", "executorch", "zero", "fsdp", "pipeline"]


def fuzz(build: Path, target: str, seconds: int) -> bool:
    corpus = build / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    log = build / f"{target}.log"
    options = [f"-max_total_time={seconds}", "-timeout=10", f"-artifact_prefix={build}/{target}-"]
    with log.open("w") as output:
        done = subprocess.run(
            [build / f"bin/fuzz_{target}", *options, corpus, build / "seeds" / target],
            stderr=output,
            env={"TMPDIR": "/dev/shm"} | os.environ,
            check=False,
        )
    summary = re.search(r"Done .*", log.read_text(errors="replace"))
    print(f"{target}: {summary[0] if summary and done.returncode == 0 else f'FOUND something; see {log}'}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    write_seeds(args.build / "seeds")
    with ThreadPoolExecutor(args.jobs) as pool:
        clean = list(pool.map(lambda target: fuzz(args.build, target, args.seconds), args.targets))
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
