"""A tiny random model of each described family, made by transformers."""

import copy
import dataclasses
import json
import re

import torch
import transformers
from harness import ROOT
from transformers import CONFIG_MAPPING, AutoConfig

DESCRIPTIONS = ROOT / "core/architecture"
VOCABULARY = 99
IDS = torch.tensor([[3, 14, 15, 92, 65, 35, 89, 79, 32, 38, 46, 26]])
SLIDING, FULL = "sliding_attention", "full_attention"

# Each family takes those that its config has. No two axes are equally long, so that a shape shows which is which.
SMALL = {
    "vocab_size": VOCABULARY,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    **dict.fromkeys(["hidden_size", "n_embd", "d_model", "dim"], 64),
    **dict.fromkeys(["num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers"], 4),
    "encoder_layers": 2,
    **dict.fromkeys(["num_attention_heads", "n_head", "n_heads", "num_heads"], 4),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 4),
    "num_key_value_heads": 2,
    **dict.fromkeys(["head_dim", "d_kv"], 24),
    **dict.fromkeys(["intermediate_size", "hidden_dim", "ffn_dim", "d_ff", "decoder_ffn_dim"], 160),
    **dict.fromkeys(["encoder_ffn_dim", "intermediate_size_mlp", "shared_expert_intermediate_size"], 224),
    "moe_intermediate_size": 32,
    **dict.fromkeys(["num_local_experts", "num_experts", "n_routed_experts"], 6),
    "num_experts_per_tok": 2,
    **dict.fromkeys(["sliding_window", "attention_chunk_size"], 5),
    "image_size": 16,
    "patch_size": 8,
    **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim"], 16),
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
WINDOWED = {"use_sliding_window": True, "max_window_layers": 2}
SECTIONS = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [1, 1, 1]}}
GEMMA4 = {"num_hidden_layers": 6, "layer_types": [SLIDING, FULL, SLIDING, FULL, SLIDING, FULL], "global_head_dim": 40}
GEMMA4 |= {"num_kv_shared_layers": 2, "use_double_wide_mlp": True}
GEMMA4 |= {"vocab_size_per_layer_input": VOCABULARY, "hidden_size_per_layer_input": 8}
GEMMA4_EXPERTS = {"enable_moe_block": True, "top_k_experts": 2, "attention_k_eq_v": True}
DEEPSEEK = {"num_key_value_heads": 4, "kv_lora_rank": 48, "q_lora_rank": 56, "qk_rope_head_dim": 8}
DEEPSEEK |= {"qk_nope_head_dim": 16, "v_head_dim": 12, "n_group": 2, "topk_group": 1, "first_k_dense_replace": 2}
TOWER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
TOWER |= {"image_size": 16, "patch_size": 8}
QWEN_TOWER = {"depth": 2, "hidden_size": 32, "intermediate_size": 48, "num_heads": 2, "patch_size": 8}
QWEN_TOWER |= {"out_hidden_size": 64, "num_position_embeddings": 16}
LLAMA4_TOWER = TOWER | {"intermediate_size": 128, "vision_output_dim": 32}
LLAMA4_TOWER |= {"projector_input_dim": 32, "projector_output_dim": 32}


def small(model_type, **settings):
    keys = {field.name for field in dataclasses.fields(CONFIG_MAPPING[model_type])}
    return {key: size for key, size in SMALL.items() if key in keys} | settings


def decoder(**settings):
    return "CausalLM", settings


def with_tower(language, tower, **settings):
    text = small(language, **FAMILIES[language][1] | settings) | {"model_type": language}
    return "ImageTextToText", {"text_config": text, "vision_config": tower}


# A family's task, and what sets its model apart from SMALL.
FAMILIES = {
    "bart": ("Seq2SeqLM", {}),
    "bert": ("MaskedLM", {}),
    "bloom": decoder(),
    "cohere": decoder(),
    "cohere2": decoder(),
    "deepseek_v3": decoder(**DEEPSEEK),
    "dinov2": ("ImageClassification", {}),
    "dinov2_with_registers": ("ImageClassification", {}),
    "distilbert": ("MaskedLM", {}),
    "falcon": decoder(),
    "gemma": decoder(),
    "gemma2": decoder(),
    "gemma3_text": decoder(num_hidden_layers=7),
    "gemma4_text": decoder(**GEMMA4),
    "gpt2": decoder(),
    "gpt_bigcode": decoder(),
    "gpt_neox": decoder(),
    "gpt_oss": decoder(),
    "gptj": decoder(rotary_dim=8),
    "granite": decoder(),
    "granitemoe": decoder(),
    "llama": decoder(),
    "llama4_text": decoder(interleave_moe_layer_step=2, num_experts_per_tok=1),
    "mamba2": decoder(num_heads=8, head_dim=16, state_size=12, n_groups=1, chunk_size=8),
    "ministral3": decoder(),
    "mistral": decoder(),
    "mixtral": decoder(),
    "olmo": decoder(),
    "olmo2": decoder(),
    "olmo3": decoder(),
    "openai-gpt": decoder(),
    "opt": decoder(word_embed_proj_dim=32),
    "phi": decoder(),
    "phi3": decoder(),
    "qwen2": decoder(**WINDOWED),
    "qwen2_moe": decoder(mlp_only_layers=[3], **WINDOWED),
    "qwen3": decoder(**WINDOWED),
    "qwen3_5_moe_text": decoder(num_hidden_layers=5, **SECTIONS),
    "qwen3_5_text": decoder(num_hidden_layers=5, **SECTIONS),
    "qwen3_moe": decoder(decoder_sparse_step=2),
    "resnet": ("ImageClassification", {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]}),
    "roberta": ("MaskedLM", {}),
    "smollm3": decoder(use_sliding_window=True),
    "stablelm": decoder(),
    "starcoder2": decoder(),
    "t5": ("Seq2SeqLM", {"decoder_start_token_id": 0}),
    "vit": ("ImageClassification", {}),
    "wav2vec2": ("CTC", {"conv_dim": [8], "conv_stride": [5], "conv_kernel": [10]}),
    "whisper": ("SpeechSeq2Seq", {"max_source_positions": 4, "decoder_start_token_id": 1}),
    "xlm-roberta": ("MaskedLM", {}),
}
# It is published only inside qwen3_vl.
FAMILIES["qwen3_vl_text"] = decoder(rope_parameters=SECTIONS["rope_parameters"] | {"mrope_section": [4, 4, 4]})
FAMILIES |= {
    "gemma3": with_tower("gemma3_text", TOWER),
    "gemma4": with_tower("gemma4_text", TOWER | {"num_key_value_heads": 2, "head_dim": 16}, **GEMMA4_EXPERTS),
    "llama4": with_tower("llama4_text", LLAMA4_TOWER),
    "llava": with_tower("llama", TOWER | {"model_type": "clip_vision_model"}),
    "mistral3": with_tower("ministral3", TOWER | {"model_type": "pixtral"}),
    "qwen3_5": with_tower("qwen3_5_text", QWEN_TOWER),
    "qwen3_5_moe": with_tower("qwen3_5_moe_text", QWEN_TOWER),
    "qwen3_vl": with_tower("qwen3_vl_text", QWEN_TOWER | {"deepstack_visual_indexes": [0]}),
}
del FAMILIES["qwen3_vl_text"]

# These have no description, so their parts are inferred.
UNDESCRIBED = {
    "glm4_moe": decoder(first_k_dense_replace=1),
    "granitemoeshared": decoder(shared_intermediate_size=96),
    "jamba": decoder(attn_layer_offset=1, attn_layer_period=2, use_mamba_kernels=False),
    "olmoe": decoder(),
    "paligemma": with_tower("gemma", TOWER | {"model_type": "siglip_vision_model"}),
}


def description(name):
    """A file's facts, merged with those that it extends."""

    def merge(target, patch):
        for key, value in patch.items():
            if value is None:
                target.pop(key, None)
            else:
                target[key] = merge(target.get(key, {}), value) if isinstance(value, dict) else value
        return target

    def apply(merged, file):
        text = (DESCRIPTIONS / f"{'' if '/' in file else 'families/'}{file}.jsonc").read_text()
        own = json.loads(re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE))
        for parent in own.get("extends", []):
            apply(merged, parent)
        for key in ("class", "engine", "gguf", "heads_divide_hidden", "lora_targets", "tokenizer"):
            merged.pop(key, None)
        return merge(merged, own)

    return apply({}, name)


def descriptions():
    return {path.stem: description(path.stem) for path in sorted(DESCRIPTIONS.glob("families/*.jsonc"))}


def class_of(name):
    return getattr(transformers, f"AutoModelFor{(FAMILIES | UNDESCRIBED)[name][0]}")


def tiny_model(name, **settings):
    torch.manual_seed(0)
    own = copy.deepcopy((FAMILIES | UNDESCRIBED)[name][1]) | settings
    config = AutoConfig.for_model(name, **(own if "text_config" in own else small(name, **own)))
    model = class_of(name).from_config(config, attn_implementation="eager").eval()
    for parameter in model.parameters():
        parameter.data.add_(torch.randn_like(parameter), alpha=0.08)
    return model


def load_exactly(name, folder, **options):
    """Fails if transformers makes up or drops any weight."""
    model, info = class_of(name).from_pretrained(
        folder, attn_implementation="eager", output_loading_info=True, **options
    )
    assert not any(info[kind] for kind in ("missing_keys", "unexpected_keys", "mismatched_keys")), info
    return model


@torch.no_grad()
def outputs(model):
    inputs = {
        "input_ids": IDS,
        "pixel_values": torch.linspace(-1, 1, 768).view(1, 3, 16, 16),
        "input_features": torch.ones(1, 80, 8),
        "input_values": torch.linspace(-1, 1, 200)[None],
    }
    arguments = {model.main_input_name: inputs[model.main_input_name]}
    arguments |= {"use_cache": False} if model.main_input_name == "input_ids" else {}
    arguments |= {"decoder_input_ids": IDS} if model.config.is_encoder_decoder else {}
    return model(**arguments).logits
