"""A small model of each architecture, made by transformers."""

import torch
import transformers
from transformers import AutoConfig

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48, "vocab_size": 99}
DECODER = SIZES | {"num_key_value_heads": 2, "head_dim": 16, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GPT = {"n_embd": 32, "n_layer": 2, "n_head": 2, "vocab_size": 99}
WHISPER = {
    f"{side}_{key}": size
    for side in ("encoder", "decoder")
    for key, size in [("layers", 1), ("attention_heads", 2), ("ffn_dim", 48)]
}
MODELS = {
    **dict.fromkeys(
        ["llama", "mistral", "qwen2", "qwen3", "smollm3", "phi3", "gemma", "gemma2"], ("CausalLM", DECODER)
    ),
    "opt": ("CausalLM", SIZES | {"ffn_dim": 48, "word_embed_proj_dim": 16}),
    "gpt2": ("CausalLM", GPT),
    "openai-gpt": ("CausalLM", GPT),
    "bert": ("MaskedLM", SIZES),
    "roberta": ("MaskedLM", SIZES),
    "distilbert": ("MaskedLM", {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 48, "vocab_size": 99}),
    "t5": ("Seq2SeqLM", {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_layers": 1, "num_heads": 2, "vocab_size": 99}),
    "whisper": (
        "SpeechSeq2Seq",
        WHISPER | {"d_model": 32, "vocab_size": 99, "pad_token_id": 0, "max_source_positions": 4},
    ),
    "vit": ("ImageClassification", SIZES | {"image_size": 8, "patch_size": 4}),
}
# Not in the table, and with heads of other names.
STRANGERS = {
    "albert": ("MaskedLM", SIZES | {"embedding_size": 16}),
    "electra": ("MaskedLM", SIZES | {"embedding_size": 16}),
    "biogpt": ("CausalLM", SIZES | {"tie_word_embeddings": False}),
    "bloom": ("CausalLM", {"hidden_size": 32, "n_layer": 1, "n_head": 2, "vocab_size": 99}),
}
IDS = torch.tensor([[3, 14, 15, 92, 65]])


def save_model(name, folder, task=None):
    usual_task, sizes = (MODELS | STRANGERS)[name]
    model_class = getattr(transformers, f"AutoModelFor{task or usual_task}")
    model = model_class.from_config(AutoConfig.for_model(name, **sizes)).eval()
    for parameter in model.parameters():
        parameter.data.normal_(std=0.2)
    model.save_pretrained(folder)
    return model, model_class


@torch.no_grad()
def logits(model):
    inputs = {"input_ids": IDS, "pixel_values": torch.ones(1, 3, 8, 8), "input_features": torch.ones(1, 80, 8)}
    decoder = {"decoder_input_ids": IDS} if model.config.is_encoder_decoder else {}
    return model(**{model.main_input_name: inputs[model.main_input_name]}, **decoder).logits
