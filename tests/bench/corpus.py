"""The texts that calibrated edits are measured on."""

import argparse
import urllib.request
from dataclasses import dataclass
from pathlib import Path

# WikiText-2, by Merity and others, from Wikipedia.
WIKITEXT = (
    "https://raw.githubusercontent.com/pytorch/examples/77f55b912142e11fcfdf5b530231fb9c52f181e8"
    "/word_language_model/data/wikitext-2"
)
CALIBRATION_BYTES = 80_000
JUDGED_BYTES = 32_000


@dataclass
class Corpus:
    calibration: Path  # The start of WikiText-2's validation split
    test: Path  # The start of its test split
    other: Path  # Half Python's argparse module, and half the GNU General Public License


def wikitext(models: Path, split: str) -> str:
    """Downloaded into `models` on first use."""
    path = models / f"wikitext-2-{split}.txt"
    if not path.exists():
        models.mkdir(parents=True, exist_ok=True)
        with urllib.request.urlopen(f"{WIKITEXT}/{split}.txt", timeout=60) as response:
            path.write_bytes(response.read())
    return path.read_text(encoding="utf-8")


def corpus(models: Path, folder: Path | None = None, share: float = 1) -> Corpus:
    """Writes that share of each text into `folder`, or else into `models`."""
    folder, judged = folder or models, int(share * JUDGED_BYTES)
    code, law = (Path(path).read_text() for path in (argparse.__file__, "/usr/share/common-licenses/GPL-3"))
    texts = {
        "calibration": wikitext(models, "valid")[: int(share * CALIBRATION_BYTES)],
        "test": wikitext(models, "test")[:judged],
        "other": code[JUDGED_BYTES // 2 :][: judged // 2] + law[: judged // 2],
    }
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text, encoding="utf-8")
    return Corpus(**{name: folder / f"{name}.txt" for name in texts})
