"""Compare calibrated GGUFs with those of llama-imatrix and llama-quantize, as stock llama-perplexity judges them.

Both calibrate on the same text. A figure is our mean KL divergence from the float32 model as a share of theirs, on
WikiText-2's test split and then on code and legal prose. llama.cpp's files and figures are kept in the models' folder,
and Weightscope's cache is new for each row unless BENCH_CACHE names one. It takes hours on two cores. The exit status
is 1 if a target is missed.

usage: ./dev bench quality [--only WORDS]
"""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from corpus import corpus
from hub import download_model
from llama_output import run_with_whole_output
from measure import parse_arguments, run_process, verdict
from transformers import LlamaConfig, LlamaForCausalLM

ROOT = Path(__file__).resolve().parents[2]
SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
THREADS = str(len(os.sched_getaffinity(0)))


@dataclass
class Row:
    model: str
    kind: str
    way: str
    targets: tuple[float, float]

    @property
    def name(self) -> str:
        return f"{self.model.split('/')[1]} {self.kind}, {self.way}"


ROWS = [
    Row(SMOL, "q4_0", "feedback", (0.65, 0.85)),
    Row(SMOL, "q4_0", "no text", (0.75, 0.75)),
    Row(GPT2, "q2_k", "feedback", (0.55, 0.80)),
    Row(GPT2, "iq3_xxs", "feedback", (0.75, 0.90)),
    Row(SMOL, "q4_k_m", "same size", (0.60, 0.75)),
    Row(SMOL, "q4_0", "our matrix in llama-quantize", (1.05, 1.05)),
    Row(SMOL, "q4_0", "its matrix in ours", (1.05, 1.05)),
    Row(GRANITE, "q4_k_m", "the text alone", (1, 1)),
]


class Bench:
    """One model, with llama.cpp's results for it."""

    def __init__(self, program: Path, models: Path, name: str) -> None:
        self.program, self.llama, self.texts = program, models.parent / "llama.cpp" / "bin", corpus(models)
        self.folder = models / "quality" / name.split("/")[1]
        self.folder.mkdir(parents=True, exist_ok=True)
        if name == GRANITE:  # It takes ten times as long for a token.
            self.texts = corpus(models, self.folder, share=0.25)
        self.source, self.matrix = self.folder / "f32.gguf", self.folder / "imatrix.gguf"
        if not self.source.exists():
            run_process(program, "convert", download_model(name), "-o", self.source, "--dtype", "f32")

    def kept(self, name: str, compute: Callable[[], list[float]]) -> list[float]:
        path = self.folder / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(compute()))
        return list(json.loads(path.read_text()))

    def run_llama(self, tool: str, *arguments: str | Path) -> list[float]:
        run = run_process(self.llama / tool, *arguments)
        return [run.cpu_seconds, run.peak_mb]

    def divergence(self, model: Path, text: Path) -> float:
        base = self.folder / f"{text.stem}.kld"
        common: list[str | Path] = ["-c", "512", "-t", THREADS, "--no-warmup", "--kl-divergence-base", base]
        self.kept(text.stem, lambda: self.run_llama("llama-perplexity", "-m", self.source, "-f", text, *common))
        command = [self.llama / "llama-perplexity", "-m", model, "--kl-divergence", *common]
        done = run_with_whole_output(self.program.parents[1], command)
        return float(re.findall(r"Mean +KLD: +([\d.]+)", done.stdout + done.stderr)[0])

    def judge(self, model: Path) -> list[float]:
        return [self.divergence(model, text) for text in (self.texts.test, self.texts.other)]

    def peer(self, kind: str) -> list[float]:
        """Its two divergences, its bytes, and the processor time and peak memory of both tools."""
        options: list[str | Path] = ["-f", self.texts.calibration, "-c", "512", "-t", THREADS, "--no-ppl"]
        first = self.kept(
            "imatrix", lambda: self.run_llama("llama-imatrix", "-m", self.source, "-o", self.matrix, *options)
        )

        def quantize() -> list[float]:
            path = self.folder / "peer.gguf"
            second = self.run_llama("llama-quantize", "--imatrix", self.matrix, self.source, path, kind, THREADS)
            return [*self.judge(path), path.stat().st_size, first[0] + second[0], max(first[1], second[1])]

        return self.kept(kind, quantize)

    def measure(self, row: Row, scratch: Path) -> tuple[str, bool]:
        *theirs, size, seconds, peak_mb = self.peer(row.kind)
        path, text = scratch / "ours.gguf", ["--text", str(self.texts.calibration)]
        options = {
            "feedback": ["--type", row.kind, *text],
            "the text alone": ["--type", row.kind, *text, "--text-only"],
            "no text": ["--type", row.kind, "--method", "feedback"],
            "same size": ["--size", str(int(size)), *text],
            "its matrix in ours": ["--type", row.kind, "--imatrix", str(self.matrix)],
        }
        if row.way in options:
            run = run_process(self.program, "quantize", self.source, "-o", path, *options[row.way], "--no-measure")
        else:
            run = run_process(self.program, "calibrate", self.source, *text, "-o", scratch / "matrix.gguf")
            self.run_llama("llama-quantize", "--imatrix", scratch / "matrix.gguf", self.source, path, row.kind, THREADS)
        ours, excess = self.judge(path), path.stat().st_size - int(size)
        shares = [own / peer for own, peer in zip(ours, theirs, strict=True)]
        figures = [f"{own:.4f} / {peer:.4f} = {own / peer:.3f}" for own, peer in zip(ours, theirs, strict=True)]
        line = f"{row.name} (targets {row.targets}): {', '.join(figures)}; {excess:+} bytes on {size:.0f}"
        line += (
            f"; {run.cpu_seconds:.0f} processor seconds in {run.peak_mb:.0f} MB against {seconds:.0f} in {peak_mb:.0f}"
        )
        print(line, flush=True)
        # llama-quantize records the paths of its matrix and text.
        fits = excess <= 0 or row.way not in options
        return line, fits and all(share <= target for share, target in zip(shares, row.targets, strict=True))


def memory_by_depth(program: Path, models: Path) -> tuple[str, bool]:
    """Random Llamas with SmolLM2's layers and a small vocabulary. The deeper one has 570 MB in float32."""
    peaks = []
    for layers in (4, 40):
        with tempfile.TemporaryDirectory(dir=models) as scratch:
            os.environ["WEIGHTSCOPE_CACHE"] = f"{scratch}/cache"
            sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3}
            LlamaForCausalLM(LlamaConfig(num_hidden_layers=layers, vocab_size=512, **sizes)).save_pretrained(
                f"{scratch}/in"
            )
            shutil.copy(ROOT / "resources/sample/tokenizer.json", f"{scratch}/in")
            options: list[str | Path] = [
                "--type",
                "q4_0",
                "--text-only",
                "--text",
                corpus(models, Path(scratch), 0.05).calibration,
            ]
            peaks.append(
                run_process(
                    program, "quantize", f"{scratch}/in", "-o", f"{scratch}/m.gguf", *options, "--no-measure"
                ).peak_mb
            )
    return (
        f"peak memory of feedback: {peaks[0]:.0f} MB with 4 layers, {peaks[1]:.0f} MB with 40 (target 1.1 times)",
        peaks[1] < 1.1 * peaks[0],
    )


def main() -> int:
    args = parse_arguments(__doc__, runs=1)
    results = [memory_by_depth(args.program, args.models)] if args.only in "memory" else []
    for row in (row for row in ROWS if args.only in row.name):
        with tempfile.TemporaryDirectory(dir=args.models) as scratch:
            os.environ["WEIGHTSCOPE_CACHE"] = os.environ.get("BENCH_CACHE") or scratch
            results.append(Bench(args.program, args.models, row.model).measure(row, Path(scratch)))
    return verdict(results)


if __name__ == "__main__":
    sys.exit(main())
