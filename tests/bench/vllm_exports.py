"""Has vLLM's weight loaders judge the compressed-tensors exports of a tiny model of each family.

An export that has a line for vLLM must load there to the same values as its decoded copy does.
"""

import argparse
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ |= {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_VERBOSITY": "error", "TQDM_DISABLE": "1"}

import families
import torch
from harness import SAMPLE
from safetensors.torch import load_file, save_file
from vllm_loading import load, vllm_on_cpu

# Rows that divide into groups of 128, and heads of a size that vLLM has attention for.
SIZES = dict.fromkeys(["hidden_size", "n_embd", "d_model", "moe_intermediate_size", "word_embed_proj_dim"], 128)
SIZES |= dict.fromkeys(["intermediate_size", "ffn_dim", "intermediate_size_mlp", "shared_intermediate_size"], 256)
SIZES |= dict.fromkeys(["kv_lora_rank", "q_lora_rank", "hidden_size_per_layer_input", "out_hidden_size"], 128)
SIZES |= dict.fromkeys(["vision_output_dim", "projector_input_dim", "projector_output_dim"], 128)
SIZES |= dict.fromkeys(["head_dim", "linear_key_head_dim", "linear_value_head_dim", "v_head_dim"], 32)
SIZES |= {"shared_expert_intermediate_size": 384, "global_head_dim": 64, "qk_rope_head_dim": 16, "qk_nope_head_dim": 48}
SIZES |= dict.fromkeys(["num_local_experts", "num_experts", "n_routed_experts"], 4)
# vLLM gives Gemma 4 experts if the config counts any.
OWN_SETTINGS = {"gemma4_text": {"num_experts": None}}
WHOLE_EXPERTS = {"gemma4", "gpt_oss", "granitemoe"}
EXPERTS = re.compile(r"\.experts\.|\.(in|out)put_linear")

Options = list[str]


def resized(settings: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {
        key: resized(each) if isinstance(each, dict) else SIZES.get(key, each) for key, each in settings.items()
    }
    if "mrope_section" in result:  # The sections grow with the heads, from 24 to 32.
        result["mrope_section"] = [*settings["mrope_section"][:2], 2 * settings["mrope_section"][2]]
    return result


def save(family: str, folder: Path, layout: str) -> frozenset[str]:
    """Returns the tensors' names, which tell whether two layouts differ."""
    own = families.FAMILIES[family][1]
    settings = resized(own if "text_config" in own else families.small(family, **own)) | OWN_SETTINGS.get(family, {})
    settings |= {"tie_word_embeddings": False} if layout == "untied" else {}
    model = families.tiny_model(family, **settings).to(torch.bfloat16)
    model.save_pretrained(folder, save_original_format=layout != "in memory")
    tensors = load_file(folder / "model.safetensors")
    # Published CLIP and SigLIP towers have one more level than transformers saves.
    if layout in ("published", "untied") and any("vision_tower.embeddings." in name for name in tensors):
        tensors = {name.replace("_tower.", "_tower.vision_model."): each.clone() for name, each in tensors.items()}
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    for file in SAMPLE.glob("tokenizer*"):
        shutil.copy(file, folder)
    (folder / "preprocessor_config.json").write_text("{}")
    return frozenset(tensors)


def selections(folder: Path, quick: bool) -> Iterator[Options]:
    """The defaults, and then choices that single out each kind of matrix."""
    names = [name for name, tensor in load_file(folder / "model.safetensors").items() if tensor.ndim > 1]
    experts = sorted({f"*{found[0]}*" for name in names if (found := EXPERTS.search(name))})
    rest = [word for glob in experts for word in ("--skip", glob)]
    for kind in ("fp8", "w4a16"):
        yield from [[kind], [kind, *rest]] if experts else [[kind]]
    if not experts:
        yield ["nvfp4"]
    # Experts that cannot be packed would have every choice refused.
    rest = rest if folder.parent.name in WHOLE_EXPERTS else []
    if any("lm_head" in name for name in names):
        for kind in ("fp8", "w4a16"):
            yield [kind, "--only", "*.[0-9].*", "--only", "*lm_head", *rest]
    if quick:
        return
    yield ["w8a16", "--skip", "*.0.*", *rest]
    yield ["fp8", "--skip", "*.1.*", *rest]
    yield ["w4a16", "--tensor-type", "*.1.*=w8a16", *rest]
    yield ["w4a16", "--tensor-type", "*.[qo]*_proj=fp8", *rest]
    kinds = {re.sub(r"\.\d+\.", ".*.", name.removesuffix(".weight")) for name in names}
    for index, kind in enumerate(sorted(kinds)):
        options = [("fp8", "w4a16")[index % 2], *rest]
        if re.search("in_proj_[ab]$|q_a_proj|o_proj|projector", kind):
            yield [*options, "--only", kind]
        if not re.search("embed|conv|lm_head|vis|projector", kind):
            yield [*options, "--skip", kind]
    if any("in_proj_a" in kind for kind in kinds):
        yield ["fp8", "--only", "*.in_proj_a", "--only", "*.in_proj_b"]


def fault_of(export: Path, plain: Path) -> str:
    """Empty if vLLM loads both alike."""
    try:
        found, expected = load(export), load(plain)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    if unloaded := found.unloaded:
        return f"{min(unloaded)} is not loaded"
    # vLLM leaves out a tower's last layers and its head, where the language model does not use them.
    unused = {name for name in expected.unread if "vision_tower" in name}
    if unread := {name for name in found.unread - unused if not name.endswith("weight_shape")}:
        return f"{min(unread)} is not read"
    if differing := found.values.keys() ^ expected.values.keys():
        return f"only one of the export and its decoded copy has {min(differing)}"
    for name, values in expected.values.items():
        if not torch.equal(found.values[name], values):
            return f"{name} has other values"
    return ""


def judge(program: Path, source: Path, options: Options) -> tuple[str, str]:
    def run(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run([program, *arguments, "--force"], check=False, capture_output=True, text=True)

    export, plain = source.with_name("export"), source.with_name("plain")
    done = run("quantize", source, "-o", export, "--json", "--type", *options)
    if done.returncode != 0:
        return "refused" if done.returncode == 1 else "FAILED", done.stderr.strip().split(": ", 2)[-1]
    run("convert", export, "-o", plain, "--dtype", "bf16").check_returncode()
    fault = fault_of(export, plain)
    if "vLLM" in json.loads(done.stdout)["load"]:
        return "FAILED" if fault else "loaded", fault
    return "unclaimed", fault or "but vLLM loads it"


def judge_family(program: Path, family: str, scratch: Path, quick: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    seen: set[frozenset[str]] = set()
    for layout in ("published", "saved", "in memory", "untied"):
        source = scratch / family / layout
        if (names := save(family, source, layout)) in seen:
            continue
        for options in selections(source, quick or bool(seen)):
            outcome, detail = judge(program, source, options)
            counts[outcome] += 1
            print(f"{outcome:9} {family}, {layout}: {' '.join(options)}{detail and '  # ' + detail[:200]}", flush=True)
        seen.add(names)
    shutil.rmtree(scratch / family)
    return counts


def main() -> int:
    generating = [name for name, (task, _) in families.FAMILIES.items() if task in ("CausalLM", "ImageTextToText")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("families", nargs="*", default=generating)
    parser.add_argument("--quick", action="store_true", help="only the defaults, skipped experts and a packed head")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch, vllm_on_cpu(Path(scratch)):
        for family in arguments.families:
            counts += judge_family(arguments.program, family, Path(scratch), arguments.quick)
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
