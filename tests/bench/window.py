"""Time the real window under Xvfb: launch, the first picture of a large tensor, and stalls of the event loop.

The peers are an empty Qt window, and PyTorch reducing the same tensor to a picture. The exit status is 1 if a target
is missed.

usage: ./dev bench window [--runs N]
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Self

import torch
from measure import parse_arguments, verdict
from opening import PER_SHARD, SHARDS, make_sharded, write_safetensors
from safetensors.torch import load_file, save_file

LAUNCH_TARGET_MS = 300
PICTURE_TARGET_MS = 150
STALL_TARGET_MS = 50
LARGE = "model.embed_tokens.weight"
LAYERS, EXPERTS = 60, 256


def write_holes(file: Path, shapes: dict[str, list[int]]) -> None:
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    write_safetensors(file, json.dumps(header).encode(), end)


def make_seven_billion(folder: Path) -> None:
    """Llama 2 7B's names and shapes. The embedding has values, and the other weights are holes."""
    folder.mkdir()
    torch.manual_seed(0)
    save_file({LARGE: (torch.randn(32000, 4096) * 0.02).bfloat16()}, folder / "embedding.safetensors")
    parts = {f"self_attn.{name}_proj": [4096, 4096] for name in "qkvo"}
    parts |= {"mlp.gate_proj": [11008, 4096], "mlp.up_proj": [11008, 4096], "mlp.down_proj": [4096, 11008]}
    parts |= {"input_layernorm": [4096], "post_attention_layernorm": [4096]}
    shapes = {f"model.layers.{layer}.{part}.weight": shape for layer in range(32) for part, shape in parts.items()}
    shapes |= {"model.norm.weight": [4096], "lm_head.weight": [32000, 4096]}
    write_holes(folder / "rest.safetensors", shapes)
    index = {LARGE: "embedding.safetensors"} | dict.fromkeys(shapes, "rest.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))
    (folder / "config.json").write_text('{"model_type": "llama"}')


def make_mixture(folder: Path) -> None:
    """Qwen3-MoE's names, with a tensor for each matrix of each expert. The weights are holes."""
    folder.mkdir()
    parts = {f"self_attn.{name}_proj": [2048, 2048] for name in "qkvo"}
    parts |= {"input_layernorm": [2048], "post_attention_layernorm": [2048], "mlp.gate": [EXPERTS, 2048]}
    for expert in range(EXPERTS):
        parts |= {f"mlp.experts.{expert}.{name}_proj": [256, 2048] for name in ("gate", "up")}
        parts[f"mlp.experts.{expert}.down_proj"] = [2048, 256]
    shapes = {f"model.layers.{layer}.{part}.weight": shape for layer in range(LAYERS) for part, shape in parts.items()}
    shapes |= {LARGE: [32000, 2048], "model.norm.weight": [2048], "lm_head.weight": [32000, 2048]}
    write_holes(folder / "model.safetensors", shapes)
    config = {"model_type": "qwen3_moe", "num_hidden_layers": LAYERS, "num_experts": EXPERTS, "num_experts_per_tok": 8}
    (folder / "config.json").write_text(json.dumps(config))


class Probe:
    """Runs window_probe on a display of its own."""

    def __init__(self, program: Path, settings: Path) -> None:
        self.path = program.parent.parent / "tests" / "window_probe"
        command = ["Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "1600x1000x24"]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        display = f":{int(self.server.stdout.readline())}" if self.server.stdout else ""
        self.environment = os.environ | {"QT_QPA_PLATFORM": "xcb", "DISPLAY": display}
        self.environment |= dict.fromkeys(["XDG_CONFIG_HOME", "XDG_STATE_HOME"], str(settings))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.server.terminate()
        self.server.communicate()

    def run(self, *words: str | Path) -> dict[str, Any]:
        done = subprocess.run([self.path, *words], env=self.environment, check=True, capture_output=True, timeout=300)
        return dict(json.loads(done.stdout))

    def time_to_paint(self, *words: str | Path) -> float:
        start = time.monotonic() * 1000
        return float(self.run(*words)["painted"]) - start


def time_pytorch_picture(file: Path) -> float:
    start = time.perf_counter()
    load_file(file)[LARGE].abs().view(500, 64, 1024, 4).amax((1, 3))
    return (time.perf_counter() - start) * 1000


def measure_stalls(rounds: list[dict[str, Any]], what: str) -> list[tuple[str, bool]]:
    results = []
    for activity in rounds[0]["stalls"]:
        longest = max(each["stalls"][activity] for each in rounds)
        text = f"longest stall with {what} while {activity} (target {STALL_TARGET_MS} ms): {longest:.0f} ms"
        results.append((text, longest <= STALL_TARGET_MS))
    return results


def measure_structure(probe: Probe, folder: Path) -> list[tuple[str, bool]]:
    make_mixture(folder / "mixture")
    rounds = [probe.run("structure", folder / "mixture") for _ in range(3)]
    if rounds[0]["experts"] != LAYERS * EXPERTS:
        sys.exit(f"The structure shows {rounds[0]['experts']} experts.")
    return measure_stalls(rounds, f"the structure of {LAYERS} layers of {EXPERTS} experts")


def measure(probe: Probe, folder: Path, runs: int) -> list[tuple[str, bool]]:
    model, many = folder / "7b", folder / "many"
    make_seven_billion(model)
    make_sharded(many)
    probe.run("launch", model)  # Warms the page cache and the font cache.

    launches = [(probe.time_to_paint("launch", model), probe.time_to_paint("bare")) for _ in range(runs)]
    launch, bare = (statistics.median(side) for side in zip(*launches, strict=True))
    text = f"tree of a 7B model painted (target {LAUNCH_TARGET_MS} ms): {launch:.0f} ms from launch"
    results = [(f"{text}, {launch / bare:.1f} times an empty Qt window's {bare:.0f} ms", launch <= LAUNCH_TARGET_MS)]

    pictures = [probe.run("picture", model, LARGE) for _ in range(runs)]
    first, exact = (statistics.median(picture[key] for picture in pictures) for key in ("first", "exact"))
    peer = statistics.median(time_pytorch_picture(model / "embedding.safetensors") for _ in range(runs))
    text = f"first picture of 32,000 x 4,096 (target {PICTURE_TARGET_MS} ms): {first:.0f} ms, {first / peer:.2f} times"
    text += f" PyTorch's {peer:.0f} ms; exact with its histogram after {exact:.0f} ms"
    results.append((text, first <= PICTURE_TARGET_MS))

    for path, what in ((model, "the 7B model"), (many, f"{SHARDS * PER_SHARD:,} tensors")):
        results += measure_stalls([probe.run("stalls", path) for _ in range(3)], what)
    results += measure_structure(probe, folder)
    print(f"The tree of the 100,000 tensors is painted {probe.time_to_paint('launch', many):.0f} ms from launch.")
    return results


def main() -> int:
    args = parse_arguments(__doc__, runs=7)
    args.models.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.models) as name, Probe(args.program, Path(name)) as probe:
        return verdict(measure(probe, Path(name), args.runs))


if __name__ == "__main__":
    sys.exit(main())
