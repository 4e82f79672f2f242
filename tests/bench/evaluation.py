"""Time `eval` and calibration as whole processes, beside transformers and llama.cpp on the same text and cores.

transformers is already loaded, in the faster of float32 and bfloat16, and its time includes its loss. llama.cpp reads a
float32 GGUF. The share of the peak is of the best rate that one thread of PyTorch reaches on large float32 matrices,
times the threads. The exit status is 1 if a target is missed.

usage: ./dev bench evaluation [--runs N] [--only WORDS]
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from corpus import wikitext
from hub import download_model
from measure import parse_arguments, run_process, verdict

CONTEXT = 512
SMOL = "HuggingFaceTB/SmolLM2-135M"
MODELS = [SMOL, "HuggingFaceTB/SmolLM2-360M-Instruct", "ibm-granite/granite-3.1-1b-a400m-instruct"]
THREADS = len(os.sched_getaffinity(0))

Results = list[tuple[str, bool]]


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_rate() -> float:
    torch.set_num_threads(1)
    square = torch.randn(1536, 1536)
    best = min(seconds_of(partial(square.mm, square)) for _ in range(40))
    torch.set_num_threads(THREADS)
    return THREADS * 2 * 1536**3 / best


def perplexity_in(model: Any, windows: torch.Tensor) -> float:
    with torch.inference_mode():
        return math.exp(
            statistics.mean(model(each[None], labels=each[None], use_cache=False).loss.item() for each in windows)
        )


class Bench:
    def __init__(self, program: Path, models: Path, runs: int, scratch: Path, name: str) -> None:
        self.program, self.models, self.runs, self.scratch, self.name = program, models, runs, scratch, name
        self.folder, self.gguf = download_model(name), scratch / "f32.gguf"
        run_process(program, "convert", self.folder, "-o", self.gguf, "--dtype", "f32")

    def text_of(self, count: int) -> tuple[Path, torch.Tensor]:
        """Whole windows of WikiText, since llama.cpp leaves out a shorter one."""
        tokenizer, text = transformers.AutoTokenizer.from_pretrained(self.folder), wikitext(self.models, "test")
        encoded = tokenizer(text[: count * CONTEXT * 8], return_offsets_mapping=True)
        path = self.scratch / f"{count}.txt"
        path.write_text(text[: encoded.offset_mapping[count * CONTEXT][1]])
        return path, torch.tensor(encoded.input_ids[: count * CONTEXT]).view(count, CONTEXT)

    def ours(self, *arguments: str | Path, keeps_cache: bool = False) -> dict[str, Any]:
        if not keeps_cache:
            os.environ["WEIGHTSCOPE_CACHE"] = tempfile.mkdtemp(dir=self.scratch)
        command = [self.program, *arguments, "--device", "cpu", "--json"]
        return dict(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))

    def llama(self, tool: str, *arguments: str | Path) -> None:
        options = [] if tool == "quantize" else ["-m", str(self.gguf), "-c", str(CONTEXT), "-t", str(THREADS)]
        run_process(self.models.parent / f"llama.cpp/bin/llama-{tool}", *arguments, *options)

    def medians(self, works: dict[str, Callable[[], object]]) -> dict[str, float]:
        rounds = [{name: seconds_of(work) for name, work in works.items()} for _ in range(self.runs)]
        times = {name: statistics.median(each[name] for each in rounds) for name in works}
        print(f"{self.name}:", ", ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items()), flush=True)
        return times

    def evaluating(self) -> Results:
        text, windows = self.text_of(8)
        loaded = [
            transformers.AutoModelForCausalLM.from_pretrained(self.folder, dtype=dtype)
            for dtype in (torch.float32, torch.bfloat16)
        ]
        exact = perplexity_in(loaded[0], windows)
        model = min(
            loaded, key=lambda each: min(seconds_of(partial(perplexity_in, each, windows[:1, :128])) for _ in "12")
        )
        found: dict[str, dict[str, Any]] = {}

        def evaluate(dtype: str) -> None:
            found[dtype] = self.ours("eval", self.folder, "--text", text, "--dtype", dtype)

        peers: dict[str, Callable[[], object]] = {
            f"transformers in {model.dtype}": partial(perplexity_in, model, windows),
            "llama-perplexity": partial(self.llama, "perplexity", "-f", text, "--no-warmup"),
        }
        times = self.medians({**peers, **{dtype: partial(evaluate, dtype) for dtype in ("f32", "fastest")}})
        listing = subprocess.run([self.program, "inspect", self.folder, "--json"], check=True, capture_output=True)
        rate = 2 * json.loads(listing.stdout)["parameters"]["active"] * windows.numel() / peak_rate()
        results = []
        for dtype, result in found.items():
            ratio, gap = min(times[peer] for peer in peers) / times[dtype], abs(result["perplexity"] / exact - 1)
            line = f"{self.name} in {result['dtype']}: {ratio:.2f} times as fast (target 1.5)"
            line += f", at {rate / times[dtype]:.0%} of the peak, in {result['peak_memory'] / 1e6:.0f} MB"
            line += f"; perplexity off by {gap:.0e}"
            results.append((line, ratio >= 1.5 and gap < (1e-3 if dtype == "f32" else 1e-2)))
        return results

    def calibrating(self) -> Results:
        text, matrix, output = self.text_of(32)[0], self.scratch / "matrix.gguf", self.scratch / "out.gguf"
        written: tuple[str | Path, ...] = (self.gguf, "-o", output, "--force")
        feedback = ("--type", "q4_k_m", "--text-only", "--no-measure")
        times = self.medians(
            {
                "llama-imatrix": partial(self.llama, "imatrix", "-f", text, "-o", matrix, "--no-ppl"),
                "llama-quantize": partial(
                    self.llama, "quantize", "--imatrix", matrix, self.gguf, output, "q4_k_m", str(THREADS)
                ),
                "calibrate": partial(self.ours, "calibrate", *written, "--text", text),
                "feedback": partial(self.ours, "quantize", *written, "--text", text, *feedback),
                "calibrate with sampling": partial(self.ours, "calibrate", *written),
            }
        )
        alone = times["llama-imatrix"] / times["calibrate"]
        whole = (times["llama-imatrix"] + times["llama-quantize"]) / times["feedback"]
        return [
            (f"calibrate: {alone:.2f} times as fast as llama-imatrix (target 2)", alone >= 2),
            (f"Q4_K_M with feedback: {whole:.2f} times as fast as that and llama-quantize (target 1)", whole >= 1),
        ]

    def reevaluating(self) -> Results:
        layers = transformers.AutoConfig.from_pretrained(self.folder).num_hidden_layers
        first = {"step": "prune", "method": "l1", "fraction": 0.1}
        last = first | {
            "fraction": 0.2,
            "only": [f"*.layers.{layer}.*" for layer in range(layers - layers // 4, layers)],
        }
        text, recipe = self.text_of(8)[0], self.scratch / "recipe.json"

        def evaluate(*steps: object) -> None:
            recipe.write_text(json.dumps({"format": "weightscope-recipe", "version": 1, "steps": steps}))
            self.ours("eval", self.folder, "--text", text, "--recipe", recipe, keeps_cache=len(steps) > 1)

        times = self.medians({"first": partial(evaluate, first), "second": partial(evaluate, first, last)})
        share = times["second"] / times["first"]
        return [(f"A second evaluation takes {share:.0%} of the first one's time (target 40%)", share < 0.4)]


def main() -> int:
    args = parse_arguments(__doc__, runs=3)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(THREADS)
    processor = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    print(f"{processor.split(': ')[1]}, {THREADS} threads, medians of {args.runs} alternating runs")
    print(f"The peak is {peak_rate() / 1e9:.0f} GFLOP/s. transformers is {transformers.__version__}.")
    rows = [*((name, Bench.evaluating) for name in MODELS), (SMOL, Bench.reevaluating), (SMOL, Bench.calibrating)]
    results = []
    for name, measure in (row for row in rows if args.only in f"{row[0]} {row[1].__name__}"):
        with tempfile.TemporaryDirectory(dir=args.models) as scratch:
            results += measure(Bench(args.program, args.models, args.runs, Path(scratch), name))
    return verdict(results)


if __name__ == "__main__":
    sys.exit(main())
