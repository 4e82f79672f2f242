"""Time whole processes on each device, beside the GPU's own rates and transformers, if that is installed.

The models have the shapes of Llama 3.2 1B and Llama 3.1 8B, with random bfloat16 weights, and are read from the page
cache. They take 19 GB of the scratch folder. Each job runs once.

usage: timing.py SCRATCH_FOLDER self_test|quantizing|running|calibrating
"""

import importlib.util
import json
import math
import os
import shutil
import sys
import time
from pathlib import Path

import torch
from program import SAMPLE, STORY, report

SCRATCH = Path(sys.argv[1])
SIZES = {"1B": (2048, 8192, 16), "8B": (4096, 14336, 32)}
VOCABULARY = 128_256
CONTEXT = 512


def timed(work, *args, **variables):
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = work(*args, **variables)
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def best_seconds(work, *args):
    return min(timed(work, *args)[0] for _ in range(4))


def llama(size):
    folder = SCRATCH / size
    if folder.exists():
        return folder
    hidden, inner, layers = SIZES[size]
    shutil.copytree(SAMPLE, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    config = json.loads((SAMPLE / "config.json").read_text())
    config |= {"hidden_size": hidden, "intermediate_size": inner, "num_hidden_layers": layers, "vocab_size": VOCABULARY}
    config |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": hidden // 32}
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 4096}))
    layer = {f"self_attn.{name}_proj": (hidden // (4 if name in "kv" else 1), hidden) for name in "qkvo"}
    layer |= {"mlp.gate_proj": (inner, hidden), "mlp.up_proj": (inner, hidden), "mlp.down_proj": (hidden, inner)}
    layer |= {"input_layernorm": (hidden,), "post_attention_layernorm": (hidden,)}
    shapes = {f"layers.{index}.{name}": shape for index in range(layers) for name, shape in layer.items()}
    shapes |= {"embed_tokens": (VOCABULARY, hidden), "norm": (hidden,)}
    entries, end = {}, 0
    for name, shape in shapes.items():
        offsets = [end, end := end + 2 * math.prod(shape)]
        entries[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
    header = json.dumps(entries | {"__metadata__": {"format": "pt"}}).encode().ljust(1 << 16)
    pinned = torch.empty(2 * VOCABULARY * hidden, dtype=torch.uint8, pin_memory=True)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for shape in shapes.values():
            values = (torch.randn(math.prod(shape), device="cuda") * 0.02 + (len(shape) == 1)).bfloat16()
            file.write(pinned[: values.nbytes].copy_(values.view(torch.uint8)).numpy())
    return folder


def story_of(tokens):
    path = SCRATCH / f"{tokens}.txt"
    each = len(report("tokenize", SAMPLE, "--text", STORY)["ids"])
    path.write_text(STORY.read_text() * (tokens // each))
    return path


def self_test():
    pinned = torch.empty(1 << 30, dtype=torch.uint8, pin_memory=True)
    copy_rate = pinned.nbytes / best_seconds(pinned.cuda)
    print(f"{torch.cuda.get_device_name()} takes {copy_rate / 1e9:.1f} GB a second from pinned memory.")
    cpu, gpu, *_ = report("doctor", "--self-test")["self_test"]
    print(f"All agree with the reference. Billions of values a second, on {len(os.sched_getaffinity(0))} threads:")
    for ours, theirs in zip(gpu["types"], cpu["types"], strict=True):
        rate = ours["values_per_second"]
        print(
            f"{ours['type']:10} CPU {theirs['values_per_second'] / 1e9:5.1f}, GPU {rate / 1e9:5.1f}, "
            f"which is {2 * rate / copy_rate:.0%} of the copy rate"
        )


def quantizing():
    for size in SIZES:
        for kind in ("nf4", "w4a16", "q4_k_m"):
            command = ("quantize", llama(size), "--dry-run", "--type", kind, "--device")
            runs = {device: timed(report, *command, device) for device in ("cpu", "cuda", "auto")}
            times = ", ".join(f"{device} {seconds:.2f} s" for device, (seconds, _) in runs.items())
            print(f"{size} {kind}: {times} on {runs['auto'][1]['device']}")


@torch.inference_mode()
def perplexity_in_transformers(model, ids):
    batches = [*ids[: len(ids) // CONTEXT * CONTEXT].view(-1, CONTEXT).split(16), ids[None, -(len(ids) % CONTEXT) :]]
    counts = [batch[:, 1:].numel() for batch in batches]
    losses = [model(batch, labels=batch, use_cache=False).loss for batch in batches]
    return math.exp(sum(loss.item() * count for loss, count in zip(losses, counts, strict=True)) / sum(counts))


def running():
    square = torch.randn(8192, 8192, device="cuda").bfloat16()
    print(f"The GPU multiplies at {2 * 8192**3 / best_seconds(square.mm, square) / 1e12:.0f} TFLOP/s in bfloat16.")
    jobs = [("1B", 4000, "cpu", "f32"), ("1B", 4000, "cpu", "fastest"), ("1B", 4000, "auto", "f32")]
    jobs += [("1B", 130_000, "cuda", "f32"), ("1B", 130_000, "cuda", "bf16"), ("8B", 130_000, "cuda", "bf16")]
    for size, tokens, device, dtype in jobs:
        text = story_of(tokens)
        seconds, result = timed(report, "eval", llama(size), "--text", text, "--device", device, "--dtype", dtype)
        print(
            f"{size}, {result['tokens']:,} tokens, {device}: {seconds:.1f} s on {result['device']} "
            f"in {result['dtype']}, {result['load_seconds']:.1f} s loading; perplexity {result['perplexity']:,.0f}"
        )
        if (device, dtype) == ("cuda", "bf16") and importlib.util.find_spec("transformers"):
            import transformers

            transformers.logging.disable_progress_bar()
            ids = torch.tensor(report("tokenize", SAMPLE, "--text", text)["ids"], device="cuda")
            loading, model = timed(transformers.AutoModelForCausalLM.from_pretrained, llama(size), device_map="cuda")
            perplexity_in_transformers(model, ids[: 16 * CONTEXT + 2])
            seconds, perplexity = timed(perplexity_in_transformers, model, ids)
            print(f"    transformers: {seconds:.1f} s, after {loading:.1f} s of loading; perplexity {perplexity:,.0f}")
            assert abs(result["perplexity"] / perplexity - 1) < 0.05
    speed = report("generate", llama("8B"), "--prompt", "The", "--device", "cuda", "--dtype", "bf16")
    print(f"8B generates {speed['tokens_per_second']:.0f} tokens a second.")


def calibrating():
    data = ("--text", story_of(16_000), "--device", "cuda")
    edit = ("--dry-run", "--no-measure", "--text-only")
    jobs = {
        "importance": ("calibrate", "-o", SCRATCH / "importance.gguf"),
        "Q4_K_M with feedback": ("quantize", *edit, "--type", "q4_k_m"),
        "mlp 25%": ("prune", *edit, "--method", "mlp", "--amount", 0.25),
        "sparsegpt 2:4": ("prune", *edit, "--method", "sparsegpt", "--pattern", "2:4"),
    }
    for name, (command, *options) in jobs.items():
        print(f"1B, {name}: {timed(report, command, llama('1B'), *options, *data)[0]:.1f} s")


if __name__ == "__main__":
    {part.__name__: part for part in (self_test, quantizing, running, calibrating)}[sys.argv[2]]()
