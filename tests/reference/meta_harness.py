"""Saves a model as Meta's code does."""

import json

import torch

NAMES = {"model.embed_tokens": "tok_embeddings", "lm_head": "output", "model.": "", "self_attn.": "attention.w"}
NAMES |= {"mlp.gate": "feed_forward.w1", "mlp.down": "feed_forward.w2", "mlp.up": "feed_forward.w3", "_proj": ""}
NAMES |= {"input_layernorm": "attention_norm", "post_attention_layernorm": "ffn_norm"}
PARAMS = {"dim": 128, "n_layers": 2, "n_heads": 4, "n_kv_heads": 2, "vocab_size": -1, "norm_eps": 1e-6}


def meta_tensors(model):
    tensors = {}
    for name, tensor in model.state_dict().items():
        for old, new in NAMES.items():
            name = name.replace(old, new)
        paired = name.endswith(("wq.weight", "wk.weight"))
        tensors[name] = tensor.view(-1, 2, 16, 128).transpose(1, 2).reshape(tensor.shape) if paired else tensor
    return tensors


def save_ranks(folder, tensors, ranks, embedding_axis=0, pattern="{:02}", params=PARAMS):
    def share(name, tensor, rank):
        if tensor.dim() == 1:
            return tensor
        if name.endswith(("wk.weight", "wv.weight")) and ranks > 2:
            return tensor.chunk(2)[rank * 2 // ranks]
        axis = embedding_axis if "tok_" in name else int(name.endswith(("wo.weight", "w2.weight")))
        return tensor.chunk(ranks, axis)[rank]

    folder.mkdir()
    (folder / "params.json").write_text(json.dumps(params))
    for rank in range(ranks):
        shares = {name: share(name, tensor, rank).clone() for name, tensor in tensors.items()}
        torch.save(shares, folder / f"consolidated.{pattern.format(rank)}.pth")
    return folder
