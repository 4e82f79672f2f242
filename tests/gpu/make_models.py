"""Make a tiny model of every kind that the engine runs, for a machine that has no transformers.

Only the spread of each tensor is kept, which is far smaller to carry than its values. check.py draws new ones.

usage: make_models.py FOLDER
"""

import json
import sys
from pathlib import Path

import transformers
from encoder_harness import WORDS, photograph, save_picture_model, save_text_model
from safetensors.torch import load_file
from test_eval_families import SETTINGS, save_runnable


def keep_spreads(path):
    spreads = {
        name: [list(values.shape), values.mean().item(), values.std(correction=0).item()]
        for name, values in load_file(path).items()
        if values.is_floating_point()
    }
    path.with_name("spreads.json").write_text(json.dumps(spreads))
    path.unlink()


def main(folder):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name, (family, settings) in SETTINGS.items():
        save_runnable(folder / "language" / name, family, **settings)
    for family in ("bert", "distilbert", "roberta"):
        save_text_model(folder / "table" / family, family)
    for family in ("vit", "resnet"):
        save_picture_model(folder / "images" / family, family, transformers.ViTImageProcessor(size=32))
    for path in list(folder.rglob("model.safetensors")):
        keep_spreads(path)
    lines = (" ".join(WORDS[(row * step) % len(WORDS)] for step in range(1, 4 + row % 9)) for row in range(80))
    (folder / "table.jsonl").write_text("".join(json.dumps({"text": line}) + "\n" for line in lines))
    (folder / "pictures").mkdir()
    for seed in range(40):
        photograph(32, 32, seed).save(folder / "pictures" / f"{seed}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
