"""Measure what each way of pruning costs a real model, and how much faster transformers then runs it.

Language models calibrate on WikiText-2's validation split (SPLIT) or its start (DATA), and transformers gives their
mean KL divergence on 16 windows across its test split, then on code and legal prose. Classifiers calibrate on one half
of the examples and are judged on the other. Their rows need two files in the models' folder: sst2.tsv, the development
set of SST-2 with a header, and imagenet/, a copy of the GitHub repository EliSchwartz/imagenet-sample-images. It takes
hours on two cores. The exit status is 1 if a target is missed.

usage: ./dev bench damage [--only WORDS]
"""

import copy
import functools
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch_pruning
import transformers
from corpus import corpus
from hub import download_model
from measure import parse_arguments, verdict
from transformers.image_utils import load_image

SMOL, GRANITE = "HuggingFaceTB/SmolLM2-135M", "ibm-granite/granite-3.1-1b-a400m-instruct"
SST, VIT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "google/vit-base-patch16-224"
RESNET = "microsoft/resnet-50"
CONTEXT = 512
PICTURES = 200
# The model, the options, and the most KL divergence on the two texts, or points of accuracy lost.
ROWS: list[tuple[str, str, tuple[float, ...]]] = [
    (SMOL, "--method mlp --amount 25% --text SPLIT", (0.25, 0.45)),
    (SMOL, "--amount 25%", (0.35, 0.42)),
    (SMOL, "--method sparsegpt --pattern 2:4 DATA", (0.88, 1.2)),
    (SMOL, "--method heads --amount 3 DATA --text-only", ()),
    (SMOL, "--method layers --amount 4 DATA --text-only", ()),
    (GRANITE, "--method experts --amount 25% DATA", ()),
    (SST, "--method mlp --amount 50% DATA", ()),
    (SST, "--method layers --amount 2 DATA", ()),
    (SST, "--method sparsegpt --pattern 2:4 DATA", ()),
    (VIT, "--method mlp --amount 25% DATA", (7,)),
    (RESNET, "--method channels --amount 25% DATA", (9,)),
]

Inputs = list[dict[str, torch.Tensor]]


def language_inputs(source: str, path: Path) -> Inputs:
    ids = torch.tensor(transformers.AutoTokenizer.from_pretrained(source)(path.read_text()).input_ids)
    return [{"input_ids": window[None]} for window in ids.split(CONTEXT) if len(window) == CONTEXT]


def evenly_spaced(inputs: Inputs, most: int) -> Inputs:
    count = min(most, len(inputs))
    return [inputs[index * len(inputs) // count] for index in range(count)]


def sentences(source: str, models: Path, scratch: Path) -> tuple[list[str], Inputs, torch.Tensor]:
    header, *lines = (models / "sst2.tsv").read_text().splitlines()
    (scratch / "table.tsv").write_text("\n".join([header, *lines[::2]]))
    texts, labels = zip(*(line.split("\t") for line in lines[1::2]), strict=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    inputs = [
        tokenizer(list(texts[first : first + 16]), padding=True, return_tensors="pt", return_token_type_ids=False)
        for first in range(0, len(texts), 16)
    ]
    return ["--table", str(scratch / "table.tsv")], inputs, torch.tensor(list(map(int, labels)))


def pictures(source: str, models: Path, scratch: Path) -> tuple[list[str], Inputs, torch.Tensor]:
    """There is one for each class, and their names are in the classes' order."""
    paths = sorted((models / "imagenet").glob("*.JPEG"))
    step = len(paths) // PICTURES
    (scratch / "pictures").mkdir()
    for path in paths[::step]:
        (scratch / "pictures" / path.name).write_bytes(path.read_bytes())
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    judged = [load_image(str(path)) for path in paths[step // 2 :: step]]
    inputs = [processor(judged[first : first + 8], return_tensors="pt") for first in range(0, len(judged), 8)]
    return ["--images", str(scratch / "pictures")], inputs, torch.arange(step // 2, len(paths), step)


def compare(
    models: Iterable[Any], inputs: Inputs, score: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
) -> list[tuple[torch.Tensor, float]]:
    """Each model's scores against the first, and its speed-up. They take each batch in turn."""
    scores: dict[Any, list[torch.Tensor]] = {model: [] for model in models}
    seconds = dict.fromkeys(scores, 0.0)
    for batch in inputs:
        logits = []
        for model, own in scores.items():
            start = time.process_time()
            logits.append(model(**batch).logits)
            seconds[model] += time.process_time() - start
            own.append(score(logits[0], logits[-1]))
    return [(torch.cat(own), next(iter(seconds.values())) / seconds[model]) for model, own in scores.items()]


def divergences(before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
    expected = before[0].log_softmax(-1)
    return (expected.exp() * (expected - after[0].log_softmax(-1))).sum(-1)


def without_least_used(model: Any, inputs: Inputs) -> Any:
    """A copy whose routers never choose the quarter of the experts that they chose least often."""
    routers = [layer.block_sparse_moe.router for layer in model.model.layers]
    counts = {router: torch.zeros(len(router.weight)) for router in routers}

    def count(router: Any, arguments: tuple[torch.Tensor]) -> None:
        chosen = (arguments[0] @ router.weight.T).topk(model.config.num_experts_per_tok).indices
        counts[router] += chosen.flatten().bincount(minlength=len(router.weight))

    hooks = [router.register_forward_pre_hook(count) for router in routers]
    for batch in inputs:
        model.model(**batch)
    for hook in hooks:
        hook.remove()
    config, state = copy.deepcopy(model.config), model.state_dict()
    config.num_local_experts = config.num_local_experts * 3 // 4
    for name in state:
        if "block_sparse_moe" in name:
            state[name] = state[name][counts[routers[int(name.split(".")[2])]].topk(config.num_local_experts).indices]
    return type(model).from_pretrained(None, config=config, state_dict=state, dtype=torch.float32)


def by_torch_pruning(model: Any, inputs: Inputs) -> Any:
    """The same inner channels, by its group norm. It repairs nothing."""
    pruned = copy.deepcopy(model)
    inner = ("layer.0.convolution", "layer.1.convolution")
    ignored = [
        module
        for name, module in pruned.named_modules()
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear) and not name.endswith(inner)
    ]
    with torch.enable_grad():
        torch_pruning.pruner.BasePruner(
            pruned,
            inputs[0]["pixel_values"][:1],
            torch_pruning.importance.GroupMagnitudeImportance(p=2),
            pruning_ratio=0.25,
            ignored_layers=ignored,
            output_transform=lambda output: output.logits.sum(),
        ).step()
    return pruned.eval()


def prune(program: Path, source: str, options: str, data: list[str], scratch: Path) -> tuple[Any, str]:
    """Loads the export by the line that it prints."""
    command = [str(program), "prune", source, "-o", str(scratch / "out"), "--no-measure", "--json"]
    command += shlex.split(options.replace("DATA", shlex.join(data)))
    before = os.times()
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    seconds = os.times().children_user + os.times().children_system - before.children_user - before.children_system
    model = eval(report["load"]["transformers"], {"transformers": transformers, "safetensors": safetensors}).float()
    return model, f"{report['removed']['parameters']:,} parameters removed in {seconds:.0f} processor seconds"


def measure(program: Path, models: Path, name: str, options: str, scratch: Path) -> tuple[str, list[float], bool]:
    """The line to print, our damage, and whether it is below any peer's."""
    source, texts = download_model(name), corpus(models)
    original = getattr(transformers, transformers.AutoConfig.from_pretrained(source).architectures[0]).from_pretrained(
        source, dtype=torch.float32
    )
    peers = {}
    if name in (SMOL, GRANITE):
        options = options.replace("SPLIT", shlex.quote(str(models / "wikitext-2-valid.txt")))
        pruned, note = prune(program, source, options, ["--text", str(texts.calibration)], scratch)
        inputs_of = functools.partial(language_inputs, source)
        if name == GRANITE:
            peers["the least used experts"] = without_least_used(original, inputs_of(texts.calibration)[::4])
        whole = models / "wikitext-2-test.txt"
        windows = [evenly_spaced(inputs_of(text), 6 if name == GRANITE else 16) for text in (whole, texts.other)]
        results = [compare([original, pruned, *peers.values()], each, divergences)[1:] for each in windows]
        damages = [[each[index][0].mean().item() for each in results] for index in range(len(results[0]))]
        speeds = [speed for _, speed in results[0]]
    else:
        data, inputs, labels = (sentences if name == SST else pictures)(source, models, scratch)
        pruned, note = prune(program, source, options, data, scratch)
        if name == RESNET and "DATA" in options:
            peers["Torch-Pruning"] = by_torch_pruning(original, inputs)
        answers = compare([original, pruned, *peers.values()], inputs, lambda _, logits: logits.argmax(-1))
        accuracies = [100 * (own == labels).float().mean().item() for own, _ in answers]
        damages, speeds = [[accuracies[0] - own] for own in accuracies[1:]], [speed for _, speed in answers[1:]]
        note += f", from {accuracies[0]:.1f}% right"
    figures = [
        f"{who}: {', '.join(f'{value:.3f}' for value in damage)}, {speed:.2f} times as fast"
        for who, damage, speed in zip(["ours", *peers], damages, speeds, strict=True)
    ]
    is_best = all(own < other for damage in damages[1:] for own, other in zip(damages[0], damage, strict=True))
    return f"{'; '.join(figures)}; {note}", damages[0], is_best


def main() -> int:
    args = parse_arguments(__doc__, runs=1)
    torch.set_grad_enabled(False)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    results = []
    for name, options, targets in (row for row in ROWS if args.only in f"{row[0]} {row[1]}"):
        if name not in (SMOL, GRANITE) and not (args.models / ("sst2.tsv" if name == SST else "imagenet")).exists():
            print(f"{name} is skipped, since its examples are not in {args.models}")
            continue
        with tempfile.TemporaryDirectory(dir=args.models) as scratch:
            os.environ["WEIGHTSCOPE_CACHE"] = os.environ.get("BENCH_CACHE") or scratch
            line, damage, is_best = measure(args.program, args.models, name, options, Path(scratch))
        results.append(
            (
                f"{name} {options} (targets {targets}): {line}",
                is_best and all(own <= most for own, most in zip(damage, targets, strict=False)),
            )
        )
        print(results[-1][0], flush=True)
    return verdict(results)


if __name__ == "__main__":
    sys.exit(main())
