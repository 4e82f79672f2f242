"""Measure what padding costs a real model when no option but the amount is given.

transformers gives the perplexities, in float32, on the start of WikiText-2's test split (Merity and others, from
Wikipedia), which is downloaded from PyTorch's examples on first use. The exit status is 1 if a target is missed.

usage: ./dev bench defaults
"""

import math
import sys
import tempfile
from pathlib import Path

import torch
from corpus import wikitext
from hub import download_model
from measure import parse_arguments, run_process, verdict
from transformers import AutoModelForCausalLM, AutoTokenizer

CONTEXT = 512
WINDOWS = 16
# The model, the command, and the most that the perplexity may be multiplied by.
EDITS = [
    ("distilbert/distilgpt2", "pad --vocab --multiple 64", 1.01),
]


def perplexity(folder: str | Path, text: str) -> float:
    ids = AutoTokenizer.from_pretrained(folder)(text, truncation=True, max_length=WINDOWS * CONTEXT).input_ids
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.inference_mode():
        losses = [model(window, labels=window).loss.item() for window in torch.tensor(ids).view(WINDOWS, 1, CONTEXT)]
    return math.exp(sum(losses) / WINDOWS)


def main() -> int:
    args = parse_arguments(__doc__, runs=1)
    text = wikitext(args.models, "test")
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
