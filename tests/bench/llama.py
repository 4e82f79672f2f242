"""What the benchmarks on a Llama-shaped model share. It has 483 million random bfloat16 weights, in 967 MB."""

from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM


def llama_483m(models: Path) -> Path:
    """Its folder within `models`, made on first use."""
    folder = models / "llama-483m"
    if not folder.exists():
        config = LlamaConfig(
            hidden_size=2048,
            intermediate_size=5632,
            num_hidden_layers=8,
            num_attention_heads=32,
            num_key_value_heads=4,
            vocab_size=32000,
        )
        torch.manual_seed(0)
        unfinished = folder.with_suffix(".unfinished")
        LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(unfinished)
        unfinished.rename(folder)
    return folder
