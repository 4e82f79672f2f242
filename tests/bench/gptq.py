"""Compare w4a16 with error feedback and llm-compressor's GPTQ, both calibrated on the same windows of one text.

transformers loads both and gives the mean KL divergence, on WikiText-2's test split and then on code and legal prose.
The exit status is 1 if ours is higher on either.

usage: ./dev bench gptq
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from corpus import corpus
from damage import SMOL, compare, divergences, language_inputs
from hub import download_model
from measure import parse_arguments, run_process, verdict
from transformers import AutoModelForCausalLM, CompressedTensorsConfig

# The rows of SmolLM2 do not divide into the usual 128.
GROUP = 64
# It runs with its own transformers.
PEER = f"""
import sys, torch
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from llmcompressor import oneshot
from llmcompressor.modifiers.gptq import GPTQModifier
from transformers import AutoModelForCausalLM, AutoTokenizer
source, text, output = sys.argv[1:]
ids = torch.tensor(AutoTokenizer.from_pretrained(source)(open(text).read()).input_ids)
windows = [dict(input_ids=window, attention_mask=torch.ones_like(window)) for window in ids.split(512)]
weights = QuantizationArgs(num_bits=4, strategy="group", group_size={GROUP})
scheme = QuantizationScheme(targets=["Linear"], weights=weights)
model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
data = torch.utils.data.DataLoader(windows)
recipe = GPTQModifier(config_groups=dict(group_0=scheme), ignore=["lm_head"])
oneshot(model=model, dataset=data, recipe=recipe, max_seq_length=512, num_calibration_samples=len(windows))
model.save_pretrained(output, save_compressed=True)
"""


def main() -> int:
    args = parse_arguments(__doc__, runs=1)
    source, texts = download_model(SMOL), corpus(args.models)
    torch.set_grad_enabled(False)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    with tempfile.TemporaryDirectory(dir=args.models) as scratch:
        ours, theirs = Path(scratch) / "ours", Path(scratch) / "theirs"
        variables = os.environ | {"PYTHONPATH": str(args.models.parent / "llmcompressor")}
        subprocess.run(
            [sys.executable, "-c", PEER, source, texts.calibration, theirs], check=True, env=variables, cwd=scratch
        )
        os.environ["WEIGHTSCOPE_CACHE"] = os.environ.get("BENCH_CACHE") or scratch
        options = ["--type", "w4a16", "--block-size", str(GROUP), "--text-only", "--no-measure"]
        run_process(args.program, "quantize", source, "-o", ours, *options, "--text", texts.calibration)
        models = [AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)]
        for folder in (ours, theirs):
            config = CompressedTensorsConfig(dequantize=True)
            models.append(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, quantization_config=config))
        results = []
        for text in (texts.test, texts.other):
            _, own, peer = (
                scores.mean().item() for scores, _ in compare(models, language_inputs(source, text), divergences)
            )
            results.append(
                (f"{text.stem}: KL {own:.4f} against GPTQ's {peer:.4f}, {own / peer:.2f} of it", own <= peer)
            )
    return verdict(results)


if __name__ == "__main__":
    sys.exit(main())
