"""Compare `eval --table` and `eval --images` on real models with each model's own library.

Without a table the sample's sentences are taken, and without a folder the manual's pictures. The exit status is 1 if
an answer differs, or an output by more than 1% of the largest.

usage: ./dev bench classifiers [--table FILE] [--images DIR]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import timm
import torch
import transformers
from hub import USUAL_FILES, download_model
from huggingface_hub import hf_hub_download
from measure import verdict
from sentence_transformers import SentenceTransformer
from transformers.image_utils import load_image

ROOT = Path(__file__).resolve().parents[2]
TOLERANCE = 1e-2
BATCH = 16

Judge = Callable[[list[str]], torch.Tensor]


def text_classifier(folder: str) -> Judge:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    return lambda texts: model(**tokenizer(texts, padding=True, truncation=True, return_tensors="pt")).logits


def embedder(folder: str) -> Judge:
    model = SentenceTransformer(folder, device="cpu")
    return lambda texts: torch.as_tensor(model.encode(texts))


def picture_classifier(folder: str) -> Judge:
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    return lambda paths: model(**processor([load_image(path) for path in paths], return_tensors="pt")).logits


def timm_classifier(folder: str) -> Judge:
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_data_config(model.pretrained_cfg))
    return lambda paths: model(torch.stack([prepare(load_image(path)) for path in paths]))


MODELS = [
    ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "--table", text_classifier),
    ("sentence-transformers/all-MiniLM-L6-v2", "--table", embedder),
    ("microsoft/resnet-50", "--images", picture_classifier),
    ("google/vit-base-patch16-224", "--images", picture_classifier),
    ("timm/resnet18.a1_in1k", "--images", timm_classifier),
]


def compare(program: Path, name: str, option: str, data: Path, load: Callable[[str], Judge]) -> tuple[str, bool]:
    folder = download_model(name, [*USUAL_FILES, "modules.json", "config_sentence_transformers.json"])
    if load is embedder:
        hf_hub_download(name, "1_Pooling/config.json")
    command = [str(program), "eval", folder, option, str(data), "--device", "cpu", "--per-example", "--json"]
    start = time.perf_counter()
    done = subprocess.run([*command, "--threads", str(torch.get_num_threads())], check=True, stdout=subprocess.PIPE)
    our_seconds = time.perf_counter() - start
    result = json.loads(done.stdout)
    inputs = [str(data / one["input"]) if data.is_dir() else one["input"] for one in result["per_example"]]
    ours = torch.tensor([one["output"] for one in result["per_example"]])
    judge = load(folder)
    start = time.perf_counter()
    with torch.no_grad():
        theirs = torch.cat([judge(inputs[first : first + BATCH]) for first in range(0, len(inputs), BATCH)])
    print(f"{name}: eval {our_seconds:.1f} s as a process, its library {time.perf_counter() - start:.1f} s once loaded")
    gap = ((ours - theirs).abs().max() / theirs.abs().max()).item()
    same = int((ours.argmax(1) == theirs.argmax(1)).sum())
    answers = f", {same} the same answer" if result["task"] == "classification" else ""
    accuracy = f", accuracy {result['accuracy']:.1%}" if "accuracy" in result else ""
    text = f"{name}: {len(inputs)} examples{answers}{accuracy}, outputs within {gap:.1e} (target {TOLERANCE})"
    return text, gap < TOLERANCE and (not answers or same == len(inputs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--table", type=Path)
    parser.add_argument("--images", type=Path, default=ROOT / "docs/images")
    arguments, _ = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch) / "sentences.jsonl"
        sentences = [one for one in (ROOT / "tools/sample/text.txt").read_text().split(". ") if one.strip()]
        table.write_text("\n".join(json.dumps({"text": sentence}) for sentence in sentences))
        data = {"--table": arguments.table or table, "--images": arguments.images}
        return verdict([compare(arguments.program, name, option, data[option], load) for name, option, load in MODELS])


if __name__ == "__main__":
    sys.exit(main())
