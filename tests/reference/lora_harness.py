"""Small bases, and adapters that PEFT makes for them."""

import peft
from harness import small_decoder
from transformers import AutoConfig, AutoModelForCausalLM

ATTENTION = {"target_modules": ["q_proj", "v_proj"]}


def saved_decoder(tmp_path, **settings):
    small_decoder(**{"num_hidden_layers": 1} | settings).save_pretrained(tmp_path / "base")
    return AutoModelForCausalLM.from_pretrained(tmp_path / "base")


def small_model(kind, auto_class):
    config = AutoConfig.for_model(kind, hidden_size=64, num_hidden_layers=1, num_attention_heads=2, vocab_size=99)
    return auto_class.from_config(config)


def trained(base, tmp_path, **options):
    model = peft.get_peft_model(base, peft.LoraConfig(**{"r": 4, "lora_alpha": 6} | options))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data.normal_(std=0.2)
    model.save_pretrained(tmp_path / "adapter")
    return model
