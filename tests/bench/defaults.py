"""Measure what narrowing and padding cost real models when no option but the amount is given.

transformers gives the perplexities, in float32, on the start of WikiText-2's test split (Merity and others, from
Wikipedia), which is downloaded from PyTorch's examples on first use. The exit status is 1 if a target is missed.

usage: ./dev bench defaults
"""

import math
import sys
import tempfile
import urllib.request
from pathlib import Path

import torch
from hub import download_model
from measure import parse_arguments, run_process, verdict
from transformers import AutoModelForCausalLM, AutoTokenizer

WIKITEXT = (
    "https://raw.githubusercontent.com/pytorch/examples/77f55b912142e11fcfdf5b530231fb9c52f181e8"
    "/word_language_model/data/wikitext-2/test.txt"
)
CONTEXT = 512
WINDOWS = 16
# The model, the command, and the most that the perplexity may be multiplied by.
EDITS = [
    ("HuggingFaceTB/SmolLM2-135M", "prune --method mlp --amount 25%", 2.0),
    ("distilbert/distilgpt2", "pad --vocab --multiple 64", 1.01),
]


def wikitext(models: Path) -> str:
    path = models / "wikitext-2-test.txt"
    if not path.exists():
        models.mkdir(parents=True, exist_ok=True)
        with urllib.request.urlopen(WIKITEXT, timeout=60) as response:
            path.write_bytes(response.read())
    return path.read_text(encoding="utf-8")


def perplexity(folder: str | Path, text: str) -> float:
    ids = AutoTokenizer.from_pretrained(folder)(text, truncation=True, max_length=WINDOWS * CONTEXT).input_ids
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.inference_mode():
        losses = [model(window, labels=window).loss.item() for window in torch.tensor(ids).view(WINDOWS, 1, CONTEXT)]
    return math.exp(sum(losses) / WINDOWS)


def main() -> int:
    args = parse_arguments(__doc__, runs=1)
    text = wikitext(args.models)
    results = []
    for name, command, limit in EDITS:
        source = download_model(name)
        with tempfile.TemporaryDirectory() as scratch:
            edited = Path(scratch) / "edited"
            run = run_process(args.program, *command.split(), source, "-o", edited)
            before, after = perplexity(source, text), perplexity(edited, text)
        figures = f"perplexity {before:.3f} to {after:.3f}, {after / before:.4f} times (target {limit})"
        results.append((f"{name}, {command}, in {run.seconds:.1f} s: {figures}", after / before < limit))
    return verdict(results)


if __name__ == "__main__":
    sys.exit(main())
