"""Compare what the GPU computes with what the CPU does, which the other tests judge by the real libraries.

usage: check.py SCRATCH_FOLDER PART
"""

import filecmp
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from program import HERE, SAMPLE, STORY, report

SCRATCH = Path(sys.argv[1])
MODELS = HERE / "models"
DATA = {"language": ("--text", STORY), "table": ("--table", MODELS / "table.jsonl")}
DATA["images"] = ("--images", MODELS / "pictures")


def draw_weights(folder, spreads):
    random = torch.Generator().manual_seed(0)
    tensors = {
        name: mean + deviation * 12**0.5 * (torch.rand(shape, generator=random) - 0.5)
        for name, (shape, mean, deviation) in spreads.items()
    }
    torch.save(tensors, folder / "pytorch_model.bin")


def filled(source):
    folder = SCRATCH / source.relative_to(MODELS)
    if not folder.exists():
        shutil.copytree(source, folder)
        draw_weights(folder, json.loads((source / "spreads.json").read_text()))
    return folder


def on_both(*args):
    cpu, gpu = (report(*args, "--device", device, "--threads", 2) for device in ("cpu", "cuda"))
    assert gpu["device"] == "cuda:0", gpu["stderr"]
    return cpu, gpu


def losses_of(result):
    return torch.tensor([token["loss"] for token in result["per_token"] if "loss" in token])


def same_export(kind):
    name = f"{kind}.gguf" if kind.startswith("q") else f"{kind}.safetensors"
    for device in ("cpu", "cuda"):
        used = report("quantize", SAMPLE, "-o", SCRATCH / f"{device}-{name}", "--type", kind, "--device", device)
    assert used["device"] == "cuda:0", used["device"]
    assert filecmp.cmp(SCRATCH / f"cpu-{name}", SCRATCH / f"cuda-{name}", shallow=False), "the files differ"


def same_language(folder):
    evaluation = ("eval", folder, "--text", STORY, "--context", 80, "--per-token")
    cpu, gpu = on_both(*evaluation)
    torch.testing.assert_close(losses_of(gpu), losses_of(cpu), atol=2e-3, rtol=0)
    # Rounding may send a few tokens to other experts.
    rounded = report(*evaluation, "--device", "cuda", "--dtype", "bf16")
    gap = (losses_of(rounded) - losses_of(cpu)).abs().median()
    assert rounded["dtype"] == "bf16", rounded["stderr"]
    assert 0 < gap < 0.1, f"bfloat16 moves the median loss by {gap}"
    if "dynamic" not in folder.name:
        cpu, gpu = on_both("generate", folder, "--prompt", STORY.read_text()[:60], "--max-tokens", 8)
        assert cpu["ids"] == gpu["ids"]


def same_examples(folder):
    recipe = folder.with_suffix(".json")
    report("prune", folder, "--method", "l1", "--amount", 0.3, "--dry-run", "--save-recipe", recipe)
    cpu, gpu = on_both("eval", folder, *DATA[folder.parent.name], "--recipe", recipe)
    assert abs(gpu["edited"]["kl"] / cpu["edited"]["kl"] - 1) < 0.01, (cpu["edited"], gpu["edited"])


def same_attention(name):
    cpu, gpu = on_both("eval", SAMPLE, "--text", STORY, "--attention", name)
    assert gpu["attention"] == name, gpu["stderr"]
    assert abs(gpu["perplexity"] / cpu["perplexity"] - 1) < 1e-3, (cpu["perplexity"], gpu["perplexity"])


def as_good(folder, name, command, *options):
    """An edit that is calibrated on the GPU does no more harm than on the CPU."""
    data = DATA.get(folder.parent.name, DATA["language"])
    harm = {}
    for device in ("cpu", "cuda"):
        output = SCRATCH / f"{device}-{folder.name}-{name}"
        made = report(command, folder, "-o", output, *data, *options, "--device", device, "--threads", 2)
        assert "CPU is used" not in made["stderr"], made["stderr"]
        harm[device] = report("eval", folder, *data, "--against", output, "--device", "cpu")["edited"]["kl"]
    assert harm["cuda"] < 1.25 * harm["cpu"] + 1e-4, harm
    return f"KL {harm['cuda']:.4f}, and {harm['cpu']:.4f} on the CPU"


def exports():
    kinds = ("nf4", "fp4", "int8", "w4a16", "w8a16", "fp8", "q4_0", "q8_0", "q4_k_m")
    return {kind: partial(same_export, kind) for kind in kinds}


def networks():
    checks = {
        source.name: partial(same_language if kind == "language" else same_examples, filled(source))
        for kind in DATA
        for source in sorted((MODELS / kind).iterdir())
    }
    backends = ("math", "flash_attention", "efficient_attention", "cudnn_attention")
    return checks | {name: partial(same_attention, name) for name in backends}


def edits():
    def pruning(folder, method, *options):
        return (folder, method, "prune", "--method", method, *(options or ("--amount", 0.25)))

    mixture = filled(MODELS / "language/mixtral")
    jobs = [
        (SAMPLE, "feedback.gguf", "quantize", "--type", "q4_0"),
        (SAMPLE, "importance.gguf", "quantize", "--type", "q4_0", "--method", "importance"),
        (SAMPLE, "size.gguf", "quantize", "--bits", 5),
        (mixture, "w4a16", "quantize", "--type", "w4a16", "--block-size", 32),
        *(pruning(SAMPLE, method) for method in ("mlp", "layers", "wanda")),
        pruning(SAMPLE, "heads", "--amount", 0.5),
        pruning(SAMPLE, "sparsegpt", "--pattern", "2:4"),
        pruning(mixture, "experts"),
        pruning(filled(MODELS / "table/bert"), "mlp"),
        pruning(filled(MODELS / "images/vit"), "mlp"),
        pruning(filled(MODELS / "images/resnet"), "channels"),
    ]
    return {f"{job[0].name}, {job[1]}": partial(as_good, *job) for job in jobs}


def with_little_memory(spare, words, *args):
    expected = report(*args, "--device", "cuda")
    taken = torch.empty(torch.cuda.mem_get_info()[0] - spare, dtype=torch.uint8, device="cuda")
    found = report(*args, WEIGHTSCOPE_GPU_START_SECONDS="0")
    del taken
    torch.cuda.empty_cache()
    assert words in found["stderr"], found["stderr"]
    for result in (expected, found):
        result["figure"] = result.get("perplexity") or sum(tensor["rmse"] for tensor in result["tensors"])
    assert abs(found["figure"] / expected["figure"] - 1) < 0.01, (found["figure"], expected["figure"])


def memory():
    """One after another, since each takes all of the GPU."""
    wide = SCRATCH / "wide"
    shutil.copytree(MODELS / "language/llama", wide)
    spreads = json.loads((wide / "spreads.json").read_text())
    config = json.loads((wide / "config.json").read_text())
    for shape, *_ in spreads.values():
        shape[:] = [12_288 if size == config["intermediate_size"] else size for size in shape]
    (wide / "config.json").write_text(json.dumps(config | {"intermediate_size": 12_288}))
    draw_weights(wide, spreads)
    (wide / "long.txt").write_text(STORY.read_text() * 20)
    data = (wide, "--text", wide / "long.txt")
    pruning = ("prune", *data, "--text-only", "--dry-run", "--no-measure", "--method", "sparsegpt", "--amount", 0.5)
    return {
        "smaller batches": partial(with_little_memory, 1100 << 20, "batches are smaller", "eval", *data),
        "no room to start": partial(with_little_memory, 100 << 20, "CPU is used", *pruning, "--only", "*.0.mlp.up*"),
        "a calibration": partial(with_little_memory, 1500 << 20, "CPU is used", *pruning, "--only", "*.mlp.up*"),
    }


def outcome(check):
    try:
        return True, check()
    except Exception as error:
        return False, repr(error)[:600]


def main():
    checks = {"exports": exports, "networks": networks, "edits": edits, "memory": memory}[sys.argv[2]]()
    with ThreadPoolExecutor(1 if sys.argv[2] == "memory" else min(torch.get_num_threads(), 12)) as pool:
        results = dict(zip(checks, pool.map(outcome, checks.values()), strict=True))
    for name, (passed, text) in results.items():
        if text or not passed:
            print(f"{'' if passed else 'FAILED '}{name}: {text}")
    print(f"{sum(passed for passed, _ in results.values())} of {len(results)} passed.")
    return 0 if all(passed for passed, _ in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
