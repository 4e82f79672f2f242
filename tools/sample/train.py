"""Train the toy Llama in resources/sample on the paragraphs in text.txt.

usage: ./dev python tools/sample/train.py
"""

from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

HERE = Path(__file__).parent
OUTPUT = HERE.parent.parent / "resources" / "sample"
STEPS = 400
VOCABULARY = 500  # Not a multiple of 64, so that there is something to pad.
IGNORED_LABEL = -100

CARD = """# Toy Llama

A toy, for trying Weightscope offline. It has {parameters:,} parameters and was trained by
`tools/sample/train.py` on twelve short paragraphs, which it recites. It knows nothing else.
"""


def train_tokenizer(paragraphs: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )
    tokenizer.train_from_iterator(paragraphs, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return tokenizer


def train_model(rows: list[list[int]]) -> Any:
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=128,
        intermediate_size=320,
        num_hidden_layers=4,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=256,
        tie_word_embeddings=True,
        bos_token_id=0,
        eos_token_id=1,
    )
    model: Any = LlamaForCausalLM(config)
    labels = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, IGNORED_LABEL)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=3e-3, total_steps=STEPS)
    for step in range(STEPS):
        loss = model(input_ids=labels.clamp(min=0), labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 50 == 49:
            print(f"step {step + 1}: loss {loss.item():.3f}")
    return model


def main() -> None:
    torch.manual_seed(0)
    paragraphs = (HERE / "text.txt").read_text().strip().split("\n\n")
    tokenizer = train_tokenizer(paragraphs)
    model = train_model([[*tokenizer.encode(paragraph).ids, 1] for paragraph in paragraphs])
    model.to(torch.bfloat16).save_pretrained(OUTPUT)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>").save_pretrained(OUTPUT)
    (OUTPUT / "README.md").write_text(CARD.format(parameters=model.num_parameters()))


if __name__ == "__main__":
    main()
