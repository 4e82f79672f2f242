"""Fetch the models that the screenshots show, and train the sample into a run that diverges.

usage: screenshot_models.py FOLDER
"""

import sys
from pathlib import Path

import torch
from hub import download_model
from transformers import LlamaForCausalLM

SHOWN = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilbert/distilgpt2",
    "microsoft/resnet-50",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
]


def train_until_it_breaks(folder: Path) -> None:
    torch.manual_seed(0)
    model = LlamaForCausalLM.from_pretrained(Path(__file__).parent.parent / "resources/sample", dtype=torch.float32)
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(1, 9):
        optimizer.param_groups[0]["lr"] = 2e-4 if step < 6 else 1e-2
        tokens = torch.randint(model.config.vocab_size, (2, 32))
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step == 8:
            weights = model.state_dict()
            weights["model.layers.2.mlp.up_proj.weight"][17, 40] = torch.nan
            weights["model.layers.3.self_attn.o_proj.weight"][3, 90] = 1e5
            weights["model.layers.1.mlp.gate_proj.weight"][5:9] = 0
        model.save_pretrained(folder / f"checkpoint-{step * 100}")


if __name__ == "__main__":
    for name in SHOWN:
        download_model(name)
    train_until_it_breaks(Path(sys.argv[1]) / "run")
